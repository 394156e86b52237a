//! A harsh fault strikes, and the program does worse than give up cleanly.

use rdmasim_model::{Choice, Note, Status};

use super::{Story, errors, requests, stall};
use crate::explain::case::Case;
use crate::journal::{Event, What};

const STRAYS: [Choice; 2] = [Choice::DatagramDelay, Choice::StaleDatagram];

/// Whether it tells a program that something has gone wrong.
fn is_bad_news(event: &Event) -> bool {
    match &event.what {
        What::Rdma(Note::Polled { completion, .. }) => completion.status != Status::Success,
        What::CmEvent { status, .. } => *status != 0,
        What::Called(call) => *call == "ibv_get_async_event",
        what => matches!(what, What::Refused { .. }),
    }
}

pub(super) fn bad_recovery<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    if let Some(story) = stray_datagram(case) {
        return Some(story);
    }
    let is_fault = |event: &&Event| match event.what {
        What::Chose(draw) => draw.choice.is_harsh(),
        _ => matches!(event.what, What::Fault(_)),
    };
    let first = case.all().find(is_fault)?;
    let fault = case.all().find(|event| matches!(event.what, What::Fault(_))).unwrap_or(first);
    let news = case.after(first).find(|event| is_bad_news(event) && case.past.contains(event));
    let mistake = (stall::unfinished_work(case))
        .or_else(|| requests::refusal(case))
        .or_else(|| errors::own_error(case));
    Some(mistake.unwrap_or_else(|| unhandled(case, fault, news)).steps([Some(fault), news]))
}

fn unhandled<'a>(case: &Case<'a>, fault: &Event, news: Option<&'a Event>) -> Story<'a> {
    let what = match fault.what {
        What::Chose(draw) => draw.choice.describe(draw.value),
        _ => case.describe(fault),
    };
    let cause = format!("the program does not cope when, on {}, {what}", case.host(fault));
    let story = Story::new(cause).mark(case.symptom(), "the failure shows here");
    let story = story.mark(stall::waiters(case).next(), "this never returns");
    let story = story.mark(news, "the program hears of the fault here");
    let reaction = news.into_iter().flat_map(|news| {
        let is_deed = |event: &&Event| {
            matches!(event.what, What::Rdma(_) | What::Called(_) | What::Unmapped(_))
        };
        case.after(news).filter(|event| event.lane == news.lane).filter(is_deed).take(3)
    });
    let story = story.steps(reaction);
    if case.choices().any(|(_, draw)| draw.choice == Choice::DatagramLoss) {
        return story
            .rule(
                "UC-1, UD-1: a UC or UD message may be lost, and nobody is told; one that is sent \
                 again because its answer was lost arrives twice",
            )
            .assumed("that each message arrives exactly once")
            .fix(
                "number the messages, send again after a timeout, and have the receiver answer a \
                 number that it has seen without acting on it again",
            );
    }
    match news {
        None if case.failing_host().is_none() => story
            .rule(
                "RC-21: there is no keepalive, so a side that only waits never hears \
                 that its peer or its link has gone",
            )
            .assumed("that what it waits for comes, or else an error")
            .fix(
                "give the wait a deadline, or send a heartbeat, and give up or \
                 reconnect when that fails",
            ),
        _ => story
            .rule(
                "links, peers and calls may fail at any time; a program may then give \
                 up, but not crash or hang",
            )
            .assumed("that this step does not fail")
            .fix(
                "check every result and completion status; on a failure undo only \
                 what was set up, wake whoever waits, and then reconnect or exit",
            ),
    }
}

/// A datagram that was held up arrives after later ones, or at a later owner of its QP number.
fn stray_datagram<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let request = STRAYS.into_iter().find_map(|choice| case.struck_by(choice))?.request()?;
    let posted = case.posting(request)?;
    let matched = case.note_after(
        posted,
        |note| matches!(*note, Note::Matched { request: it, .. } if it == request),
    )?;
    let &Note::Matched { receive, qp, .. } = matched.note()? else { return None };
    let newer = case.creation(qp).filter(|created| created.id > posted.id);
    let whom =
        if newer.is_some() { "a later owner of its QP number" } else { "its QP after later ones" };
    let cause = format!(
        "an old datagram from {} reaches {whom}, and {} takes it as new",
        case.host(posted),
        case.host(matched)
    );
    let story = Story::new(cause)
        .mark(case.polling(receive), "this takes the old datagram")
        .mark(posted, "it was sent here")
        .steps([newer, Some(matched)])
        .rule(
            "UD-1, RC-19: datagrams may be late or out of order, and QP numbers \
             are used again",
        )
        .assumed("that a datagram belongs to the present conversation, and is the newest");
    Some(story.fix(
        "put a connection id and a sequence number in each message, and drop \
         those that do not fit",
    ))
}
