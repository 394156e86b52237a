//! Who waits for what, and why it never comes.

use rdmasim_model::{Note, QpState, SendFlags, WorkQueue};

use super::{Story, race};
use crate::Check;
use crate::explain::case::{Case, qp_of};
use crate::explain::render::is_like;
use crate::journal::{Event, What};

/// One for each way in which threads are stalled, those that wait on RDMA first.
pub(super) fn waiters<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Event> {
    let mut waiters: Vec<&Event> = Vec::new();
    for event in case.all().filter(|event| matches!(event.what, What::Stalled(_))) {
        if !waiters.iter().any(|earlier| is_like(earlier, event)) {
            waiters.push(event);
        }
    }
    let is_on_rdma = |event: &Event| {
        let what = case.describe(event);
        ["ibv_", "rdma_", "completion", "spins"].iter().any(|word| what.contains(word))
    };
    waiters.sort_by_key(|event| !is_on_rdma(event));
    waiters.into_iter()
}

fn waiter_beside<'a>(case: &Case<'a>, event: &Event) -> Option<&'a Event> {
    let own = waiters(case).find(|waiter| waiter.lane == event.lane);
    own.or_else(|| waiters(case).find(|waiter| waiter.lane.host() == event.lane.host()))
}

/// Something that was begun and never came to its end.
pub(super) fn unfinished_work<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    dropped_message(case).or_else(|| {
        waiters(case).next()?;
        discarded_request(case).or_else(|| unpolled_completion(case)).or_else(|| unsignaled(case))
    })
}

fn dropped_message<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let is_unreliable = |event: &Event| {
        let qp = event.request().and_then(qp_of).and_then(|qp| case.qp(qp));
        qp.is_some_and(|qp| !qp.init.qp_type.is_reliable())
    };
    let dropped = case.all().find(|event| {
        matches!(event.note(), Some(Note::Lost { .. } | Note::Discarded { .. }))
            && is_unreliable(event)
    })?;
    let story = Story::new(format!("{}, and nobody is told", case.sentence(dropped)))
        .mark(case.posting(dropped.request()?), "this completes, and never arrives")
        .mark(waiter_beside(case, dropped), "this waits for it")
        .steps([dropped])
        .rule(
            "UC-1, UD-1, UD-3: a UC or UD send completes when it has left, and \
             what is lost or cannot be taken is dropped",
        )
        .assumed("that every UC or UD message arrives, and finds a receive")
        .fix(
            "post receives before the peer sends; number the messages, \
             acknowledge them and send again after a timeout, or use RC",
        );
    Some(story)
}

fn discarded_request<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (reset, request) = case.all().rev().find_map(|event| {
        let &Note::QpChanged { qp, state: QpState::Reset, .. } = event.note()? else { return None };
        waiter_beside(case, event)?;
        let (request, _) = case.requests().find(|(id, request)| {
            let is_awaited =
                request.work.opcode.is_none() || request.work.flags.contains(SendFlags::SIGNALED);
            qp_of(*id) == Some(qp)
                && is_awaited
                && request.posted < event.id
                && request.polled.is_none()
        })?;
        Some((event, request))
    })?;
    let waiter =
        waiter_beside(case, reset).filter(|waiter| case.describe(waiter).contains("completion"))?;
    let story = Story::new(format!(
        "{} waits for the completion of a request that it discarded by \
         resetting or destroying the QP",
        case.host(reset)
    ))
    .mark(reset, "this discards the QP's requests")
    .mark(waiter, "this waits for their completions")
    .steps([case.posting(request)])
    .rule("FL-6: RESET and destroy discard unfinished requests, without completions")
    .assumed("that every posted request gives a completion")
    .fix(
        "move the QP to ERR and poll the flushed completions before resetting \
         it, or forget its requests at the reset",
    );
    Some(story)
}

fn unpolled_completion<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (completed, cq, waiter) = case.all().find_map(|event| {
        let &Note::Completed { request, cq, .. } = event.note()? else { return None };
        case.request(request).filter(|request| request.polled.is_none())?;
        Some((event, cq, waiter_beside(case, event)?))
    })?;
    let last = |is_it: fn(&Note) -> Option<_>| {
        case.note_before(case.failure, |note| is_it(note) == Some(cq))
    };
    let armed = last(|note| if let Note::Armed(cq) = note { Some(*cq) } else { None })?;
    let notified = last(|note| if let Note::Notified(cq) = note { Some(*cq) } else { None });
    let fetched = last(|note| if let Note::EventFetched(cq) = note { Some(*cq) } else { None });
    let polled = last(|note| if let Note::Polled { cq, .. } = note { Some(*cq) } else { None });
    let why = match notified {
        Some(notified) if fetched.is_none_or(|it| it.id < notified.id) => {
            "its event is never fetched"
        }
        Some(notified) if notified.id > armed.id && notified.id < completed.id => {
            "the CQ was not armed again after its last event"
        }
        _ if completed.id < armed.id => {
            "it was there before the CQ was armed, so it raises no event"
        }
        _ => "the CQ was not polled until it was empty",
    };
    let story = Story::new(format!(
        "{} sleeps while a completion waits in its CQ: {why}",
        case.host(completed)
    ))
    .mark(waiter, "this sleeps with a completion in the CQ")
    .mark(armed, "the CQ is last armed here")
    .steps([Some(completed), notified, fetched, polled])
    .lesson_of(Check::LostWakeup);
    Some(story)
}

fn unsignaled<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let waiter = waiters(case).find(|waiter| case.describe(waiter).contains("completion"))?;
    let last =
        case.before(waiter).find(|event| event.lane == waiter.lane && event.request().is_some())?;
    let Note::Posted { request, .. } = *last.note()? else { return None };
    let moments = case.request(request).filter(|_| matches!(request.queue, WorkQueue::Send(_)))?;
    let awaits_a_receive = case.requests().any(|(_, it)| {
        it.work.opcode.is_none()
            && it.completed.is_none()
            && case.event(it.posted).is_some_and(|posted| posted.lane.host() == waiter.lane.host())
    });
    if moments.completed.is_some() || awaits_a_receive {
        return None;
    }
    let story = Story::new(format!(
        "{} waits for the completion of a request that is not signaled",
        case.host(waiter)
    ))
    .mark(last, "this lacks IBV_SEND_SIGNALED")
    .mark(waiter, "this waits for it")
    .rule("CAP-6: a send that succeeds gives a completion only if it is signaled")
    .assumed("that every send gives a completion");
    Some(story.fix("set IBV_SEND_SIGNALED on the request, or sq_sig_all on the QP"))
}

/// Nothing is left undone, so the threads wait for each other or for a host that has gone.
pub(super) fn deadlock<'a>(case: &Case<'a>) -> Story<'a> {
    let is_waiting = |event: &Event| waiters(case).any(|it| it.lane.host() == event.lane.host());
    let gone =
        case.all().rfind(|event| matches!(event.what, What::Ended { .. }) && !is_waiting(event));
    let cause = match gone {
        Some(gone) => format!(
            "{} has ended, and the threads that are left wait for something that \
             nobody will do",
            case.host(gone)
        ),
        None => "nothing is under way, and each thread waits for something that \
             another would have to do"
            .to_owned(),
    };
    let story = waiters(case)
        .take(2)
        .fold(Story::new(cause), |story, it| story.mark(it, "this never returns"));
    let story = story.steps([gone]).fix(
        "compare what each side sends with what the other waits for; an idle \
         QP never notices that its peer has gone (RC-21)",
    );
    race::as_background(case, story)
}
