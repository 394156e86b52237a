//! What reruns have shown the failure to need: choices, scripted faults and undefined fields.
//!
//! A choice is told in its own words, so one that is not named here is explained all the same.

use rdmasim_model::{Choice, Note, RequestId, Status};

use super::contrast::Contrast;
use super::{Standing, Statement, errors, placement, reversal};
use crate::explain::case::Case;
use crate::explain::{Change, Proof};
use crate::journal::{Event, What};
use crate::{Check, Draw};

pub(super) fn portability(case: &Case) -> Option<String> {
    let proof = case.proof(|change| matches!(change, Change::Mlx5));
    proof.map(|_| "with --profile mlx5, the model of a ConnectX, the same run passes".to_owned())
}

pub(super) fn all<'a>(
    case: &'a Case<'a>,
    has_finding: bool,
    is_explained: bool,
) -> Vec<Statement<'a>> {
    // Beside a proved error, a choice without which the run still fails only decides who tells first.
    let has_error = case.proof(|it| matches!(it, Change::HiddenErrors(_))).is_some();
    let is_incidental = |proof: &Proof| has_error && proof.instead.is_some();
    let contrast = Contrast::of(case).filter(|_| {
        !case
            .facts
            .proofs
            .iter()
            .filter(|it| matches!(it.change, Change::WithoutDraws(_)))
            .any(is_incidental)
    });
    let is_harsh = case.all().any(|event| matches!(event.what, What::Fault(_)));
    let timeout = contrast.as_ref().and_then(|contrast| contrast.timeout(!is_harsh));
    let late_write = placement::late_write(case, timeout.is_some());
    let is_placement = |choice| matches!(choice, Choice::PlacementDelay | Choice::PlacementPart);
    let is_told = late_write.is_some();
    let mut statements = Vec::from_iter(undefined_field(case).into_iter().chain(late_write));
    for proof in case.facts.proofs {
        let statement = match &proof.change {
            Change::WithoutDraws(_) if is_incidental(proof) => None,
            Change::WithoutDraws(draws) => (draws.last())
                .filter(|draw| !(is_told && is_placement(draw.choice)))
                .map(|&draw| drawn(case, draw, draws.len(), proof)),
            Change::WithoutScripted(index, fault) => Some(scripted(case, *index, fault, proof)),
            _ => None,
        };
        match statement
            .as_ref()
            .and_then(|new| statements.iter_mut().find(|it| it.text == new.text))
        {
            Some(known) => known.steps.extend(statement.into_iter().flat_map(|it| it.steps)),
            None => statements.extend(statement),
        }
    }
    // A rule of its own, or a check, says more of a choice than the shift in time that it brings.
    if !is_explained && statements.iter().all(|it| it.help.is_none()) {
        let reversal = || contrast.as_ref().filter(|_| !is_harsh).and_then(reversal::find);
        statements
            .extend(timeout.or_else(|| {
                reversal().filter(|it| it.standing == Standing::Cause || !has_finding)
            }));
    }
    statements
}

fn drawn<'a>(case: &'a Case<'a>, draw: Draw, count: usize, proof: &Proof) -> Statement<'a> {
    let (chosen, struck) = (case.choosing(draw), case.struck_by(draw).filter(|_| count == 1));
    let is_its_fault = |event: &&Event| {
        matches!(event.what, What::Fault(_)) && event.lane.host() == draw.entity.host
    };
    let fault = chosen.filter(|_| draw.choice.is_harsh());
    let fault =
        fault.and_then(|it| case.after(it).take_while(|next| next.at == it.at).find(is_its_fault));
    let what = fault.map_or_else(|| draw.choice.describe(draw.value), |fault| case.describe(fault));
    let lead = if fault.is_some() { "rdmasim injected a fault " } else { "" };
    let mut text = format!("{lead}on {}, {what}", case.host_name(draw.entity.host));
    if count > 1 {
        text += &format!(", and {} more choices are of that kind", count - 1);
    }
    let change = if count > 1 { "without those" } else { "without that" };
    let label = match struck.and_then(Event::request).filter(|_| !draw.is_about_a_thread()) {
        Some(request) => format!("that befalls this {}", case.kind_of(request)),
        None => "this is held up".to_owned(),
    };
    let failed_call =
        fault.filter(|it| it.lane.is_thread() && !draw.choice.strikes_host() && struck.is_none());
    let statement = Statement::proved(case, &text, change, proof)
        .mark(chosen.filter(|it| it.lane.is_thread()), "the thread is stopped here")
        .mark(struck.and_then(|it| case.call_behind(it)), label)
        .mark(failed_call, "the fault strikes here")
        .steps([fault.or(chosen), struck]);
    let statement = match draw.choice {
        Choice::Overtaking => {
            let next = struck
                .and_then(Event::request)
                .map(|it| RequestId { sequence: it.sequence + 1, ..it });
            let behind = next.and_then(|it| case.posting(it));
            statement.mark(behind, "the request behind it").same_fix_as(&[Check::MissingFence])
        }
        Choice::AtomicGap => statement.same_fix_as(&[Check::MixedAtomics]),
        _ => statement,
    };
    match lesson(draw.choice).or_else(|| unheard(case, fault?)) {
        Some((rule, help)) => statement.rule(rule).help(help),
        None => Statement { is_minor: true, ..statement },
    }
}

