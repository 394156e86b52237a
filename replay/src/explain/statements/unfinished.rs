//! A thread waits in vain: the work that was begun and never came to its end.
//!
//! The journal does not say which completion a thread waits for, so these are never causes.

use std::time::Duration;

use rdmasim_model::{Burst, Content, Note, QpName, QpState, SendFlags, SimTime, Stall, WorkQueue};

use super::settings::FailedRequest;
use super::{Standing, Statement};
use crate::Check;
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, What};

pub(super) fn all<'a>(case: &'a Case<'a>) -> Vec<Statement<'a>> {
    let waits = case.waits_in_vain();
    let deadlocks = case.deadlocked_threads().into_iter().take(2).map(|stall| {
        seen(case, format!("a deadlock: {}", case.sentence(stall)))
            .mark(stall, "this never returns")
    });
    let mut statements = Vec::from_iter(deadlocks.chain(dropped_message(case, !waits.is_empty())));
    statements.extend(stuck_queue(case).filter(|_| !waits.is_empty()).or_else(|| rnr_wait(case)));
    for look in [discarded_requests, unpolled_completion, unsignaled_send] {
        statements.extend(waits.iter().find_map(|wait| look(case, wait)));
    }
    statements
}

fn seen<'a>(case: &'a Case<'a>, text: String) -> Statement<'a> {
    Statement::new(case, Standing::Seen, text)
}

fn dropped_message<'a>(case: &'a Case<'a>, is_awaited: bool) -> Option<Statement<'a>> {
    let is_unreliable = |event: &Event| {
        let qp = event.request().and_then(qp_of).and_then(|qp| case.qp(qp));
        qp.is_some_and(|qp| !qp.init.qp_type.is_reliable())
    };
    let dropped = case.all().rfind(|event| {
        matches!(event.note(), Some(Note::Lost { .. } | Note::Discarded { .. }))
            && is_unreliable(event)
    })?;
    let standing = if is_awaited { Standing::Seen } else { Standing::Earlier };
    let text = format!("{}, and nobody is told", case.sentence(dropped));
    let statement = Statement::new(case, standing, text)
        .mark(case.posting(dropped.request()?), "this never arrives")
        .steps([dropped]);
    Some(statement.rule(
        "UC-1, UD-1, UD-3: a UC or UD send completes when it has left, and what is lost or cannot \
         be taken is dropped; a remote_qkey with bit 31 stands for the sender's own qkey",
    ))
}

fn stuck_queue<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (at, stuck) = case.all().find_map(|event| match &event.what {
        What::Stuck(stuck) => Some((event, stuck)),
        _ => None,
    })?;
    let qp = case.qp_named(&QpName { host: case.host(at).into(), qpn: stuck.qpn }, at)?;
    let queue = || case.requests().filter(|(id, _)| id.queue == WorkQueue::Send(qp));
    let done = queue().rfind(|(_, it)| it.accepted.or(it.completed).is_some()).map(|(id, _)| id);
    let (request, _) = queue().find(|&(id, _)| Some(id) > done).or(queue().next_back())?;
    let failed = FailedRequest { case, request, at };
    let it = seen(case, format!("{}'s {stuck}", case.host(at)));
    Some(
        failed.with_its_course(match &stuck.stall {
            Stall::EndlessRnr(_, peer) => failed.no_receive(it, peer),
            Stall::NoTimeout(_, silence) | Stall::Retrying(_, silence) => {
                failed.silence(it, silence)
            }
            Stall::NoFetchDepth(_) => it
                .mark(failed.own(QpState::Rts), "max_rd_atomic is set here")
                .mark(
                    case.all().rfind(|it| matches!(it.what, What::CmCalled("rdma_accept"))),
                    "the run's last accept",
                )
                .rule(
                    "RC-14, CM-9: beyond max_rd_atomic READs and atomics in flight, the send queue \
                     waits; under rdma_cm that is the accept's responder_resources for the side \
                     that connects, and its initiator_depth for the other",
                ),
            Stall::HeldInSqd(_) => it
                .mark(failed.own(QpState::Sqd), "the QP enters SQD here")
                .rule("QP-15: SQD finishes what has started, and holds the rest"),
            _ => it,
        }),
    )
}

/// A message has found no receive, and has waited for its retry for most of the time since.
fn rnr_wait<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (nak, timer, request) = case.all().rev().find_map(|event| match *event.note()? {
        Note::Sent(Burst {
            content: Content::RnrNak { timer, is_page_fault: false },
            request,
            ..
        }) => Some((event, timer, request)),
        _ => None,
    })?;
    let is_retry = |note: &Note| matches!(note, Note::Sent(burst) if burst.request == request);
    let end = case.note_after(nak, is_retry).or(case.event(case.request(request)?.completed));
    let waited = end.unwrap_or(case.failure).at - nak.at;
    if waited < Duration::from_millis(1) || 2 * waited < case.failure.at - nak.at {
        return None;
    }
    let text = format!(
        "a {} finds no receive posted on {}, and waits {} for its retry, as min_rnr_timer {timer} asks",
        case.kind_of(request),
        case.host(nak),
        SimTime::ZERO + waited
    );
    let failed = FailedRequest { case, request, at: nak };
    let statement = seen(case, text).mark(failed.peers(QpState::Rtr), "min_rnr_timer is set here").rule(
        "RC-10: an RNR NAK carries the responder's min_rnr_timer, in which 0 is the longest wait, \
         655 ms, and 1 the shortest; rdma_cm sets 0",
    );
    Some(failed.with_its_course(statement))
}

