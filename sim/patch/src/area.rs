//! Writes the area's machine code, and the patches that lead to it.
//!
//! A trap always stands between two instructions of the program, with all registers as the program
//! had them. So a thread can go on from the original address, and no unwinder need know of the area.

use std::ops::Range;

use iced_x86::{Code, Instruction};

use crate::flags;
use crate::functions::Image;
use crate::instructions::{falls_through, is_atomic, is_branch, is_table_jump, reads_counter};
use crate::survey::decoder;
use crate::{Origin, Patch, Plan, Words};

pub const JUMP_BYTES: u64 = 5;
const JMP: u8 = 0xe9;
const HLT: u8 = 0xf4;
const JRCXZ: u8 = 0xe3;
/// `mov rcx, gs:[..]` and `mov gs:[..], rcx`.
const LOAD_RCX: [u8; 5] = [0x65, 0x48, 0x8b, 0x0c, 0x25];
const STORE_RCX: [u8; 5] = [0x65, 0x48, 0x89, 0x0c, 0x25];
/// `lea rcx, [rcx + ..]`, which leaves the flags alone.
const ADD_TO_RCX: [u8; 3] = [0x48, 0x8d, 0x49];

/// Instructions that move to the area together.
pub struct Window {
    pub instructions: Range<usize>,
    /// Whether it stands in for a loop's jump that had no room.
    pub counts_a_round: bool,
}

pub struct Area {
    words: Words,
    plan: Plan,
}

impl Area {
    pub fn new(words: &Words) -> Self {
        Self { words: *words, plan: Plan::default() }
    }

    pub fn finish(self) -> Plan {
        self.plan
    }

    pub fn note_loops(&mut self, count: usize, left_out: usize) {
        self.plan.loops += count;
        self.plan.loops_left_out += left_out;
    }

    /// Turns the `0f` after any prefixes into `hlt`. The other bytes tell what the instruction was.
    pub fn trap_in_place(&mut self, image: &Image, instruction: &Instruction) {
        let bytes = image.code(&(instruction.ip()..instruction.next_ip()));
        let prefixes = bytes.iter().take_while(|&&byte| byte != 0x0f).count() as u64;
        self.plan.in_place.push(Patch { address: instruction.ip() + prefixes, bytes: vec![HLT] });
    }

    /// For a branch with a distance of four bytes.
    pub fn redirect(&mut self, code: &[Instruction], branch: usize) {
        self.lead_here(code[branch].next_ip() - 4, &[]);
        self.go_round(code, code[branch].near_branch_target());
    }

    /// For a short branch that can reach `padding`.
    pub fn redirect_through(&mut self, code: &[Instruction], branch: usize, padding: u64) {
        let end = code[branch].next_ip();
        let bytes = vec![padding.wrapping_sub(end) as u8];
        self.plan.in_place.push(Patch { address: end - 1, bytes });
        self.lead_here(padding, &[JMP]);
        self.go_round(code, code[branch].near_branch_target());
    }

    pub fn move_window(
        &mut self,
        image: &Image,
        code: &[Instruction],
        counted: &[bool],
        it: &Window,
    ) {
        let moved = || it.instructions.clone().map(|index| (&code[index], counted[index]));
        let (start, last) = (code[it.instructions.start].ip(), &code[it.instructions.end - 1]);
        self.lead_here(start, &[JMP]);
        self.stand_for(start, false);
        let counts_a_round = it.counts_a_round
            || moved().any(|(jump, is_counted)| is_counted && is_table_jump(jump));
        for (is_wanted, counter) in [
            (counts_a_round, self.words.rounds_left),
            (moved().any(|(it, _)| it.code() == Code::Pause), self.words.pauses_left),
            (moved().any(|(it, _)| is_atomic(it)), self.words.atomics_left),
        ] {
            if is_wanted {
                self.count(code, counter, start, None);
            }
        }
        for (instruction, is_counted) in moved() {
            self.stand_for(instruction.ip(), true);
            let (target, next) = (instruction.near_branch_target(), instruction.next_ip());
            let is_last = next == last.next_ip();
            let jcc = |is_negated| [0x0f, condition(instruction) ^ u8::from(is_negated)];
            match (is_branch(instruction), is_counted, instruction.is_jmp_short_or_near()) {
                (false, ..) => self.copy(image, instruction),
                (true, false, true) => self.refer(&[JMP], target),
                (true, false, false) => self.refer(&jcc(false), target),
                (true, true, true) => {
                    self.put(&[0x90]);
                    self.go_round(code, target);
                }
                (true, true, false) if is_last => {
                    self.refer(&jcc(true), next);
                    return self.go_round(code, target);
                }
                (true, true, false) => {
                    let skip = self.skip(jcc(true)[1] - 0x10);
                    self.go_round(code, target);
                    self.land(skip);
                }
            }
        }
        if falls_through(last) {
            self.stand_for(last.next_ip(), false);
            self.refer(&[JMP], last.next_ip());
        }
    }

    fn copy(&mut self, image: &Image, instruction: &Instruction) {
        let range = instruction.ip()..instruction.next_ip();
        if instruction.code() == Code::Pause {
            // It would only waste real time.
            return self.put(&[0x90]);
        } else if reads_counter(instruction) {
            return self.read_counter(image.code(&range), instruction.code() == Code::Rdtscp);
        }
        let start = self.plan.code.len();
        self.put(image.code(&range));
        if instruction.is_ip_rel_memory_operand() {
            let mut decoder = decoder(image, &range);
            let decoded = decoder.decode();
            let at = start + decoder.get_constant_offsets(&decoded).displacement_offset();
            self.aim(at, instruction.ip_rel_memory_address());
        }
    }

