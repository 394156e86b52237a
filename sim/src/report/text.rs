//! Reports for people, in the style of a compiler's diagnostics.

use rdmasim_replay::{Draws, Family, Scenario};

use super::{first_of, labelled_lines, warning_lines};
use crate::campaign::{Outcome, Plan, Totals, Warning};
use crate::experiment::Run;
use crate::explain::Case;
use crate::kernel::OutputLine;
use crate::text::{counted, file_command, printable, replay_command};

/// An excerpt has this many of the last lines, and as many of the failing host's.
const LAST_LINES: usize = 8;
const MAX_EXCERPT_LINE_CHARS: usize = 400;
const MAX_LISTED_CHOICES: usize = 5;
const MAX_LISTED_FAILURES: usize = 10;

pub(crate) const UNREPEATABLE: &str = "the same choices gave another trace when run again, so \
    this failure may not replay; look for real files that change between runs";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GuestOutput {
    Whole,
    Excerpt,
}

impl GuestOutput {
    pub(crate) fn of(plan: &Plan) -> Self {
        if plan.is_single_seed() { Self::Whole } else { Self::Excerpt }
    }
}

pub(crate) struct Reporter<'a> {
    pub(crate) scenario: &'a Scenario,
    /// How the user calls this program.
    pub(crate) rdmasim: &'a str,
    pub(crate) guest_output: GuestOutput,
}

impl Reporter<'_> {
    /// Paragraphs on the guests' output, the failures and a missing verdict, whichever there are.
    pub(crate) fn findings(&self, outcome: &Outcome) -> Vec<Vec<String>> {
        let shown = outcome.shown.as_deref();
        let mut paragraphs = Vec::new();
        let mut excerpt = Vec::new();
        match (shown, self.guest_output) {
            (Some(run), GuestOutput::Whole) => {
                paragraphs.push(self.prefixed(&Vec::from_iter(&run.record.output)))
            }
            (Some(run), GuestOutput::Excerpt) => excerpt = self.excerpt(run),
            (None, _) => {}
        }
        paragraphs.extend(self.warnings(outcome));
        if let Some((first, others)) = outcome.failures.split_first() {
            paragraphs.push(self.failure(first, shown, std::mem::take(&mut excerpt)));
            paragraphs.push(other_failures(others, outcome.totals.failed - 1));
        }
        paragraphs.extend(Self::no_verdict(outcome, excerpt));
        paragraphs.retain(|lines| !lines.is_empty());
        paragraphs
    }

    pub(crate) fn warnings(&self, outcome: &Outcome) -> Vec<Vec<String>> {
        let unharmed =
            outcome.observations.gave_up_unharmed.as_ref().map(super::coverage::unharmed);
        outcome.observations.warnings.values().map(warning).chain(unharmed).collect()
    }

    pub(super) fn no_verdict(outcome: &Outcome, excerpt: Vec<String>) -> Option<Vec<String>> {
        let (seed, reason) = outcome.no_verdict.as_ref()?;
        let mut lines = reason.lines().map(printable);
        let title =
            format!("error: no verdict on seed {seed}: {}", lines.next().unwrap_or_default());
        let notes = lines.map(|line| format!("  = {line}"));
        Some([title].into_iter().chain(excerpt).chain(notes).collect())
    }

    /// Without its run, the host's last words stand in for an excerpt.
    pub(super) fn failure(
        &self,
        case: &Case,
        run: Option<&Run>,
        excerpt: Vec<String>,
    ) -> Vec<String> {
        let mut lines = vec![format!(
            "error[{}]: seed {}: {}",
            printable(&case.failure.kind),
            case.seed,
            printable(&case.failure.summary)
        )];
        lines.extend(excerpt);
        if let (None, Some(host), Some(words)) = (run, &case.failure.host, &case.last_words) {
            lines.push(printable(&format!("  {host} | {words}")));
        }
        let mut add =
            |label: &str, text: &str| lines.push(format!("  = {label}: {}", printable(text)));
        labelled_lines(&case.failure).for_each(|(label, text)| add(label, text));
        let choices = run.map(|run| self.choices(&run.recording.draws));
        choices.iter().flatten().for_each(|choice| add("choice", choice));
        if case.is_unrepeatable {
            add("warning", UNREPEATABLE);
        }
        if let Ok(path) = &case.replay {
            add("replay", &replay_command(self.rdmasim, path));
            add("explain", &file_command(self.rdmasim, "explain", path));
        }
        lines
    }

    /// What was left to chance, if it is little enough to tell.
    fn choices(&self, draws: &Draws) -> Vec<String> {
        if draws.listed.len() > MAX_LISTED_CHOICES || !draws.unlisted.is_empty() {
            return Vec::new();
        }
        if draws.listed.is_empty() {
            return vec!["none; this failure does not depend on chance".to_owned()];
        }
        // Every seed draws entropy, so it says little beside other choices.
        let telling = draws.without(|choice| Family::of(choice) == Family::Entropy);
        let listed = if telling.listed.is_empty() { &draws.listed } else { &telling.listed };
        let lines: Vec<_> = (listed.iter())
            .map(|draw| {
                format!(
                    "on {}, {}",
                    self.scenario.host(draw.entity.host).name,
                    draw.choice.describe(draw.value)
                )
            })
            .collect();
        let repeats = lines.chunk_by(|one, next| one == next).map(|same| match same.len() {
            1 => same[0].clone(),
            times => format!("{} ({times} times)", same[0]),
        });
        repeats.collect()
    }

    fn excerpt(&self, run: &Run) -> Vec<String> {
        let output = &run.record.output;
        let failing_host = run.failure().and_then(|failure| failure.host);
        let mut own_lines = 0;
        let mut last: Vec<_> = (output.iter().rev().enumerate())
            .filter(|(age, line)| {
                let is_own = Some(line.host) == failing_host;
                own_lines += usize::from(is_own);
                *age < LAST_LINES || is_own && own_lines <= LAST_LINES
            })
            .map(|(_, line)| line)
            .collect();
        last.reverse();
        let left_out = (output.len() - last.len()) as u64;
        let gap = (left_out > 0).then(|| format!("... {} left out", counted(left_out, "line")));
        let lines = self.prefixed(&last).into_iter().map(|line| {
            match line.char_indices().nth(MAX_EXCERPT_LINE_CHARS) {
                Some((end, _)) => format!("{}...", &line[..end]),
                None => line,
            }
        });
        gap.into_iter().chain(lines).map(|line| format!("  {line}")).collect()
    }

    fn prefixed(&self, output: &[&OutputLine]) -> Vec<String> {
        let name = |line: &OutputLine| &self.scenario.host(line.host).name;
        let width = output.iter().map(|line| name(line).len()).max().unwrap_or(0);
        let lines = output.iter().map(|line| {
            let text =
                printable(String::from_utf8_lossy(&line.text).trim_end_matches(['\r', '\n']));
            format!("{:width$} | {text}", name(line))
        });
        lines.collect()
    }
}

