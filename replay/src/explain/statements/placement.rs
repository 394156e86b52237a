//! The failure needs a WRITE to be placed late: what reached its target in the meantime.

use rdmasim_model::{Access, Choice, Content, Note, Opcode, RequestId, Side};

use super::lessons::{self, Lesson};
use super::{Mark, Statement};
use crate::Check;
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, Request, What};

const LARGEST_FLAG: u32 = 64;

struct LateWrite<'a> {
    case: &'a Case<'a>,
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
    let (request, host) = (arrival.request()?, case.host(arrival));
    let moments =
        case.request(request).filter(|it| it.work.opcode.is_some_and(Opcode::is_write))?;
    let region = case.registration(moments.work.rkey.0, arrival.lane.host(), arrival);
    let relaxed = region.filter(|it| match it.note() {
        Some(Note::Registered { access, .. }) => access.contains(Access::RELAXED_ORDERING),
        _ => false,
    });
    let (posted, placed) =
        (case.posting(request)?, case.event(moments.placed).filter(|it| it.at > arrival.at));
    let write = LateWrite { case, request, posted, arrival, placed, relaxed };
    let part = case
        .needed(Choice::PlacementPart)
        .filter(|(it, _)| case.struck_by(*it).is_some_and(|it| it.id == arrival.id));
    let (access, takes_receive) =
        (write.early_access(), moments.work.opcode.is_some_and(Opcode::takes_receive));
    let it = if let Some((part, proof)) = part {
        let late = part.choice.describe(part.value);
        let text = format!("on {host}, a part of one message was placed before another: {late}");
        Statement::proved(case, &text, "with the message placed at once", proof)
            .lesson(lessons::TORN)
    } else {
        let (news, notice) =
            write.news().filter(|_| access.is_some() || !has_timed_out && !takes_receive)?;
        let polled = case.polling(request).filter(|polled| polled.id <= notice.id);
        let (route, lesson) = write.route(notice);
        let state = if polled.is_some() { "had completed but was" } else { "was" };
        let text = format!(
            "a WRITE {state} not yet placed when later news from its sender reached {host} {route}"
        );
        Statement::proved(case, &text, "with prompt placement", proof)
            .mark(notice, "this notice overtakes the data")
            .steps([Some(news), polled])
            .lesson(lesson)
    };
    let it = it.mark(posted, format!("the WRITE of {} bytes", moments.work.length)).with(access);
    let it = it
        .mark(relaxed, "relaxed ordering is asked for here")
        .steps([placed, case.choosing(delay)]);
    Some(Statement { same_fix_as: &[Check::StaleRead, Check::LateWrite], ..it })
}

impl<'a> LateWrite<'a> {
    /// The first load or store that a trap has caught at its target while it was not placed, in
    /// this run or in the watched one. A loop that waits for those very bytes does not count.
    fn early_access(&self) -> Option<Mark<'a>> {
        [&self.case.run].into_iter().chain(&self.case.watched).find_map(|view| {
            let Request { work, accepted, placed, .. } = *view.request(self.request)?;
            let accepted = view.event(accepted)?;
            let window = view.after(accepted).take_while(|it| placed.is_none_or(|end| it.id < end));
            let (event, is_store) =
                window.filter(|it| view.shares_memory(it, accepted)).find_map(|it| {
                    let What::Touched { addr, is_store } = it.what else { return None };
                    (addr.wrapping_sub(work.remote_addr) < work.length).then_some((it, is_store))
                })?;
            let next = view
                .after(event)
                .find(|it| it.lane == event.lane && !matches!(it.what, What::Touched { .. }));
            let label =
                if is_store { "the WRITE lands on this store" } else { "this reads the old bytes" };
            let mark = Mark::new(view, event, label);
            (is_store || next.is_none_or(|it| !matches!(it.what, What::Polling))).then_some(mark)
        })
    }

    /// The first thing to reach the target, before the WRITE's bytes do, that follows from its
    /// post. With it comes the call by which the sender set that off.
    fn news(&self) -> Option<(&'a Event, &'a Event)> {
        let &Self { case, request, posted, arrival, placed, .. } = self;
        let future = case.graph.future_of(posted);
        let window = case.after(arrival).take_while(|it| placed.is_none_or(|end| it.id < end.id));
        let mut window =
            window.filter(|it| it.lane.host() == arrival.lane.host() && future.contains(&it.id));
        let is_other = |event: &Event| event.request() != Some(request);
        let is_plain_news = |event: &&Event| match event.note() {
            Some(Note::Polled { completion, .. }) => {
                completion.side == Side::Receive || !is_other(event)
            }
            Some(&Note::Placed { request, length: ..=LARGEST_FLAG, .. }) if is_other(event) => {
                let opcode = case.request(request).and_then(|it| it.work.opcode);
                opcode.is_some_and(|it| it.is_write() && !it.takes_receive() || it.is_atomic())
            }
            Some(Note::Sent(it)) => {
                it.content == Content::ReadData && it.request.queue != request.queue
            }
            _ => event.what.is_input() || matches!(event.what, What::Woken),
        };
        let is_placement =
            |it: &&Event| is_other(it) && matches!(it.note(), Some(Note::Placed { .. }));
        let news = window.clone().find(is_plain_news).or_else(|| window.find(is_placement))?;
        let path = case.graph.path(posted, news);
        let mut departures = path.windows(2).filter(|pair| {
            let (from, to) = (pair[0].lane, pair[1].lane);
            from.is_thread() && (from.host() != to.host() || !to.is_thread())
        });
        Some((news, departures.find(|pair| pair[0].id != posted.id).map_or(news, |pair| pair[0])))
    }

    /// How the notice travels, why it may win, and what to do about it.
    fn route(&self, notice: &Event) -> (&'static str, Lesson) {
        let nic = |request| qp_of(request).and_then(|qp| self.case.qp(qp)).map(|qp| qp.nic);
        let carrier = notice.posted().map(|(request, _)| request);
        let is_behind = carrier.is_some_and(|it| it.queue == self.request.queue);
        let route = match carrier {
            Some(_) if is_behind => "on the same QP",
            Some(request) if nic(request) != nic(self.request) => "on a QP of another NIC",
            Some(_) => "on another QP",
            None if matches!(notice.what, What::SegmentSent(_)) => "by a socket",
            None => "by another way",
        };
        let lesson = if is_behind { lessons::NOTICE_BEHIND } else { lessons::NOTICE_ELSEWHERE };
        (route, if self.relaxed.is_some() { lessons::RELAXED } else { lesson })
    }
}
