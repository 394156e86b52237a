//! Interrupting a thread where it makes no call: at a loop round, at an atomic instruction, or at any
//! access to memory that another thread could share.

use iced_x86::{FlowControl, Register};
use rdmasim_model::{Chance, Choice, Entity};

use super::history::Halt;
use super::instruction::{Instruction, writes};
use crate::sys::GuestMemory;

/// A draw picks one of the first few occasions of a turn, or one of ever fewer later ones.
const FEW: u32 = 16;
/// Steps are slow, so those that look for an access begin after some loop rounds. A draw picks a pair,
/// and a multiple of each: of the rounds, and of the accesses that are then let through.
const STARTS: [(u64, u32); 8] =
    [(0, 1), (0, 4), (1, 4), (4, 1), (16, 1), (30, 1), (70, 1), (400, 1)];
const MOST_STEPS: u32 = 512;
/// What lies this near the stack pointer is taken for local variables.
const FRAME: u64 = 1024;

/// How far a thread gets in one turn, if a draw has cut that short.
#[derive(Default)]
pub struct Preemptions {
    pub rounds: Option<u64>,
    pub atomics: Option<u64>,
    pub accesses: Option<Countdown>,
}

impl Preemptions {
    pub fn draw(chance: &mut dyn Chance, thread: Entity) -> Self {
        let mut draw = |choice, count: u32| chance.draw(choice, thread, count + 1).checked_sub(1);
        let starts = STARTS.len() as u32;
        Self {
            rounds: draw(Choice::LoopPreemption, 2 * FEW).map(occasions),
            atomics: draw(Choice::AtomicPreemption, 2 * FEW).map(occasions),
            accesses: draw(Choice::AccessPreemption, starts * FEW).map(|value| Countdown {
                rounds: STARTS[(value / FEW) as usize].0 * u64::from(FEW / 2 - value % FEW / 2),
                accesses: value % FEW / 2 * STARTS[(value / FEW) as usize].1,
                stores_only: value % 2 == 0,
                steps: MOST_STEPS,
            }),
        }
    }
}

/// Each of the first few, and then about one and a half times as many for each value.
fn occasions(value: u32) -> u64 {
    (FEW..=value).fold(value.min(FEW - 1).into(), |count, _| count + count / 2)
}

pub struct Countdown {
    /// Loop rounds that come first.
    pub rounds: u64,
    accesses: u32,
    /// Most races open before a store, and stores are the fewer.
    stores_only: bool,
    steps: u32,
}

pub enum Next {
    Step,
    RunOn,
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

impl Countdown {
    pub fn decide(&mut self, halt: &Halt) -> Next {
        self.steps = self.steps.saturating_sub(1);
        let instruction = Instruction::at(halt.memory, halt.registers.rip);
        let can_step = |it: &Instruction| self.steps > 0 && !it.shows_the_trap_flag();
        let Some(instruction) = instruction.filter(can_step) else { return Next::RunOn };
        let Some((address, size)) = shared_access(&instruction, halt, self.stores_only) else {
            return Next::Step;
        };
        // Where accesses are sparse, one that comes in time is better than none.
        if let Some(left) = self.accesses.checked_sub(1).filter(|_| self.steps > MOST_STEPS / 2) {
            self.accesses = left;
            return Next::Step;
        }
        let bytes =
            instruction.always_updates_memory().then(|| halt.memory.read_array(address, size));
        Next::Preempt(bytes.and_then(Result::ok).map(|bytes| Loaded { address, bytes }))
    }
}

fn shared_access(
    instruction: &Instruction,
    halt: &Halt,
    stores_only: bool,
) -> Option<(u64, usize)> {
    let is_data = instruction.decoded.flow_control() == FlowControl::Next;
    (instruction.memory.iter())
        .filter(|used| is_data && !matches!(used.segment(), Register::FS | Register::GS))
        .filter(|used| !stores_only || writes(used.access()))
        .filter_map(|used| instruction.locate(used, &halt.registers, halt.thread_pointer))
        .find(|(address, _)| address.abs_diff(halt.registers.stack_pointer()) > FRAME)
}
