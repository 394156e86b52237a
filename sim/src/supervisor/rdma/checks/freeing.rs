//! `freed-in-use`: the heap gets back a buffer that a NIC has yet to write (BUF-4).
//!
//! A receive may never be consumed (OK-9), so it counts once the program polls the completion.

use rdmasim_model::{Completion, Opcode, Status, WcOpcode, WorkQueue};
use rdmasim_replay::Check;
use zerocopy::FromBytes;

use super::super::Rdma;
use super::super::denial::Answer;
use super::super::log::{Record, damaged};
use crate::supervisor::machine::Machine;
use crate::supervisor::record::Finding;

/// Each looks at every posted request, and a program may have registered its whole heap.
const MOST_FREES_CHECKED: u32 = 4096;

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
        self.checks.frees = self.checks.frees.saturating_add(1);
        if self.checks.frees > MOST_FREES_CHECKED || !machine.is_checking(Check::FreedInUse) {
            return Ok(());
        }
        let site = self.checks.site;
        let process = machine.threads[site.thread].process;
        let user = self.checks.ledger.held().find(|(queue, posted)| {
            posted.buffer_in(&(start..end)).is_some()
                && machine.threads[posted.site.thread].process == process
                && match *queue {
                    WorkQueue::Send(qp) => {
                        posted.opcode.is_some_and(Opcode::fetches)
                            && self.model.finished_sends(qp).is_ok_and(|it| it < posted.sequence)
                    }
                    _ => true,
                }
        });
        if let Some((queue, &posted)) = user {
            let deed = format!("freed the buffer of {posted}, which the NIC had yet to fill");
            let finding = machine.blame(Check::FreedInUse, ("freed", site), &deed);
            let finding = finding.and("posted", Some(posted.site));
            // The write may crash the allocator before any poll.
            if posted.opcode.is_some() {
                machine.suspect(0, finding.clone());
            }
            self.checks.ledger.mark(queue, posted.sequence, finding);
        }
        Ok(())
    }
}
