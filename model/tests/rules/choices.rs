//! What each draw means, and when it is made. Replay files depend on both.

use Choice::*;

use crate::rig::*;

const LEGAL: [Choice; 28] = [
    Entropy,
    ThreadDelay,
    Preemption,
    TcpDelay,
    TcpSplit,
    Watch,
    SourceDelay,
    LinkJitter,
    Congestion,
    AckDelay,
    CompletionDelay,
    PlacementDelay,
    PlacementPart,
    Overtaking,
    ReadSplit,
    AtomicGap,
    ErrorJunk,
    RequestLoss,
    AckLoss,
    Duplicate,
    CmDelay,
    Reorder,
    PortPause,
    EventDelay,
    SlowHost,
    HostPause,
    Priority,
    Demotion,
];
const HARSH_TO_A_HOST: [Choice; 9] = [
    LinkFlap,
    GidChange,
    Partition,
    OneWayPartition,
    HostCrash,
    HostRestart,
    QpError,
    DeviceFatal,
    PostFailure,
];
const HARSH_TO_A_CALL_OR_MESSAGE: [Choice; 8] = [
    CallFailure,
    DatagramLoss,
    DatagramDelay,
    StaleDatagram,
    LastAckLoss,
    ConnectReject,
    ConnectTimeout,
    ResolveFailure,
];

fn those_that(holds: impl Fn(Choice) -> bool) -> Vec<Choice> {
    let all = [&LEGAL[..], &HARSH_TO_A_HOST, &HARSH_TO_A_CALL_OR_MESSAGE].concat();
    all.into_iter().filter(|&choice| holds(choice)).collect()
}

/// The draws that A's request leads to, with their bounds.
fn draws_of(rig: &mut Rig, wr: Wr) -> Vec<(Choice, u32)> {
    rig.draws.made = Some(Vec::new());
    rig.post(A, wr);
    rig.settle();
    rig.draws.made.take().unwrap()
}

#[test]
fn each_choice_is_of_its_kind() {
    assert_eq!(those_that(|choice| !choice.is_harsh()), LEGAL);
    assert_eq!(those_that(|choice| !choice.is_fault()), [Entropy, Watch, ErrorJunk]);
    assert_eq!(
        those_that(Choice::is_rare),
        [RequestLoss, AckLoss, Duplicate, Reorder, PortPause, HostPause]
    );
    assert_eq!(
        those_that(Choice::strikes_host),
        [&[SlowHost, HostPause][..], &HARSH_TO_A_HOST].concat()
    );
    assert_eq!(
        those_that(Choice::may_fizzle),
        [&[Preemption, Priority][..], &HARSH_TO_A_HOST].concat()
    );
}

#[test]
fn a_choice_about_time_has_eight_lengths_and_any_other_two_values() {
    let brief = [
        SourceDelay,
        Congestion,
        AckDelay,
        CompletionDelay,
        Overtaking,
        AtomicGap,
        CmDelay,
        PortPause,
        EventDelay,
        HostPause,
    ];
    let outages = [LinkFlap, GidChange, Partition, OneWayPartition, DeviceFatal];
    for choice in those_that(|_| true) {
        let expected = match choice {
            _ if brief.contains(&choice) => "1µs 2µs 5µs 15µs 40µs 100µs 250µs",
            _ if outages.contains(&choice) => "100µs 2ms 50ms 400ms 2s 20s 150s",
            PlacementDelay => "1µs 5µs 20µs 80µs 250µs 500µs 1ms",
            ThreadDelay => "1µs 3µs 10µs 20µs 50µs 100µs 200µs",
            TcpDelay => "3µs 8µs 15µs 30µs 60µs 110µs 180µs",
            SlowHost => "1µs 2µs 3µs 5µs 8µs 12µs 20µs",
            HostRestart => "1ms 10ms 100ms 1s 3s 10s 60s",
            DatagramDelay => "5µs 20µs 100µs 500µs 2ms 20ms 200ms",
            _ => "0ns",
        };
        let lengths: Vec<_> =
            (1..choice.levels()).map(|value| format!("{:?}", choice.delay(value))).collect();
        assert_eq!(lengths.join(" "), expected, "{choice:?}");
        assert_eq!((choice.delay(0), choice.is_about_time()), (Duration::ZERO, expected != "0ns"));
        assert_eq!(choice.delay(TOP), choice.delay(7));
    }
}

#[test]
fn a_draw_is_described_with_its_value() {
    for (choice, value, words) in [
        (Watch, 1, "targets and results are watched"),
        (Watch, 2, "sources are watched"),
        (LinkJitter, 3, "a message takes 3/4 of the jitter"),
        (AckDelay, 4, "an ACK or a response is up to 15 µs late"),
        (PlacementPart, 2, "what is late is the last eighth"),
        (ReadSplit, 5, "a READ samples the first half last"),
        (ErrorJunk, 1, "a failed completion carries a wrong opcode of its own queue"),
        (LinkFlap, 2, "a link is down for 2ms"),
    ] {
        assert_eq!(choice.describe(value), words);
    }
    assert_eq!(LinkFlap.describe_lasting(1, Duration::MAX), "a link is down for good");
}

