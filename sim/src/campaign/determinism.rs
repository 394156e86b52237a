//! `--check-determinism`: a seed whose two runs differ has no verdict.

use rdmasim_replay::{Recorder, Scenario, Source, Traced};

use crate::error::Error;
use crate::experiment::{Run, Runner};
use crate::kernel::OutputLine;
use crate::verdict::Verdict;

const EVENTS_BEFORE: usize = 4;
const MAX_QUOTED_BYTES: usize = 200;
const HELP: &str = "help: look for what rdmasim does not simulate: real files that change (their \
    contents, times and inode numbers), and cpuid or rdrand in a JIT compiler's code";

/// Gives the first run.
pub(super) fn run_twice(
    runner: &mut Runner,
    source: Source,
    abandon: &dyn Fn() -> bool,
) -> Result<Run, Error> {
    let mut recorder = Recorder::new(source);
    recorder.keep_every_event();
    // A seed may go on from a snapshot, and its replay never does.
    let mut first = runner.run_unless(recorder.clone(), abandon)?;
    let second = runner.run_from_start(recorder, abandon)?;
    if second.record.verdict == Verdict::Abandoned {
        return Ok(second);
    }
    if let Some(difference) = difference(&runner.subject.scenario, &first, &second) {
        first.record.verdict = Verdict::Undecided(difference);
    }
    first.recording.every_event = Vec::new();
    Ok(first)
}

fn difference(scenario: &Scenario, first: &Run, second: &Run) -> Option<String> {
    let name = |host| &scenario.host(host).name;
    let (index, events) =
        first_difference(&first.recording.every_event, &second.recording.every_event)?;
    let worded =
        |Traced { time, host, call, .. }: &Traced| format!("{call} on {} at {time}", name(*host));
    let [one, other] = events.map(|event| event.map_or_else(|| "its end".to_owned(), worded));
    let mut lines = vec![format!("two runs of this seed first differ at event {}", index + 1)];
    // What a call has read shows only in the calls that follow it.
    let host = events.into_iter().flatten().next().map(|event| event.host);
    let before = first.recording.every_event[..index].iter().filter(|it| Some(it.host) == host);
    let mut before = Vec::from_iter(before.rev().take(EVENTS_BEFORE).map(|it| &*it.call));
    before.reverse();
    if !before.is_empty() {
        lines.push(format!("note: before it, both had {}", before.join(", ")));
    }
    lines.push(if one == other {
        format!("note: both had {one}, with other contents or another result")
    } else {
        format!("note: the first had {one}, and the second {other}")
    });
    let printed = first_difference(&first.record.output, &second.record.output);
    for (run, line) in ["first", "second"].into_iter().zip(printed.into_iter().flat_map(|it| it.1))
    {
        if let Some(OutputLine { host, text, .. }) = line {
            let text = String::from_utf8_lossy(&text[..text.len().min(MAX_QUOTED_BYTES)]);
            lines.push(format!("note: in the {run} run, {} printed {text:?}", name(*host)));
        }
    }
    lines.push(HELP.to_owned());
    Some(lines.join("\n"))
}

fn first_difference<'a, T: PartialEq>(
    one: &'a [T],
    other: &'a [T],
) -> Option<(usize, [Option<&'a T>; 2])> {
    let mut pairs = (0..one.len().max(other.len())).map(|at| (at, [one.get(at), other.get(at)]));
    pairs.find(|(_, [one, other])| one != other)
}
