use std::collections::BTreeSet;

use rdmasim_model::{Chance, HostId};

use super::*;
use crate::{Recorder, Recording, Source};

const QPS: [Entity; 3] = [
    Entity { host: HostId(0), object: 0x111 },
    Entity { host: HostId(1), object: 0x211 },
    Entity { host: HostId(1), object: 0x212 },
];
const KINDS: [Choice; 2] = [Choice::PlacementDelay, Choice::RequestLoss];
const LATE: u8 = Choice::PlacementDelay as u8;
const LOSS: u8 = Choice::RequestLoss as u8;

/// Ten draws of each kind about each QP, as digits.
fn run(source: Source) -> (String, Recording) {
    let mut recorder = Recorder::new(source);
    let mut streams = Vec::new();
    for (choice, qp) in KINDS.into_iter().flat_map(|choice| QPS.map(|qp| (choice, qp))) {
        streams.push(String::from_iter((0..10).map(|_| recorder.draw(choice, qp, 8).to_string())));
    }
    (streams.join(" "), recorder.finish())
}

fn digits(bytes: &[u8]) -> String {
    run(Source::Ruled(Rules::from_bytes(bytes))).0
}

#[test]
fn rules_mean_what_the_manual_says() {
    let cases: [(&[u8], _); 7] = [
        (&[], "0000000000 0000000000 0000000000 0000000000 0000000000 0000000000"),
        (&[LATE, 255], "7777777777 7777777777 7777777777 0000000000 0000000000 0000000000"),
        (&[LATE, 3, 2], "0000000000 3333333333 3333333333 0000000000 0000000000 0000000000"),
        (
            &[LOSS, 1, 2, 21, 4, 0, 1],
            "0000000000 0000000000 0000000000 0000000000 0000000000 0000100000",
        ),
        (
            &[LOSS, 9, 1, 0, 1, 0, 3, 2],
            "0000000000 0000000000 0000000000 0700700700 0000000000 0000000000",
        ),
        (
            &[LATE, 5, 1, 0, 0, 0, 0, 0, LATE, 0, 0, 0, 8],
            "5555555500 0000000000 0000000000 0000000000 0000000000 0000000000",
        ),
        (&[254, 255], "0000000000 0000000000 0000000000 0000000000 0000000000 0000000000"),
    ];
    for (bytes, expected) in cases {
        assert_eq!(digits(bytes), expected, "{bytes:?}");
    }
}

/// Corpora and artifacts hold these numbers.
#[test]
fn choices_keep_their_numbers() {
    assert_eq!([LATE, LOSS, Choice::QpError as u8], [11, 17, 34]);
}

#[test]
fn a_seed_gives_the_draws_that_no_rule_sets() {
    for seed in 0..40 {
        let (seeded, _) = run(Source::Seeded(seed.into()));
        assert_eq!(digits(&[255, seed]), seeded);
        let overridden = digits(&[LATE, 2, 1, 0, 0, 0, 1, 0, 255, seed]);
        assert_eq!(overridden, format!("2{}", &seeded[1..]));
    }
}

#[test]
fn harsh_faults_come_to_an_end() {
    let rules = Rules::from_bytes(&[Choice::HostRestart as u8, 1]);
    let mut recorder = Recorder::new(Source::Ruled(rules));
    let values = (0..100).map(|_| recorder.draw(Choice::HostRestart, QPS[0], 8));
    assert_eq!(values.sum::<u32>(), 8);
}

#[test]
fn an_input_repeats_from_its_recorded_draws() {
    let rules = Rules::from_bytes(&[255, 3, 0, 0, 0, 0, 0, 0, LOSS, 1, 0, 0, 2, 0, 2]);
    let (first, recording) = run(Source::Ruled(rules));
    let (again, replayed) = run(Source::Recorded(recording.draws));
    assert_eq!((again, replayed.trace_hash), (first, recording.trace_hash));
}

#[test]
fn one_mutation_reaches_each_single_draw_and_seldom_misses() {
    let (calm, recording) = run(Source::Ruled(Rules::default()));
    let (mut singles, mut misses) = (BTreeSet::new(), 0);
    for chance in 0..1000 {
        let mut rules = Rules::default();
        rules.mutate(&recording.asked, chance);
        assert_eq!(Rules::from_bytes(&rules.to_bytes()), rules);
        let mutated = digits(&rules.to_bytes());
        let changed = (0..calm.len()).filter(|&at| mutated[at..=at] != calm[at..=at]);
        match Vec::from_iter(changed)[..] {
            [] => misses += 1,
            [only] => _ = singles.insert(only),
            _ => {}
        }
    }
    assert_eq!(singles.len(), 60);
    assert!(misses < 50, "{misses}");
}

#[test]
fn mutations_aim_just_after_the_last_harsh_fault() {
    let parent = Rules::from_bytes(&[Choice::QpError as u8, 1, 0, 0, 200, 0, 1]);
    let mut recorder = Recorder::new(Source::Ruled(parent.clone()));
    for _ in 0..1000 {
        recorder.draw(Choice::CallFailure, QPS[0], 2);
        recorder.draw(Choice::QpError, QPS[1], 2);
    }
    let asked = recorder.finish().asked;
    let fails_the_next_call = |&chance: &u64| {
        let mut rules = parent.clone();
        rules.mutate(&asked, chance);
        rules
            .list
            .last()
            .is_some_and(|it| it.choice == Choice::CallFailure as u8 && it.first == 201)
    };
    let aimed = (0..1000).filter(fails_the_next_call).count();
    assert!(aimed > 70, "{aimed}");
}
