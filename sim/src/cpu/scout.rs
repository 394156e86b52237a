//! Stepping through a turn from its very beginning, in search of a loop that soon gives up.

use super::Habits;
use super::counting::Counting;
use super::history::{Halt, History};
use super::probe::{SHORTEST_BRIEF_WAIT, SHORTEST_WAIT};
use crate::sys::Registers;

const MOST_STEPS: usize = 4096;
/// A loop is known once it fills half of the history, so that is kept short.
const LONGEST_HISTORY: usize = 1024;
const STEPS_BETWEEN_LOOKS: usize = 128;

#[derive(Default)]
pub struct Scout {
    history: History,
    steps: usize,
}

impl Scout {
    /// Whether to take another step.
    pub fn goes_on(&mut self, halt: &Halt, habits: &mut Habits) -> bool {
        self.steps += 1;
        if self.history.steps.len() == LONGEST_HISTORY || self.history.push(halt).is_none() {
            self.history = History::default();
        }
        step_out_of_handler(halt);
        let is_due = self.steps.is_multiple_of(STEPS_BETWEEN_LOOKS);
        if let Some(Counting { round, time_left: Some(time), .. }) =
            is_due.then(|| Counting::anywhere(&self.history.steps)).flatten()
            && time >= SHORTEST_BRIEF_WAIT
        {
            // A longer one waits wherever its site is known, but a fast processor can outrun a probe.
            habits.sites.learn(round);
            habits.brief_waits.extend((time < SHORTEST_WAIT).then_some(round[0].registers.rip));
            return false;
        }
        self.steps < MOST_STEPS && self.history.cycle().is_none()
    }
}

/// A turn may begin in a handler of the runtime's, whose return would restore the flags.
fn step_out_of_handler(&Halt { memory, registers, .. }: &Halt) -> Option<()> {
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    const TRAP_FLAG: u64 = 0x100;
    const REGISTERS_IN_FRAME: u64 = 40;
    if registers.general(0) != libc::SYS_rt_sigreturn as u64
        || memory.read(registers.rip) != Ok(SYSCALL)
    {
        return None;
    }
    let saved_at = registers.stack_pointer().wrapping_add(REGISTERS_IN_FRAME);
    let mut saved: Registers = memory.read(saved_at).ok()?;
    saved.flags |= TRAP_FLAG;
    memory.write(saved_at, &saved).ok()
}
