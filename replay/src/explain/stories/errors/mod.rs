//! A request fails, or can never finish. The model says why; this finds the call that set it up.

mod refusals;
mod silence;
mod victim;

use std::time::Duration;

use rdmasim_model::{
    Burst, Cause, Content, Element, Note, QpName, QpState, Side, Silence, Stall, Status, WorkQueue,
};

use super::Story;
use crate::Check;
use crate::explain::case::{Case, qp_of};
use crate::journal::{Event, What};
use victim::Victim;

pub(super) fn first_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let failed = root_failure(case).and_then(|failure| failed_completion(case, failure));
    failed.or_else(|| stuck_queue(case)).or_else(|| asynchronous_error(case))
}

fn failures<'a>(
    case: &Case<'a>,
) -> impl DoubleEndedIterator<Item = (&'a Event, &'a Cause)> + use<'a> {
    case.all().filter_map(|event| match event.note()? {
        Note::Completed { completion, .. } if completion.status != Status::Flushed => {
            Some((event, completion.cause.as_deref()?))
        }
        _ => None,
    })
}

/// The completion whose failure reached the program first, unless it only echoes another.
pub(super) fn root_failure<'a>(case: &Case<'a>) -> Option<(&'a Event, &'a Cause)> {
    let failures = Vec::from_iter(failures(case));
    let is_stall = case.failing_host().is_none();
    let &(event, cause) =
        failures.iter().find(|(event, _)| is_stall || case.past.contains(event))?;
    let is_echo =
        matches!(cause, Cause::NoAnswer { silence: Silence::PeerState(_, QpState::Err), .. });
    Some(if is_echo { failures[0] } else { (event, cause) })
}

/// The last failure that no injected fault accounts for.
pub(super) fn own_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let is_a_faults = |cause: &Cause| {
        matches!(
            cause,
            Cause::Injected(_)
                | Cause::NoAnswer {
                    silence: Silence::Lost { .. }
                        | Silence::PeerDestroyed(_)
                        | Silence::PeerState(_, QpState::Err),
                    ..
                }
        )
    };
    let (at, cause) = failures(case).next_back().filter(|(_, cause)| !is_a_faults(cause))?;
    failed_completion(case, (at, cause))
}

fn failed_completion<'a>(case: &Case<'a>, (at, cause): (&'a Event, &Cause)) -> Option<Story<'a>> {
    let Note::Completed { request, ref completion, .. } = *at.note()? else { return None };
    let status = completion.status;
    let story = Story::new(format!(
        "{}'s {} fails with status {} ({status}): {cause}",
        case.host(at),
        case.kind_of(request),
        status as u32
    ));
    // A receive fails for the message that came to it.
    let message = case.causes_of(at).filter_map(Event::request).find(|&other| other != request);
    let sent = message.filter(|_| completion.side == Side::Receive).unwrap_or(request);
    let victim = Victim { case, request: sent, qp: qp_of(sent).unwrap_or(completion.qp), at };
    Some(victim.tell(story, cause).steps([Some(at), case.polling(request)]))
}

fn stuck_queue<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (at, stuck) = case.all().find_map(|event| match &event.what {
        What::Stuck(stuck)
            if case.failing_host().is_none()
                || !matches!(stuck.stall, Stall::FullOfUnsignaled { .. }) =>
        {
            Some((event, stuck))
        }
        _ => None,
    })?;
    // A request that is merely under way when its host fails for other reasons is no cause.
    if case.failing_host().is_some() && case.choices().next().is_some() {
        return None;
    }
    let name = QpName { host: case.host(at).into(), qpn: stuck.qpn };
    let qp = case.qp_named(&name, at)?;
    let queue = || case.requests().filter(|(id, _)| id.queue == WorkQueue::Send(qp));
    let done = queue().rfind(|(_, it)| it.accepted.or(it.completed).is_some()).map(|(id, _)| id);
    let (request, _) = queue().find(|&(id, _)| Some(id) > done).or(queue().next_back())?;
    let victim = Victim { case, request, qp, at };
    let story = Story::new(format!("{}'s {stuck}", name.host));
    let story = match &stuck.stall {
        Stall::EndlessRnr(_, peer) => victim.no_receive(story, peer),
        Stall::NoTimeout(_, silence) | Stall::Retrying(_, silence) => {
            victim.silence(story, silence)
        }
        Stall::NoFetchDepth(_) => story
            .mark(victim.own(QpState::Rts), "max_rd_atomic is 0")
            .rule(
                "RC-14: beyond max_rd_atomic READs and atomics in flight, the send \
                 queue waits",
            )
            .fix("set max_rd_atomic (initiator_depth in rdma_cm) to at least 1"),
        Stall::HeldInSqd(_) => story
            .mark(victim.own(QpState::Sqd), "the QP stays in SQD")
            .rule("QP-15: SQD finishes what has started, and holds the rest")
            .fix("move the QP back to RTS once it has drained"),
        Stall::FullOfUnsignaled { .. } => story
            .mark(case.posting(request), "no request in the queue is signaled")
            .lesson_of(Check::UnsignaledSends),
    };
    Some(victim.with_its_course(story))
}