#[test]
fn chance_has_its_say_once_for_each_message_however_long() {
    let sending = [(Congestion, 8), (PortPause, 8), (RequestLoss, 2), (Duplicate, 2)];
    let end = [(AckLoss, 2), (AckDelay, 8), (CompletionDelay, 8)];
    for (length, parting) in [(8, &[][..]), (300_000, &[(MessageSplit, 4)])] {
        let start = [&[(SourceDelay, 8)], parting, &sending].concat();
        let mut rig = rc(SPEC).connected();
        let written = draws_of(&mut rig, write(0, 0, length));
        assert_eq!(written, [&start[..], &[(PlacementDelay, 8)], &end].concat());
        rig.try_receive(B, 0, &[(0, 4), (4, length)]).unwrap();
        let sent = draws_of(&mut rig, send(0, length));
        assert_eq!(sent, [&start[..], &[(PlacementDelay, 8), (CompletionDelay, 8)], &end].concat());
    }
}

#[test]
fn a_read_is_never_duplicated_and_is_split_only_if_one_burst_spans_cache_lines() {
    let start =
        [(SourceDelay, 8), (Overtaking, 8), (Congestion, 8), (PortPause, 8), (RequestLoss, 2)];
    let end = [(AckDelay, 8), (CompletionDelay, 8)];
    for (remote, length, splits) in
        [(0, 64, 0), (56, 8, 0), (57, 8, 1), (0, 65, 1), (0, 300_000, 0)]
    {
        let made = draws_of(&mut rc(SPEC).connected(), read(0, remote, length));
        assert_eq!(made, [&start[..], &vec![(ReadSplit, 8); splits], &end].concat());
    }
}

#[test]
fn only_a_late_write_that_can_be_torn_draws_its_late_part() {
    let relaxed = rc(MLX5).with(|setup| setup.access |= Access::RELAXED_ORDERING);
    for (setup, remote, length, bound) in [
        (rc(SPEC), 8, 8, None),
        (rc(SPEC), 9, 8, Some(8)),
        (rc(MLX5), 32, 32, None),
        (rc(MLX5), 32, 33, Some(4)),
        (relaxed, 32, 33, Some(8)),
    ] {
        let mut rig = setup.connected();
        rig.draws.next(PlacementDelay, 1);
        let made = draws_of(&mut rig, write(0, remote, length));
        assert_eq!(made.iter().find(|it| it.0 == PlacementPart).map(|it| it.1), bound);
    }
}

#[test]
fn only_a_whole_message_with_another_behind_it_may_be_overtaken() {
    for (first, draws) in [(write(0, 0, 8), 1), (write(0, 0, 300_000), 0), (read(0, 0, 8), 0)] {
        let mut rig = rc(SPEC).connected();
        rig.post(A, first);
        let made = draws_of(&mut rig, write(0, 0, 8));
        assert_eq!(made.iter().filter(|it| it.0 == Reorder).count(), draws);
    }
}

#[test]
fn a_repair_is_not_left_to_chance() {
    let mut rig = rc(SPEC).connected();
    rig.draws.next(RequestLoss, 1);
    let made: Vec<_> = draws_of(&mut rig, write(0, 0, 8)).into_iter().map(|it| it.0).collect();
    assert_eq!(
        made,
        [SourceDelay, Congestion, PortPause, RequestLoss, PlacementDelay, CompletionDelay]
    );
}

#[test]
fn one_junk_serves_all_the_failures_of_a_stop_and_a_post_in_err_is_not_late() {
    let mut rig = rc(SPEC).connected();
    rig.move_to(A, QpState::Err).unwrap();
    assert_eq!(draws_of(&mut rig, send(0, 8)), [(ErrorJunk, 4), (CompletionDelay, 8)]);
    assert_eq!(draws_of(&mut rig, send(0, 8)), [(CompletionDelay, 8)]);
}

#[test]
fn each_delay_makes_a_completion_that_much_later() {
    let takes = |choice, wr: &Wr, value| {
        let mut rig = rc(SPEC).connected();
        rig.draws.next(choice, value);
        rig.run(A, wr.clone());
        rig.elapsed()
    };
    let delays =
        [SourceDelay, Congestion, AckDelay, CompletionDelay].map(|it| (it, write(0, 0, 8)));
    let of_fetches = [
        (Overtaking, read(0, 0, 8)),
        (AckDelay, read(0, 0, 8)),
        (AtomicGap, fetch_add(0, 0, 1)),
        (ReadSplit, read(0, 0, 128)),
    ];
    for (choice, wr) in delays.into_iter().chain(of_fetches) {
        assert_eq!(takes(choice, &wr, 4) - takes(choice, &wr, 0), 15 * MICROSECOND, "{choice:?}");
    }
}

#[test]
fn a_delay_that_is_ended_early_takes_no_time_and_the_link_keeps_its_own() {
    let takes = |choice, wr: &Wr, value| {
        let mut rig = rc(SPEC).connected();
        rig.draws.next(choice, value);
        (0..2).for_each(|_| rig.post(A, wr.clone()));
        while rig.hurry() {}
        assert_eq!(rig.results(A), [(0, 0); 2], "{choice:?}");
        rig.elapsed()
    };
    let of_writes = [SourceDelay, Congestion, PortPause, AckDelay, CompletionDelay, PlacementDelay];
    let of_fetches = [
        (Overtaking, read(0, 0, 8)),
        (AtomicGap, fetch_add(0, 0, 1)),
        (ReadSplit, read(0, 0, 128)),
    ];
    let of_writes = of_writes.into_iter().chain([RequestLoss]).map(|it| (it, write(0, 0, 8)));
    for (choice, wr) in of_writes.chain(of_fetches) {
        let (calm, hurried) = (takes(choice, &wr, 0), takes(choice, &wr, TOP));
        assert!(calm <= hurried && hurried <= 2 * calm, "{choice:?}: {calm:?}, {hurried:?}");
    }
}