fn warning(Warning { seeds, first_seed, first }: &Warning) -> Vec<String> {
    let title =
        format!("warning[{}]: {}: {}", first.check, first_of(*first_seed, *seeds), first.text);
    let lines = warning_lines(first).map(|(label, line)| format!("  = {label}: {line}"));
    [title].into_iter().chain(lines).map(|line| printable(&line)).collect()
}

fn other_failures(cases: &[Case], count: u64) -> Vec<String> {
    let listed = cases.iter().take(MAX_LISTED_FAILURES).map(|case| {
        let file = case.replay.as_ref().map(|path| format!(" ({})", path.display()));
        let (kind, summary) = (&case.failure.kind, &case.failure.summary);
        printable(&format!(
            "error[{kind}]: seed {}: {summary}{}",
            case.seed,
            file.unwrap_or_default()
        ))
    });
    let unlisted = count - listed.len() as u64;
    listed.chain((unlisted > 0).then(|| format!("... and {unlisted} more"))).collect()
}

/// A campaign's last line.
pub(crate) fn summary(totals: Totals) -> String {
    let seeds = counted(totals.seeds, "seed");
    let verdict = match (totals.failed, totals.without_verdict) {
        (0, 0) if totals.seeds == 0 => "no verdict: no seed was run".to_owned(),
        (0, 0) => format!("ok: {seeds} passed"),
        (0, open) => format!("no verdict: {open} of {seeds}"),
        (failed, 0) => format!("failed: {failed} of {seeds}"),
        (failed, open) => format!("failed: {failed} of {seeds}, and {open} without a verdict"),
    };
    format!(
        "{verdict}; {}; digest {}",
        counted(totals.work_requests, "work request"),
        totals.digest
    )
}
