use rdmasim_model::Chance;

use super::answers::{MAX_LATEST, MAX_LISTED_PER_KIND};
use super::*;

const HOST: HostId = HostId(1);
const THREAD: Entity = Entity { host: HOST, object: 7 };
const OTHER_THREAD: Entity = Entity { host: HOST, object: 8 };

fn values(recorder: &mut Recorder, choice: Choice, entity: Entity, count: usize) -> Vec<u32> {
    (0..count).map(|_| recorder.draw(choice, entity, 16)).collect()
}

fn seeded_values(seed: u64, choice: Choice, count: usize) -> Vec<u32> {
    values(&mut Recorder::new(Source::Seeded(seed)), choice, THREAD, count)
}

fn non_zero(values: Vec<u32>) -> usize {
    values.into_iter().filter(|&value| value != 0).count()
}

/// A run whose events depend on its draws.
fn run(mut recorder: Recorder, events: u64, odd_event: Option<u64>) -> Recording {
    for event in 1..=events {
        let drawn = recorder.draw(Choice::Entropy, THREAD, 16);
        let words = [drawn.into(), (odd_event == Some(event)).into()];
        recorder.event(SimTime::from_nanos(event * 10), HOST, "ibv_post_send", &words);
    }
    recorder.finish()
}

/// Seeds are quoted in bug reports, and hashes are kept in replay files.
#[test]
fn seeds_and_hashes_keep_their_meaning() {
    let mut recorder = Recorder::new(Source::Seeded(1));
    let entropy = recorder.draw(Choice::Entropy, THREAD, u32::MAX);
    recorder.event(SimTime::from_nanos(5), HOST, "ibv_poll_cq", &[1, 2]);
    recorder.output(SimTime::from_nanos(6), HOST, b"done\n");
    let mut lines = vec![format!("entropy {entropy}, hash {}", recorder.finish().trace_hash)];
    for seed in 0..16 {
        let digits = seeded_values(seed, Choice::TcpDelay, 60);
        let digits: String = digits.iter().map(|value| format!("{value:x}")).collect();
        lines.push(format!("{seed:2} {digits}"));
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn other_draws_do_not_shift_a_stream() {
    for seed in 0..50 {
        let mut recorder = Recorder::new(Source::Seeded(seed));
        values(&mut recorder, Choice::TcpDelay, OTHER_THREAD, 9);
        values(&mut recorder, Choice::TcpSplit, THREAD, 9);
        let disturbed = values(&mut recorder, Choice::TcpDelay, THREAD, 99);
        assert_eq!(disturbed, seeded_values(seed, Choice::TcpDelay, 99));
    }
}

#[test]
fn values_stay_below_their_bound() {
    for seed in 0..50 {
        let mut recorder = Recorder::new(Source::Seeded(seed));
        for bound in 0..40 {
            assert!(recorder.draw(Choice::ThreadDelay, THREAD, bound) < bound.max(1));
        }
    }
}

#[test]
fn about_a_quarter_of_seeds_place_everything_as_late_as_allowed() {
    let is_latest = |&seed: &u64| seeded_values(seed, Choice::PlacementDelay, 200) == [15; 200];
    let latest: Vec<_> = (0..400).filter(is_latest).collect();
    assert!((70..120).contains(&latest.len()), "{}", latest.len());
    let is_quiet = |&seed: &u64| non_zero(seeded_values(seed, Choice::TcpDelay, 200)) < 10;
    assert!(latest.iter().all(is_quiet));
}

#[test]
fn losses_are_rare_under_every_seed() {
    let losses = (0..100).map(|seed| non_zero(seeded_values(seed, Choice::RequestLoss, 1_000)));
    assert!((1..30).contains(&losses.max().unwrap()));
}

#[test]
fn the_ideal_source_draws_only_zeros() {
    assert_eq!(values(&mut Recorder::new(Source::Ideal), Choice::Entropy, THREAD, 3), [0, 0, 0]);
}

#[test]
fn recorded_draws_repeat_the_run() {
    let first = run(Recorder::new(Source::Seeded(3)), 1_000, None);
    let again = run(Recorder::new(Source::Recorded(first.draws.clone())), 1_000, None);
    assert_eq!(first.draws.listed.len(), 1_000);
    assert_eq!(
        (again.trace_hash, again.draws, again.unapplied),
        (first.trace_hash, first.draws, vec![])
    );
}

#[test]
fn too_many_draws_are_left_to_the_seed() {
    let events = MAX_LISTED_PER_KIND + 5;
    let first = run(Recorder::new(Source::Seeded(3)), events, None);
    assert_eq!(
        first.draws,
        Draws { listed: vec![], unlisted: vec![Choice::Entropy], seed: 3, ..Draws::default() }
    );
    assert_eq!(
        (first.latest.len(), first.latest[MAX_LATEST - 1].ordinal),
        (MAX_LATEST, events - 1)
    );
    let again = run(Recorder::new(Source::Recorded(first.draws)), events, None);
    assert_eq!(again.trace_hash, first.trace_hash);
}

#[test]
fn draws_past_their_bound_or_never_asked_for_are_unapplied() {
    let draw = |ordinal, value| Draw { choice: Choice::TcpDelay, entity: THREAD, ordinal, value };
    let listed = vec![draw(0, 16), draw(1, 15), draw(5, 1)];
    let mut recorder = Recorder::new(Source::Recorded(Draws { listed, ..Draws::default() }));
    assert_eq!(values(&mut recorder, Choice::TcpDelay, THREAD, 3), [0, 15, 0]);
    assert_eq!(recorder.finish().unapplied, [draw(0, 16), draw(5, 1)]);
}

#[test]
fn checkpoints_are_few_and_bracket_a_divergence() {
    let first = run(Recorder::new(Source::Ideal), 10_000, None);
    assert_eq!(first.checkpoints.len(), 19);
    let replay = |events, odd_event| {
        let recorder = Recorder::replaying(Source::Ideal, first.checkpoints.clone());
        let recording = run(recorder, events, odd_event);
        assert_ne!(recording.trace_hash, first.trace_hash);
        let Divergence { agreed, expected, found } = recording.divergence;
        [agreed, expected, found].map(|checkpoint| checkpoint.map(|it| it.event))
    };
    assert_eq!(replay(10_000, Some(3)), [None, Some(512), Some(512)]);
    assert_eq!(replay(10_000, Some(4_000)), [Some(3_584), Some(4_096), Some(4_096)]);
    assert_eq!(replay(10_000, Some(9_999)), [Some(9_728), None, None]);
    assert_eq!(replay(600, None), [Some(512), Some(1_024), None]);
}

fn following(source: Source, faults: Faults, expected: &Occasions) -> Recorder {
    let mut recorder = Recorder::new(source);
    recorder.follow(&Scenario { faults: Some(faults), ..Scenario::default() }, expected);
    recorder
}

/// The ordinals at which a seed crashes a host, in a run with so many occasions.
fn crashes(seed: u64, occasions: u64) -> Vec<u64> {
    let expected = [((Stage::SetUp, Choice::HostCrash), occasions)].into();
    let mut recorder = following(Source::Seeded(seed), Faults::Harsh, &expected);
    (0..occasions).filter(|_| recorder.harm(Choice::HostCrash, THREAD).is_some()).collect()
}

#[test]
fn a_seed_has_few_harsh_faults_anywhere_in_a_run_of_any_length() {
    for occasions in [10, 2_000] {
        let seeds = Vec::from_iter((0..200).map(|seed| crashes(seed, occasions)));
        assert!(seeds.iter().all(|faults| faults.len() <= 5));
        assert!(seeds.iter().filter(|faults| faults.len() == 1).count() > 100);
        let hit = |range: std::ops::Range<u64>| seeds.iter().flatten().any(|at| range.contains(at));
        let tenth = occasions / 10;
        assert!((0..10).all(|part| hit(part * tenth..(part + 1) * tenth)));
        assert!(hit(0..1) && hit(occasions - 1..occasions));
    }
}

#[test]
fn four_hundred_seeds_fail_each_call_of_a_small_set_up() {
    let others = [Choice::LinkFlap, Choice::Partition, Choice::HostCrash, Choice::QpError];
    let mut occasions = Occasions::from([((Stage::SetUp, Choice::CallFailure), 40)]);
    for stage in [Stage::SetUp, Stage::Traffic] {
        occasions.extend(others.map(|kind| ((stage, kind), 500)));
    }
    for first in [0, 77_777] {
        let failed = (first..first + 400).filter_map(|seed| {
            let mut recorder = following(Source::Seeded(seed), Faults::Harsh, &occasions);
            (0..40).position(|_| recorder.harm(Choice::CallFailure, THREAD).is_some())
        });
        assert_eq!(std::collections::BTreeSet::from_iter(failed).len(), 40);
    }
}

#[test]
fn harsh_faults_are_not_even_drawn_unless_they_are_allowed() {
    let listed = vec![Draw { choice: Choice::LinkFlap, entity: THREAD, ordinal: 0, value: 2 }];
    let mut recorder = Recorder::new(Source::Recorded(Draws { listed, ..Draws::default() }));
    assert_eq!(recorder.harm(Choice::LinkFlap, THREAD), None);
    let harsh = Scenario { faults: Some(Faults::Harsh), ..Scenario::default() };
    recorder.follow(&harsh, &Occasions::new());
    assert_eq!(recorder.harm(Choice::LinkFlap, THREAD), Some(Duration::from_millis(2)));
}

#[test]
fn most_seeds_leave_the_set_up_alone() {
    let (call, error) = (Choice::CallFailure, Choice::QpError);
    let expected = [((Stage::SetUp, call), 40), ((Stage::Traffic, error), 4)].into();
    let is_struck_in_traffic = |&seed: &u64| {
        let mut recorder = following(Source::Seeded(seed), Faults::Harsh, &expected);
        (0..40).all(|_| recorder.harm(call, THREAD).is_none())
            && (0..4).any(|_| recorder.harm(error, THREAD).is_some())
    };
    assert!((115..135).contains(&(0..200).filter(is_struck_in_traffic).count()));
}

#[test]
fn transient_faults_wait_for_a_qp_and_last_five_seconds_in_all() {
    let always = Rules::from_bytes(&[Choice::LinkFlap as u8, 255, 0, 0, 0, 0, 0, 0]);
    let mut recorder = following(Source::Ruled(always), Faults::Transient, &Occasions::new());
    assert_eq!(recorder.harm(Choice::LinkFlap, THREAD), None);
    recorder.note_qp(THREAD.host);
    let lengths = (0..5).filter_map(|_| recorder.harm(Choice::LinkFlap, THREAD));
    assert_eq!(Vec::from_iter(lengths.map(|it| it.as_millis())), [2000, 2000, 400, 400, 50]);
}

#[test]
fn a_calm_spell_silences_a_seed_and_its_replay_needs_no_such_spell() {
    let mut recorder =
        Recorder::new(Source::Ruled(Rules::from_bytes(&[Choice::AckDelay as u8, 3])));
    let values = [false, true, false].map(|is_calm| {
        recorder.set_calm(is_calm);
        recorder.draw(Choice::AckDelay, THREAD, 8)
    });
    assert_eq!(values, [3, 0, 3]);
    let mut replay = Recorder::of_draws(recorder.finish().draws);
    replay.set_calm(true);
    assert_eq!([0; 3].map(|_| replay.draw(Choice::AckDelay, THREAD, 8)), values);
}

#[test]
fn a_quarter_of_seeds_change_priorities_at_a_few_points() {
    let by_priority = |&seed: &u64| Strategy::of(seed) == Strategy::Priorities;
    let (chosen, others): (Vec<_>, Vec<_>) = (0..200).partition(by_priority);
    assert!((35..65).contains(&chosen.len()), "{}", chosen.len());
    let demotions = |&seed: &u64| non_zero(seeded_values(seed, Choice::Demotion, 1_000));
    assert!((6..20).contains(&chosen.iter().map(demotions).max().unwrap()));
    assert_eq!(others.iter().map(demotions).max(), Some(0));
}
