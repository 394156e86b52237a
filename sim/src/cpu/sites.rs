//! Breakpoints in loops that count while they wait.
//!
//! A probe finds such a loop at a count that is left to chance. So the run starts again with a
//! breakpoint in the loop, which stops the thread in its first round.

use super::history::Step;
use crate::sys::GuestMemory;

const BREAKPOINT: u8 = 0xcc;

pub struct LoopSite {
    pub address: u64,
    /// The instruction, by which the program is told from others that the host may run.
    code: Vec<u8>,
    /// The most steps that a round through it is known to take.
    pub reach: usize,
}

impl LoopSite {
    /// Whether the instruction's first byte is `first`, and the rest is as it should be.
    fn starts_with(&self, memory: GuestMemory, first: u8) -> bool {
        (memory.read_array::<u8>(self.address, self.code.len()))
            .is_ok_and(|found| found[0] == first && found[1..] == self.code[1..])
    }

    pub fn is_planted(&self, memory: GuestMemory) -> bool {
        self.starts_with(memory, BREAKPOINT)
    }

    /// Whether the breakpoint was absent and is now there.
    pub fn plant(&self, memory: GuestMemory) -> bool {
        self.starts_with(memory, self.code[0]) && memory.patch(self.address, &[BREAKPOINT]).is_ok()
    }

    /// Whether the breakpoint was there and is now gone.
    pub fn lift(&self, memory: GuestMemory) -> bool {
        self.is_planted(memory) && memory.patch(self.address, &self.code[..1]).is_ok()
    }
}

#[derive(Default)]
pub struct Sites(Vec<LoopSite>);

impl Sites {
    pub fn at(&self, address: u64) -> impl Iterator<Item = &LoopSite> {
        self.0.iter().filter(move |site| site.address == address)
    }

    pub fn all(&self) -> &[LoopSite] {
        &self.0
    }

    /// Notes the loop of which this is a round, and tells whether that is news.
    pub fn learn(&mut self, round: &[Step]) -> bool {
        let (address, code) = (round[0].registers.rip, &round[0].instruction.code);
        match self.0.iter_mut().find(|site| site.address == address && site.code == *code) {
            Some(site) if site.reach >= round.len() => return false,
            Some(site) => site.reach = round.len(),
            None => self.0.push(LoopSite { address, code: code.clone(), reach: round.len() }),
        }
        true
    }
}
