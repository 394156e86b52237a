//! Writes the area's machine code, and the patches that lead to it.
//!
//! A trap always stands between two instructions of the program, with all registers as the program
//! had them. So a thread can go on from the original address, and no unwinder need know of the area.

use std::ops::Range;

use iced_x86::{Code, Instruction};

use crate::assembler::{Assembler, JMP, SHORT_JMP};
use crate::body::Body;
use crate::functions::Image;
use crate::instructions::{falls_through, is_atomic, is_branch, is_table_jump, reads_counter};
use crate::stubs::{count, read_counter};
use crate::survey::decoder;
use crate::{Plan, Words};

pub const JUMP_BYTES: u64 = 5;
const HLT: u8 = 0xf4;
const NOP: u8 = 0x90;

/// Instructions that move to the area together.
pub struct Window {
    pub instructions: Range<usize>,
    /// Whether it stands in for a loop's jump that had no room.
    pub counts_a_round: bool,
    pub entry: Entry,
}

/// What takes the place of a window's first instruction.
#[derive(Clone, Copy)]
pub enum Entry {
    Jump,
    /// A short jump to this address, where there is room for a long one.
    Through(u64),
    Trap,
}

pub struct Area {
    words: Words,
    out: Assembler,
}

impl Area {
    pub fn new(words: &Words) -> Self {
        Self { words: *words, out: Assembler::default() }
    }

    pub fn finish(self) -> Plan {
        self.out.finish()
    }

    pub fn note_loops(&mut self, count: usize) {
        self.out.note_loops(count);
    }

    /// Turns the `0f` after any prefixes into `hlt`. The other bytes tell what the instruction was.
    pub fn trap_in_place(&mut self, image: &Image, instruction: &Instruction) {
        let bytes = image.code(&(instruction.ip()..instruction.next_ip()));
        let prefixes = bytes.iter().take_while(|&&byte| byte != 0x0f).count() as u64;
        self.out.patch(instruction.ip() + prefixes, &[HLT]);
    }

    /// For a branch or a call with a distance of four bytes, or a short branch that can reach `padding`.
    pub fn redirect(&mut self, body: &Body<'_>, branch: &Instruction, padding: Option<u64>) {
        let end = branch.next_ip();
        if let Some(padding) = padding {
            self.out.patch(end - 1, &[padding.wrapping_sub(end) as u8]);
            self.out.lead_here(padding, &[JMP]);
        } else {
            self.out.lead_here(end - 4, &[]);
        }
        self.go_round(body, branch.near_branch_target());
    }

    pub fn move_window(&mut self, image: &Image, body: &Body<'_>, it: &Window) {
        let Body { code, counted, .. } = body;
        let moved = || it.instructions.clone().map(|index| (&code[index], counted[index]));
        let (start, last) = (code[it.instructions.start].ip(), &code[it.instructions.end - 1]);
        self.enter(start, it.entry);
        let counts_a_round = it.counts_a_round
            || moved().any(|(jump, is_counted)| is_counted && is_table_jump(jump));
        for (is_wanted, counter) in [
            (counts_a_round, self.words.rounds_left),
            (moved().any(|(it, _)| it.code() == Code::Pause), self.words.pauses_left),
            (moved().any(|(it, _)| is_atomic(it)), self.words.atomics_left),
        ] {
            if is_wanted {
                count(&mut self.out, &self.words, body, counter, start, None);
            }
        }
        for (instruction, is_counted) in moved() {
            self.out.stand_for(instruction.ip(), true);
            let (target, next) = (instruction.near_branch_target(), instruction.next_ip());
            let is_last = next == last.next_ip();
            let jcc = |is_negated| [0x0f, condition(instruction) ^ u8::from(is_negated)];
            match (is_branch(instruction), is_counted, instruction.is_jmp_short_or_near()) {
                (false, ..) => self.copy(image, instruction),
                (true, false, true) => self.out.refer(&[JMP], target),
                (true, false, false) => self.out.refer(&jcc(false), target),
                (true, true, true) => {
                    self.out.put(&[NOP]);
                    self.go_round(body, target);
                }
                (true, true, false) if is_last => {
                    self.out.refer(&jcc(true), next);
                    return self.go_round(body, target);
                }
                (true, true, false) => {
                    let skip = self.out.skip(jcc(true)[1] - 0x10);
                    self.go_round(body, target);
                    self.out.land(skip);
                }
            }
        }
        if falls_through(last) {
            self.out.stand_for(last.next_ip(), false);
            self.out.refer(&[JMP], last.next_ip());
        }
    }

    fn enter(&mut self, start: u64, entry: Entry) {
        self.out.stand_for(start, false);
        match entry {
            Entry::Jump => self.out.lead_here(start, &[JMP]),
            Entry::Through(padding) => {
                self.out.patch(start, &[SHORT_JMP, padding.wrapping_sub(start + 2) as u8]);
                self.out.lead_here(padding, &[JMP]);
            }
            Entry::Trap => {
                self.out.patch(start, &[self.words.detour]);
                self.out.expect_trap(start);
                // A single step from the trap runs this unseen.
                self.out.put(&[NOP]);
            }
        }
    }

    fn copy(&mut self, image: &Image, instruction: &Instruction) {
        let range = instruction.ip()..instruction.next_ip();
        if instruction.code() == Code::Pause {
            // It would only waste real time.
            return self.out.put(&[NOP]);
        } else if reads_counter(instruction) {
            return read_counter(
                &mut self.out,
                &self.words,
                image.code(&range),
                instruction.code() == Code::Rdtscp,
            );
        }
        let start = self.out.length();
        self.out.put(image.code(&range));
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = decoder(image, &range);
            let decoded = decoder.decode();
            let at = start + decoder.get_constant_offsets(&decoded).displacement_offset();
            self.out.aim(at, instruction.ip_rel_memory_address());
        }
    }

    fn go_round(&mut self, body: &Body<'_>, target: u64) {
        self.out.stand_for(target, false);
        count(&mut self.out, &self.words, body, self.words.rounds_left, target, Some(target));
    }
}

/// The second byte of the branch's long form.
fn condition(branch: &Instruction) -> u8 {
    0x7f + branch.condition_code() as u8
}
