//! Links: how long a packet takes, how bursts share a port, and what is lost.

use crate::rig::*;

fn over(link: Link) -> Setup {
    rc(SPEC).with(|setup| setup.topology.default_link = link)
}

/// A byte takes a nanosecond, and so a burst has 97 packets.
fn slow() -> Link {
    Link { bits_per_second: 8_000_000_000, ..Link::default() }
}

/// How many packets each burst with a payload has.
fn burst_sizes(rig: &mut Rig) -> Vec<u32> {
    rig.sent().iter().filter(|burst| burst.payload > 0).map(|burst| burst.psns).collect()
}

#[test]
fn a_trip_takes_the_bytes_and_80_for_each_packet_the_links_delay_and_400_ns() {
    for (wr, bytes, packets) in
        [(write(0, 0, 8), 8, 2), (write(0, 0, 2049), 2049, 4), (read(0, 0, 2049), 2049, 4)]
    {
        let mut rig = over(slow()).connected();
        let completion = rig.run(A, wr);
        assert_eq!(completion.timestamp.as_nanos(), bytes + packets * 80 + 2 * (1000 + 400));
    }
}

#[test]
fn jitter_comes_in_quarters() {
    for (draw, micros) in [(0, 2), (1, 102), (TOP, 402)] {
        let mut rig = over(Link { jitter: 400 * MICROSECOND, ..slow() }).connected();
        rig.draws.next(Choice::LinkJitter, draw);
        rig.run(A, write(0, 0, 8));
        assert_eq!(rig.elapsed().as_micros(), micros);
    }
}

#[test]
fn rc_16_loopback_never_meets_the_wire() {
    let setup = over(Link { delay: MILLISECOND, jitter: MILLISECOND, ..slow() }).with(|setup| {
        setup.profile = PORTABLE;
        setup.attr.iter_mut().for_each(|attr| attr.path_mtu = Mtu::Bytes4096 as u32);
    });
    let mut rig = setup.connected();
    let (sender, _) = rig.add_pair(port(A, 0), port(A, 0));
    rig.model.cut(Cut::Port(port(A, 0)));
    rig.draws.next(Choice::LinkJitter, TOP);
    rig.run(sender, write(0, 4096, 4096));
    assert_eq!(rig.elapsed().as_nanos(), 4096 + 2 * (80 + 400));
}

#[test]
fn a_burst_ends_at_128_kib_or_after_100_microseconds() {
    for (link, sizes) in [(Link::default(), &[128, 72][..]), (slow(), &[97, 97, 6])] {
        for wr in [write(0, 0, 200 << 10), read(0, 0, 200 << 10)] {
            let mut rig = over(link).connected().noting();
            rig.post(A, wr);
            assert_eq!(burst_sizes(&mut rig), sizes);
        }
    }
}

#[test]
fn qps_take_turns_at_a_port() {
    let mut rig = rc(SPEC).connected().noting();
    let (other, _) = rig.add_pair(port(A, 0), port(B, 0));
    [A, A, other, other].into_iter().for_each(|end| rig.post(end, write(0, 0, 256 << 10)));
    let senders =
        rig.sent().into_iter().filter(|burst| burst.payload > 0).map(|burst| burst.src_qpn.0);
    assert_eq!(senders.collect::<Vec<_>>(), [0x111, 0x112].repeat(4));
}

#[test]
fn a_qp_has_4_mib_unacknowledged_and_a_port_16_mib_on_their_way() {
    for (setup, mebibytes) in [(rc(SPEC), 4), (uc(SPEC), 16)] {
        let mut rig =
            setup.with(|setup| setup.topology.default_link.delay = 10 * MILLISECOND).connected();
        rig.model.watch_departures(false);
        let sent_within = |rig: &mut Rig, span| {
            rig.run_for(span);
            let of_a = rig.model.take_departures().into_iter().filter(|it| it.from == port(A, 0));
            of_a.map(|departure| departure.packets).sum::<u32>()
        };
        (0..9).for_each(|_| rig.post(A, write(0, 0, 2 << 20)));
        assert_eq!(sent_within(&mut rig, 5 * MILLISECOND), mebibytes << 10);
        assert_eq!(sent_within(&mut rig, 200 * MILLISECOND), (18 - mebibytes) << 10);
    }
}

