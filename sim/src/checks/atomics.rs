//! `mixed-atomics`: a CPU or a WRITE changes a word between the load and the store of an atomic (ATM-2).
//!
//! The NIC's store then undoes the change, whatever the program meant by it.

use rdmasim_model::{HostId, Opcode};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Dma, Event, ProcessId, Site, Span, WorkRequest};

const WORD: u64 = 8;

#[derive(Clone, Default)]
pub struct Atomics {
    are_used: bool,
    /// The address and the value of each such word when the turn began.
    open: Vec<(u64, u64)>,
    loaded: Vec<Loaded>,
    /// Those that a NIC has written in this step, after which an atomic on them is open.
    overwritten: Vec<Loaded>,
}

/// What an atomic has loaded, until it stores.
#[derive(Clone)]
struct Loaded {
    host: HostId,
    word: Span,
    value: u64,
}

impl Checker for Atomics {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if !self.overwritten.is_empty() && !matches!(event, Event::Dma(_)) {
            self.overwritten.drain(..).for_each(|it| _ = it.report_if_changed(cx));
        }
        match *event {
            Event::Posted { ref request, .. } => {
                self.are_used |= request.opcode.is_some_and(Opcode::is_atomic)
            }
            Event::Resuming(thread) if self.are_used => {
                let site = cx.world.site_of(thread);
                let value_at =
                    |address| Some((address, cx.world.memory(site.process)?.read(address).ok()?));
                let open = cx.world.open_atomics(site.host, site.process.space());
                self.open.extend(open.into_iter().filter_map(value_at));
            }
            Event::Dma(ref dma) if self.are_used => self.note_dma(dma, cx),
            Event::Stopped => {
                self.open.drain(..).for_each(|(address, before)| compare(address, before, cx))
            }
            _ => {}
        }
    }
}

impl Atomics {
    fn note_dma(&mut self, Dma { host, span, is_write, .. }: &Dma, cx: &Context<'_, '_>) {
        let is_open = |address| cx.world.open_atomics(*host, span.space).contains(&address);
        if *is_write {
            let index = self.loaded.iter().position(|it| it.word.overlaps(span));
            let loaded = index.map(|index| self.loaded.swap_remove(index));
            self.overwritten.extend(loaded.filter(|it| is_open(it.word.bytes.start)));
        } else if span.length() == WORD && is_open(span.bytes.start) {
            // So that write was an atomic's own store, and what is open is the next atomic.
            self.overwritten.retain(|it| it.word != *span);
            self.loaded.retain(|it| it.word != *span);
            let loaded = |value| Loaded { host: *host, word: span.clone(), value };
            self.loaded.extend(value_of(span, cx).map(loaded));
        }
    }
}

impl Loaded {
    fn report_if_changed(self, cx: &mut Context<'_, '_>) -> Option<()> {
        let (address, before) = (self.word.bytes.start, self.value);
        let after = value_of(&self.word, cx).filter(|&after| after != before)?;
        let deed = format!(
            "posted an atomic on the word at {address:#x} on {}, and a request of another QP changed \
             that from {before:#x} to {after:#x} in the middle of it; the atomic then overwrote the change",
            cx.host_name(self.host),
        );
        cx.report(Check::MixedAtomics, ("atomic posted", atomic_on(address, cx)?), &deed);
        Some(())
    }
}

fn value_of(word: &Span, cx: &Context<'_, '_>) -> Option<u64> {
    cx.world.memory(ProcessId(word.space.0))?.read(word.bytes.start).ok()
}

fn atomic_on(address: u64, cx: &Context<'_, '_>) -> Option<Site> {
    let mut requests = cx.requests().sends().map(|(_, request)| request);
    let is_it = |it: &&WorkRequest| {
        it.opcode.is_some_and(Opcode::is_atomic) && it.remote_address == address
    };
    requests.find(is_it).map(|request| request.site)
}

fn compare(address: u64, before: u64, cx: &mut Context<'_, '_>) {
    let now = cx.world.memory(cx.site.process).and_then(|memory| memory.read::<u64>(address).ok());
    let Some(after) = now.filter(|&after| after != before) else { return };
    let deed = format!(
        "changed the word at {address:#x} from {before:#x} to {after:#x} in the middle of a NIC's \
         atomic on it, which then overwrote the change"
    );

    let finding = cx.finding(Check::MixedAtomics, ("changed before the call", cx.site), &deed);
    cx.findings.report(finding.and("atomic posted", atomic_on(address, cx)));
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
