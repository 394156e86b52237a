//! `freed-in-use` and `dangling-wr-id`: the heap gets back a part of a request that is not retired.
//!
//! A receive may never be consumed (OK-9), so a freed buffer counts once the program polls its
//! completion. A `wr_id` may mean anything (OK-1), so it counts only if the program then fails.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{RequestId, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::ANY_SUBJECT;
use super::marks::Marks;
use crate::event::{Event, ProcessId, WorkRequest};
use crate::nic::Outstanding;

/// Requests that have been retired stay in the index, which is made anew after so many posts.
const POSTS_PER_INDEX: u32 = 1 << 16;

#[derive(Clone, Default)]
pub struct Freeing {
    /// Absent until a `free` needs it, so most programs pay for none.
    index: Option<Index>,
    buffers: Marks,
    wr_ids: Marks,
}

/// The last request of a process that had its result, or its `wr_id`, at each address.
#[derive(Clone, Default)]
struct Index {
    results: BTreeMap<(ProcessId, u64), RequestId>,
    wr_ids: BTreeMap<(ProcessId, u64), RequestId>,
    posts: u32,
}

impl Index {
    fn of(requests: &Outstanding) -> Self {
        let mut index = Self::default();
        requests.all().for_each(|(queue, request)| index.add(queue, request));
        Self { posts: 0, ..index }
    }

    fn add(&mut self, queue: WorkQueue, request: &WorkRequest) {
        let (process, id) = (request.site.process, RequestId { queue, sequence: request.sequence });
        let results = request.sges.iter().filter(|_| request.has_result());
        self.results.extend(results.map(|sge| ((process, sge.addr), id)));
        self.wr_ids.insert((process, request.wr_id), id);
        self.posts += 1;
    }
}

impl Checker for Freeing {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        self.buffers.report_if_used(event, cx);
        if let Some((finding, sequence, completion)) = self.wr_ids.retired(event)
            && sequence == completion.sequence
        {
            cx.findings.report_if_failed(ANY_SUBJECT, finding);
        }
        match (event, &mut self.index) {
            (Event::Freed(bytes), _) => self.check_free(bytes, cx),
            (Event::Posted { queue, request, .. }, Some(index)) => {
                index.add(*queue, request);
                self.index.take_if(|index| index.posts == POSTS_PER_INDEX);
            }
            _ => {}
        }
    }
}

impl Freeing {
    fn check_free(&mut self, bytes: &Range<u64>, cx: &mut Context<'_, '_>) {
        let (requests, site) = (cx.requests(), cx.site);
        let index = self.index.get_or_insert_with(|| Index::of(requests));
        let outstanding = |id: &RequestId| Some((id.queue, requests.find(id.queue, id.sequence)?));
        let within = index.results.range((site.process, bytes.start)..(site.process, bytes.end));
        let freed = |cx: &Context<'_, '_>, check, what: &str, request: &WorkRequest| {
            let deed = format!("freed {what} {request} whose completion had yet to come");
            cx.finding(check, ("freed", site), &deed).and("posted", Some(request.site))
        };
        let will_fill = |&(queue, request): &(WorkQueue, &WorkRequest)| {
            request.buffer_in(bytes).is_some()
                && match queue {
                    WorkQueue::Send(qp) => cx.world.is_unfinished(qp, request),
                    _ => true,
                }
        };
        if let Some((queue, request)) = within.filter_map(|(_, id)| outstanding(id)).find(will_fill)
        {
            let finding = freed(cx, Check::FreedInUse, "the buffer of", request);
            // The write may crash the allocator before any poll.
            if request.opcode.is_some() {
                cx.findings.report_if_failed(ANY_SUBJECT, finding.clone());
            }
            self.buffers.add(queue, request, finding);
        }
        if let Some((queue, request)) =
            index.wr_ids.get(&(site.process, bytes.start)).and_then(outstanding)
        {
            self.wr_ids.add(
                queue,
                request,
                freed(cx, Check::DanglingWrId, "the memory at the wr_id of", request),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::Status;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn a_freed_receive_buffer_counts_once_a_message_has_used_it() {
        let freed = || {
            Rig::<Freeing>::new()
                .post(RECEIVES, request(None, 1))
                .see(Event::Freed(BUFFER..BUFFER + 64))
        };
        assert_eq!(
            freed().poll(RECEIVES, 1, Status::Success).pass(),
            Found::Reported(Check::FreedInUse)
        );
        assert_eq!(freed().poll(RECEIVES, 1, Status::Flushed).fail(), Found::Nothing);
    }

    #[test]
    fn a_freed_wr_id_counts_only_if_the_program_polls_it_and_fails() {
        let freed =
            || Rig::<Freeing>::new().post(SENDS, send(0x9000)).see(Event::Freed(0x9000..0x9010));
        assert_eq!(
            freed().poll(SENDS, 1, Status::Flushed).fail(),
            Found::Reported(Check::DanglingWrId)
        );
        assert_eq!(freed().poll(SENDS, 1, Status::Success).pass(), Found::Nothing);
        assert_eq!(freed().fail(), Found::Nothing);
    }
}
