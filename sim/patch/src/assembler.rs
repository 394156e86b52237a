//! Adds machine code to a plan's area, and patches to its file.

use crate::{Origin, Patch, Plan};

pub const JMP: u8 = 0xe9;
pub const SHORT_JMP: u8 = 0xeb;

#[derive(Default)]
pub struct Assembler {
    plan: Plan,
}

impl Assembler {
    pub fn finish(self) -> Plan {
        self.plan
    }

    pub fn length(&self) -> usize {
        self.plan.code.len()
    }

    pub fn note_loops(&mut self, count: usize) {
        self.plan.loops += count;
    }

    pub fn patch(&mut self, address: u64, bytes: &[u8]) {
        self.plan.in_place.push(Patch { address, bytes: bytes.to_vec() });
    }

    /// A trap at `address` leads to the code that is written next.
    pub fn expect_trap(&mut self, address: u64) {
        self.plan.detours.push(Origin { offset: self.length() as u32, address, is_moved: false });
    }

    /// Completes the jump forwards whose four bytes of distance end at `jump`.
    pub fn land_far(&mut self, jump: usize) {
        let distance = (self.length() - jump) as u32;
        self.plan.code[jump - 4..jump].copy_from_slice(&distance.to_le_bytes());
    }

    pub fn access(&mut self, opcode: &[u8], word: u32) {
        self.put(opcode);
        self.put(&word.to_le_bytes());
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.plan.code.extend_from_slice(bytes);
    }

    /// Begins a short jump forwards, which [`Self::land`] completes.
    pub fn skip(&mut self, opcode: u8) -> usize {
        self.put(&[opcode, 0]);
        self.plan.code.len()
    }

    pub fn land(&mut self, skip: usize) {
        let distance = i8::try_from(self.plan.code.len() - skip).expect("a stub is short");
        self.plan.code[skip - 1] = distance as u8;
    }

    /// Writes `opcode`, and the distance to an address of the file.
    pub fn refer(&mut self, opcode: &[u8], target: u64) {
        self.put(opcode);
        self.put(&[0; 4]);
        self.aim(self.plan.code.len() - 4, target);
    }

    /// Sets the distance at `offset` of the instruction that was written last.
    pub fn aim(&mut self, offset: usize, target: u64) {
        let distance = target.wrapping_sub(self.plan.code.len() as u64) as u32;
        self.plan.code[offset..][..4].copy_from_slice(&distance.to_le_bytes());
        self.plan.outward.push(offset as u32);
    }

    /// Patches the file with `opcode`, and the distance to the code that is written next.
    pub fn lead_here(&mut self, address: u64, opcode: &[u8]) {
        let end = address + opcode.len() as u64 + 4;
        let distance = (self.plan.code.len() as u64).wrapping_sub(end) as u32;
        self.plan.inward.push(Patch { address, bytes: [opcode, &distance.to_le_bytes()].concat() });
    }

    pub fn stand_for(&mut self, address: u64, is_moved: bool) {
        let offset = self.plan.code.len() as u32;
        self.plan.origins.pop_if(|last| last.offset == offset);
        self.plan.origins.push(Origin { offset, address, is_moved });
    }
}
