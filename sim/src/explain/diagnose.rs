//! Names a failure's cause. What the model saw is stated as fact. A suspicion is stated only if
//! the run, repeated without the suspect, no longer fails that way.

use rdmasim_model::Choice;
use rdmasim_replay::{Family, RecordedFailure};

use super::shrink::FailureMode;
use super::watched::findings_when_watched;
use crate::checks::Finding;
use crate::error::Error;
use crate::experiment::{Intervention, Run, Runner};
use crate::journal::Evidence;
use crate::journal::EvidenceKind::{
    self, AsyncError, ConnectionError, ErrorCompletion, Flush, Harm, RefusedCall, StaleCompletion,
    StuckWork, UnplacedWrite,
};
use crate::nic::Alteration;
use crate::verdict::FailureKind;

/// Early refusals are often a library's probes for features, so this many late ones are told too.
const LAST_REFUSALS: usize = 2;

const UNDEFINED_FIELD: &str = "the program acted on an undefined field (such as opcode or \
    byte_len) of a failed completion: with those fields filled in, the same run";
const UNDEFINED_FIELD_FIX: &str = "unless status is IBV_WC_SUCCESS, read only wr_id, status, \
    qp_num and vendor_err; keep a request's type in the request itself";
const LATE_COMPLETION_FIX: &str = "look for a request that was freed while its completion was \
    still queued; drain the CQ before freeing a QP's requests";
const UNPLACED_WRITE: &str =
    "a WRITE had completed but was not yet placed; with prompt placement the same run passes";
const UNPLACED_WRITE_FIX: &str = "a WRITE's completion says nothing about the target's memory; \
    send the notice on the same QP (SEND or WRITE_WITH_IMM), or READ the last byte back first";

const DISORDER: &str = "a part of one message was placed before another (MSG-1, VIS-7); \
    with each message placed at once the same run passes";
const DISORDER_FIX: &str = "wait for a receive completion, or for a flag in a later WRITE; if the \
    program needs only a ConnectX, which places strict regions in address order, use --profile mlx5";

/// What further runs have shown to be necessary for a failure.
#[derive(Default)]
pub(super) struct Proofs {
    /// What the run does instead once failed completions have no undefined fields.
    pub(super) without_undefined_fields: Option<String>,
    needs_late_placement: bool,
    /// It is not lateness that matters, but the order within a message.
    needs_disorder: bool,
    when_watched: Vec<Finding>,
}

impl Proofs {
    pub(super) fn seek(runner: &mut Runner, run: &Run) -> Result<Self, Error> {
        let saw = |kind| evidence_of(run, kind).next().is_some();
        let without_undefined_fields = with_honest_error_fields(runner, run)?;
        let mut proofs = Self { without_undefined_fields, ..Self::default() };
        proofs.needs_late_placement = saw(UnplacedWrite)
            && passes_without(runner, run, |choice| Family::of(choice) == Family::Placement)?;
        proofs.needs_disorder = proofs.needs_late_placement
            && passes_without(runner, run, |choice| choice == Choice::PlacementPart)?;
        if !proofs.needs_late_placement && !saw(ErrorCompletion) {
            proofs.when_watched = findings_when_watched(runner, run)?;
        }
        Ok(proofs)
    }
}

