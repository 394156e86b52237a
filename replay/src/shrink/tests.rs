use std::convert::Infallible;
use std::time::Duration;

use rdmasim_model::{Entity, HostId};

use super::*;

fn noisy_draws(count: u64) -> Draws {
    let kinds = [Choice::TcpDelay, Choice::ThreadDelay, Choice::TcpSplit];
    let entity = Entity { host: HostId(0), object: 1 };
    let listed = (0..count).zip(kinds.into_iter().cycle());
    let listed = listed.map(|(ordinal, choice)| Draw { choice, entity, ordinal, value: 100 });
    Draws { listed: listed.collect(), ..Draws::default() }
}

/// The ordinals and values that remain, and the runs that it took.
fn shrunk(draws: Draws, fails: impl Fn(&Draws) -> bool) -> (Vec<(u64, u32)>, u32) {
    let mut runs = 0;
    let Ok(best) = shrink(draws.clone(), &draws.listed, |candidate| {
        runs += 1;
        let trial = if fails(&candidate) { Trial::StillFails(candidate) } else { Trial::Differs };
        Ok::<_, Infallible>(trial)
    });
    (best.listed.iter().map(|draw| (draw.ordinal, draw.value)).collect(), runs)
}

fn has(draws: &Draws, ordinal: u64, at_least: u32) -> bool {
    draws.listed.iter().any(|draw| draw.ordinal == ordinal && draw.value >= at_least)
}

#[test]
fn finds_five_needed_draws_among_thousands_and_their_lowest_values() {
    let needed = [(3, 1), (400, 37), (401, 100), (7_000, 2), (9_999, 64)];
    let (left, runs) = shrunk(noisy_draws(10_000), |draws| {
        needed.iter().all(|&(ordinal, at_least)| has(draws, ordinal, at_least))
    });
    assert_eq!(left, needed);
    assert!(runs < 250, "{runs} runs");
}

#[test]
fn a_cause_near_the_end_of_a_long_run_is_found_in_few_runs() {
    let (left, runs) = shrunk(noisy_draws(50_000), |draws| has(draws, 49_996, 100));
    assert_eq!(left, [(49_996, 100)]);
    assert!(runs < 20, "{runs} runs");
}

#[test]
fn the_latest_draws_stand_in_for_a_kind_that_was_left_to_the_seed() {
    let draws = Draws { unlisted: vec![Choice::TcpDelay], ..Draws::default() };
    let Ok(best) = shrink(draws, &noisy_draws(100).listed, |candidate| {
        let fails = has(&candidate, 60, 100) || !candidate.unlisted.is_empty();
        Ok::<_, Infallible>(if fails { Trial::StillFails(candidate) } else { Trial::Differs })
    });
    assert_eq!((best.listed, best.unlisted), (vec![noisy_draws(100).listed[60]], vec![]));
}

#[test]
fn a_failure_that_needs_no_draw_takes_one_run() {
    assert_eq!(shrunk(noisy_draws(1_000), |_| true), (vec![], 1));
}

#[test]
fn stops_at_the_limit_with_draws_that_still_fail() {
    let (left, runs) = shrunk(noisy_draws(900), |draws| draws.listed.len() == 900);
    assert_eq!((left.len(), runs), (900, MAX_SHRINK_RUNS));
}

#[test]
fn asks_no_more_once_the_caller_is_out_of_budget() {
    let mut calls = 0;
    let Ok(best) = shrink(noisy_draws(50), &[], |_| {
        calls += 1;
        Ok::<_, Infallible>(Trial::OutOfBudget)
    });
    assert_eq!((best, calls), (noisy_draws(50), 1));
}

#[test]
fn deletes_a_kind_that_was_left_to_the_seed() {
    let draws = Draws { unlisted: vec![Choice::Preemption], ..noisy_draws(9) };
    let Ok(best) = shrink(draws, &[], |candidate| {
        let fails = has(&candidate, 4, 1);
        Ok::<_, Infallible>(if fails { Trial::StillFails(candidate) } else { Trial::Differs })
    });
    assert_eq!(best.kinds(), [Choice::ThreadDelay]);
}

#[test]
fn short_delays_that_only_add_up_become_one() {
    let entity = Entity { host: HostId(0), object: 0 };
    let draw = |ordinal| Draw { choice: Choice::ThreadDelay, entity, ordinal, value: 3 };
    let draws = Draws { listed: (0..12).map(draw).collect(), ..Draws::default() };
    let needed = Choice::ThreadDelay.delay(3) * 9;
    let (left, _) = shrunk(draws, |draws| {
        draws.listed.iter().map(|draw| draw.choice.delay(draw.value)).sum::<Duration>() >= needed
    });
    assert_eq!(left.len(), 1, "{left:?}");
}

#[test]
fn draws_that_only_shift_the_deciding_one_give_way_to_it_at_another_ordinal() {
    let mut draws = noisy_draws(6);
    draws.listed[5] = Draw { ordinal: 90, ..draws.listed[0] };
    // Each of the first five makes the deciding moment come eight occasions later.
    let (left, _) = shrunk(draws, |draws| {
        let shifts = (0..5).filter(|&ordinal| has(draws, ordinal, 1)).count() as u64;
        has(draws, 50 + 8 * shifts, 7)
    });
    assert_eq!(left, [(50, 7)]);
}
