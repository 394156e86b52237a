//! What the checks have caught. A check knows the mistake, and the journal adds the events.

use rdmasim_model::{Note, RequestId};

use super::Story;
use crate::Check;
use crate::explain::case::Case;
use crate::journal::{Event, What};

/// Lets the finding that matters most lead the story, unless the story tells the same and more.
pub(super) fn overlay<'a>(case: &Case<'a>, story: Option<Story<'a>>) -> Option<Story<'a>> {
    let errors = case.all().chain(case.facts.watched).filter_map(|event| match &event.what {
        What::Finding { check, is_error: true, text, calls } => Some((event, *check, text, calls)),
        _ => None,
    });
    let mut errors = Vec::from_iter(errors);
    errors.sort_by_key(|(_, check, ..)| check.description().name != case.facts.failure.kind);
    let Some(&(event, check, text, calls)) = errors.first() else { return story };
    let mut behind = match story {
        Some(story)
            if story.outranks_findings || story.tells_an_error && only_names_an_error(check) =>
        {
            let is_told = case.facts.failure.summary == *text || calls.is_empty();
            return Some(
                story.note((!is_told).then(|| format!("the check {check} reports this too"))),
            );
        }
        story => story.unwrap_or_default(),
    };
    let touch = touch_of(case, event);
    let label = match touch {
        Some((_, true)) => "this changes the memory",
        Some((_, false)) => "this reads the memory",
        None => "the check fires here",
    };
    let cause = if case.facts.failure.summary == *text {
        text.clone()
    } else {
        format!("[{check}] {text}")
    };
    let mut story = Story::new(cause).mark(Some(event).filter(|_| calls.is_empty()), label);
    for &(part, call) in calls {
        let label = if part.ends_with("call") {
            part.replace("the call", "this call")
        } else {
            format!("{part} here")
        };
        story = story.mark(case.event(call), label);
    }
    if let Some(request) = touch
        .and_then(|(addr, _)| owner(case, event, addr))
        .and_then(|request| case.request(request))
    {
        let moments = [request.source_read, request.placed, request.polled];
        story = story.mark(case.event(request.posted), "the request that owns the memory");
        story = story.steps(moments.map(|id| case.event(id)));
    }
    // A race says little about a mistake that a check has named.
    if !behind.is_guess {
        story.marks.append(&mut behind.marks);
        story =
            story.steps(behind.steps).note(Some(behind.cause).filter(|_| behind.tells_an_error));
    }
    let other = errors.iter().find(|(_, other, ..)| *other != check);
    let story = story.lesson_of(check).assumed(assumption(check).unwrap_or(&behind.assumed));
    Some(story.note(other.map(|(_, check, text, _)| format!("[{check}] {text}"))))
}

/// For these, the story of the failed request knows which setting is at fault.
fn only_names_an_error(check: Check) -> bool {
    matches!(check, Check::MissingReceive | Check::LimitExceeded | Check::CqOverrun)
}

/// The address that a finding's thread has just touched, and whether by a store.
fn touch_of(case: &Case, finding: &Event) -> Option<(u64, bool)> {
    case.all().chain(case.facts.watched).rev().find_map(|event| match event.what {
        What::Touched { addr, is_store }
            if (event.at, event.lane) == (finding.at, finding.lane) =>
        {
            Some((addr, is_store))
        }
        _ => None,
    })
}

/// The latest request whose buffer or target holds the byte at `addr`.
fn owner(case: &Case, finding: &Event, addr: u64) -> Option<RequestId> {
    let holds = |start: u64, length: u64| addr.wrapping_sub(start) < length;
    let posted =
        case.all().filter(|event| event.at <= finding.at).rfind(|event| match event.note() {
            Some(Note::Posted { work, .. }) if event.lane.host() == finding.lane.host() => {
                work.buffer.is_some_and(|sge| holds(sge.addr, sge.length.into()))
            }
            Some(Note::Posted { work, .. }) => holds(work.remote_addr, work.length),
            _ => false,
        });
    posted?.request()
}

pub(super) fn assumption(check: Check) -> Option<&'static str> {
    use Check::*;
    Some(match check {
        SourceReuse => "that the NIC has read the buffer before the program changes it",
        EarlyResult => "that the buffer keeps its bytes after it is posted, or is filled at once",
        StaleRead | LateWrite => "that a WRITE is in memory once it has completed",
        MissingFence => "that a READ is over before the request behind it starts",
        IgnoredPostError => "that a post cannot fail",
        RepostedList => "that a list is posted whole or not at all",
        SendQueueOverrun | ReceiveQueueOverrun => "that a slot is free before the next post",
        UnsignaledSends => "that an unsignaled send frees its slot by itself",
        MissingReceive => "that the peer posts a receive before the message arrives",
        LimitExceeded | AttributeRange => {
            "that the value is within what the device and the peer take"
        }
        CqOverrun => "that completions are polled before the CQ fills",
        ConcurrentPoll => "that one thread's poll ends before another's begins",
        LostWakeup => "that each completion brings a wake-up of its own",
        MissingAck | SurplusAck => "that acknowledgements match events before the destroy",
        UseAfterDestroy => "that the last use comes before the destroy",
        DeregisteredInUse | FreedInUse | DanglingWrId => {
            "that the request is over before its memory is given up"
        }
        StaleRegistration => "that a region follows whatever is mapped at its address",
        MixedAtomics => "that no CPU store falls between the atomic's load and its store",
        _ => return None,
    })
}
