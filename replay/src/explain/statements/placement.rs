//! The failure needs a WRITE to be placed late: what reached its target in the meantime.

use rdmasim_model::{Access, Choice, Content, Note, Opcode, RequestId, Side};

use super::Statement;
use crate::Check;
use crate::explain::case::Case;
use crate::explain::view::{View, qp_of};
use crate::journal::{Event, What};

struct LateWrite<'a> {
    request: RequestId,
    posted: &'a Event,
    arrival: &'a Event,
    /// The late bytes reach memory, if the run lasts that long.
    placed: Option<&'a Event>,
    /// The call that registered its target for relaxed ordering.
    relaxed: Option<&'a Event>,
}

/// The delay may matter only for the time that it takes: if a wait has run out, or if it holds up a
/// receive's completion. Then this needs to have seen the target use the memory.
pub(super) fn late_write<'a>(case: &'a Case<'a>, has_timed_out: bool) -> Option<Statement<'a>> {
    let (delay, proof) = case.needed(Choice::PlacementDelay)?;
    let arrival = case.struck_by(delay)?;
    let request = arrival.request()?;
    let moments =
        case.request(request).filter(|it| it.work.opcode.is_some_and(Opcode::is_write))?;
    let is_relaxed = |event: &&Event| matches!(event.note(), Some(Note::Registered { access, .. }) if access.contains(Access::RELAXED_ORDERING));
    let region = case.registration(moments.work.rkey.0, arrival.lane.host(), arrival);
    let write = LateWrite {
        request,
        posted: case.posting(request)?,
        arrival,
        placed: case.event(moments.placed).filter(|it| it.at > arrival.at),
        relaxed: region.filter(is_relaxed),
    };
    let the_write = format!("the WRITE of {} bytes", moments.work.length);
    let part = case.needed(Choice::PlacementPart);
    let statement = match part
        .filter(|(it, _)| case.struck_by(*it).is_some_and(|it| it.id == arrival.id))
    {
        Some((part, proof)) => {
            let text = format!(
                "on {}, a part of one message was placed before another: {}",
                case.host(arrival),
                part.choice.describe(part.value)
            );
            let torn = Statement::proved(case, &text, "with the message placed at once", proof);
            torn_lesson(torn.mark(write.posted, the_write), &write)
        }
        None => {
            let (news, notice) = news(case, &write)?;
            let polled = case.polling(request).filter(|polled| polled.id <= notice.id);
            let (route, rule, help) = route(case, &write, notice);
            let state = if polled.is_some() { "had completed but was" } else { "was" };
            let text = format!(
                "a WRITE {state} not yet placed when later news from its sender reached {} {route}",
                case.host(arrival)
            );
            Statement::proved(case, &text, "with prompt placement", proof)
                .mark(notice, "this notice overtakes the data")
                .mark(write.posted, the_write)
                .steps([Some(news), polled])
                .rule(rule)
                .assumed(format!(
                    "that the WRITE is in memory before {} gets the notice",
                    case.host(arrival)
                ))
                .help(help)
        }
    };
    let access = early_access(case, &write);
    if access.is_none()
        && part.is_none()
        && (has_timed_out || moments.work.opcode.is_some_and(Opcode::takes_receive))
    {
        return None;
    }
    let mut statement = statement.same_fix_as(&[Check::StaleRead, Check::LateWrite]);
    if let Some((view, touch, is_store)) = access {
        let label =
            if is_store { "the WRITE lands on this store" } else { "this reads the old bytes" };
        statement = statement.mark_in(view, touch, label);
    }
    let statement = statement.mark(write.relaxed, "relaxed ordering is asked for here");
    Some(statement.steps([write.placed, case.choosing(delay)]))
}

