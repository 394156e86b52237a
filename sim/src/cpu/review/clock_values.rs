//! Which of a thread's values follow from a clock. A test of one is no sign that a loop counts.

use std::ops::Range;

use iced_x86::{Mnemonic, Register, UsedRegister};
use rustc_hash::FxHashSet;

use super::record::Access;
use crate::cpu::history::Halt;
use crate::cpu::instruction::{Instruction, reads, writes};
use crate::sys::{Mapping, PAGE, RAX, RDI, RSI};

#[derive(Clone, Default)]
pub struct ClockValues {
    registers: FxHashSet<Register>,
    bytes: FxHashSet<u64>,
    flags: bool,
    vdso: Option<Range<u64>>,
    /// The first two arguments of the call into the vDSO that is under way.
    arguments: Option<[u64; 2]>,
    reads: u32,
}

impl ClockValues {
    /// How often the thread has begun to read a clock.
    pub fn reads(&self) -> u32 {
        self.reads
    }

    pub fn has_set_flags(&self) -> bool {
        self.flags
    }

    pub fn holds(&self, address: u64) -> bool {
        self.bytes.contains(&address)
    }

    /// The thread is about to run `instruction`, which is its own.
    pub fn note(&mut self, instruction: &Instruction, accesses: &[Access], halt: &Halt) {
        self.follow_vdso(halt);
        let decoded = &instruction.decoded;
        let is_source = matches!(decoded.mnemonic(), Mnemonic::Rdtsc | Mnemonic::Rdtscp);
        self.reads += u32::from(is_source);
        let whole = |used: &UsedRegister| used.register().full_register();
        let registers = || instruction.registers.iter().filter(|it| whole(it) != Register::RSP);
        let is_timed = is_source
            || self.flags && decoded.rflags_read() != 0
            || registers().any(|it| reads(it.access()) && self.registers.contains(&whole(it)))
            || accesses.iter().any(|it| it.reads && self.holds(it.bytes.start));
        for register in registers().filter(|it| writes(it.access())).map(whole) {
            mark(&mut self.registers, register, is_timed);
        }
        for byte in accesses.iter().filter(|it| it.writes).flat_map(|it| it.bytes.clone()) {
            mark(&mut self.bytes, byte, is_timed);
        }
        if decoded.rflags_modified() != 0 {
            self.flags = is_timed;
        }
    }

    /// The vDSO leads into the guest library, whose steps are not seen.
    fn follow_vdso(&mut self, halt: &Halt) {
        let vdso = self.vdso.get_or_insert_with(|| {
            let mut mappings = Mapping::all(halt.memory).into_iter().flatten();
            mappings.find(|it| it.path == "[vdso]").map_or(0..0, |it| it.range)
        });
        let value = |number| halt.registers.general(number);
        if vdso.contains(&halt.registers.rip) {
            self.reads += u32::from(self.arguments.replace([RDI, RSI].map(value)).is_none());
        } else if let Some([first, second]) = self.arguments.take() {
            // Only `time` returns other than 0, and only `clock_gettime` begins with a number.
            let is_time = value(RAX) != 0;
            let (start, length) = match first {
                _ if is_time => (first, 8),
                ..PAGE => (second, 16),
                _ => (first, 16),
            };
            mark(&mut self.registers, Register::RAX, is_time);
            self.bytes.extend(start..start.saturating_add(length));
        }
    }
}

fn mark<T: std::hash::Hash + Eq>(set: &mut FxHashSet<T>, place: T, is_timed: bool) {
    if is_timed {
        set.insert(place);
    } else {
        set.remove(&place);
    }
}
