//! A thread waits in vain: the work that was begun and never came to its end.
//!
//! The journal does not say which completion a thread waits for, so these are never causes.

use std::time::Duration;

use rdmasim_model::{Burst, Content, Note, QpName, QpState, RequestId, SendFlags};
use rdmasim_model::{SimTime, Stall, WorkQueue, rnr_delay};

use super::settings::FailedRequest;
use super::{Standing, Statement, lessons};
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, What};

pub(super) fn all<'a>(case: &'a Case<'a>) -> Vec<Statement<'a>> {
    let waits = case.waits_in_vain();
    let mut statements = Vec::new();
    for stall in case.deadlocked_threads().into_iter().take(2) {
        let it = Statement::seen(case, format!("a deadlock: {}", case.sentence(stall)));
        statements.push(it.mark(stall, "a thread stalls here"));
    }
    statements.extend(dropped_message(case, !waits.is_empty()));
    statements.extend(stuck_queue(case).filter(|_| !waits.is_empty()).or_else(|| rnr_wait(case)));
    for look in [discarded_requests, unpolled_completion, unsignaled_send] {
        statements.extend(waits.iter().find_map(|wait| look(case, wait)));
    }
    statements
}

fn dropped_message<'a>(case: &'a Case<'a>, is_awaited: bool) -> Option<Statement<'a>> {
    let qp = |event: &Event| case.qp(qp_of(event.request()?)?);
    let mut drops = case
        .all()
        .filter(|it| matches!(it.note(), Some(Note::Lost { .. } | Note::Discarded { .. })));
    let dropped = drops.rfind(|it| qp(it).is_some_and(|qp| !qp.init.qp_type.is_reliable()))?;
    let it =
        Statement::seen(case, format!("{}, and the sender is not told", case.sentence(dropped)))
            .standing(if is_awaited { Standing::Seen } else { Standing::Earlier })
            .mark(case.posting(dropped.request()), "the message is posted here");
    Some(it.steps([Some(dropped)]).lesson(lessons::DROPPED))
}

fn stuck_queue<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let at = case.all().find(|event| matches!(event.what, What::Stuck(_)))?;
    let What::Stuck(stuck) = &at.what else { return None };
    let qp = case.qp_named(&QpName { host: case.host(at).into(), qpn: stuck.qpn }, at)?;
    let queue = || case.requests().filter(|(id, _)| id.queue == WorkQueue::Send(qp));
    let done = queue().rfind(|(_, it)| it.accepted.or(it.completed).is_some()).map(|(id, _)| id);
    let (request, _) = queue().find(|&(id, _)| Some(id) > done).or(queue().next_back())?;
    let failed = FailedRequest::new(case, request, at);
    let it = Statement::seen(case, format!("{}'s {stuck}", case.host(at)));
    let it = match &stuck.stall {
        Stall::EndlessRnr(..) => failed.no_receive(it),
        Stall::NoTimeout(_, silence) | Stall::Retrying(_, silence) => failed.silence(it, silence),
        Stall::NoFetchDepth(_) => it
            .mark(failed.own(QpState::Rts), "the QP gets its first max_rd_atomic here")
            .lesson(lessons::NO_FETCH_DEPTH),
        Stall::HeldInSqd(_) => {
            it.mark(failed.own(QpState::Sqd), "the QP enters SQD here").lesson(lessons::DRAINED)
        }
        Stall::FullOfUnsignaled { .. } => it,
    };
    Some(failed.with_its_course(it))
}

/// A message has found no receive, and has waited for most of the time since.
fn rnr_wait<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (at, timer, request) =
        case.all().rev().take_while(|it| case.is_past_gaps(it)).find_map(|it| {
            let Note::Sent(Burst { content, request, .. }) = *it.note()? else { return None };
            let Content::RnrNak { timer, is_page_fault: false } = content else { return None };
            Some((it, timer, request))
        })?;
    let retry = case.note_after(at, |note| matches!(note, Note::Sent(it) if it.request == request));
    let waited =
        retry.or(case.event(case.request(request)?.completed)).unwrap_or(case.failure).at - at.at;
    if waited < Duration::from_millis(1) || 2 * waited < case.failure.at - at.at {
        return None;
    }
    let (kind, host) = (case.kind_of(request), case.host(at));
    let failed = FailedRequest::new(case, request, at);
    // The model stretches the waits of one that retries for ever, which is not the timer's doing.
    if waited > 2 * rnr_delay(timer) {
        let text = format!("at {}, a {kind} finds no receive posted on {host}", at.at);
        return Some(failed.with_its_course(failed.no_receive(Statement::seen(case, text))));
    }
    let text = format!(
        "a {kind} finds no receive posted on {host}, whose min_rnr_timer of {timer} has it wait {}",
        SimTime::ZERO + rnr_delay(timer)
    );
    let it = Statement::seen(case, text)
        .mark(failed.peers(QpState::Rtr), "the peer's QP enters RTR here");
    Some(failed.with_its_course(it).lesson(lessons::RNR_TIMER))
}

