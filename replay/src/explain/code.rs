//! The code that led to a failure: which turns to step through, and which of their lines to quote.

use std::collections::{BTreeMap, BTreeSet};

use super::Change;
use super::case::Case;
use super::statements::Diagnosis;
use crate::journal::{Event, EventId, Lane, Place, SourceLine, What};

const MOST_ENDS: usize = 6;
const MOST_LINES: usize = 60;
const LINES_ABOVE: u32 = 7;
const TURNS: usize = 100;
/// A thread's last turns get many steps, and those of the first thread most.
const LAST_TURNS: usize = 6;
const STEPS: [u32; 3] = [60_000, 10_000, 3_000];

/// Threads, each with the event that it is followed up to. Those in which the failure shows come
/// first, then the calls that are marked, and then whatever else was active last.
fn ends(case: &Case, diagnosis: &Diagnosis) -> Vec<(Lane, EventId)> {
    let marks = diagnosis.closing.marks.iter().chain(diagnosis.marks());
    let marked = marks.map(|mark| mark.event).filter(|event| case.has(event));
    let mut ends = Vec::new();
    for end in marked.map(|event| (event.lane, event.id)) {
        ends.extend((end.0.is_thread() && !ends.contains(&end) && ends.len() < 4).then_some(end));
    }
    // Threads that only sleep are left out, and so is what a crash handler sets off.
    let last = case.turns.iter().map(|turn| turn.after).max().filter(|_| case.fault.is_some());
    let is_busy = |it: &&Event| it.what.is_progress() || matches!(it.what, What::Wakes(_));
    let events = case.all().rev().filter(|it| last.is_none_or(|last| it.id <= last));
    for event in events.filter(is_busy).filter(|it| it.lane.is_thread()) {
        let is_new = ends.len() < MOST_ENDS && ends.iter().all(|end| end.0 != event.lane);
        ends.extend(is_new.then_some((event.lane, case.failure.id)));
    }
    ends
}

/// For each turn, the most steps. There are none unless they can lead to lines that are quoted.
pub(super) fn plan(case: &Case, diagnosis: &Diagnosis) -> BTreeMap<u64, u32> {
    let is_wanted = !diagnosis.is_settled || case.proof(Change::DefinedFields).is_some();
    let mut lines = diagnosis.marks().filter_map(|mark| mark.place?.line.as_ref());
    let is_compiled = |line: &SourceLine| line.path.extension().is_some_and(|it| it != "py");
    let mut plan = BTreeMap::new();
    if is_wanted && lines.any(|line| line.is_current && is_compiled(line)) {
        for (rank, &(lane, end)) in ends(case, diagnosis).iter().enumerate() {
            let turns = case.turns.iter().rev().filter(|it| it.lane == lane && it.after < end);
            for (age, turn) in turns.take(TURNS).enumerate() {
                let steps = STEPS[if age < LAST_TURNS { rank.min(1) } else { 2 }];
                plan.entry(turn.number).and_modify(|it| *it = steps.max(*it)).or_insert(steps);
            }
        }
    }
    plan
}

/// In turn, and the nearest first: a line that each thread ran, and a line above each call that led
/// there. The last stand in for what was too long to step through.
pub(super) fn lines(case: &Case, diagnosis: &Diagnosis) -> BTreeSet<SourceLine> {
    let (mut chosen, mut lists) = (BTreeSet::new(), Vec::new());
    if diagnosis.is_settled {
        return chosen;
    }
    if let [Some(run), _] = case.facts.stepped {
        for (lane, end) in ends(case, diagnosis) {
            let steps =
                run.steps.iter().rev().filter(|it| it.turn.lane == lane && it.turn.after < end);
            lists.push(quotable(steps.flat_map(|step| run.own_lines(step))).into_iter());
        }
    }
    let marks = diagnosis.closing.marks.iter().chain(diagnosis.marks());
    lists.push(above(quotable(marks.flat_map(|it| it.view.places.frames(it.event)))).into_iter());
    while chosen.len() < MOST_LINES && !lists.is_empty() {
        lists.retain_mut(|list| list.any(|line| chosen.insert(line)));
    }
    // With room to spare, signatures and declarations come too.
    for line in above(Vec::from_iter(chosen.clone())) {
        chosen.extend((chosen.len() < MOST_LINES).then_some(line));
    }
    chosen
}

/// The nearest first.
fn above(lines: Vec<SourceLine>) -> Vec<SourceLine> {
    let moves = (0..=LINES_ABOVE).flat_map(|by| lines.iter().map(move |line| (line, by)));
    let moves = moves.filter(|&(line, by)| line.number > by);
    moves.map(|(line, by)| SourceLine { number: line.number - by, ..line.clone() }).collect()
}

/// Each once. Headers mostly hold helpers, which would crowd out the program.
fn quotable<'a>(places: impl Iterator<Item = &'a Place>) -> Vec<SourceLine> {
    let mut known = BTreeSet::new();
    let lines = places.filter(|it| !it.is_in_header()).filter_map(|place| place.line.as_ref());
    lines.filter(|line| line.is_current && known.insert(*line)).take(MOST_LINES).cloned().collect()
}