    fn go_round(&mut self, code: &[Instruction], target: u64) {
        self.stand_for(target, false);
        self.count(code, self.words.rounds_left, target, Some(target));
    }

    /// Takes one from the counter and goes on at `then` or below, or else traps before `next`.
    fn count(&mut self, code: &[Instruction], counter: u32, next: u64, then: Option<u64>) {
        let mut done = None;
        if flags::are_dead(code, next) {
            // sub qword gs:[counter], 1; jae
            self.access(&[0x65, 0x48, 0x83, 0x2c, 0x25], counter);
            self.put(&[1]);
            match then {
                Some(target) => self.refer(&[0x0f, 0x83], target),
                None => done = Some(self.skip(0x73)),
            }
        } else {
            self.access(&STORE_RCX, self.words.spare);
            self.access(&LOAD_RCX, counter);
            let spent = self.skip(JRCXZ);
            self.store_sum(counter, -1);
            self.access(&LOAD_RCX, self.words.spare);
            match then {
                Some(target) => self.refer(&[JMP], target),
                None => done = Some(self.skip(0xeb)),
            }
            self.land(spent);
            self.access(&LOAD_RCX, self.words.spare);
        }
        self.put(&{ self.words.trap });
        self.refer(&[counter as u8], next);
        done.inspect(|&skip| self.land(skip));
    }

    /// As `rdtsc`. When it is time to yield, the real instruction runs, and traps.
    fn read_counter(&mut self, original: &[u8], gives_cpu: bool) {
        let Words { reads_left, reads, now, spare, ticks_per_read, counter_at_start, .. } =
            self.words;
        const SAVE_RCX: [u8; 3] = [0x48, 0x89, 0xca];
        const RESTORE_RCX: [u8; 3] = [0x48, 0x89, 0xd1];
        self.put(&SAVE_RCX);
        self.access(&LOAD_RCX, reads_left);
        let (spent, left) = (self.skip(JRCXZ), self.skip(0xeb));
        self.land(spent);
        self.put(&RESTORE_RCX);
        self.put(original);
        self.put(&[JMP, 0, 0, 0, 0]);
        let done = self.plan.code.len();
        self.land(left);
        self.store_sum(reads_left, -1);
        for (word, amount) in [(reads, 1), (now, ticks_per_read as i8)] {
            self.access(&LOAD_RCX, word);
            self.store_sum(word, amount);
        }
        let Words { rounds_left, pauses_left, refills, .. } = self.words;
        for (word, refill) in [rounds_left, pauses_left].into_iter().zip(refills) {
            // mov qword gs:[word], refill
            self.access(&[0x65, 0x48, 0xc7, 0x04, 0x25], word);
            self.put(&refill.to_le_bytes());
        }
        // mov rax, counter_at_start; lea rcx, [rax + rcx]; mov eax, ecx
        self.put(&[&[0x48, 0xb8], &counter_at_start.to_le_bytes()[..]].concat());
        self.put(&[0x48, 0x8d, 0x0c, 0x08, 0x89, 0xc8]);
        self.access(&STORE_RCX, spare);
        if gives_cpu {
            self.access(&LOAD_RCX, self.words.cpu)
        } else {
            self.put(&RESTORE_RCX)
        }
        // mov edx, gs:[spare + 4]
        self.access(&[0x65, 0x8b, 0x14, 0x25], spare + 4);
        let distance = (self.plan.code.len() - done) as u32;
        self.plan.code[done - 4..done].copy_from_slice(&distance.to_le_bytes());
    }

    fn store_sum(&mut self, word: u32, amount: i8) {
        self.put(&ADD_TO_RCX);
        self.put(&[amount as u8]);
        self.access(&STORE_RCX, word);
    }

    fn access(&mut self, opcode: &[u8], word: u32) {
        self.put(opcode);
        self.put(&word.to_le_bytes());
    }

    fn put(&mut self, bytes: &[u8]) {
        self.plan.code.extend_from_slice(bytes);
    }

    /// Begins a short jump forwards, which [`Self::land`] completes.
    fn skip(&mut self, opcode: u8) -> usize {
        self.put(&[opcode, 0]);
        self.plan.code.len()
    }

    fn land(&mut self, skip: usize) {
        let distance = i8::try_from(self.plan.code.len() - skip).expect("a stub is short");
        self.plan.code[skip - 1] = distance as u8;
    }

    /// Writes `opcode`, and the distance to an address of the file.
    fn refer(&mut self, opcode: &[u8], target: u64) {
        self.put(opcode);
        self.put(&[0; 4]);
        self.aim(self.plan.code.len() - 4, target);
    }

    /// Sets the distance at `offset` of the instruction that was written last.
    fn aim(&mut self, offset: usize, target: u64) {
        let distance = target.wrapping_sub(self.plan.code.len() as u64) as u32;
        self.plan.code[offset..][..4].copy_from_slice(&distance.to_le_bytes());
        self.plan.outward.push(offset as u32);
    }

    /// Patches the file with `opcode`, and the distance to the code that is written next.
    fn lead_here(&mut self, address: u64, opcode: &[u8]) {
        let end = address + opcode.len() as u64 + 4;
        let distance = (self.plan.code.len() as u64).wrapping_sub(end) as u32;
        self.plan.inward.push(Patch { address, bytes: [opcode, &distance.to_le_bytes()].concat() });
    }

    fn stand_for(&mut self, address: u64, is_moved: bool) {
        let offset = self.plan.code.len() as u32;
        self.plan.origins.pop_if(|last| last.offset == offset);
        self.plan.origins.push(Origin { offset, address, is_moved });
    }
}

/// The second byte of the branch's long form.
fn condition(branch: &Instruction) -> u8 {
    0x7f + branch.condition_code() as u8
}
