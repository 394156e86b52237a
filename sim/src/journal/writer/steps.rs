//! Single steps through chosen turns, to learn which lines ran and what they loaded.
//!
//! One run notes the turns that are worth it, and a rerun steps through some of those. The CPU hears
//! of every stop too, so it counts and preempts as in any other run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rdmasim_replay::journal::{EventId, Journal, Lane, Load, StackId, Step, Turn};

use super::{JournalWriter, lane};
use crate::abi::stepped;
use crate::cpu::{Halt, Instruction, Lookout, begin_steps, loads, number};
use crate::event::{Call, ProcessId};
use crate::kernel::Kernel;

const MOST_TURNS: usize = 100_000;
/// A wait ends in one of its last turns, which nothing tells from the others until an event follows.
const LAST_TURNS_OF_A_WAIT: usize = 2;
/// Past so many steps, only the turns that may have more than a glance are followed.
const MOST_STEPS: usize = 150_000;
const GLANCE: u32 = 5_000;

/// For each turn to step through, the most steps.
pub type StepPlan = Arc<BTreeMap<u64, u32>>;

#[derive(Default)]
pub(super) struct Steps {
    plan: StepPlan,
    turns: VecDeque<Turn>,
    waiting: BTreeMap<Lane, VecDeque<Turn>>,
    /// The turn that is being followed, and how many steps it has left.
    present: Option<(Turn, u32)>,
    taken: Vec<Step>,
    /// The turn of the last crash. What its handler does is no way to the failure.
    pub crash: Option<u64>,
    code: BTreeMap<(ProcessId, u64), (Option<Instruction>, Option<StackId>)>,
}

impl Steps {
    pub fn new(plan: StepPlan) -> Self {
        Self { plan, ..Self::default() }
    }

    pub fn add_to(self, journal: &mut Journal) {
        journal.turns.extend(self.turns.into_iter().chain(self.waiting.into_values().flatten()));
        journal.turns.retain(|turn| self.crash.is_none_or(|crash| turn.number <= crash));
        journal.steps = self.taken;
    }
}

impl JournalWriter {
    /// The thread is about to return from `call`, and has its lookout.
    pub fn note_release(&mut self, kernel: &mut Kernel<'_>, call: &Call, is_spinning: bool) {
        let (lane, after) = (lane(kernel, call.thread), EventId(self.writer.so_far().count()));
        let (turn, steps) = (Turn { number: kernel.turn().turn, lane, after }, &mut self.steps);
        let waiting = steps.waiting.entry(lane).or_default();
        waiting.push_back(turn);
        if !is_spinning && !self.waits.is_polling(lane) {
            steps.turns.append(waiting);
            steps.turns.drain(..steps.turns.len().saturating_sub(MOST_TURNS));
        } else if waiting.len() > LAST_TURNS_OF_A_WAIT {
            waiting.pop_front();
        }
        // Page traps take single steps of their own.
        let allowed = (steps.plan.get(&turn.number).copied())
            .filter(|&allowed| allowed > GLANCE || steps.taken.len() < MOST_STEPS)
            .filter(|_| kernel.arena(call.host).traps().count == 0)
            .filter(|_| {
                kernel.arena(call.host).pace().is_stepped != 0 || begin_steps(kernel, call)
            });
        steps.present = allowed.map(|allowed| (turn, allowed));
        allowed.inspect(|_| kernel.arena(call.host).pace().is_stepped = 1);
    }

    /// The running thread has stopped between two instructions. Gives the answer to that stop, in
    /// the place of the CPU's `answer`.
    pub fn note_stop(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &Lookout,
        (&Halt { memory, registers, thread_pointer, .. }, cause): (&Halt, u64),
        answer: i64,
    ) -> i64 {
        let Some((turn, left)) = self.steps.present.take() else {
            return answer;
        };
        if left == 0 {
            if !lookout.wants_steps() {
                kernel.arena(turn.lane.host()).pace().is_stepped = 0;
            }
            return answer;
        }
        self.steps.present = Some((turn, left));
        if matches!(cause, stepped::BY_STEP | stepped::BY_ROUNDS..=stepped::BY_ATOMICS) {
            // Probes come in real time, so only these stops count.
            self.steps.present = Some((turn, left - 1));
            let (id, address) = (lookout.thread, registers.rip);
            let find =
                || (Instruction::at(memory, address), self.stacks.of_code(kernel, id, address));
            let known = self.steps.code.entry((kernel.thread(id).process, address));
            let &mut (ref instruction, code) = known.or_insert_with(find);
            let load = instruction.as_ref().filter(|it| !it.is_counting()).and_then(|it| {
                let used = it.memory.iter().find(|used| loads(used.access()))?;
                let (address, size) = it.locate(used, &registers, thread_pointer)?;
                let bytes: Vec<u8> = memory.read_array(address, size.min(size_of::<u64>())).ok()?;
                Some(Load { address, size, value: number(&bytes) })
            });
            self.steps.taken.push(Step {
                turn,
                stack_pointer: registers.stack_pointer(),
                code,
                load,
            });
        }
        if answer == stepped::RUN_ON { stepped::STEP } else { answer }
    }
}
