//! `freed-in-use` and `dangling-wr-id`: the heap gets back a part of a request that is not retired.
//!
//! A receive may never be consumed (OK-9), so a freed buffer counts once the program polls its
//! completion. A `wr_id` may mean anything (OK-1), so it counts only if the program then fails.

use std::ops::Range;

use rdmasim_model::{Completion, Opcode, Status, WcOpcode, WorkQueue};
use rdmasim_replay::Check;
use rdmasim_replay::journal::What;
use zerocopy::FromBytes;

use super::super::Rdma;
use super::super::denial::Answer;
use super::super::log::{Record, damaged};
use super::ledger::Posted;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::record::Finding;

/// Each `free` looks at every posted request, and a program may have registered its whole heap.
const MOST_COMPARED: usize = 1 << 22;

/// Whether the request used its buffer after that was given up, as `finding` says.
pub fn came_after(completion: &Completion, finding: &Finding) -> bool {
    completion.status == Status::Success
        && completion.timestamp > finding.at
        && completion.byte_len > 0
        && completion.true_opcode != WcOpcode::RecvWriteWithImm
}

impl Rdma {
    pub(in super::super) fn check_free(
        &mut self,
        machine: &mut Machine<'_>,
        record: &Record,
    ) -> Answer<()> {
        let [start, end] = <[u64; 2]>::read_from_bytes(record.rest).map_err(|_| damaged())?;
        machine.note(machine.threads[self.checks.site.thread].host, || What::Freed(start..end));
        if self.checks.compared > MOST_COMPARED {
            return Ok(());
        }
        self.checks.compared += self.checks.ledger.held().count();
        let site = self.checks.site;
        let process_of = |thread| machine.threads[thread].process;
        let own = || {
            let held = self.checks.ledger.held().map(|(queue, &posted)| (queue, posted));
            held.filter(|(_, posted)| process_of(posted.site.thread) == process_of(site.thread))
        };
        let filling = own().find(|(queue, posted)| self.will_fill(*queue, posted, start..end));
        let named = own().find(|(_, posted)| posted.wr_id == start);
        for (user, check, what) in [
            (filling, Check::FreedInUse, "the buffer of"),
            (named, Check::DanglingWrId, "the memory at the wr_id of"),
        ] {
            let Some((queue, posted)) = user else { continue };
            let deed = format!("freed {what} {posted} whose completion had yet to come");
            let finding = machine.blame(check, ("freed", site), &deed);
            let finding = finding.and("posted", Some(posted.site));
            // The write may crash the allocator before any poll.
            if check == Check::FreedInUse && posted.opcode.is_some() {
                machine.suspect(0, finding.clone());
            }
            self.checks.ledger.mark(queue, posted.sequence, finding);
        }
        Ok(())
    }

    fn will_fill(&self, queue: WorkQueue, posted: &Posted, bytes: Range<u64>) -> bool {
        posted.buffer_in(&bytes).is_some()
            && match queue {
                WorkQueue::Send(qp) => {
                    posted.opcode.is_some_and(Opcode::fetches)
                        && self.model.finished_sends(qp).is_ok_and(|it| it < posted.sequence)
                }
                _ => true,
            }
    }
}
