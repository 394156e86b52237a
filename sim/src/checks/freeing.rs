//! `freed-in-use` and `dangling-wr-id`: the heap gets back a part of a request that is not retired.
//!
//! A receive may never be consumed (OK-9), so a freed buffer counts once the program polls its
//! completion. A `wr_id` may mean anything (OK-1), so it counts only if the program then fails.

use std::ops::Range;

use rdmasim_model::WorkQueue;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::ANY_SUBJECT;
use super::marks::Marks;
use crate::event::{Event, WorkRequest};

/// Each `free` looks at every posted request, and a program may have registered its whole heap.
const MOST_COMPARED: usize = 1 << 22;

#[derive(Clone, Default)]
pub struct Freeing {
    /// How many requests the calls of `free` have been compared with.
    compared: usize,
    buffers: Marks,
    wr_ids: Marks,
}

impl Checker for Freeing {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        self.buffers.report_if_used(event, cx);
        if let Some((finding, sequence, completion)) = self.wr_ids.retired(event)
            && sequence == completion.sequence
        {
            cx.findings.report_if_failed(ANY_SUBJECT, finding);
        }
        if let Event::Freed(bytes) = event
            && self.compared <= MOST_COMPARED
        {
            self.check_free(bytes, cx);
        }
    }
}

impl Freeing {
    fn check_free(&mut self, bytes: &Range<u64>, cx: &mut Context<'_, '_>) {
        let (requests, site) = (cx.requests(), cx.site);
        self.compared += requests.all().count();
        let own = || requests.all().filter(|(_, request)| request.site.process == site.process);
        let freed = |cx: &Context<'_, '_>, check, what: &str, request: &WorkRequest| {
            let deed = format!("freed {what} {request} whose completion had yet to come");
            cx.finding(check, ("freed", site), &deed).and("posted", Some(request.site))
        };
        let will_fill = |&(queue, request): &(WorkQueue, &WorkRequest)| {
            request.buffer_in(bytes).is_some()
                && match queue {
                    WorkQueue::Send(qp) => {
                        request.has_result() && cx.world.is_unfinished(qp, request)
                    }
                    _ => true,
                }
        };
        if let Some((queue, request)) = own().find(will_fill) {
            let finding = freed(cx, Check::FreedInUse, "the buffer of", request);
            // The write may crash the allocator before any poll.
            if request.opcode.is_some() {
                cx.findings.report_if_failed(ANY_SUBJECT, finding.clone());
            }
            self.buffers.add(queue, request, finding);
        }
        if let Some((queue, request)) = own().find(|(_, request)| request.wr_id == bytes.start) {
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
