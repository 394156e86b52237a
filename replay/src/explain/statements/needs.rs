//! What reruns have shown the failure to need: choices, scripted faults and undefined fields.
//!
//! A choice is told in its own words, so one that is not named here is explained all the same.

use rdmasim_model::{Choice, RequestId};

use super::contrast::{Contrast, is_deed};
use super::{Standing, Statement, errors, lessons, loads, placement, reversal};
use crate::explain::case::Case;
use crate::explain::{Change, Proof};
use crate::journal::{Event, What};
use crate::{Check, Draw};

pub(super) fn all<'a>(
    case: &'a Case<'a>,
    findings: &[Statement],
    is_explained: bool,
) -> Vec<Statement<'a>> {
    let faults = case.all().filter(|event| matches!(event.what, What::Fault(_)));
    let (contrast, is_harsh) = (Contrast::of(case), faults.clone().next().is_some());
    let timeout = contrast.as_ref().and_then(|contrast| contrast.timeout(is_harsh));
    let late_write = placement::late_write(case, timeout.is_some());
    let told: &[_] =
        if late_write.is_some() { &[Choice::PlacementDelay, Choice::PlacementPart] } else { &[] };
    let mut statements = Vec::from_iter(undefined_field(case).into_iter().chain(late_write));
    let checks =
        Vec::from_iter(findings.iter().filter(|it| it.has_help()).filter_map(|it| it.check));
    for proof in case.facts.proofs {
        let mut it = match &proof.change {
            Change::WithoutDraw(draw) if !told.contains(&draw.choice) => drawn(case, *draw, proof),
            Change::WithoutScripted(index, fault) => {
                let text = format!("by entry {} of the scenario's script, {fault}", index + 1);
                Statement::proved(case, &text, "without that", proof)
                    .steps(faults.clone().take(2).map(Some))
            }
            _ => continue,
        };
        // A legal choice also takes time, which may be all that a timeout or another mistake needs.
        let same = it.same_fix_as;
        let has_other_use = timeout.is_some() || checks.iter().any(|it| !same.contains(it));
        if has_other_use && !is_harsh {
            it.lesson = Default::default();
        }
        match statements.iter_mut().find(|known| known.text == it.text) {
            Some(known) => known.steps.append(&mut it.steps),
            None => statements.push(Statement { is_minor: !it.has_help(), ..it }),
        }
    }
    // A rule of its own, or a check, says more of a choice than the shift in time that it brings.
    if !is_explained && !statements.iter().any(Statement::has_help) {
        let reversal = contrast.as_ref().filter(|_| !is_harsh).and_then(reversal::find);
        statements.extend(timeout.or(reversal.filter(|it| it.has_help() || checks.is_empty())));
    }
    statements
}

fn drawn<'a>(case: &'a Case<'a>, draw: Draw, proof: &Proof) -> Statement<'a> {
    let (chosen, struck) = (case.choosing(draw), case.struck_by(draw));
    let fault = chosen.filter(|_| draw.choice.is_harsh()).and_then(|chosen| {
        let mut same_moment = case.after(chosen).take_while(|it| it.at == chosen.at);
        same_moment
            .find(|it| matches!(it.what, What::Fault(_)) && it.lane.host() == draw.entity.host)
    });
    let what = fault.map_or_else(|| draw.choice.describe(draw.value), |fault| case.describe(fault));
    let lead = if fault.is_some() { "rdmasim injected a fault " } else { "" };
    let text = format!("{lead}on {}, {what}", case.host_name(draw.entity.host));
    let request = struck.and_then(Event::request).filter(|_| !draw.is_about_a_thread());
    let name = request.map_or("this".to_owned(), |it| case.request_name(it));
    let next = draw.is_about_a_thread().then(|| "that thread's next event".to_owned());
    let label = next.unwrap_or(format!("that befalls {name}"));
    let call = case.posting(request).or(struck.filter(|it| it.lane.is_thread()));
    let failed_call =
        fault.filter(|it| it.lane.is_thread() && !draw.choice.strikes_host() && struck.is_none());
    let mut it = Statement::proved(case, &text, "without that", proof)
        .mark(chosen.filter(|it| it.lane.is_thread()), "the thread is stopped here")
        .mark(call, label)
        .mark(failed_call, "the fault strikes here")
        .steps([fault.or(chosen), struck]);
    let behind = case.posting(request.map(|it| RequestId { sequence: it.sequence + 1, ..it }));
    let polled = request.and_then(|it| case.polling(it));
    let behind = behind.filter(|next| polled.is_none_or(|it| it.id > next.id));
    let (lesson, same_fix_as): (_, &[_]) = match draw.choice {
        Choice::Overtaking if behind.is_some() => {
            it = it.mark(behind, "the request behind it");
            (lessons::UNFENCED, &[Check::MissingFence])
        }
        Choice::AtomicGap => (lessons::MIXED_ATOMICS, &[Check::MixedAtomics]),
        Choice::ReadSplit => (lessons::SPLIT_READ, &[]),
        Choice::TcpSplit if !reads_on(case, struck) => (lessons::SHORT_READ, &[]),
        Choice::DatagramLoss => (lessons::LOST_DATAGRAM, &[]),
        Choice::DatagramDelay | Choice::StaleDatagram => (lessons::LATE_DATAGRAM, &[]),
        _ if fault.is_some_and(|fault| is_unheard(case, fault)) => (lessons::NO_KEEPALIVE, &[]),
        _ => return it,
    };
    Statement { same_fix_as, ..it.lesson(lesson) }
}

/// Whether the thread that takes the first part of a segment goes straight back to that call.
fn reads_on(case: &Case, sent: Option<&Event>) -> bool {
    let Some(sent @ Event { what: What::SegmentSent(segment), .. }) = sent else { return false };
    let mut deeds = case.after(sent).filter(|it| it.lane.host() == segment.to && is_deed(it));
    let Some(read) = deeds.find(|it| matches!(it.what, What::SocketRead { .. })) else {
        return false;
    };
    deeds.find(|it| it.lane == read.lane).is_some_and(|it| it.stack == read.stack)
}

/// The run stalls, in no deadlock, on threads that have done nothing since the fault but wait.
fn is_unheard(case: &Case, fault: &Event) -> bool {
    let stalled = case.stalled_threads();
    let mut since =
        case.after(fault).filter(|event| stalled.iter().any(|it| it.lane == event.lane));
    let reacts =
        |it: &Event| errors::is_bad_news(&it) || !it.what.is_progress() && it.note().is_some();
    !stalled.is_empty() && case.deadlocked_threads().is_empty() && !since.any(reacts)
}

fn undefined_field<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let proof = case.proof(Change::DefinedFields)?;
    let polls =
        case.all().filter(|it| it.lane.is_thread() && errors::failed_completion(it).is_some());
    let polled = polls
        .max_by_key(|it| case.symptom.is_some_and(|end| end.lane == it.lane && end.id > it.id));
    let text = "the program acted on an undefined field (such as opcode or byte_len) of a failed \
         completion";
    let it = Statement::proved(case, text, "with those fields filled in,", proof)
        .with(loads::of_undefined_field(case, case.symptom.unwrap_or(case.failure)))
        .mark(polled, "this returns a failed completion")
        .steps([polled.and_then(|it| case.posting(it.request()))])
        .lesson(lessons::UNDEFINED_FIELD);
    // With true fields a program may well report the error and fail.
    Some(Statement { standing: Standing::Cause, same_fix_as: &[Check::UndefinedField], ..it })
}
