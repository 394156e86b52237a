//! What the checks have caught. A check knows the mistake, and the journal adds its events.

use rdmasim_model::RequestId;

use super::lessons::Lesson;
use super::{Standing, Statement, errors};
use crate::Check::{self, LimitExceeded, ReceiveQueueOverrun, SendQueueOverrun};
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::journal::{Event, What};

const MOST_FINDINGS: usize = 2;

/// The first of each check, from the run itself or else from its watched rerun. `seen` is what else
/// is said of the run's errors and unfinished work.
pub(super) fn all<'a>(case: &'a Case<'a>, seen: &[Statement]) -> Vec<Statement<'a>> {
    let mut found: Vec<Statement> = Vec::new();
    for view in [&case.run].into_iter().chain(&case.watched) {
        for statement in view.all().filter_map(|event| statement(case, view, event, seen)) {
            let is_new = found.iter().all(|known| known.check != statement.check);
            found.extend(is_new.then_some(statement));
        }
    }
    let kind = Some(&*case.facts.failure.kind);
    found.sort_by_key(|it| it.check.map(|check| check.description().name) != kind);
    found.truncate(MOST_FINDINGS);
    found
}

/// Whether the finding marks the call that `other` marks first: by the same thread, at any time.
pub(super) fn is_about(finding: &Statement, other: &Statement) -> bool {
    let Some(call) = other.marks.first().map(|mark| mark.event) else { return false };
    let mut marks = finding.marks.iter().filter(|mark| mark.view.has(call));
    marks.any(|mark| (mark.event.lane, mark.event.stack) == (call.lane, call.stack))
}

fn statement<'a>(
    case: &Case,
    view: &'a View<'a>,
    event: &'a Event,
    seen: &[Statement],
) -> Option<Statement<'a>> {
    let &What::Finding { check, ref calls, is_suspicion, is_error: true, .. } = &event.what else {
        return None;
    };
    let mut it = Statement::seen(view, view.describe(event));
    let touch = view.before_in_lane(event).next().filter(|it| it.at == event.at);
    if let Some(touch @ &Event { what: What::Touched { addr, is_store }, .. }) = touch {
        let verb = if is_store { "changes" } else { "reads" };
        let owner = owner(view, touch, addr, check);
        let name = owner.map_or("a request".to_owned(), |it| view.request_name(it));
        it = it.mark(calls.is_empty().then_some(event), format!("this {verb} memory of {name}"));
        if let Some(request) = owner.and_then(|it| view.request(it)) {
            let moments = [request.source_read, request.placed, request.polled];
            it = it
                .mark(view.event(request.posted), format!("this posts {name}"))
                .steps(moments.map(|id| view.event(id)));
        }
    } else if calls.is_empty() {
        it = it.mark(event, "the check fires here");
    }
    let named = calls.iter().filter_map(|&(part, call)| Some((part, view.event(call)?)));
    it = named.clone().fold(it, |it, (part, call)| it.mark(call, part));

    let (rule, help) = (Some(check.description().rule), Some(check.description().fix));
    let assumed = (check == Check::IgnoredPostError)
        .then_some("that the queue takes every request that is posted");
    (it.check, it.lesson) = (Some(check), Lesson { rule, help, assumed });
    // A check on calls knows what went wrong, but not which count or test in the program did.
    it.is_settled = !is_suspicion && calls.is_empty() || assumed.is_some();

    // A program learns what became of a request only when it polls the completion.
    let mut news =
        named.map(|(_, call)| call.request().and_then(|it| view.polling(it)).unwrap_or(call));
    let goes_on =
        |news: &Event| view.after(news).any(|it| it.lane == news.lane && it.what.is_progress());
    // Freed memory may do its harm at any later time.
    let may_be_harmless = is_suspicion && !matches!(check, Check::DanglingWrId | Check::FreedInUse);
    // A refused post is the business of its own thread, which may well have expected it.
    let is_refusal = matches!(check, SendQueueOverrun | ReceiveQueueOverrun | LimitExceeded)
        && news.clone().any(|it| matches!(it.what, What::Refused { .. }));
    let is_outlived = (may_be_harmless || is_refusal) && news.clone().next().is_some_and(goes_on)
        || is_refusal && view.symptom.is_some();
    let is_near =
        seen.iter().any(|other| other.standing < Standing::Earlier && is_about(&it, other));
    let error = news.find(|it| errors::failed_completion(it).is_some()).and_then(errors::hiding);
    let is_unproved = may_be_harmless && error.is_some_and(|change| case.proof(change).is_none());
    // What a check finds lacking may be just what a deadlocked thread would have done.
    let is_beside_a_deadlock = !it.is_settled && !view.deadlocked_threads().is_empty();
    Some(match is_outlived && !is_near {
        true => it.standing(Standing::Earlier),
        false if is_unproved || is_beside_a_deadlock => {
            Statement { is_minor: true, ..it.lesson(Lesson::default()) }
        }
        false => it.standing(Standing::Finding),
    })
}

/// The request, posted before `touch`, whose bytes are at `addr`. Of several, it is the last that
/// the NIC was not done with.
fn owner(view: &View, touch: &Event, addr: u64, check: Check) -> Option<RequestId> {
    let holds = |start: u64, length: u64| addr.wrapping_sub(start) < length;
    let is_target = matches!(check, Check::StaleRead | Check::LateWrite | Check::MixedAtomics);
    let mut owners = view.before(touch).filter_map(|event| {
        let (request, work) = event.posted()?;
        let is_local = work.buffer.is_some_and(|sge| holds(sge.addr, sge.length.into()));
        let is_remote = work.opcode.is_some_and(|it| it.is_write() || it.is_atomic())
            && holds(work.remote_addr, work.length);
        let moments = view.request(request)?;
        let target = view.event(moments.accepted).filter(|_| is_remote);
        let user = if is_target { target } else { is_local.then_some(event) };
        let last_use = match work.opcode {
            None => moments.polled,
            Some(_) if check == Check::SourceReuse => moments.source_read,
            Some(_) => moments.placed,
        };
        let is_unfinished = last_use.is_none_or(|it| it > touch.id);
        view.shares_memory(user?, touch).then_some((request, is_unfinished))
    });
    owners.clone().find(|&(_, is_unfinished)| is_unfinished).or(owners.next()).map(|it| it.0)
}