fn is_signaled(case: &Case, id: RequestId) -> bool {
    let signals_all = qp_of(id).and_then(|qp| case.qp(qp)).is_some_and(|qp| qp.init.sq_sig_all);
    let work = case.request(id).map(|it| it.work);
    signals_all
        || work.is_none_or(|it| it.opcode.is_none() || it.flags.contains(SendFlags::SIGNALED))
}

fn discarded_requests<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let earlier = case.before(case.symptom.unwrap_or(case.failure));
    earlier.filter(|it| it.lane.is_thread() && case.shares_memory(it, wait)).find_map(|reset| {
        let (Note::QpChanged { qp, state: QpState::Reset, .. } | Note::QpDestroyed(qp)) =
            *reset.note()?
        else {
            return None;
        };
        let since = case.entering(qp, QpState::Reset, reset).map(|it| it.id);
        let own = case.requests().filter(|&(id, it)| qp_of(id) == Some(qp) && it.polled.is_none());
        let own = own.filter(|(_, it)| it.posted < reset.id && Some(it.posted) > since);
        let mut lost = own.filter(|&(id, _)| is_signaled(case, id));
        let (first, _) = lost.next()?;
        let (deed, count, kind) = (case.sentence(reset), 1 + lost.count(), case.kind_of(first));
        let text = format!(
            "{deed}, and never gets the completions of {count} of its requests, such as a {kind}"
        );
        let it = Statement::seen(case, text)
            .mark(reset, "this discards the QP's requests")
            .mark(wait, "this waits");
        Some(it.steps([case.posting(first)]).lesson(lessons::DISCARDED))
    })
}

fn unpolled_completion<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let own = case.all().filter(|event| event.lane.host() == wait.lane.host());
    let (completed, cq) =
        own.take_while(|it| case.symptom.is_none_or(|end| it.id < end.id)).find_map(|event| {
            let &Note::Completed { request, cq, .. } = event.note()? else { return None };
            case.request(request)?.polled.is_none().then_some((event, cq))
        })?;
    let last = |is_it: &dyn Fn(&Note) -> bool| {
        case.note_before(case.failure, is_it).filter(|it| case.is_past_gaps(it))
    };
    let armed = last(&|note| matches!(*note, Note::Armed { cq: it, .. } if it == cq));
    let notified = last(&|note| matches!(*note, Note::Notified(it) if it == cq));
    let fetched = last(&|note| matches!(*note, Note::EventFetched(it) if it == cq));
    let polled = last(&|note| matches!(*note, Note::Polled { cq: it, .. } if it == cq));
    let id = |event: Option<&Event>| event.map(|it| it.id);
    let why = match armed.and_then(Event::note) {
        _ if id(notified) > id(fetched) => "; the CQ's last event is never fetched",
        _ if id(notified) > id(armed) => "; the CQ is not armed again after its last event",
        _ if Some(completed.id) < id(armed) => "; it was there before the CQ was last armed",
        Some(Note::Armed { solicited_only: true, .. }) => {
            "; the CQ was last armed for solicited completions only"
        }
        _ => "",
    };
    let name = case.request_name(completed.request()?);
    let it = Statement::seen(
        case,
        format!("{} never polls the completion of {name}{why}", case.host(completed)),
    )
    .mark(armed, "the CQ is last armed here")
    .mark(case.origin(completed), "that completion follows from this")
    .steps([Some(completed), notified, fetched, polled]);
    Some(if armed.is_some() { it.lesson(lessons::ONE_EVENT) } else { it })
}

/// The last thing that the thread did before its wait was to post it.
fn unsignaled_send<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let last = case.before_in_lane(wait).find(|event| event.what.is_progress())?;
    let (request, _) = last.posted().filter(|&(request, _)| !is_signaled(case, request))?;
    let (actor, kind) = (case.actor(last), case.kind_of(request));
    let it =
        Statement::seen(case, format!("{actor}'s last {kind} before it waits is not signaled"));
    Some(it.mark(last, "this lacks IBV_SEND_SIGNALED").lesson(lessons::UNSIGNALED))
}
