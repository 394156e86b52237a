//! Reports for people, in the style of a compiler's diagnostics.

use rdmasim_replay::Scenario;

use super::causes::grouped;
use super::{first_of, labelled_lines, warning_lines};
use crate::campaign::{Outcome, Plan, Totals, Warning};
use crate::experiment::Run;
use crate::explain::Case;
use crate::kernel::OutputLine;
use crate::text::{counted, file_command, printable, replay_command};

/// An excerpt has this many of the last lines, and as many of the failing host's.
const LAST_LINES: usize = 8;
const MAX_EXCERPT_LINE_CHARS: usize = 400;
pub(crate) const MAX_LISTED_FAILURES: usize = 10;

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
        let whole = shown.filter(|_| self.guest_output == GuestOutput::Whole);
        let mut paragraphs = Vec::from_iter(whole.map(|run| self.prefixed(&run.record.output)));
        paragraphs.extend(self.warnings(outcome));
        if let Some(first) = outcome.failures.first() {
            paragraphs.push([self.heading(first, shown), self.diagnosis(first)].concat());
        }
        paragraphs.push(Self::tally(outcome));
        let excerpt = shown.filter(|_| outcome.failures.is_empty()).map(|run| self.excerpt(run));
        paragraphs.extend(Self::no_verdict(outcome, excerpt.unwrap_or_default()));
        paragraphs.retain(|lines| !lines.is_empty());
        paragraphs
    }

    pub(crate) fn warnings(&self, outcome: &Outcome) -> Vec<Vec<String>> {
        let unharmed =
            outcome.observations.gave_up_unharmed.as_ref().map(super::coverage::unharmed);
        outcome.observations.warnings.values().map(warning).chain(unharmed).collect()
    }

    pub(crate) fn no_verdict(outcome: &Outcome, excerpt: Vec<String>) -> Option<Vec<String>> {
        let (seed, reason) = outcome.no_verdict.as_ref()?;
        let mut lines = reason.lines().map(printable);
        let title =
            format!("error: no verdict on seed {seed}: {}", lines.next().unwrap_or_default());
        let notes = lines.map(|line| format!("  = {line}"));
        Some([title].into_iter().chain(excerpt).chain(notes).collect())
    }

    /// What is known of a failure at once. Without its run, last words stand in for an excerpt.
    pub(crate) fn heading(&self, case: &Case, run: Option<&Run>) -> Vec<String> {
        let (kind, summary) = (&case.failure.kind, &case.failure.summary);
        let mut lines = vec![printable(&format!("error[{kind}]: seed {}: {summary}", case.seed))];
        match (run, &case.failure.host, &case.last_words) {
            (Some(run), ..) => lines.extend(self.excerpt(run)),
            (None, Some(host), Some(words)) => {
                lines.push(printable(&format!("  {host} | {words}")))
            }
            _ => {}
        }
        lines
    }

    /// The lines that follow the heading.
    pub(crate) fn diagnosis(&self, case: &Case) -> Vec<String> {
        let mut lines =
            Vec::from_iter(labelled_lines(&case.failure).map(|(label, text)| match label {
                Some(label) => format!("  = {label}: {}", printable(text)),
                None => format!("    {}", printable(text)),
            }));
        let mut add =
            |label: &str, text: &str| lines.push(format!("  = {label}: {}", printable(text)));
        if case.is_certain {
            add("choice", "none; this failure does not depend on chance");
        }
        if case.is_unrepeatable {
            add("warning", UNREPEATABLE);
        }
        if let Ok(path) = &case.replay {
            add("replay", &replay_command(self.rdmasim, path));
            add("explain", &file_command(self.rdmasim, "explain", path));
        }
        lines
    }

    /// A line for each group of failures, if there are several failures.
    pub(crate) fn tally(outcome: &Outcome) -> Vec<String> {
        let mut groups = grouped(&outcome.failures);
        groups.truncate(if outcome.totals.failed > 1 { MAX_LISTED_FAILURES } else { 0 });
        let mut lines = Vec::from_iter(groups.iter().map(|group| {
            let Case { seed, failure, place, replay, .. } = group[0];
            let place = place.as_ref().map(|place| format!(", in {place}")).unwrap_or_default();
            let file = replay.as_ref().map(|path| format!(" ({})", path.display()));
            let (kind, seeds) = (&failure.kind, first_of(*seed, group.len() as u64));
            let is_mixed = group.iter().any(|it| it.failure.host != failure.host);
            let others = if is_mixed { "; some were on other hosts" } else { "" };
            printable(&format!(
                "error[{kind}]: {seeds}: {}{place}{others}{}",
                failure.summary,
                file.unwrap_or_default()
            ))
        }));
        let unlisted = outcome.totals.failed - groups.iter().map(|it| it.len() as u64).sum::<u64>();
        lines.extend(
            (unlisted > 0 && !lines.is_empty()).then(|| format!("... and {unlisted} more")),
        );
        lines
    }

    /// Nothing if the whole output is shown.
    pub(crate) fn excerpt(&self, run: &Run) -> Vec<String> {
        if self.guest_output == GuestOutput::Whole {
            return Vec::new();
        }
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
        let lines = self.prefixed(last).into_iter().map(|line| {
            match line.char_indices().nth(MAX_EXCERPT_LINE_CHARS) {
                Some((end, _)) => format!("{}...", &line[..end]),
                None => line,
            }
        });
        gap.into_iter().chain(lines).map(|line| format!("  {line}")).collect()
    }

    pub(crate) fn prefixed<'l>(
        &self,
        output: impl IntoIterator<Item = &'l OutputLine>,
    ) -> Vec<String> {
        let name = |line: &OutputLine| &self.scenario.host(line.host).name;
        let width = self.scenario.hosts.iter().map(|host| host.name.len()).max().unwrap_or(0);
        let lines = output.into_iter().map(|line| {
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

/// The last lines of a campaign that may have been stopped.
pub(crate) fn conclusion(outcome: &Outcome) -> Vec<String> {
    let unfinished = (outcome.unfinished_seed)
        .map(|seed| format!("note: seed {seed} was still running, and is not counted"));
    let totals = outcome.totals;
    let last = if outcome.is_cut_short() && totals.all_passed() {
        format!(
            "no verdict: stopped after {} passed; {}",
            counted(totals.seeds, "seed"),
            figures(totals)
        )
    } else {
        summary(totals)
    };
    unfinished.into_iter().chain([last]).collect()
}

fn figures(totals: Totals) -> String {
    format!("{}; digest {}", counted(totals.work_requests, "work request"), totals.digest)
}

/// A campaign's last line.
pub(crate) fn summary(totals: Totals) -> String {
    let seeds = counted(totals.seeds, "seed");
    let verdict = match (totals.failed, totals.without_verdict) {
        (0, 0) if totals.seeds == 0 => "no verdict: no seed ran to its end".to_owned(),
        (0, 0) => format!("ok: {seeds} passed"),
        (0, open) => format!("no verdict: {open} of {seeds}"),
        (failed, 0) => format!("failed: {failed} of {seeds}"),
        (failed, open) => format!("failed: {failed} of {seeds}, and {open} without a verdict"),
    };
    format!("{verdict}; {}", figures(totals))
}
