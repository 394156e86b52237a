//! What the journal shows of the use of memory, with no check to say so.

use std::collections::BTreeMap;

use rdmasim_model::RequestId;

use super::{Standing, Statement, lessons};
use crate::explain::case::Case;
use crate::journal::What;

/// The crash is an access to memory that the process has given back. A stray pointer may end there
/// too, so it is a cause only if a completion has just handed that address to the thread.
pub(super) fn unmapped_access<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (ending, address) = case.ending.zip(case.fault)?;
    let mut own = case.before(ending).filter(|it| case.shares_memory(it, ending));
    let (freed, range) = own.find_map(|it| match &it.what {
        What::Unmapped(range) | What::Freed(range) if range.contains(&address) => Some((it, range)),
        _ => None,
    })?;
    let text = format!("{} faults on memory that it has given back", case.host(ending));
    let mut it = Statement::seen(case, text)
        .mark(freed, "this gives the memory back")
        .mark(ending, "this uses it");
    let mut since = case.before_in_lane(ending).take_while(|event| event.id > freed.id);
    let late = since.find_map(|polled| {
        let posted = case.posting(polled.request()).filter(|it| it.id < freed.id)?;
        let (request, work) = posted.posted()?;
        range.contains(&work.wr_id).then_some((polled, posted, request))
    });
    let Some((polled, posted, request)) = late else { return Some(it) };
    let kind = case.kind_of(request);
    it.text += &format!(
        ": the wr_id of a {kind} points there, and the request was freed while its completion was \
         still to be polled"
    );
    Some(
        it.standing(Standing::Cause)
            .steps([Some(polled), Some(posted)])
            .lesson(lessons::FREED_REQUEST),
    )
}

/// A message reached a buffer of a failing host that two receives had at once.
/// Programs that ignore their data do that with all receives, so those are left out.
pub(super) fn shared_buffer<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let is_failing = |posted| case.ends().iter().any(|end| case.shares_memory(end, posted));
    let is_own = |id| case.posting(id).is_some_and(is_failing);
    let receives = case.requests().filter(|(_, it)| it.work.opcode.is_none());
    let is_filled = |id| case.request(id).is_some_and(|it| it.accepted.is_some());
    let (mut latest, mut shared) = (BTreeMap::new(), Vec::new());
    for (id, request) in receives.filter(|&(id, _)| is_own(id)) {
        let Some(buffer) = request.work.buffer.filter(|it| it.length > 0) else { continue };
        let earlier = latest.insert((id.queue, buffer.addr), id);
        let overlaps = |&it: &RequestId| case.polling(it).is_some_and(|it| it.id > request.posted);
        shared.extend(earlier.filter(overlaps).map(|earlier| (earlier, id)));
    }
    let has_others =
        |id: RequestId| latest.keys().filter(|(queue, _)| *queue == id.queue).nth(1).is_some();
    let (first, second) = shared.into_iter().find(|&(it, _)| is_filled(it) && has_others(it))?;
    let host = case.host(case.posting(first)?);
    let [one, other] = [first, second].map(|it| case.request_name(it));
    let taken = if is_filled(second) { "each" } else { "the first" };
    let text =
        format!("{host} posts one buffer twice, as {one} and {other}, and a message takes {taken}");
    let it = Statement::seen(case, text)
        .mark(case.posting(second), "this posts the buffer again")
        .mark(case.posting(first), "its first RECV has yet to be polled");
    Some(it.steps([case.polling(first), case.polling(second)]))
}
