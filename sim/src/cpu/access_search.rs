//! Stepping a thread up to the access to memory at which it is preempted.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{FlowControl, OpAccess, Register, UsedMemory};

use super::history::Halt;
use super::instruction::{Instruction, writes};
use super::laps::{Forecast, Laps};
use super::windows::{Window, Windows};
use crate::abi::Pace;
use crate::sys::{GuestMemory, Mapping, PAGE, STACK_BYTES};

/// What lies this near the stack pointer is taken for local variables.
const FRAME: u64 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// One that ends a [`Window`].
    Window,
    /// One of the program's own stores, outside the thread's stack and thread-local variables.
    Store,
    /// Any load or store outside its frame, in libc too.
    Any,
}

pub enum Next {
    Step,
    RunOn,
    /// Step again after so many loop rounds.
    Skip(u64),
    Preempt(Option<Loaded>),
}

/// What an instruction such as `add [x], 1` has loaded. With no `lock`, another processor can store
/// between its load and its store, and that store is lost.
#[derive(Clone)]
pub struct Loaded {
    address: u64,
    bytes: Vec<u8>,
}

impl Loaded {
    /// Just before the thread goes on. The instruction then works on the value that it had loaded.
    pub fn restore(&self, memory: GuestMemory) {
        // If the memory has gone, the instruction faults by itself.
        let _ = memory.write_bytes(self.address, &self.bytes);
    }
}

pub struct AccessSearch {
    wanted: Wanted,
    /// How many instructions with such an access, and locks, are let through. Each counts once.
    sites: u32,
    passed: BTreeSet<u64>,
    windows: Windows,
    /// Where libc and the dynamic linker have their code, once that has been looked up.
    c_library: Option<Vec<Range<u64>>>,
    laps: Laps,
    steps_left: u32,
}

impl AccessSearch {
    pub fn new(wanted: Wanted, sites: u32, steps_left: u32) -> Self {
        let (passed, windows, laps) = Default::default();
        Self { wanted, sites, passed, windows, c_library: None, laps, steps_left }
    }

    /// Whether the other threads should get further than in an ordinary preemption.
    pub fn opens_a_window(&self) -> bool {
        self.wanted == Wanted::Window
    }

    /// The runtime passes over steps in libc, which is much faster. Its atomic instructions have moved.
    fn hide_c_library(&mut self, halt: &Halt, pace: &mut Pace) {
        let mappings = Mapping::all(halt.memory).into_iter().flatten();
        let code = Vec::from_iter(
            mappings.filter(|it| it.executable && it.is_c_library()).map(|it| it.range),
        );
        if let Some(largest) = code.iter().max_by_key(|it| it.end - it.start) {
            pace.unseen_code = [largest.start, largest.end];
            pace.unseen_steps = 2 * u64::from(self.steps_left);
        }
        self.c_library = Some(code);
    }

    pub fn decide(&mut self, halt: &Halt, pace: &mut Pace) -> Next {
        if self.wanted != Wanted::Any && self.c_library.is_none() {
            self.hide_c_library(halt, pace);
        }
        if pace.take_unseen_step(halt.registers.rip) {
            return Next::Step;
        }
        self.steps_left = self.steps_left.saturating_sub(1);
        let instruction = Instruction::at(halt.memory, halt.registers.rip);
        let can_step = |it: &Instruction| self.steps_left > 0 && !it.shows_the_trap_flag();
        let Some(instruction) = instruction.filter(can_step) else { return Next::RunOn };
        if let Some((address, size)) = self.wanted_access(&instruction, halt)
            && self.passed.insert(if instruction.is_atomic() {
                address
            } else {
                halt.registers.rip
            })
            && self.passed.len() > self.sites as usize
        {
            let bytes = instruction
                .always_updates_memory()
                .then(|| halt.memory.read_under_traps(address, size));
            return Next::Preempt(bytes.flatten().map(|bytes| Loaded { address, bytes }));
        }
        match self.laps.note(&instruction, halt) {
            Forecast::Unknown => Next::Step,
            Forecast::Lasts(rounds) => Next::Skip(rounds),
            Forecast::Endless => Next::RunOn,
        }
    }

    fn wanted_access(&mut self, instruction: &Instruction, halt: &Halt) -> Option<(u64, usize)> {
        let is_data = instruction.decoded.flow_control() == FlowControl::Next;
        let is_shared =
            |used: &&UsedMemory| is_data && !matches!(used.segment(), Register::FS | Register::GS);
        instruction.memory.iter().filter(is_shared).find_map(|used| {
            let (address, size) = instruction.locate(used, &halt.registers, halt.thread_pointer)?;
            let is_local = address.abs_diff(halt.registers.stack_pointer()) <= FRAME;
            (!is_local
                && self.wants(instruction, used.access(), address..address + size as u64, halt))
            .then_some((address, size))
        })
    }

    fn wants(
        &mut self,
        instruction: &Instruction,
        access: OpAccess,
        bytes: Range<u64>,
        halt: &Halt,
    ) -> bool {
        let is_of_its_kind = match self.wanted {
            Wanted::Any => return true,
            Wanted::Store => writes(access),
            Wanted::Window => match self.windows.note(instruction, access, &bytes, halt.memory) {
                Some(Window::BetweenLocks) => return true,
                window => window.is_some(),
            },
        };
        is_of_its_kind
            && !is_the_threads_own(bytes.start, halt)
            && !self.c_library.iter().flatten().any(|it| it.contains(&halt.registers.rip))
    }
}

/// libc puts a new thread's variables, and then its own record of the thread, just above its stack.
fn is_the_threads_own(address: u64, halt: &Halt) -> bool {
    let own = halt.registers.stack_pointer()..halt.thread_pointer.saturating_add(PAGE);
    own.contains(&address) && own.end - own.start <= STACK_BYTES + PAGE
}
