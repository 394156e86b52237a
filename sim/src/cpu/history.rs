//! The steps that a thread has taken, and whether it has come back to a state that it was in.

use std::rc::Rc;

use iced_x86::OpKind;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zerocopy::IntoBytes;

use super::instruction::{Instruction, is_plain, number, reads, register_value, writes};
use crate::abi::{ARENA_ADDRESS, ARENA_SIZE};
use crate::sys::{GuestMemory, Registers, saved_vectors};

/// Carry, parity, adjust, zero, sign, direction and overflow.
const PROGRAM_FLAGS: u64 = 0xcd5;
pub const TRAP_FLAG: u64 = 0x100;
const REGISTERS_IN_FRAME: u64 = std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;

/// A thread that is stopped between two instructions.
#[derive(Clone, Copy)]
pub struct Halt {
    pub memory: GuestMemory,
    pub registers: Registers,
    /// Where the registers are saved.
    pub saved_at: u64,
    pub thread_pointer: u64,
}

pub struct Access {
    pub address: u64,
    pub size: usize,
    pub reads: bool,
    pub writes: bool,
    /// Empty unless it writes or is as small as a number.
    pub before: Vec<u8>,
    /// Empty unless it writes.
    pub after: Vec<u8>,
}

impl Access {
    pub fn bytes(&self) -> std::ops::Range<u64> {
        self.address..self.address + self.size as u64
    }
}

/// An instruction, with the state in which it began.
pub struct Step {
    pub registers: Registers,
    /// A hash of the registers that are not general ones.
    pub vectors: u64,
    pub instruction: Rc<Instruction>,
    pub accesses: Vec<Access>,
}

impl Step {
    /// Its stores that leave memory different.
    pub fn changes(&self) -> impl Iterator<Item = &Access> {
        self.accesses.iter().filter(|access| access.writes && access.before != access.after)
    }

    pub fn operand(&self, index: u32) -> Option<u64> {
        let decoded = &self.instruction.decoded;
        match decoded.op_kind(index) {
            OpKind::Register => register_value(&self.registers, decoded.op_register(index)),
            OpKind::Memory => self.accesses.first().map(|access| number(&access.before)),
            _ => decoded.try_immediate(index).ok(),
        }
    }
}

#[derive(Default)]
pub struct History {
    /// The last has yet to run.
    steps: Vec<Step>,
    /// A hash of how memory differs from what it was at the first step.
    written: u64,
    /// The latest step that began in each state, by the state's hash.
    states: FxHashMap<u64, usize>,
    /// The latest step at each address.
    visits: FxHashMap<u64, usize>,
    /// The earlier step that began in the same state as the last.
    repeats: Option<usize>,
    /// How many steps have begun at the first one's address.
    starts: usize,
}

impl History {
    /// Notes the thread's next instruction. Fails if that must not be stepped.
    pub fn push(&mut self, halt: &Halt) -> Option<&Step> {
        self.note_writes(halt.memory)?;
        let mut registers = halt.registers;
        registers.flags &= PROGRAM_FLAGS;
        let vectors = match self.steps.last() {
            Some(last) if !last.instruction.writes_vectors() => last.vectors,
            _ => halt.hash_vectors()?,
        };
        let index = self.steps.len();
        let earlier = self.visits.insert(registers.rip, index).map(|index| &self.steps[index]);
        let instruction = match earlier {
            Some(earlier) => Rc::clone(&earlier.instruction),
            None => Rc::new(
                Instruction::at(halt.memory, registers.rip).filter(|it| is_plain(&it.decoded))?,
            ),
        };
        let step =
            Step { registers, vectors, accesses: accesses(&instruction, halt)?, instruction };
        let state = xxh3_64_with_seed(registers.as_bytes(), vectors ^ self.written);
        self.repeats = self.states.insert(state, index);
        self.steps.push(step);
        self.starts += usize::from(self.is_at_start());
        self.steps.last()
    }

    fn is_at_start(&self) -> bool {
        let address = |step: &Step| step.registers.rip;
        self.steps.first().map(address) == self.steps.last().map(address)
    }

    /// How often the thread has come back to where the steps began, if it is there now.
    pub fn laps(&self) -> Option<usize> {
        self.starts.checked_sub(1).filter(|_| self.is_at_start())
    }

    /// The steps that have run.
    pub fn finished(&self) -> &[Step] {
        self.steps.split_last().map_or(&[], |(_, finished)| finished)
    }

    fn note_writes(&mut self, memory: GuestMemory) -> Option<()> {
        let accesses = self.steps.last_mut().into_iter().flat_map(|last| &mut last.accesses);
        for access in accesses.filter(|access| access.writes) {
            access.after = memory.read_under_traps(access.address, access.size)?;
            for (address, (&old, &new)) in
                access.bytes().zip(access.before.iter().zip(&access.after))
            {
                let hash = |byte: u8| xxh3_64([address, byte.into()].as_bytes());
                self.written ^= hash(old) ^ hash(new);
            }
        }
        Some(())
    }

