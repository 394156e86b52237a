//! What the checks have caught. A check knows the mistake, and the journal adds the events.

use rdmasim_model::{Note, RequestId};

use super::Story;
use crate::Check;
use crate::explain::case::Case;
use crate::journal::{Event, What};

/// Lets the finding that matters most lead the story, unless the story tells the same and more.
pub(super) fn overlay<'a>(case: &Case<'a>, story: Option<Story<'a>>) -> Option<Story<'a>> {
    let errors = case.all().chain(case.facts.watched).filter_map(|event| match &event.what {
        What::Finding { check, is_error: true, text } => Some((event, *check, text)),
        _ => None,
    });
    let mut errors = Vec::from_iter(errors);
    errors.sort_by_key(|(event, ..)| !case.failure.causes.contains(&event.id));
    let Some((&(event, check, text), others)) = errors.split_first() else { return story };
    let description = check.description();
    let also = |(_, check, text): &(_, Check, &String)| format!("also found, [{check}]: {text}");
    let mut story = match story {
        Some(story) if story.outranks_findings => {
            return Some(
                story.note(errors.first().filter(|_| !is_about_visibility(check)).map(also)),
            );
        }
        story => story.unwrap_or_default(),
    };
    let touch = case.causes_of(event).find(|cause| matches!(cause.what, What::Touched { .. }));
    let marks = std::mem::take(&mut story.marks);
    story = story.mark(event, "the check fires here");
    story.marks.extend(marks);
    let request = touch.and_then(|touch| owner(case, touch));
    let story = Story { cause: text.clone(), ..story }
        .mark(request.and_then(|it| case.posting(it)), "the request that owns the memory")
        .steps(
            request
                .and_then(|it| case.request(it))
                .into_iter()
                .flat_map(|it| [it.source_read, it.placed, it.polled])
                .map(|id| case.event(id)),
        )
        .rule(description.rule)
        .fix(description.fix);
    Some(story.note(others.first().map(also)))
}

fn is_about_visibility(check: Check) -> bool {
    matches!(check, Check::StaleRead | Check::LateWrite)
}

/// The latest request whose buffer or target holds the byte that was touched.
fn owner(case: &Case, touch: &Event) -> Option<RequestId> {
    let What::Touched { addr, .. } = touch.what else { return None };
    let holds = |start: u64, length: u64| addr.wrapping_sub(start) < length;
    let posted = case.before(touch).find(|event| match event.note() {
        Some(Note::Posted { work, .. }) if event.lane.host() == touch.lane.host() => {
            work.buffer.is_some_and(|sge| holds(sge.addr, sge.length.into()))
        }
        Some(Note::Posted { work, .. }) => holds(work.remote_addr, work.length),
        _ => false,
    });
    posted?.request()
}
