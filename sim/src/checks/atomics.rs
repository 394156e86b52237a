//! `mixed-atomics`: a CPU changes a word between the load and the store of a NIC's atomic (ATM-2).
//!
//! The NIC's store then undoes the change, whatever the program meant by it.

use rdmasim_model::Opcode;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::Event;

#[derive(Clone, Default)]
pub struct Atomics {
    are_used: bool,
    /// The address and the value of each such word when the turn began.
    open: Vec<(u64, u64)>,
}

impl Checker for Atomics {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Posted { ref request, .. } => {
                self.are_used |= request.opcode.is_some_and(Opcode::is_atomic)
            }
            Event::Resuming(thread) if self.are_used => {
                let site = cx.world.site_of(thread);
                let value_at =
                    |address| Some((address, cx.world.memory(site.process)?.read(address).ok()?));
                self.open.extend(cx.world.open_atomics(site).into_iter().filter_map(value_at));
            }
            Event::Stopped => {
                self.open.drain(..).for_each(|(address, before)| compare(address, before, cx))
            }
            _ => {}
        }
    }
}

fn compare(address: u64, before: u64, cx: &mut Context<'_, '_>) {
    let now = cx.world.memory(cx.site.process).and_then(|memory| memory.read::<u64>(address).ok());
    let Some(after) = now.filter(|&after| after != before) else { return };
    let deed = format!(
        "changed the word at {address:#x} from {before:#x} to {after:#x} in the middle of a NIC's \
         atomic on it, which then overwrote the change"
    );
    let atomic = cx.requests().sends().find(|(_, request)| {
        request.opcode.is_some_and(Opcode::is_atomic) && request.remote_address == address
    });
    let finding = cx.finding(Check::MixedAtomics, ("changed before the call", cx.site), &deed);
    cx.findings.report(finding.and("atomic posted", atomic.map(|(_, request)| request.site)));
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn only_a_change_during_an_open_atomic_counts() {
        for (stored, found) in [(5, Found::Nothing), (6, Found::Reported(Check::MixedAtomics))] {
            let word = AtomicU64::new(5);
            let mut rig = Rig::<Atomics>::new().post(SENDS, request(Some(Opcode::FetchAdd), 1));
            rig.world.open_atomics.push(word.as_ptr() as u64);
            let thread = rig.world.site.thread;
            let rig = rig.see(Event::Resuming(thread));
            word.store(stored, SeqCst);
            assert_eq!(rig.see(Event::Stopped).pass(), found);
        }
    }
}