pub(super) fn diagnose(run: &Run, proofs: &Proofs, failure: &mut RecordedFailure) {
    let first = |kind| evidence_of(run, kind).next();
    let mut facts = Vec::from_iter(evidence_of(run, Harm));
    facts.extend([ErrorCompletion, StuckWork, AsyncError].into_iter().filter_map(first));
    // Programs often retry a connection, so the last setback is the likeliest cause.
    facts.extend(evidence_of(run, ConnectionError).next_back());
    // A program may well survive a refusal, so beside a proven cause it is only a note.
    if proofs.needs_late_placement || proofs.without_undefined_fields.is_some() {
        failure.details.extend(refusals(run).map(statement));
    } else {
        facts.extend(refusals(run));
    }
    // Flushes follow most errors, and point at a freed request only on a host that crashed.
    let crashed = run.failure().filter(|it| it.kind == FailureKind::Crash).and_then(|it| it.host);
    let flush = evidence_of(run, Flush)
        .find(|flush| Some(flush.host) == crashed || first(ErrorCompletion).is_none());
    let late_completion = first(StaleCompletion).or(flush);
    let late_completion = late_completion.filter(|_| proofs.without_undefined_fields.is_none());
    facts.extend(late_completion);
    // The one nearest to the failure is the likeliest to have been read.
    facts.extend(
        evidence_of(run, UnplacedWrite).next_back().filter(|_| proofs.needs_late_placement),
    );
    facts.sort_by_key(|evidence| evidence.at);
    failure.causes.extend(facts.into_iter().map(statement));

    if let Some(instead) = &proofs.without_undefined_fields {
        failure.causes.push(format!("{UNDEFINED_FIELD} {instead}"));
        failure.fixes.push(UNDEFINED_FIELD_FIX.to_owned());
    }
    if late_completion.is_some_and(|it| it.kind == StaleCompletion || Some(it.host) == crashed) {
        failure.fixes.push(LATE_COMPLETION_FIX.to_owned());
    }
    if proofs.needs_late_placement {
        let (cause, fix) = match proofs.needs_disorder {
            true => (DISORDER, DISORDER_FIX),
            false => (UNPLACED_WRITE, UNPLACED_WRITE_FIX),
        };
        failure.causes.push(cause.to_owned());
        failure.fixes.push(fix.to_owned());
    }
    let findings = run.record.findings.iter().chain(&proofs.when_watched);
    findings.filter(|finding| finding.is_error).for_each(|finding| add_finding(finding, failure));
}

fn add_finding(finding: &Finding, failure: &mut RecordedFailure) {
    let description = finding.check.description();
    if failure.kind != description.name {
        failure.causes.push(format!("[{}] at {}, {}", finding.check, finding.at, finding.text));
        failure.causes.extend(finding.places.iter().cloned());
    }
    failure.causes.push(format!("rule {}", description.rule));
    if !failure.fixes.iter().any(|fix| fix.ends_with(description.fix)) {
        failure.fixes.push(description.fix.to_owned());
    }
    if failure.kind == description.name {
        failure
            .fixes
            .push(format!("if the program means to do this, pass --allow {}", finding.check));
    }
}

/// What the run does once failed completions have no undefined fields, if that differs.
pub(super) fn with_honest_error_fields(
    runner: &mut Runner,
    run: &Run,
) -> Result<Option<String>, Error> {
    if evidence_of(run, ErrorCompletion).chain(evidence_of(run, Flush)).next().is_none() {
        return Ok(None);
    }
    let honest =
        runner.rerun(run.recording.draws.clone(), Intervention::Alter(Alteration::HonestFields))?;
    Ok(match honest.failure() {
        Some(other) if FailureMode::of(&honest) != FailureMode::of(run) => {
            Some(format!("ends differently: {}", other.summary))
        }
        _ => honest.passed().then(|| "passes".to_owned()),
    })
}

fn passes_without(
    runner: &mut Runner,
    run: &Run,
    suspect: fn(Choice) -> bool,
) -> Result<bool, Error> {
    let others = run.recording.draws.without(suspect);
    Ok(others != run.recording.draws && runner.rerun(others, Intervention::None)?.passed())
}

/// The first, and the last few.
fn refusals(run: &Run) -> impl Iterator<Item = &Evidence> {
    let count = evidence_of(run, RefusedCall).count();
    let is_told = move |index| index == 0 || index + LAST_REFUSALS >= count;
    evidence_of(run, RefusedCall)
        .enumerate()
        .filter_map(move |(index, it)| is_told(index).then_some(it))
}

fn evidence_of(run: &Run, kind: EvidenceKind) -> impl DoubleEndedIterator<Item = &Evidence> {
    run.record.evidence.iter().filter(move |evidence| evidence.kind == kind)
}

fn statement(evidence: &Evidence) -> String {
    format!("at {}, {}", evidence.at, evidence.text)
}