    /// The steps that the thread will now repeat for as long as nobody else writes to its memory.
    pub fn cycle(&self) -> Option<&[Step]> {
        self.repeats.map(|first| &self.steps[first..self.steps.len() - 1])
    }
}

/// Fails at the arena, which only the guest library touches: a loop through that yields by itself.
fn accesses(instruction: &Instruction, halt: &Halt) -> Option<Vec<Access>> {
    if instruction.reads_the_clock() {
        return None;
    }
    let describe = |used| {
        let (address, size) = instruction.locate(used, &halt.registers, halt.thread_pointer)?;
        if (ARENA_ADDRESS..ARENA_ADDRESS + ARENA_SIZE).contains(&address) {
            return None;
        }
        let (reads, writes) = (reads(used.access()), writes(used.access()));
        let kept = if writes || size <= 8 { size } else { 0 };
        let before = halt.memory.read_under_traps(address, kept)?;
        Some(Access { address, size, reads, writes, before, after: Vec::new() })
    };
    instruction.memory.iter().filter(|_| !instruction.is_counting()).map(describe).collect()
}

impl Halt {
    /// From the arguments of [`crate::abi::op::STEPPED`].
    pub fn read(memory: GuestMemory, [saved_at, _, thread_pointer, ..]: [u64; 6]) -> Option<Self> {
        Some(Self { memory, registers: memory.read(saved_at).ok()?, saved_at, thread_pointer })
    }

    /// Steps that have begun in a signal's handler would end with it, unless its frame has the trap flag too.
    pub fn keep_stepping_after_handler(&self) {
        const SYSCALL: [u8; 2] = [0x0f, 0x05];
        let frame = self.registers.stack_pointer().wrapping_add(REGISTERS_IN_FRAME);
        if self.registers.general(0) == libc::SYS_rt_sigreturn as u64
            && self.memory.read(self.registers.rip) == Ok(SYSCALL)
            && let Ok(mut interrupted) = self.memory.read::<Registers>(frame)
        {
            interrupted.flags |= TRAP_FLAG;
            // It fails only if the process has died.
            let _ = self.memory.write(frame, &interrupted);
        }
    }

    /// Whether its own pushes would overwrite the saved registers, as in a handler on the same stack.
    pub fn is_saved_on_its_stack(&self) -> bool {
        self.signal_stack().is_none_or(|stack| stack.contains(&self.registers.stack_pointer()))
    }

    /// The stack for its signal handlers, on which it is waiting.
    pub fn signal_stack(&self) -> Option<std::ops::Range<u64>> {
        // A `stack_t` precedes the registers.
        let [start, _, size]: [u64; 3] = self.memory.read(self.saved_at.wrapping_sub(24)).ok()?;
        Some(start..start.saturating_add(size)).filter(|stack| stack.contains(&self.saved_at))
    }

    /// Of its registers and innermost frames, without the flags, which the counting may have changed.
    pub fn hash_state(&self) -> u64 {
        const FRAMES_BYTES: usize = 128;
        /// A function that calls no other keeps its variables below the stack pointer.
        const RED_ZONE: usize = 128;
        // Near the top of a stack there may be fewer.
        let start = self.registers.stack_pointer().wrapping_sub(RED_ZONE as u64);
        let frames =
            self.memory.read_under_traps(start, RED_ZONE + FRAMES_BYTES).unwrap_or_default();
        let mut registers = self.registers;
        registers.flags = 0;
        xxh3_64_with_seed(registers.as_bytes(), xxh3_64(&frames) ^ self.hash_vectors().unwrap_or(0))
    }

    /// A hash of the registers that are not general ones.
    pub fn hash_vectors(&self) -> Option<u64> {
        // Parts of the XSAVE layout: what the kernel saved, and where it notes the size.
        const X87_AND_SSE: std::ops::Range<usize> = 32..416;
        const EXTENSIONS: usize = 576;
        const SIZE_FIELD: u64 = 480;
        const LARGEST: usize = 16 << 10;
        let area = saved_vectors(self.memory, self.saved_at).ok()?;
        let size: u32 = self.memory.read(area.wrapping_add(SIZE_FIELD)).ok()?;
        let saved: Vec<u8> =
            self.memory.read_array(area, (size as usize).clamp(EXTENSIONS, LARGEST)).ok()?;
        Some(xxh3_64_with_seed(&saved[EXTENSIONS..], xxh3_64(&saved[X87_AND_SSE])))
    }
}
