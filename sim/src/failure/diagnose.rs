//! Names a failure's cause. What the model saw is stated as fact. A suspicion is stated only if
//! the run, repeated without the suspect, no longer fails that way.

use rdmasim_replay::{Family, RecordedFailure, Recorder, Scenario, Source};

use super::shrink::Ending;
use crate::error::Error;
use crate::runner::{Run, Runner};
use crate::supervisor::EvidenceKind::{
    AsyncError, ErrorCompletion, Flush, RefusedCall, StaleCompletion, StuckWork, UnplacedWrite,
};
use crate::supervisor::{Evidence, EvidenceKind, RunOptions, RunRecord};

const UNDEFINED_FIELD: &str = "the program acted on an undefined field (such as opcode or \
    byte_len) of a failed completion: with those fields filled in, the same run";
const UNDEFINED_FIELD_FIX: &str = "unless status is IBV_WC_SUCCESS, read only wr_id, status, qp_num \
    and vendor_err; keep a request's type in the request itself";
const LATE_COMPLETION_FIX: &str = "keep each request until its completion has been polled; \
    drain the CQ before freeing a QP's requests";
const UNPLACED_WRITE: &str =
    "a WRITE had completed but was not yet placed, and with prompt placement the same run passes";
const UNPLACED_WRITE_FIX: &str = "a WRITE's completion frees its source, and says nothing about \
    the target's memory; send the notice on the same QP (SEND or WRITE_WITH_IMM), or READ the \
    last byte back first";

pub(super) fn state_facts(record: &RunRecord, scenario: &Scenario, failure: &mut RecordedFailure) {
    let mut unstated = vec![ErrorCompletion, RefusedCall, StuckWork, AsyncError];
    for evidence in &record.evidence {
        if unstated.contains(&evidence.kind) {
            unstated.retain(|&kind| kind != evidence.kind);
            failure.causes.push(statement(evidence, scenario));
        }
    }
}

pub(super) fn test_suspicions(
    runner: &mut Runner,
    run: &Run,
    failure: &mut RecordedFailure,
) -> Result<(), Error> {
    let scenario = &runner.subject.scenario;
    let polled_errors = evidence_of(run, &[ErrorCompletion, Flush]).next().is_some();
    if polled_errors && let Some(instead) = with_honest_error_fields(runner, run)? {
        failure.causes.push(format!("{UNDEFINED_FIELD} {instead}"));
        failure.fixes.push(UNDEFINED_FIELD_FIX.to_owned());
    } else if let Some(stale) = evidence_of(run, &[StaleCompletion]).next() {
        failure.causes.push(statement(stale, scenario));
        failure.fixes.push(LATE_COMPLETION_FIX.to_owned());
    } else if let Some(flush) = evidence_of(run, &[Flush]).next() {
        failure.causes.push(statement(flush, scenario));
    }

    // The one nearest to the failure is the likeliest to have been read.
    if let Some(unplaced) = evidence_of(run, &[UnplacedWrite]).last()
        && passes_with_prompt_placement(runner, run)?
    {
        failure.causes.extend([UNPLACED_WRITE.to_owned(), statement(unplaced, scenario)]);
        failure.fixes.push(UNPLACED_WRITE_FIX.to_owned());
    }
    Ok(())
}

/// What the run does instead, if its failure depends on the undefined fields.
fn with_honest_error_fields(runner: &mut Runner, run: &Run) -> Result<Option<String>, Error> {
    let recorder = Recorder::new(Source::Recorded(run.recording.draws.clone()));
    let honest =
        runner.run_with(recorder, RunOptions { honest_error_fields: true, abandon: &|| false })?;
    Ok(match honest.failure() {
        Some(other) if Ending::of(&honest) != Ending::of(run) => {
            Some(format!("ends differently: {}", other.summary))
        }
        _ => honest.passed().then(|| "passes".to_owned()),
    })
}

fn passes_with_prompt_placement(runner: &mut Runner, run: &Run) -> Result<bool, Error> {
    let prompt = run.recording.draws.without(|choice| Family::of(choice) == Family::Placement);
    Ok(prompt != run.recording.draws
        && runner.run(Recorder::new(Source::Recorded(prompt)))?.passed())
}

fn evidence_of<'a>(run: &'a Run, kinds: &'a [EvidenceKind]) -> impl Iterator<Item = &'a Evidence> {
    run.record.evidence.iter().filter(|evidence| kinds.contains(&evidence.kind))
}

fn statement(evidence: &Evidence, scenario: &Scenario) -> String {
    format!("{} at {}: {}", scenario.host(evidence.host).name, evidence.at, evidence.text)
}
