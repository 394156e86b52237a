//! A program that fails by itself is shrunk to a run in which no buffer is watched. Watching that
//! run may show the mistake behind the failure.

use rdmasim_model::{Choice, Entity};
use rdmasim_replay::{Draw, Draws, Scenario};

use crate::checks::{Finding, WATCH_ALL};
use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::verdict::FailureKind;

/// The run's draws with every host watched. Following posts shifts a run's timing a little, so it
/// comes second.
pub(super) fn watched_draws(scenario: &Scenario, run: &Run) -> impl Iterator<Item = Draws> {
    (1..=WATCH_ALL).map(|value| {
        let mut draws = run.recording.draws.without(|choice| choice == Choice::Watch);
        draws.listed.extend(scenario.host_ids().map(|host| Draw {
            choice: Choice::Watch,
            entity: Entity { host, object: 0 },
            ordinal: 0,
            value,
        }));
        draws
    })
}

pub(super) fn findings_when_watched(runner: &mut Runner, run: &Run) -> Result<Vec<Finding>, Error> {
    let has_finding = run.record.findings.iter().any(|finding| finding.is_error);
    if has_finding || run.failure().is_none_or(|failure| failure.kind == FailureKind::Stall) {
        return Ok(Vec::new());
    }
    for draws in watched_draws(&runner.subject.scenario, run) {
        let mut findings = runner.rerun(draws, Intervention::None)?.record.findings;
        findings.retain(|finding| finding.is_error);
        if !findings.is_empty() {
            return Ok(findings);
        }
    }
    Ok(Vec::new())
}