fn discarded_requests<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let earlier = case.before_on(wait.lane.host(), case.symptom.unwrap_or(case.failure));
    earlier.filter(|it| it.lane.is_thread()).find_map(|reset| {
        let (Note::QpChanged { qp, state: QpState::Reset, .. } | Note::QpDestroyed(qp)) =
            *reset.note()?
        else {
            return None;
        };
        let since = case.entering(qp, QpState::Reset, reset).map(|it| it.id);
        let lost = Vec::from_iter(case.requests().filter(|(id, request)| {
            let gives_completion =
                request.work.opcode.is_none() || request.work.flags.contains(SendFlags::SIGNALED);
            qp_of(*id) == Some(qp)
                && gives_completion
                && request.posted < reset.id
                && Some(request.posted) > since
                && request.polled.is_none()
        }));
        let &(first, _) = lost.first()?;
        let text = format!(
            "{}, and never gets the completions of {} of its requests, the first a {}",
            case.sentence(reset),
            lost.len(),
            case.kind_of(first)
        );
        let statement = seen(case, text)
            .mark(reset, "this discards the QP's requests")
            .mark(wait, "this waits")
            .steps([case.posting(first)]);
        Some(statement.rule(
            "FL-6: RESET and destroy discard unfinished requests without completions; ERR flushes \
             them with one each",
        ))
    })
}

fn unpolled_completion<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let mut own = case.all().filter(|event| event.lane.host() == wait.lane.host());
    let (completed, cq) = own.find_map(|event| {
        let &Note::Completed { request, cq, .. } = event.note()? else { return None };
        let is_in_time = case.symptom.is_none_or(|symptom| event.id < symptom.id);
        (is_in_time && case.request(request)?.polled.is_none()).then_some((event, cq))
    })?;
    let last = |is_it: fn(&Note) -> Option<_>| {
        case.note_before(case.failure, |note| is_it(note) == Some(cq))
            .filter(|it| case.is_past_gaps(it))
    };
    let armed = last(|note| if let Note::Armed { cq, .. } = note { Some(*cq) } else { None });
    let notified = last(|note| if let Note::Notified(cq) = note { Some(*cq) } else { None });
    let fetched = last(|note| if let Note::EventFetched(cq) = note { Some(*cq) } else { None });
    let polled = last(|note| if let Note::Polled { cq, .. } = note { Some(*cq) } else { None });
    let id = |event: Option<&Event>| event.map(|it| it.id);
    let why = match armed {
        None => "",
        _ if id(notified) > id(fetched) => "; the CQ's last event is never fetched",
        _ if id(notified) > id(armed) => "; the CQ is not armed again after its last event",
        Some(armed) if completed.id < armed.id => "; it was there before the CQ was last armed",
        Some(Event { what: What::Rdma(Note::Armed { solicited_only: true, .. }), .. }) => {
            "; the CQ was last armed for solicited completions only, and this one raised no event"
        }
        _ => "; it raised no event, although the CQ was armed",
    };
    let name = case.request_name(completed.request()?);
    let text = format!("{} never polls the completion of {name}{why}", case.host(completed));
    let statement = seen(case, text)
        .mark(armed, "the CQ is last armed here")
        .mark(case.origin(completed), "that completion follows from this")
        .steps([Some(completed), notified, fetched, polled]);
    Some(if armed.is_some() {
        statement.rule(Check::LostWakeup.description().rule)
    } else {
        statement
    })
}

/// The last thing that the thread did before its wait was to post it.
fn unsignaled_send<'a>(case: &'a Case<'a>, wait: &'a Event) -> Option<Statement<'a>> {
    let last = case.before_in_lane(wait).find(|event| event.what.is_progress())?;
    let Note::Posted { request, work } = *last.note()? else { return None };
    let signals_all = case.qp(qp_of(request)?)?.init.sq_sig_all;
    if work.opcode.is_none() || signals_all || work.flags.contains(SendFlags::SIGNALED) {
        return None;
    }
    let text = format!(
        "{}'s last {} before it waits is not signaled",
        case.actor(last),
        case.kind_of(request)
    );
    let statement = seen(case, text).mark(last, "this lacks IBV_SEND_SIGNALED");
    Some(statement.rule("CAP-6: a send that succeeds gives a completion only if it is signaled"))
}
