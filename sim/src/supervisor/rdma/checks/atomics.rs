//! `mixed-atomics`: a CPU changes a word between the load and the store of a NIC's atomic (ATM-2).
//!
//! The NIC's store then undoes the change, whatever the program meant by it.

use rdmasim_model::Opcode;
use rdmasim_replay::Check;

use super::super::Rdma;
use super::ledger::Posted;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;

#[derive(Default)]
pub struct Atomics {
    are_used: bool,
    /// The address and the value of each such word when the turn began.
    open: Vec<(u64, u64)>,
}

impl Atomics {
    pub fn note_post(&mut self, posted: &Posted) {
        self.are_used |= posted.opcode.is_some_and(Opcode::is_atomic);
    }
}

impl Rdma {
    /// The caller is about to run.
    pub fn note_open_atomics(&mut self, call: &Call) {
        if self.checks.atomics.are_used {
            let open = self.model.open_atomics(call.host);
            let own = open.filter(|&(space, _)| space == call.process.space());
            let words = own.filter_map(|(_, at)| Some((at, call.memory.read(at).ok()?)));
            self.checks.atomics.open.extend(words);
        }
    }

    /// The caller has run.
    pub fn check_open_atomics(&mut self, machine: &mut Machine<'_>, call: &Call) {
        for (address, before) in self.checks.atomics.open.drain(..) {
            let Some(after) = call.memory.read::<u64>(address).ok().filter(|&it| it != before)
            else {
                continue;
            };
            let deed = format!(
                "changed the word at {address:#x} from {before:#x} to {after:#x} in the middle of \
                 a NIC's atomic on it, which then overwrote the change"
            );
            let mut held = self.checks.ledger.held_sends().map(|(_, posted)| posted);
            let atomic = held.find(|posted| {
                posted.opcode.is_some_and(Opcode::is_atomic) && posted.remote_address == address
            });
            let next_call = ("changed before the call", machine.site_of(call));
            let finding = machine.blame(Check::MixedAtomics, next_call, &deed);
            machine.accuse(finding.and("atomic posted", atomic.map(|posted| posted.site)));
        }
    }
}