/// The first load or store that a trap has caught at the WRITE's target while it was not placed, in
/// this run or in the watched one. A loop that waits for those very bytes does not count.
fn early_access<'a>(
    case: &'a Case<'a>,
    write: &LateWrite,
) -> Option<(&'a View<'a>, &'a Event, bool)> {
    [&case.run].into_iter().chain(&case.watched).find_map(|view| {
        let moments = view.request(write.request)?;
        let since = view.after(view.event(moments.accepted)?);
        let mut window = since.take_while(|it| moments.placed.is_none_or(|placed| it.id < placed));
        let (touch, is_store) = window.find_map(|event| match event.what {
            What::Touched { addr, is_store } if event.lane.host() == write.arrival.lane.host() => {
                (addr.wrapping_sub(moments.work.remote_addr) < moments.work.length)
                    .then_some((event, is_store))
            }
            _ => None,
        })?;
        let waits = view
            .after(touch)
            .find(|it| it.lane == touch.lane && !matches!(it.what, What::Touched { .. }));
        (is_store || waits.is_none_or(|it| !matches!(it.what, What::Polling)))
            .then_some((view, touch, is_store))
    })
}

fn torn_lesson<'a>(statement: Statement<'a>, write: &LateWrite) -> Statement<'a> {
    statement
        .rule(match write.relaxed {
            Some(_) => "VIS-7: the bytes of a WRITE to a region with relaxed ordering are placed in any order",
            None => {
                "MSG-1, MSG-2: the bytes of one WRITE are placed piece by piece, and only some \
                 NICs keep them in address order"
            }
        })
        .assumed("that once some of a WRITE's bytes are in memory, so are the others")
.help("wait for a receive completion (make it a WRITE_WITH_IMM, or put a SEND behind it); a \
             flag must go in a later WRITE of its own, to a region without relaxed ordering",
        )
}

/// The first thing to reach the target, before the WRITE's bytes do, that follows from its post.
/// With it comes the call by which the sender set that off.
fn news<'a>(case: &'a Case<'a>, write: &LateWrite<'a>) -> Option<(&'a Event, &'a Event)> {
    const LARGEST_FLAG: u32 = 64;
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
        _ => event.what.is_input() || matches!(event.what, What::Woken),
    };
    let is_any_placement =
        |event: &&Event| is_other(event) && matches!(event.note(), Some(Note::Placed { .. }));
    let news = window.clone().find(is_plain_news).or_else(|| window.find(is_any_placement))?;
    let path = case.graph.path(write.posted, news);
    let leaves_thread = |pair: &&[&Event]| {
        let (from, to) = (pair[0].lane, pair[1].lane);
        from.is_thread() && (from.host() != to.host() || !to.is_thread())
    };
    let mut notices = path.windows(2).filter(leaves_thread).map(|pair| pair[0]);
    Some((news, notices.find(|it| it.id != write.posted.id).unwrap_or(news)))
}

/// How the notice travels, why it may win, and what to do about it.
fn route(
    case: &Case,
    write: &LateWrite,
    notice: &Event,
) -> (&'static str, &'static str, &'static str) {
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
    let (rule, help) = match (is_behind, write.relaxed.is_some()) {
        (true, true) => (
            "VIS-7: a later WRITE may pass one to a region that has IBV_ACCESS_RELAXED_ORDERING, \
             even if fenced",
            "announce the data by a SEND or a WRITE_WITH_IMM on the same QP, or register its \
             region without IBV_ACCESS_RELAXED_ORDERING",
        ),
        (true, false) => {
            ("VIS-6: seeing a WRITE need not mean that an earlier one is in memory", IN_THE_QP)
        }
        (false, true) => (
            "VIS-2, VIS-9: a WRITE's completion does not mean that its bytes are in memory, and \
             with IBV_ACCESS_RELAXED_ORDERING nor does a READ of other bytes",
            IN_THE_QP,
        ),
        (false, false) => (
            "VIS-2, XQP-2: a WRITE's completion means that the peer's NIC has accepted it, not \
             that its bytes are in memory, and only its own QP is ordered behind them",
            "send the notice on the QP that carried the WRITE (a SEND, or make it a \
             WRITE_WITH_IMM) and wait for that receive; or READ the last byte back on that QP, and \
             wait for the READ, before sending the notice",
        ),
    };
    (route, rule, help)
}
