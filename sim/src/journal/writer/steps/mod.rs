//! Single steps through chosen turns, to learn which lines ran and where their values came from.
//!
//! One run notes the turns that are worth it, and a rerun steps through some of those. The CPU hears
//! of every stop too, so it counts and preempts as in any other run.

mod flow;
mod stores;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use flow::Flow;
use rdmasim_replay::journal::{EventId, Journal, Lane, Turn};

use super::{JournalWriter, lane};
use crate::abi::stepped;
use crate::cpu::{Lookout, begin_steps};
use crate::event::Call;
use crate::kernel::Kernel;
use crate::sys::Registers;

const MOST_TURNS: usize = 100_000;
/// A wait ends in one of its last turns, which nothing tells from the others until an event follows.
const LAST_TURNS_OF_A_WAIT: usize = 2;
/// Past so many steps, only the turns that may have more than a glance are followed.
const MOST_STEPS: usize = 150_000;
const GLANCE: u32 = 5_000;

/// For each turn to step through, the most steps.
pub type StepPlan = Arc<BTreeMap<u64, u32>>;

#[derive(Clone, Default)]
pub(super) struct Steps {
    plan: StepPlan,
    turns: VecDeque<Turn>,
    waiting: BTreeMap<Lane, VecDeque<Turn>>,
    /// The turn that is being followed, and how many steps it has left.
    present: Option<(Turn, u32)>,
    pub flow: Flow,
}

impl Steps {
    pub fn new(plan: StepPlan) -> Self {
        Self { plan, ..Self::default() }
    }

    fn note_turn(&mut self, turn: Turn, is_waiting: bool) {
        let waiting = self.waiting.entry(turn.lane).or_default();
        waiting.push_back(turn);
        if !is_waiting {
            self.turns.append(waiting);
            self.turns.drain(..self.turns.len().saturating_sub(MOST_TURNS));
        } else if waiting.len() > LAST_TURNS_OF_A_WAIT {
            waiting.pop_front();
        }
    }

    pub fn add_to(self, journal: &mut Journal) {
        journal.turns.extend(self.turns.into_iter().chain(self.waiting.into_values().flatten()));
        journal.steps = self.flow.into_steps();
    }
}

impl JournalWriter {
    /// The thread is about to return from `call`, and has its lookout.
    pub fn note_release(&mut self, kernel: &mut Kernel<'_>, call: &Call, is_spinning: bool) {
        let (lane, after) = (lane(kernel, call.thread), EventId(self.writer.so_far().count()));
        let (turn, steps) = (Turn { number: kernel.turn().turn, lane, after }, &mut self.steps);
        let is_waiting = is_spinning || self.waits.is_polling(lane);
        steps.note_turn(turn, is_waiting);
        let allowed = steps.plan.get(&turn.number).copied();
        // Page traps take single steps of their own.
        let allowed = allowed
            .filter(|&allowed| allowed > GLANCE || steps.flow.count() < MOST_STEPS)
            .filter(|_| kernel.arena(call.host).traps().count == 0)
            .filter(|_| {
                kernel.arena(call.host).pace().is_stepped != 0 || begin_steps(kernel, call)
            });
        steps.present = allowed.map(|allowed| (turn, allowed));
        match allowed {
            Some(_) => kernel.arena(call.host).pace().is_stepped = 1,
            None => steps.flow.lose(call.thread, turn),
        }
        if allowed.is_none() && !is_waiting {
            steps.flow.stores.forget_all((call.host, call.process));
        }
    }

    /// The running thread has stopped between two instructions. Gives the answer to that stop, in
    /// the place of the CPU's `answer`.
    pub fn note_stop(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &Lookout,
        [saved_at, cause, thread_pointer, ..]: [u64; 6],
        answer: i64,
    ) -> i64 {
        let (Some((turn, left)), id) = (&mut self.steps.present, lookout.thread) else {
            return answer;
        };
        let (turn, flow) = (*turn, &mut self.steps.flow);
        if *left == 0 {
            flow.lose(id, turn);
            flow.stores.forget_all((turn.lane.host(), kernel.thread(id).process));
            self.steps.present = None;
            if !lookout.wants_steps() {
                kernel.arena(turn.lane.host()).pace().is_stepped = 0;
            }
            return answer;
        }

        if let (stepped::BY_STEP | stepped::BY_ROUNDS..=stepped::BY_ATOMICS, Ok(registers)) =
            (cause, lookout.memory.read::<Registers>(saved_at))
        {
            *left -= 1;
            let (process, memory) = (kernel.thread(id).process, lookout.memory);
            let stop = flow::Stop {
                id,
                host: turn.lane.host(),
                process,
                memory,
                registers,
                thread_pointer,
            };
            flow.follow(turn, &stop, || self.stacks.of_code(kernel, id, registers.rip));
        }
        if answer == stepped::RUN_ON { stepped::STEP } else { answer }
    }
}
