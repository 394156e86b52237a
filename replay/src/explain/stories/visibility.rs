//! Something overtakes bytes that are on their way to memory, or a READ that is on its way there.

use rdmasim_model::{Access, Choice, Content, Note, Opcode, RequestId, Side};

use super::Story;
use crate::explain::case::{Case, qp_of};
use crate::journal::{Event, What};

/// A WRITE of up to this many bytes may be a flag that the target polls.
const LARGEST_FLAG: u32 = 64;

const FLUSH_FIRST: &str = "send the notice on the QP that carried the WRITE (a SEND, or make it a \
    WRITE_WITH_IMM) and wait for that receive; or READ the last byte back on that QP, and wait for \
    the READ, before sending the notice";

/// A WRITE whose placement a needed choice has put off.
struct LateWrite<'a> {
    request: RequestId,
    posted: &'a Event,
    arrival: &'a Event,
    /// The late bytes reach memory, if the run lasts that long.
    placed: Option<&'a Event>,
    /// The call that registered its target for relaxed ordering.
    relaxed: Option<&'a Event>,
}

pub(super) fn late_placement<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let arrival = case.struck_by(Choice::PlacementDelay)?;
    let request = arrival.request()?;
    let work = case.request(request)?.work;
    work.opcode.filter(|opcode| opcode.is_write())?;
    let is_late = |event: &&Event| event.at > arrival.at && is_placement_of(event, request);
    let last = case.event(case.request(request)?.placed).filter(is_late);
    let relaxed = case.registration(work.rkey.0, arrival.lane.host(), arrival).filter(is_relaxed);
    let write =
        LateWrite { request, posted: case.posting(request)?, arrival, placed: last, relaxed };
    match case.struck_by(Choice::PlacementPart) {
        Some(struck) if struck.id == arrival.id => Some(torn(case, &write)),
        _ => overtaken(case, &write),
    }
}

fn is_relaxed(registration: &&Event) -> bool {
    let Some(Note::Registered { access, .. }) = registration.note() else { return false };
    access.contains(Access::RELAXED_ORDERING)
}

fn is_placement_of(event: &Event, request: RequestId) -> bool {
    matches!(event.note(), Some(Note::Placed { request: it, .. }) if *it == request)
}

/// The first load or store that a trap has caught at the WRITE's target.
fn touch<'a>(case: &Case<'a>, write: &LateWrite<'a>) -> Option<&'a Event> {
    let work = case.request(write.request)?.work;
    let mut events = case.after(write.arrival).chain(case.facts.watched);
    events.find(|event| {
        let What::Touched { addr, .. } = event.what else { return false };
        addr.wrapping_sub(work.remote_addr) < work.length
            && event.lane.host() == write.arrival.lane.host()
            && event.at >= write.arrival.at
    })
}

fn torn<'a>(case: &Case<'a>, write: &LateWrite<'a>) -> Story<'a> {
    let early = case.after(write.arrival).find(|event| is_placement_of(event, write.request));
    let target = case.host(write.arrival);
    let rule = match write.relaxed {
        Some(_) => {
            "VIS-7: the bytes of a WRITE to a region with relaxed ordering are \
             placed in any order"
        }
        None => {
            "MSG-1, MSG-2: the bytes of one WRITE are placed piece by piece, and \
             only some NICs keep them in address order"
        }
    };
    Story::new(format!("{target} acts on a WRITE of which only a part is in its memory"))
        .mark(write.posted, "the parts of this WRITE land at different times")
        .mark(touch(case, write), "this finds the late part missing")
        .mark(write.relaxed, "relaxed ordering is asked for here")
        .steps([early, write.placed])
        .rule(rule)
        .assumed(
            "that seeing one byte of a WRITE, such as a flag, means that all of \
             it is there",
        )
        .fix(
            "wait for a receive completion (make it a WRITE_WITH_IMM, or put a \
             SEND behind it); a flag must go in a later WRITE of its own, to a \
             region without relaxed ordering",
        )
}

/// The first thing to happen at the target that follows from the post, and is not the WRITE itself.
fn news<'a>(case: &Case<'a>, write: &LateWrite<'a>) -> Option<&'a Event> {
    let future = case.graph.future_of(write.posted);
    let window =
        case.after(write.arrival).take_while(|it| write.placed.is_none_or(|end| it.id < end.id));
    let mut window = window
        .filter(|event| event.lane.host() == write.arrival.lane.host() && future.contains(event));
    let is_other = |event: &Event| event.request() != Some(write.request);
    let is_plain_news = |event: &&Event| match event.note() {
        Some(Note::Polled { completion, .. }) => {
            completion.side == Side::Receive || !is_other(event)
        }
        Some(Note::Placed { request, length, .. }) => {
            let opcode = case.request(*request).and_then(|it| it.work.opcode);
            is_other(event)
                && *length <= LARGEST_FLAG
                && opcode.is_some_and(|it| it.is_write() && !it.takes_receive() || it.is_atomic())
        }
        Some(Note::Sent(burst)) => {
            burst.content == Content::ReadData && burst.request.queue != write.request.queue
        }
        _ => matches!(event.what, What::SocketRead { .. } | What::CmEvent { .. } | What::Woken),
    };
    let is_any_placement =
        |event: &&Event| is_other(event) && matches!(event.note(), Some(Note::Placed { .. }));
    window.clone().find(is_plain_news).or_else(|| window.find(is_any_placement))
}