/// The run stalls on hosts that have done nothing since the fault but wait.
fn unheard(case: &Case, fault: &Event) -> Option<(&'static str, &'static str)> {
    let stalled = case.stalled_threads();
    let is_waiting = |event: &&Event| stalled.iter().any(|it| it.lane == event.lane);
    let reacts = |event: &Event| {
        errors::is_bad_news(&event) || !event.what.is_progress() && event.note().is_some()
    };
    (!stalled.is_empty() && !case.after(fault).filter(is_waiting).any(reacts)).then_some((
        "RC-21: there is no keepalive, so a side that only waits need never hear that its peer or \
         its link has gone",
        "watch for asynchronous events, and give the wait a deadline or send a heartbeat",
    ))
}

fn scripted<'a>(case: &'a Case<'a>, index: usize, fault: &str, proof: &Proof) -> Statement<'a> {
    let text = format!("by entry {} of the scenario's script, {fault}", index + 1);
    let faults = case.all().filter(|event| matches!(event.what, What::Fault(_)));
    Statement::proved(case, &text, "without that", proof).steps(faults.take(2))
}

fn undefined_field<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let proof = case.proof(|change| matches!(change, Change::DefinedFields))?;
    let has_failed = |event: &&Event| matches!(event.note(), Some(Note::Polled { completion, .. }) if completion.status != Status::Success);
    let own = case.symptom.and_then(|it| case.before_on(it.lane.host(), it).find(has_failed));
    let polled = own.or_else(|| case.all().rfind(has_failed));
    let text = "the program acted on an undefined field (such as opcode or byte_len) of a failed \
        completion";
    let runs = case.facts.stepped.zip(case.facts.stepped_with_defined_fields);
    let (read, label) = Option::unzip(runs.and_then(|(run, rerun)| {
        let (step, junk, truth) = run.first_other_load(rerun, size_of::<u32>())?;
        Some((run.line_of(step)?, format!("this reads {junk}, and {truth} in the rerun")))
    }));
    let statement = Statement::proved(case, text, "with those fields filled in,", proof)
        .mark_line(case.symptom.or(polled).unwrap_or(case.failure), read, label.unwrap_or_default())
        .assumed("that a completion's fields are valid whatever its status is")
        .mark(polled, "this returns a failed completion")
        .steps([polled.and_then(Event::request).and_then(|it| case.posting(it))])
        .same_fix_as(&[Check::UndefinedField])
        .rule("ERR-18: a failed completion defines only wr_id, status, qp_num and vendor_err");
    Some(statement.help(
        "unless status is IBV_WC_SUCCESS, read only wr_id, status, qp_num and vendor_err; keep a \
         request's type in the request itself",
    ))
}

/// The rule and the fix, for the choices that do more than make something late.
fn lesson(choice: Choice) -> Option<(&'static str, &'static str)> {
    Some(match choice {
        Choice::Overtaking => (
            "ORD-2, ORD-7, ORD-8: only a READ is sure to follow a READ or an atomic; any other \
             request may read its buffer, or take effect at the peer, first",
            "set IBV_SEND_FENCE on the request behind it, or poll its completion before posting that",
        ),
        Choice::ReadSplit => (
            "MSG-4: a READ is no snapshot: it samples cache lines at different times, in any order",
            "guard the data by a checksum or a version in each cache line, and READ again on a \
             mismatch",
        ),
        Choice::AtomicGap => (
            "ATM-2: a NIC's atomic excludes other atomics through the same NIC, but not CPUs, \
             other NICs or WRITEs",
            "update the word only by atomics through one NIC, with a loopback QP on its own host",
        ),
        Choice::TcpSplit => (
            "TCP is a stream, so a read may return only a part of a write",
            "read in a loop until the whole message is there",
        ),
        Choice::DatagramLoss => (
            "UC-1, UD-1: a UC or UD message may be lost, and nobody is told; one that is sent \
             again because its answer was lost arrives twice",
            "number the messages, send again after a timeout, and have the receiver answer a \
             number that it has seen without acting on it again",
        ),
        Choice::DatagramDelay | Choice::StaleDatagram => (
            "UD-1, RC-19: datagrams may be late or out of order, and QP numbers are used again",
            "put a connection id and a sequence number in each message, and drop those that do \
             not fit",
        ),
        _ => return None,
    })
}
