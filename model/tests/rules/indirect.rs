//! Indirect keys. Those here start at `BASE + START`, where a request's offsets reach them.

use crate::rig::*;

const START: u64 = 1 << 20;
/// Offsets and lengths in a host's memory: out of order, and with a gap.
const LIST: [(u64, u32); 2] = [(8192, 4), (4096, 3000)];

fn attr(length: u64, access: Access) -> IndirectKeyAttr {
    IndirectKeyAttr { start: BASE + START, length, access, tag: 0x42 }
}

fn entries(lkey: Lkey, list: &[(u64, u32)]) -> Vec<Sge> {
    list.iter().map(|&(offset, length)| Sge { addr: BASE + offset, length, lkey }).collect()
}

fn key_over(rig: &mut Rig, end: usize, lkey: Lkey, access: Access) -> Lkey {
    let list = entries(lkey, &LIST);
    rig.model.create_indirect_key(rig.ends[end].pd, attr(3004, access), &list).unwrap()
}

fn with_key(end: usize) -> (Rig, Lkey) {
    let mut rig = rc(SPEC).on_connectx().connected();
    let region = rig.ends[end].mr.lkey;
    let key = key_over(&mut rig, end, region, ALL_ACCESS);
    (rig, key)
}

fn pattern() -> Vec<u8> {
    (0..3004).map(|index| (index % 251 + 1) as u8).collect()
}

fn listed_bytes(rig: &mut Rig, end: usize) -> Vec<u8> {
    LIST.iter().flat_map(|&(offset, length)| rig.bytes(end, offset, length).to_vec()).collect()
}

#[test]
fn key_1_a_peer_reaches_the_parts_of_the_list_in_order() {
    let (mut rig, key) = with_key(B);
    assert_eq!(key.0 & 0xff, 0x42);
    rig.bytes(A, 0, 3004).copy_from_slice(&pattern());
    rig.run(A, write(0, START, 3004).rkey(Rkey(key.0)));
    rig.run(A, read(16384, START + 2, 3002).rkey(Rkey(key.0)));
    assert_eq!(listed_bytes(&mut rig, B), pattern());
    assert_eq!(rig.bytes(A, 16384, 3002), &pattern()[2..]);
    assert_eq!((rig.bytes(B, 8196, 1)[0], rig.bytes(B, 4095, 1)[0]), (0, 0));

    rig.run(A, fetch_add(0, START + 8, 1).rkey(Rkey(key.0)));
    assert_eq!(rig.bytes(A, 0, 8), &pattern()[8..16]);
    assert_eq!(rig.load(B, 4100), rig.load(A, 0) + 1);
}

#[test]
fn key_1_it_serves_as_an_lkey_too() {
    let (mut rig, key) = with_key(A);
    rig.bytes(B, 0, 3004).copy_from_slice(&pattern());
    rig.run(A, read(START, 0, 3004).lkey(key));
    assert_eq!(listed_bytes(&mut rig, A), pattern());
    rig.run(A, write(START, 4096, 3004).lkey(key));
    rig.settle();
    assert_eq!(rig.bytes(B, 4096, 3004), pattern());

    let (qp, sges) = (rig.ends[A].qp, entries(key, &[(START + 1, 100)]));
    rig.call(|model, env| model.post_recv(env, qp, &RecvWr { wr_id: 1, sges: &sges })).unwrap();
    rig.run(B, send(100, 8));
    rig.succeeds(A);
    assert_eq!(listed_bytes(&mut rig, A)[1..9], pattern()[100..108]);
}

#[test]
fn key_1_it_has_its_own_range_rights_and_low_byte() {
    for (offset, flipped, access, words) in [
        (START + 3000, 0, ALL_ACCESS, "covers 3004 bytes"),
        (START, 1, ALL_ACCESS, "names no memory region"),
        (START, 0, Access::REMOTE_READ, "lacks REMOTE_WRITE"),
    ] {
        let mut rig = rc(SPEC).on_connectx().connected();
        let region = rig.ends[B].mr.lkey;
        let key = key_over(&mut rig, B, region, access);
        rig.write_is_refused(A, offset, Rkey(key.0 ^ flipped), words);
    }
}

#[test]
fn key_2_a_region_is_checked_only_for_the_bytes_that_are_reached() {
    let mut rig = rc(SPEC).on_connectx().connected();
    let region = rig.register(B, 4096, 64, Access::LOCAL_WRITE);
    let key = Rkey(key_over(&mut rig, B, region.lkey, ALL_ACCESS).0);
    rig.run(A, write(0, START + 4, 64).rkey(key));
    let words = format!("indirect key {key} leads to lkey {}, which covers 64 bytes", region.lkey);
    rig.write_is_refused(A, START + 64, key, &words);
}

#[test]
fn key_2_the_region_must_last_and_allow_writing() {
    let mut rig = rc(SPEC).on_connectx().connected();
    let region = rig.register(B, 0, 16384, Access::empty());
    let key = Rkey(key_over(&mut rig, B, region.lkey, ALL_ACCESS).0);
    rig.run(A, read(0, START, 8).rkey(key));
    rig.write_is_refused(A, START, key, "which lacks LOCAL_WRITE");

    let (mut rig, key) = with_key(B);
    rig.deregister(rig.ends[B].mr).unwrap();
    rig.write_is_refused(A, START, Rkey(key.0), "which was deregistered");
}

#[test]
fn key_2_a_list_names_regions_for_all_of_the_key() {
    let (mut rig, key) = with_key(B);
    let End { pd, mr, .. } = rig.ends[B];
    let mut create =
        |length, list: &[Sge]| rig.model.create_indirect_key(pd, attr(length, ALL_ACCESS), list);
    let list = [entries(mr.lkey, &[(0, 8)]), entries(Lkey(0), &[(0, 8)])].concat();
    create(8, &list).unwrap();
    assert_refused(create(9, &list), Errno::Invalid, "names no memory region");
    assert_refused(create(17, &list), Errno::Invalid, "its list only 16");
    assert_refused(create(8, &entries(key, &[(START, 8)])), Errno::Unsupported, "no region's");

    let mut generic = rc(SPEC).connected();
    let refusal = generic.model.create_indirect_key(generic.ends[B].pd, attr(0, ALL_ACCESS), &[]);
    assert_refused(refusal, Errno::Unsupported, "only a ConnectX");
}

#[test]
fn key_3_destroying_it_places_what_was_accepted_and_spares_the_region() {
    let (mut rig, key) = with_key(B);
    rig.draws.next(Choice::PlacementDelay, TOP);
    rig.store(A, 0, 7);
    rig.run(A, write(0, START + 4, 8).rkey(Rkey(key.0)));
    assert_eq!(rig.load(B, 4096), 0);
    rig.call(|model, env| model.destroy_indirect_key(env, key)).unwrap();
    assert_eq!(rig.load(B, 4096), 7);
    rig.run(A, write(0, 0, 8));
    rig.write_is_refused(A, START, Rkey(key.0), "was deregistered");
}

#[test]
fn key_3_it_goes_with_its_context() {
    let (mut rig, _) = with_key(B);
    let context = rig.ends[B].context;
    rig.call(|model, env| model.close_device(env, context)).unwrap();
}
