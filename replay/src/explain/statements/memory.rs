//! Memory that the journal shows to be used wrongly, with no check to say so.

use std::collections::BTreeMap;

use rdmasim_model::{Note, RequestId, WorkQueue};

use super::{Standing, Statement};
use crate::explain::case::Case;
use crate::journal::{Event, What, wr_id_text};

/// The crash is an access to memory that the process has given back.
pub(super) fn unmapped_access<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (ending, address) = case.ending().zip(case.fault())?;
    let (freed, range) =
        case.before_on(ending.lane.host(), ending).find_map(|it| match &it.what {
            What::Unmapped(range) | What::Freed(range) if range.contains(&address) => {
                Some((it, range))
            }
            _ => None,
        })?;
    let text = format!("{} faults on memory that it has given back", case.host(ending));
    let mut statement = Statement::new(case, Standing::Cause, text)
        .mark(freed, "this gives the memory back")
        .mark(ending, "this uses it");
    let mut since = case.before_in_lane(ending).take_while(|event| event.id > freed.id);
    let late = since.find_map(|event| match event.note()? {
        Note::Polled { request, completion, .. } if range.contains(&completion.wr_id) => {
            Some((event, *request))
        }
        _ => None,
    });
    if let Some((polled, request)) = late {
        statement.text += &format!(
            ": the wr_id of a {} points there, and the request was freed while its completion was \
             still to be polled",
            case.kind_of(request)
        );
        statement = statement
            .steps([Some(polled), case.posting(request)])
            .rule(
                "FL-1, FL-7: every outstanding request gives a completion of its own, even when \
                 its QP fails, and destroying the QP need not remove those",
            )
            .assumed("that no completion of a request comes once it is freed")
            .help(
                "count outstanding requests, and free them only once all their completions, \
                 flushed ones too, have been polled",
            );
    }
    Some(statement)
}

/// Two receives of a failing host were posted at once with one buffer.
/// Programs that ignore their data do that to all receives, so those are left out.
pub(super) fn shared_buffer<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let failing = Vec::from_iter(case.symptom.into_iter().chain(case.stalled_threads()));
    let is_own = |posted: &Event| failing.iter().any(|it| it.lane.host() == posted.lane.host());
    let receives = case.requests().filter(|(id, request)| {
        request.work.opcode.is_none() && case.posting(*id).is_some_and(is_own)
    });
    let mut latest: BTreeMap<_, RequestId> = BTreeMap::new();
    let mut shared = Vec::new();
    for (id, request) in receives {
        let Some(buffer) = request.work.buffer.filter(|it| it.length > 0) else { continue };
        let earlier = latest.insert((id.queue, buffer.addr), id);
        let overlaps = |&it: &RequestId| {
            case.request(it).and_then(|it| it.polled).is_some_and(|polled| polled > request.posted)
        };
        shared.extend(earlier.filter(overlaps).map(|earlier| (earlier, id)));
    }
    let mut buffers: BTreeMap<WorkQueue, u32> = BTreeMap::new();
    latest.keys().for_each(|&(queue, _)| *buffers.entry(queue).or_default() += 1);
    let (first, second) = shared.into_iter().find(|(it, _)| buffers[&it.queue] > 1)?;
    let [one, other] =
        [first, second].map(|it| case.request(it).map(|it| wr_id_text(it.work.wr_id)));
    let text = format!(
        "{} posts one buffer twice to a receive queue (wr_ids {} and {}), and each message takes \
         the oldest receive",
        case.host(case.posting(second)?),
        one?,
        other?
    );
    let statement = Statement::new(case, Standing::Seen, text)
        .mark(case.posting(second), "this posts the buffer again")
        .mark(case.posting(first), "its first RECV has yet to be polled")
        .steps([case.polling(first), case.polling(second)]);
    Some(
        statement
            .rule("RC-9, CQ-1: a message takes the oldest receive, whatever request it answers"),
    )
}
