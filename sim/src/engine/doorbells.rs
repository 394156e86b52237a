//! Where a program posts to its direct queues. See [`crate::abi::op::RANG`].

use iced_x86::Mnemonic;

use super::options::Question;
use super::run::Run;
use crate::abi::MARKS_OFFSET;
use crate::cpu::Instruction;
use crate::event::SiteKind;
use crate::sys::Registers;
use crate::verdict::{Stop, Verdict};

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

    /// Gives the answer to the call.
    pub fn note_doorbell(&mut self, saved_at: u64, offset: u64) -> Result<i64, Stop> {
        let turn = self.kernel.turn();
        let Ok(memory) = self.kernel.process(turn.process).memory() else { return Ok(0) };
        let Ok(registers) = memory.read::<Registers>(saved_at) else { return Ok(0) };
        let sites = self.nics.newly_rung(&self.kernel, memory, offset);
        if matches!(self.options.question, Some(Question::Locate(site)) if sites.contains(&site)) {
            self.place = Some(self.kernel.backtrace(turn.host, memory, &registers).in_brief());
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        if let Some(journal) = self.observers.journal.as_mut().filter(|_| !sites.is_empty()) {
            journal.note_doorbell(&self.kernel, &sites, &registers);
        }
        let store = Instruction::at(memory, registers.rip).map(|it| it.decoded);
        let store = store.filter(|it| only_stores(it.mnemonic()) && !it.is_string_instruction());
        Ok(store.map_or(0, |it| it.len() as i64))
    }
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
