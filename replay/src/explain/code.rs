//! The code that led to a failure: which turns to step through, and which of their lines to quote.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Case;
use super::statements::Diagnosis;
use crate::journal::{EventId, Lane, Place, SourceLine};

const MOST_ENDS: usize = 6;
const MOST_LINES: usize = 44;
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
    for event in case.all().rev().filter(|event| event.lane.is_thread()) {
        let is_new = ends.len() < MOST_ENDS && ends.iter().all(|end| end.0 != event.lane);
        ends.extend(is_new.then_some((event.lane, case.failure.id)));
    }
    ends
}

/// For each turn, the most steps. There are none unless they can lead to lines that can be quoted.
pub(super) fn plan(case: &Case, diagnosis: &Diagnosis) -> BTreeMap<u64, u32> {
    let mut lines = diagnosis.marks().filter_map(|mark| mark.place?.line.as_ref());
    let is_compiled = |line: &SourceLine| line.path.extension().is_some_and(|it| it != "py");
    let mut plan = BTreeMap::new();
    if lines.any(|line| line.is_current && is_compiled(line)) {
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

/// In turn, and the nearest first: a line that fed the failure, a line that each thread ran, and a
/// line above each call that led there. The last stand in for what was too long to step through.
pub(super) fn lines(case: &Case, diagnosis: &Diagnosis) -> BTreeSet<SourceLine> {
    let mut chosen = BTreeSet::new();
    if diagnosis.is_settled() {
        return chosen;
    }
    let mut lists: Vec<Vec<SourceLine>> = Vec::new();
    if let Some(run) = case.facts.stepped {
        let decisive = case.symptom.and_then(|symptom| run.deciding_step(symptom));
        let fed = decisive.map_or_else(Vec::new, |step| run.sources_of(step, |_| true));
        let ends = ends(case, diagnosis).into_iter();
        let ran = ends.map(|(lane, end)| run.steps_before(lane, end).collect());
        for steps in [fed].into_iter().chain(ran) {
            lists.push(quotable(steps.into_iter().flat_map(|step| run.own_lines(step))));
        }
    }
    let marks = diagnosis.closing.marks.iter().chain(diagnosis.marks());
    let calls = quotable(marks.flat_map(|mark| mark.view.places.frames(mark.event)));
    lists.push(above(&calls));
    let mut lists = Vec::from_iter(lists.into_iter().map(Vec::into_iter));
    while chosen.len() < MOST_LINES && !lists.is_empty() {
        lists.retain_mut(|list| list.any(|line| chosen.insert(line)));
    }
    // With room to spare, signatures and declarations come too.
    for line in above(&Vec::from_iter(chosen.clone())) {
        chosen.extend((chosen.len() < MOST_LINES).then_some(line));
    }
    chosen
}

/// The nearest first.
fn above(lines: &[SourceLine]) -> Vec<SourceLine> {
    let moved = |by| {
        lines
            .iter()
            .filter(move |it| it.number > by)
            .map(move |it| SourceLine { number: it.number - by, ..it.clone() })
    };
    (0..=LINES_ABOVE).flat_map(moved).collect()
}

/// Each once. Headers mostly hold helpers, which would crowd out the program.
fn quotable<'a>(places: impl Iterator<Item = &'a Place>) -> Vec<SourceLine> {
    let mut known = BTreeSet::new();
    let lines =
        places.filter(|place| !place.is_in_header()).filter_map(|place| place.line.as_ref());
    lines.filter(|line| line.is_current && known.insert(*line)).take(MOST_LINES).cloned().collect()
}