#[test]
fn departures_are_listed_on_request_and_name_the_qp_of_a_first_try() {
    let listed = |rig: &mut Rig| {
        rig.run(A, write(0, 0, 2048));
        let departures = rig.model.take_departures().into_iter().filter(|it| it.to == HostId(1));
        departures.map(|it| (it.packets, it.qp)).collect::<Vec<_>>()
    };
    let (mut rig, qp) = (rc(SPEC).connected(), Some(Qpn(0x111)));
    assert_eq!(listed(&mut rig), []);
    rig.model.watch_departures(true);
    assert_eq!(listed(&mut rig), [(1, qp), (1, qp)]);
    rig.model.watch_departures(false);
    rig.draws.next(Choice::AckLoss, 1);
    assert_eq!(listed(&mut rig), [(2, qp), (2, None)]);
}

#[test]
fn a_scripted_loss_takes_exactly_its_packets() {
    let mut rig = uc(SPEC).losing(loss(A, 3, 2)).connected().noting();
    rig.post(A, write(0, 0, 10 << 10));
    assert_eq!((burst_sizes(&mut rig), rig.model.setbacks().lost_packets), (vec![3, 2, 5], 2));
}

#[test]
fn a_scripted_loss_has_a_start_and_a_direction() {
    let start = SimTime::ZERO + MILLISECOND;
    for (both_ways, wait, lost) in
        [(true, 999, [0, 0]), (false, 1000, [1, 1]), (true, 1000, [1, 2])]
    {
        let mut rig = uc(SPEC).losing(Loss { both_ways, start, ..loss(A, 0, 9) }).connected();
        rig.run_for(wait * MICROSECOND);
        let lost_so_far = [A, B].map(|end| {
            rig.run(end, write(0, 0, 8));
            rig.model.setbacks().lost_packets
        });
        assert_eq!(lost_so_far, lost);
    }
}

#[test]
fn a_share_of_packets_is_lost_as_splitmix64_from_0_says() {
    // That generator's first outputs end in 35, 00, 79, 44, 47, 90, 13 and 40.
    for (percent, lost) in
        [(0, &[][..]), (40, &[0, 1, 6]), (41, &[0, 1, 6, 7]), (80, &[0, 1, 2, 3, 4, 6, 7])]
    {
        let mut rig = uc(SPEC).losing(Loss { percent, ..loss(A, 0, 99) }).connected();
        let mut is_lost = |_: &u32| {
            let before = rig.model.setbacks().lost_packets;
            rig.run(A, write(0, 0, 8));
            rig.model.setbacks().lost_packets > before
        };
        assert_eq!((0..8).filter(&mut is_lost).collect::<Vec<_>>(), lost);
    }
    let mut rig = uc(SPEC).losing(Loss { percent: 40, ..loss(A, 0, 99) }).connected();
    rig.run(A, write(0, 0, 8 << 10));
    assert_eq!(rig.model.setbacks().lost_packets, 3);
}

#[test]
fn a_cut_blocks_only_what_crosses_it() {
    let blocked = |cut: Cut| {
        let pairs = (0..3).flat_map(|from| (0..3).map(move |to| (from, to)));
        pairs.filter(|&(from, to)| cut.blocks(port(from, 0), port(to, 0))).collect::<Vec<_>>()
    };
    let partition = |peer, both_ways| Cut::Partition { host: HostId(0), peer, both_ways };
    assert_eq!(blocked(Cut::Port(port(0, 0))), [(0, 1), (0, 2), (1, 0), (2, 0)]);
    assert_eq!(blocked(partition(None, true)), [(0, 1), (0, 2), (1, 0), (2, 0)]);
    assert_eq!(blocked(partition(None, false)), [(0, 1), (0, 2)]);
    assert_eq!(blocked(partition(Some(HostId(2)), true)), [(0, 2), (2, 0)]);
}

#[test]
fn a_link_is_the_same_both_ways_and_its_last_entry_holds() {
    let entry = |a, b, link| LinkOverride { between: (HostId(a), HostId(b)), link };
    let far = Link { delay: MILLISECOND, ..slow() };
    let topology =
        Topology { links: vec![entry(0, 1, slow()), entry(1, 0, far)], ..Topology::default() };
    let links = [(0, 1), (1, 0), (0, 2)].map(|(a, b)| topology.link(HostId(a), HostId(b)));
    assert_eq!(links, [far, far, Link::default()]);
}