/// A message found no receive, and the wait for its retry was long enough to fail the program.
pub(super) fn long_rnr_wait<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    const LONG: Duration = Duration::from_millis(10);
    let timer_of = |event: &Event| match event.note()? {
        Note::Sent(Burst {
            content: Content::RnrNak { timer, is_page_fault: false },
            request,
            ..
        }) => Some((*timer, *request)),
        _ => None,
    };
    let (nak, (timer, request)) = case.all().rev().find_map(|it| Some((it, timer_of(it)?)))?;
    let retry =
        case.note_after(nak, |note| matches!(note, Note::Sent(burst) if burst.request == request));
    let waited = retry.unwrap_or(case.failure).at - nak.at;
    let is_usual = case
        .facts
        .undisturbed
        .is_some_and(|other| other.events.iter().any(|it| timer_of(it).is_some()));
    if waited < LONG || is_usual || case.failing_host().is_none() {
        return None;
    }
    let victim = Victim { case, request, qp: qp_of(request)?, at: nak };
    let cause = format!(
        "a {} finds no receive posted on {}, and its retry waits {} ms, as \
         min_rnr_timer {timer} asks",
        case.kind_of(request),
        case.host(nak),
        waited.as_millis()
    );
    let story = Story::new(cause)
        .mark(victim.peers(QpState::Rtr), format!("min_rnr_timer is set to {timer} here"))
        .mark(case.posting(request), "this waits")
        .steps([Some(nak), retry])
        .rule(
            "RC-10: an RNR NAK carries the responder's min_rnr_timer, in which 0 \
             is the longest wait, 655 ms, and 1 the shortest; rdma_cm sets 0",
        )
        .assumed("that a receive is posted in time, or else that the retry comes at once");
    Some(story.fix(
        "set min_rnr_timer to a small code such as 12 (0.64 ms), and post \
         receives before the peer may send",
    ))
}

fn asynchronous_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (at, event, cause) = case.all().find_map(|at| match at.note()? {
        Note::Raised(event) => Some((at, event, event.cause.as_deref()?)),
        _ => None,
    })?;
    let story = Story::new(format!(
        "{} gets the asynchronous event {}: {cause}",
        case.host(at),
        event.kind
    ));
    let story = match (cause, event.element) {
        (Cause::CqOverrun { .. }, Element::Cq(cq)) => {
            let creation = case.note_before(
                at,
                |note| matches!(*note, Note::CqCreated { cq: it, .. } if it == cq),
            );
            let story = story.mark(creation, "this CQ is too small");
            story.steps(case.causes_of(at)).lesson_of(Check::CqOverrun)
        }
        (Cause::BadRequest { .. }, _) => {
            let request = case.causes_of(at).find_map(Event::request)?;
            Victim { case, request, qp: qp_of(request)?, at }.tell(story, cause)
        }
        _ => return None,
    };
    Some(story.steps([at]))
}
