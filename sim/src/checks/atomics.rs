//! `mixed-atomics`: a CPU or a WRITE changes a word between the load and the store of an atomic (ATM-2).
//!
//! The NIC's store then undoes the change, whatever the program meant by it.

use rdmasim_model::{Opcode, Update, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Dma, Event, ProcessId, Site, Span};

#[derive(Clone, Default)]
pub struct Atomics {
    are_used: bool,
    /// The words that were in the middle of an atomic, and unchanged, when the turn began.
    open: Vec<(Span, Update)>,
}

impl Checker for Atomics {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Posted { ref request, .. } => {
                self.are_used |= request.opcode.is_some_and(Opcode::is_atomic)
            }
            Event::Resuming(thread) if self.are_used => {
                let site = cx.world.site_of(thread);
                self.open = cx.world.open_atomics(site.host, site.process.space());
                self.open.retain(|(word, update)| change_of(word, update, cx).is_none());
            }
            Event::Stopped => {
                self.open.drain(..).for_each(|(word, update)| check_turn(&word, &update, cx))
            }
            Event::Dma(ref dma) if self.are_used && dma.is_write => check_write(dma, cx),
            _ => {}
        }
    }
}

fn check_turn(word: &Span, update: &Update, cx: &mut Context<'_, '_>) {
    let Some([before, after]) = change_of(word, update, cx) else { return };
    let deed = format!(
        "changed the word at {:#x} from {before:#x} to {after:#x} in the middle of a NIC's atomic on \
         it, which then overwrote the change",
        word.bytes.start,
    );
    let finding = cx.finding(Check::MixedAtomics, ("changed before the call", cx.site), &deed);
    cx.findings.report(finding.and("atomic posted", post_of(update, cx)));
}

fn check_write(dma: &Dma, cx: &mut Context<'_, '_>) {
    for (word, update) in cx.world.open_atomics(dma.host, dma.span.space) {
        if word.overlaps(&dma.span)
            && let Some([before, after]) = change_of(&word, &update, cx)
            // A WRITE of what the atomic stores might as well have come after it.
            && after != cut_to(&word, update.stored)
            && let Some(post) = post_of(&update, cx)
        {
            let deed = format!(
                "posted an atomic on the word at {:#x} on {}, and a request of another QP changed that from \
                 {before:#x} to {after:#x} in the middle of it; the atomic then overwrote the change",
                word.bytes.start,
                cx.host_name(dma.host),
            );
            cx.report(Check::MixedAtomics, ("atomic posted", post), &deed);
        }
    }
}

/// What the atomic has loaded and what the word holds now, if those differ.
fn change_of(word: &Span, update: &Update, cx: &Context<'_, '_>) -> Option<[u64; 2]> {
    let (memory, mut bytes) = (cx.world.memory(ProcessId(word.space.0))?, [0; 8]);
    memory.read_into(word.bytes.start, &mut bytes[..word.length() as usize]).ok()?;
    let (before, after) = (cut_to(word, update.loaded), u64::from_le_bytes(bytes));
    (before != after).then_some([before, after])
}

fn cut_to(word: &Span, value: u64) -> u64 {
    value & (u64::MAX >> (64 - 8 * word.length()))
}

fn post_of(&Update { request: (qp, sequence), .. }: &Update, cx: &Context<'_, '_>) -> Option<Site> {
    cx.requests().find(WorkQueue::Send(qp), sequence).map(|request| request.site)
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
            let (WorkQueue::Send(qp), space) = (SENDS, rig.world.site.process.space()) else {
                unreachable!()
            };
            let update = Update { request: (qp, 1), loaded: 5, stored: 6 };
            rig.world.open_atomics.push((Span::new(space, word.as_ptr() as u64, 8), update));
            let thread = rig.world.site.thread;
            let rig = rig.see(Event::Resuming(thread));
            word.store(stored, SeqCst);
            assert_eq!(rig.see(Event::Stopped).pass(), found);
        }
    }
}