fn overtaken<'a>(case: &Case<'a>, write: &LateWrite<'a>) -> Option<Story<'a>> {
    let news = news(case, write)?;
    let path = case.graph.path(write.posted, news);
    let leaves_thread = |pair: &&[&Event]| {
        let (from, to) = (pair[0].lane, pair[1].lane);
        from.is_thread() && (from.host() != to.host() || !to.is_thread())
    };
    let notices = path.windows(2).filter(leaves_thread).map(|pair| pair[0]);
    let notices = Vec::from_iter(notices.filter(|it| it.id != write.posted.id));
    let notice = notices.first().copied().unwrap_or(news);
    let polled = case.polling(write.request).filter(|polled| polled.id <= notice.id);
    let (route, rule, fix) = route(case, write, notice);
    let (sender, target) = (case.host(write.posted), case.host(write.arrival));
    let state = if polled.is_some() { "has completed" } else { "was posted earlier" };
    let touch = touch(case, write);
    let (deed, label) = match touch.map(|event| &event.what) {
        Some(What::Touched { is_store: true, .. }) => {
            ("reuses that memory, and the WRITE lands on it", "the WRITE lands on this store")
        }
        _ => ("goes on with the old bytes", "this reads the old bytes"),
    };
    let cause = format!(
        "a WRITE from {sender} {state}, but is not yet in {target}'s memory \
         when the news of it arrives {route}; {target} {deed}"
    );
    let story = Story::new(cause)
        .mark(notice, "this notice overtakes the data")
        .mark(write.posted, "the WRITE")
        .mark(write.relaxed, "relaxed ordering is asked for here")
        .mark(touch, label)
        .steps([Some(news), polled, write.placed])
        .steps(notices)
        .rule(rule)
        .assumed(format!(
            "that the WRITE ({}) is in memory before {target} gets the notice ({})",
            write.posted.id, news.id
        ));
    Some(story.fix(fix))
}

/// How the notice travels, why it may win, and what to do about it.
fn route(
    case: &Case,
    write: &LateWrite,
    notice: &Event,
) -> (&'static str, &'static str, &'static str) {
    const ACCEPTED_ONLY: &str = "VIS-2, XQP-2: a WRITE's completion means that the peer's NIC has \
         accepted it, not that its bytes are in memory, and only its own QP \
         is ordered behind them";
    const IN_THE_QP: &str = "announce the data by a SEND or a WRITE_WITH_IMM on the same QP, and \
         wait for that receive";
    let nic = |request| qp_of(request).and_then(|qp| case.qp(qp)).map(|qp| qp.nic);
    let carrier = notice.request().filter(|_| matches!(notice.note(), Some(Note::Posted { .. })));
    let is_behind = carrier.is_some_and(|it| it.queue == write.request.queue);
    let route = match carrier {
        Some(_) if is_behind => "on the same QP",
        Some(request) if nic(request) != nic(write.request) => "on a QP of another NIC",
        Some(_) => "on another QP",
        None if matches!(notice.what, What::SegmentSent(_)) => "by a socket",
        None => "by another way",
    };
    let (rule, fix) = match (is_behind, write.relaxed.is_some()) {
        (true, true) => (
            "VIS-7: a later WRITE may pass one to a region that has \
             IBV_ACCESS_RELAXED_ORDERING, even if fenced",
            "announce the data by a SEND or a WRITE_WITH_IMM on the same QP, or \
             register its region without IBV_ACCESS_RELAXED_ORDERING",
        ),
        (true, false) => {
            ("VIS-6: seeing a WRITE need not mean that an earlier one is in memory", IN_THE_QP)
        }
        (false, true) => (
            "VIS-2, VIS-9: a WRITE's completion does not mean that its bytes are \
             in memory, and with IBV_ACCESS_RELAXED_ORDERING nor does a READ of \
             other bytes",
            IN_THE_QP,
        ),
        (false, false) => (ACCEPTED_ONLY, FLUSH_FIRST),
    };
    (route, rule, fix)
}

/// A later request of the same queue runs before a READ or an atomic has finished.
pub(super) fn passed_fetch<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let fetch = case.struck_by(Choice::Overtaking)?.request()?;
    let end = case.event(case.request(fetch)?.placed).unwrap_or(case.failure);
    let posted = case.posting(fetch)?;
    let during = case.after(posted).take_while(|event| event.id < end.id);
    let is_passing = |request: RequestId| {
        let opcode = case.request(request).and_then(|it| it.work.opcode);
        request.queue == fetch.queue && request > fetch && !opcode.is_some_and(Opcode::is_read)
    };
    let steps = Vec::from_iter(during.filter(|event| event.request().is_some_and(is_passing)));
    let later = steps.first()?.request()?;
    let effects = steps.into_iter().filter(|event| {
        event.request() == Some(later)
            && matches!(
                event.note(),
                Some(Note::SourceRead { length: 1.., .. } | Note::Accepted { .. })
            )
    });
    let answer =
        case.note_before(end, |note| matches!(note, Note::Sent(burst) if burst.request == fetch));
    let (first, second) = (case.kind_of(fetch), case.kind_of(later));
    let story = Story::new(format!(
        "a {second} on {} runs before the {first} that was posted ahead of it \
         has finished",
        case.host(posted)
    ))
    .mark(case.posting(later), "this has no fence")
    .mark(posted, format!("the {first} that it passes"))
    .steps(effects.take(2))
    .steps([answer, Some(end).filter(|end| end.request().is_some())])
    .rule(
        "ORD-2, ORD-7, ORD-8: only a READ is sure to follow a READ or an \
         atomic; any other request may read its buffer, or take effect at the \
         peer, first",
    )
    .assumed(format!("that the {first} ({}) is over before the {second} starts", posted.id));
    Some(story.fix(format!(
        "set IBV_SEND_FENCE on the {second}, or poll the {first}'s completion before posting it"
    )))
}
