//! Stepping a thread up to the access to memory at which it is preempted.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use iced_x86::{FlowControl, OpAccess, Register, UsedMemory};
use rdmasim_model::Choice;

use super::c_library::CLibrary;
use super::history::Halt;
use super::instruction::{Instruction, writes};
use super::laps::{Forecast, Laps};
use super::store_buffer::StoreBuffer;
use super::windows::{Window, Windows};
use crate::abi::{FIRST_ROUNDS, Pace};
use crate::kernel::Rest;
use crate::sys::{GuestMemory, PAGE, STACK_BYTES};

/// It outlasts several preemptions of the thread that has to get into the window.
const SHORTEST_WINDOW: Duration = Duration::from_micros(250);
const LONGEST_WINDOW: Duration = Duration::from_millis(5);
const STEPS_AFTER_A_LONG_JUMP: u32 = 1024;
const ROUNDS_OF_DOUBT: u64 = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// One that ends a [`Window`].
    Window,
    /// One of the program's own stores, outside the thread's stack and thread-local variables.
    Store,
    /// Any load or store outside its frame, in libc too.
    Any,
    /// The instruction after a load that has passed a store.
    Reordering,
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

#[derive(Clone)]
pub struct AccessSearch {
    wanted: Wanted,
    /// How many instructions with such an access, and locks, are let through. Each counts once.
    sites: u32,
    passed: BTreeSet<u64>,
    windows: Windows,
    stores: StoreBuffer,
    /// Whether the last instruction was the load that it wants.
    has_passed_stores: bool,
    c_library: CLibrary,
    laps: Laps,
    steps_left: u32,
    /// The longest loop that it has jumped over.
    longest_jump: u64,
}

/// A search that goes on after so many loop rounds, which may take several turns.
pub type PendingSearch = (u64, Box<AccessSearch>);

impl AccessSearch {
    pub fn new(wanted: Wanted, sites: u32, steps_left: u32) -> Self {
        let (passed, windows, stores, has_passed_stores, laps, longest_jump) = Default::default();
        let c_library = CLibrary::new(2 * u64::from(steps_left));
        Self {
            wanted,
            sites,
            passed,
            windows,
            stores,
            has_passed_stores,
            c_library,
            laps,
            steps_left,
            longest_jump,
        }
    }

    /// How long the thread rests where it is preempted.
    pub fn rest(&self) -> Rest {
        // Threads that have computed for long are further apart.
        let length = Duration::from_nanos(self.longest_jump).clamp(SHORTEST_WINDOW, LONGEST_WINDOW);
        match self.wanted {
            Wanted::Window => Rest { length, ..Rest::preempted(Choice::AccessPreemption) },
            Wanted::Reordering => Rest { length, ..Rest::preempted(Choice::StoreDelay) },
            Wanted::Store | Wanted::Any => Rest::preempted(Choice::AccessPreemption),
        }
    }

    /// Those that other threads are not to see during that rest.
    pub fn take_stores(&mut self) -> Option<StoreBuffer> {
        self.has_passed_stores.then(|| std::mem::take(&mut self.stores))
    }

    /// The thread is to run on unseen.
    pub fn lose_sight(&mut self) {
        self.stores.drain();
        self.has_passed_stores = false;
    }

    /// Rounds are counted only roughly from turn to turn, so a jump that long stops short of the
    /// loop's end, and has steps for another forecast.
    fn jump(&mut self, rounds: u64, pace: &Pace) -> Next {
        self.lose_sight();
        // A race that follows a long loop mostly follows it closely.
        if rounds >= FIRST_ROUNDS && self.longest_jump < FIRST_ROUNDS {
            self.sites = (self.sites + self.passed.len() as u32) / 2;
        }
        self.longest_jump = self.longest_jump.max(rounds);
        if rounds <= pace.rounds_left {
            return Next::Skip(rounds);
        } else if rounds >= FIRST_ROUNDS {
            self.steps_left = self.steps_left.max(STEPS_AFTER_A_LONG_JUMP);
        }
        Next::Skip((rounds - rounds / 16).saturating_sub(ROUNDS_OF_DOUBT).max(1))
    }

    pub fn decide(&mut self, halt: &Halt, pace: &Pace) -> Next {
        if self.has_passed_stores {
            return if self.stores.can_hide(halt.memory) {
                Next::Preempt(None)
            } else {
                Next::RunOn
            };
        } else if self.wanted != Wanted::Any && self.c_library.hides(halt) {
            self.lose_sight();
            return Next::Step;
        }
        self.steps_left = self.steps_left.saturating_sub(1);
        let instruction = Instruction::at(halt.memory, halt.registers.rip);
        let can_step = |it: &Instruction| self.steps_left > 0 && !it.shows_the_trap_flag();
        let Some(instruction) = instruction.filter(can_step) else { return Next::RunOn };
        if self.wanted == Wanted::Reordering && self.c_library.contains(halt.registers.rip) {
            // The dynamic linker relies on stores being seen soon, which no user can mend.
            self.lose_sight();
        } else if self.wanted == Wanted::Reordering {
            self.has_passed_stores = self.stores.note(&instruction, halt)
                && self.passed.insert(halt.registers.rip)
                && self.passed.len() > self.sites as usize;
        } else if let Some((address, size)) = self.wanted_access(&instruction, halt)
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
            Forecast::Lasts { rounds, .. } => self.jump(rounds, pace),
            Forecast::Endless => Next::RunOn,
        }
    }

    fn wanted_access(&mut self, instruction: &Instruction, halt: &Halt) -> Option<(u64, usize)> {
        let is_data = instruction.decoded.flow_control() == FlowControl::Next;
        let is_shared =
            |used: &&UsedMemory| is_data && !matches!(used.segment(), Register::FS | Register::GS);
        instruction.memory.iter().filter(is_shared).find_map(|used| {
            let (address, size) = instruction.locate(used, &halt.registers, halt.thread_pointer)?;
            let is_local = halt.is_in_frame(address);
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
            Wanted::Any | Wanted::Reordering => return true,
            Wanted::Store => writes(access),
            Wanted::Window => match self.windows.note(instruction, access, &bytes, halt.memory) {
                Some(Window::BetweenLocks) => return true,
                window => window.is_some(),
            },
        };
        is_of_its_kind
            && !is_the_threads_own(bytes.start, halt)
            && !self.c_library.contains(halt.registers.rip)
    }
}

/// libc puts a new thread's variables, and then its own record of the thread, just above its stack.
fn is_the_threads_own(address: u64, halt: &Halt) -> bool {
    let own = halt.registers.stack_pointer()..halt.thread_pointer.saturating_add(PAGE);
    own.contains(&address) && own.end - own.start <= STACK_BYTES + PAGE
}
