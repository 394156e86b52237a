//! On-demand paging.

use crate::rig::*;

const PAGED: Access = ALL_ACCESS.union(Access::ON_DEMAND);

/// One side's region is paged on demand.
fn paged(setup: Setup, end: usize) -> Rig {
    let mut rig = setup.on_connectx().connected();
    rig.ends[end].mr = rig.register(end, 0, 2 * SIZE, PAGED);
    rig
}

fn rnr_naks(rig: &Rig) -> u64 {
    rig.model.setbacks().rnr_naks
}

#[test]
fn odp_1_odp_2_a_local_fault_delays_only_the_first_access() {
    let mut generic = rc(SPEC).connected();
    let refusal = generic.model.reg_mr(generic.ends[A].pd, range(A, 0, 8), PAGED);
    assert_refused(refusal, Errno::Unsupported, "only a ConnectX");
    let mut rig = paged(rc(SPEC), A);
    let mut micros = |wr| {
        let start = rig.elapsed();
        rig.run(A, wr);
        (rig.elapsed() - start).as_micros()
    };
    let times = [write(0, 0, 8), write(4000, 0, 96), read(4000, 0, 97)].map(&mut micros);
    assert_eq!(times, [202, 2, 202]);
}

#[test]
fn odp_3_a_remote_fault_draws_one_rnr_nak_for_the_whole_message() {
    let mut rig = paged(rc(SPEC).with_attr(A, |attr| attr.rnr_retry = 1), B);
    rig.bytes(A, 0, 1 << 20).fill(7);
    rig.receive(B, 4 << 20, 64);
    let requests =
        [write(0, 0, 1 << 20), read(0, 2 << 20, 8), fetch_add(0, 3 << 20, 1), send(64, 8)];
    for (request, naks) in requests.into_iter().zip(1..) {
        rig.run(A, request);
        assert_eq!(rnr_naks(&rig), naks);
    }
    rig.run(A, write(64, 4096, 8));
    assert_eq!((rnr_naks(&rig), rig.results(B)), (4, vec![(4 << 20, 0)]));
    assert!(rig.bytes(B, 0, 1 << 20).iter().all(|&byte| byte == 7));
    assert_eq!((rig.load(B, 3 << 20), rig.bytes(B, 4 << 20, 1)[0]), (1, 7));
}

#[test]
fn odp_3_without_a_retry_the_request_fails_or_is_lost() {
    let mut rig = paged(rc(SPEC).with_attr(A, |attr| attr.rnr_retry = 0), B);
    rig.post(A, write(0, 0, 8));
    rig.fails(A, 13, "met a page fault");
    let mut rig = paged(ud(SPEC), B);
    rig.receive(B, 0, 64);
    for received in [vec![], vec![(0, 0)]] {
        rig.run(A, send(0, 8));
        assert_eq!(rig.results(B), received);
    }
}

#[test]
fn odp_4_pages_follow_the_mappings() {
    let mut rig = paged(rc(SPEC), B);
    rig.run(A, write(0, 0, 8192));
    rig.model.drop_pages(SpaceId(B as u32), BASE + 4096..BASE + 8192);
    rig.run(A, write(0, 0, 8));
    assert_eq!(rnr_naks(&rig), 1);
    rig.run(A, write(0, 4096, 8));
    assert_eq!(rnr_naks(&rig), 2);
    rig.post(A, write(0, SIZE, 8));
    rig.fails(A, 10, "not all mapped");
    let mut rig = paged(rc(SPEC), A);
    rig.post(A, write(SIZE - 4, 0, 8));
    rig.fails(A, 4, "not all mapped");
}

#[test]
fn odp_5_prefetched_pages_do_not_fault() {
    let mut rig = paged(rc(SPEC), B);
    let (End { pd, mr, .. }, pinned) = (rig.ends[B], rig.register(B, 0, 8, ALL_ACCESS));
    let mut prefetch = |lkey, addr| {
        let sge = Sge { addr, length: 8, lkey };
        rig.call(|model, env| model.prefetch(env, pd, sge, Access::LOCAL_WRITE))
    };
    assert_refused(prefetch(pinned.lkey, BASE), Errno::Invalid, "not paged on demand");
    assert_refused(prefetch(mr.lkey, BASE + SIZE), Errno::Fault, "not mapped");
    prefetch(mr.lkey, BASE).unwrap();
    rig.run(A, write(0, 0, 4096));
    assert_eq!(rnr_naks(&rig), 0);
}
