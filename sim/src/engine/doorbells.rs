//! Where a program posts to its direct queues. See [`crate::abi::op::RANG`].

use iced_x86::Mnemonic;

use super::options::Question;
use super::run::Run;
use crate::abi::{HAS_POSTED, MARKS_OFFSET, SEND_DOORBELLS};
use crate::cpu::{Instruction, saved_register};
use crate::event::SiteKind;
use crate::sys::{GuestMemory, Registers};
use crate::verdict::{Stop, Verdict};

/// A doorbell is the start of a send entry, stored to one half of a register.
const HALF_BYTES: u64 = 256;
/// Where that has the QP's number.
const QPN_OFFSET: u64 = 4;

impl Run<'_> {
    /// Has the guests report their doorbells, if the run is to find the place of one.
    pub fn watch_doorbells(&mut self) {
        if matches!(self.options.question, Some(Question::Locate(site)) if site.kind == SiteKind::Ring)
        {
            for host in self.kernel.scenario().host_ids() {
                self.kernel.arena(host).bytes()[MARKS_OFFSET as usize] = 1;
            }
        }
    }

    /// Gives the answer to the call. In a run that follows sources, a doorbell serves only the QP that it
    /// names, and ends the turn as a post would. That is too dear for every run.
    pub fn note_doorbell(&mut self, saved_at: u64, offset: u64) -> Result<i64, Stop> {
        let turn = self.kernel.turn();
        let is_exact = self.observers.checks.buffers().turn_limits(turn.host).is_exact;
        let is_marked = self.kernel.arena(turn.host).bytes()[MARKS_OFFSET as usize] != 0;
        // What is followed is drawn at the end of a quiet start.
        if !(is_exact || is_marked || self.nics.traffic().is_quiet()) {
            return Ok(0);
        }
        let Ok(memory) = self.kernel.process(turn.process).memory() else { return Ok(0) };
        let Ok(registers) = memory.read::<Registers>(saved_at) else { return Ok(0) };
        let store = Instruction::at(memory, registers.rip).map(|it| it.decoded);
        let store = store.filter(|it| only_stores(it.mnemonic()) && !it.is_string_instruction());
        let length = store.map_or(0, |it| it.len() as i64);
        let bytes = store.filter(|_| is_exact).and_then(|it| stored_bytes(&it, memory, saved_at));
        let named = bytes.as_ref().map(|bytes| named_qp(bytes, offset));
        if offset < SEND_DOORBELLS || named == Some(None) {
            return Ok(length);
        }
        let sites = self.nics.newly_rung(&self.kernel, memory, named.flatten());
        if matches!(self.options.question, Some(Question::Locate(site)) if sites.contains(&site)) {
            self.place = Some(self.kernel.backtrace(turn.host, memory, &registers).in_brief());
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        if let Some(journal) = self.observers.journal.as_mut().filter(|_| !sites.is_empty()) {
            journal.note_doorbell(&self.kernel, &sites, &registers);
        }
        Ok(if named.is_some() && !sites.is_empty() { length | HAS_POSTED } else { length })
    }
}

/// The first sixteen at most. Nothing if they come from no register.
fn stored_bytes(
    store: &iced_x86::Instruction,
    memory: GuestMemory,
    saved_at: u64,
) -> Option<Vec<u8>> {
    let mut bytes = saved_register(store.op1_register(), memory, saved_at)?;
    bytes.truncate(store.memory_size().size());
    if store.mnemonic() == Mnemonic::Movbe {
        bytes.reverse();
    }
    Some(bytes)
}

/// Nothing if the bytes are another part of the entry.
fn named_qp(bytes: &[u8], offset: u64) -> Option<u32> {
    let start = QPN_OFFSET.checked_sub(offset % HALF_BYTES)?;
    Some(u32::from_be_bytes(*bytes.get(start as usize..)?.first_chunk()?) >> 8)
}

fn only_stores(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        Mov | Movbe
            | Movnti
            | Movq
            | Movaps
            | Movups
            | Movdqa
            | Movdqu
            | Movntdq
            | Vmovq
            | Vmovaps
            | Vmovups
            | Vmovdqa
            | Vmovdqu
            | Vmovdqa64
            | Vmovdqu64
            | Vmovntdq
    )
}
