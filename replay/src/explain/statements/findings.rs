//! What the checks have caught. A check knows the mistake, and the journal adds its events.

use rdmasim_model::{Note, RequestId};

use super::{Standing, Statement};
use crate::Check;
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::journal::{Event, What};

const MOST_FINDINGS: usize = 2;

pub(super) fn all<'a>(case: &'a Case<'a>) -> Vec<Statement<'a>> {
    let mut found = errors(case);
    found.sort_by_key(|(_, _, check)| check.description().name != case.facts.failure.kind);
    found
        .into_iter()
        .take(MOST_FINDINGS)
        .filter_map(|(view, event, _)| statement(view, event))
        .collect()
}

/// The first of each check, from the run itself or else from its watched rerun.
fn errors<'a>(case: &'a Case<'a>) -> Vec<(&'a View<'a>, &'a Event, Check)> {
    let mut found: Vec<(_, _, Check)> = Vec::new();
    for view in [&case.run].into_iter().chain(&case.watched) {
        for event in view.all() {
            if let What::Finding { check, is_error: true, .. } = event.what
                && found.iter().all(|(.., known)| *known != check)
            {
                found.push((view, event, check));
            }
        }
    }
    found
}

fn statement<'a>(view: &'a View<'a>, event: &'a Event) -> Option<Statement<'a>> {
    let What::Finding { check, calls, is_suspicion, .. } = &event.what else { return None };
    // Freed memory may do its harm at any later time.
    let is_lasting = matches!(check, Check::DanglingWrId | Check::FreedInUse);
    let goes_on =
        |call: &Event| view.after(call).any(|it| it.lane == call.lane && it.what.is_progress());
    // A program learns what became of a request only when it polls the completion.
    let news_of = |call: &'a Event| match call.note() {
        Some(Note::Posted { request, .. }) => {
            view.request(*request).and_then(|it| view.event(it.polled)).unwrap_or(call)
        }
        _ => call,
    };
    let is_outlived = *is_suspicion
        && !is_lasting
        && view.event(calls.first().map(|it| it.1)).map(news_of).is_some_and(goes_on);
    // A full queue is the business of its own thread, which may well have expected it.
    let is_refused = |it: &Event| matches!(it.what, What::Refused { .. });
    let is_left_behind = view.symptom.is_some()
        && matches!(check, Check::SendQueueOverrun | Check::ReceiveQueueOverrun)
        && view.event(calls.first().map(|it| it.1)).is_some_and(is_refused);
    let standing =
        if is_outlived || is_left_behind { Standing::Earlier } else { Standing::Finding };
    let mut statement = Statement::new(view, standing, view.describe(event));
    let touch = touch_before(view, event);
    if calls.is_empty() {
        let label = touch.map_or("the check fires here", |(_, _, is_store)| match is_store {
            true => "this changes the memory",
            false => "this reads the memory",
        });
        statement = statement.mark(event, label);
    }
    for &(part, call) in calls {
        statement = statement.mark(view.event(call), part);
    }
    let owner = touch.and_then(|(touch, addr, _)| owner(view, touch, addr, *check));
    if let Some(request) = owner.and_then(|request| view.request(request)) {
        let moments = [request.source_read, request.placed, request.polled];
        let is_over = request.work.opcode.is_none()
            && request.polled.zip(touch).is_some_and(|(polled, it)| polled < it.0.id);
        let label = if is_over {
            "the last request on that memory"
        } else {
            "the request that owns the memory"
        };
        statement = statement
            .mark(view.event(request.posted), label)
            .steps(moments.map(|id| view.event(id)));
    }
    // A check on calls knows what went wrong, but not which count or test in the program did.
    let (description, is_ignored_error) = (check.description(), *check == Check::IgnoredPostError);
    Some(Statement {
        check: Some(*check),
        is_open: *is_suspicion || !calls.is_empty() && !is_ignored_error,
        assumed: is_ignored_error
            .then(|| "that the queue takes every request that is posted".to_owned()),
        ..statement.rule(description.rule).help(description.fix)
    })
}

/// The access at which a check fires, its address, and whether it is a store.
fn touch_before<'a>(view: &'a View<'a>, finding: &Event) -> Option<(&'a Event, u64, bool)> {
    let touch = view.before_in_lane(finding).next().filter(|it| it.at == finding.at)?;
    let What::Touched { addr, is_store } = touch.what else { return None };
    Some((touch, addr, is_store))
}

/// The request, posted before `touch`, whose bytes are at `addr`. Of several, it is the last that
/// the NIC was not done with.
fn owner(view: &View, touch: &Event, addr: u64, check: Check) -> Option<RequestId> {
    let holds = |start: u64, length: u64| addr.wrapping_sub(start) < length;
    let is_target = matches!(check, Check::StaleRead | Check::LateWrite | Check::MixedAtomics);
    let mut owners = view.before(touch).filter_map(|event| {
        let Note::Posted { request, work } = event.note()? else { return None };
        let is_local = event.lane.host() == touch.lane.host()
            && work.buffer.is_some_and(|sge| holds(sge.addr, sge.length.into()));
        let is_remote = holds(work.remote_addr, work.length);
        let is_its = match check {
            Check::MissingFence => is_local || is_remote,
            _ if is_target => is_remote,
            _ => is_local,
        };
        is_its.then_some(*request)
    });
    let is_unfinished = |&request: &RequestId| {
        let moments = view.request(request);
        let last_use = moments.and_then(|it| match it.work.opcode {
            None => it.polled,
            Some(_) if check == Check::SourceReuse => it.source_read,
            Some(_) => it.placed,
        });
        last_use.is_none_or(|it| it > touch.id)
    };
    owners.clone().find(is_unfinished).or(owners.next())
}
