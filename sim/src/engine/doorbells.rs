//! Where a program posts to its direct queues. See [`crate::abi::op::RANG`].

use iced_x86::{Mnemonic, OpKind};

use super::options::Question;
use super::run::Run;
use crate::abi::{HAS_POSTED, SEND_DOORBELLS};
use crate::cpu::{Instruction, saved_register};
use crate::event::SiteKind;
use crate::sys::{GuestMemory, RCX, RDI, RSI, Registers};
use crate::verdict::{Stop, Verdict};

/// A doorbell is the start of a send entry, stored to one half of a register.
const HALF_BYTES: u64 = 256;
/// Where that has the QP's number.
const QPN_OFFSET: u64 = 4;

impl Run<'_> {
    /// Whether the run may want the place of a doorbell, now or later.
    fn locates_doorbells(&self) -> bool {
        matches!(self.options.question, Some(Question::Locate(site)) if site.kind == SiteKind::Ring)
            || self.observers.journal.as_ref().is_some_and(|it| it.wants_stacks())
    }

    /// Gives the answer to the call. In a run that follows sources, a doorbell serves only the QP that it
    /// names, and ends the turn as a post would. That is too dear for every run.
    pub fn note_doorbell(&mut self, saved_at: u64, offset: u64) -> Result<i64, Stop> {
        let turn = self.kernel.turn();
        let is_exact = self.observers.checks.buffers().turn_limits(turn.host).is_exact;
        // What is followed is drawn at the end of a quiet start.
        if !(is_exact || self.locates_doorbells() || self.nics.traffic().is_quiet()) {
            return Ok(0);
        }
        let Ok(memory) = self.kernel.process(turn.process).memory() else { return Ok(0) };
        let Ok(registers) = memory.read::<Registers>(saved_at) else { return Ok(0) };
        let store = skip_store(memory, saved_at, registers);
        let length = store.as_ref().map_or(0, |it| it.length);
        let named = store.filter(|_| is_exact).map(|it| named_qp(&it.bytes, offset));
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

struct Store {
    /// Of the instruction.
    length: i64,
    /// The first sixteen at most.
    bytes: Vec<u8>,
}

/// Does all else that the thread's next instruction does, if that is a move of a known kind.
fn skip_store(memory: GuestMemory, saved_at: u64, mut registers: Registers) -> Option<Store> {
    let store = Instruction::at(memory, registers.rip)?.decoded;
    let mut size = store.memory_size().size() as u64;
    let mut bytes = if store.op1_kind() == OpKind::MemorySegRSI {
        let source = registers.general(RSI);
        if store.has_rep_prefix() {
            size = size.wrapping_mul(registers.general(RCX));
            registers.set_general(RCX, 0);
        }
        let bytes = memory.read_under_traps(source, size.min(16) as usize)?;
        for pointer in [RSI, RDI] {
            registers.set_general(pointer, registers.general(pointer).wrapping_add(size));
        }
        memory.write(saved_at, &registers).ok().map(|()| bytes)?
    } else {
        saved_register(store.op1_register(), memory, saved_at)
            .filter(|_| is_a_move(store.mnemonic()))?
    };
    bytes.truncate(size as usize);
    if store.mnemonic() == Mnemonic::Movbe {
        bytes.reverse();
    }
    Some(Store { length: store.len() as i64, bytes })
}

/// Nothing if the bytes are another part of the entry.
fn named_qp(bytes: &[u8], offset: u64) -> Option<u32> {
    let start = QPN_OFFSET.checked_sub(offset % HALF_BYTES)?;
    Some(u32::from_be_bytes(*bytes.get(start as usize..)?.first_chunk()?) >> 8)
}

/// Nobody uses what an exchange gets from a register of the NIC.
fn is_a_move(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    #[rustfmt::skip]
    const MOVES: &[Mnemonic] = &[
        Mov, Movbe, Movnti, Xchg, Movd, Movq, Movntq, Movsd, Movlps, Movaps, Movups, Movdqa, Movdqu, Movntdq, Movntps,
        Vmovd, Vmovq, Vmovsd, Vmovaps, Vmovups, Vmovdqa, Vmovdqu, Vmovntdq, Vmovntps,
        Vmovdqa32, Vmovdqa64, Vmovdqu8, Vmovdqu16, Vmovdqu32, Vmovdqu64,
    ];
    MOVES.contains(&mnemonic)
}
