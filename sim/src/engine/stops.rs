//! Answering a thread that has stopped between two instructions.

use super::run::Run;
use crate::abi::{Pace, stepped};
use crate::cpu::{Fetched, Halt, Lookout, take_step};
use crate::kernel::{Intrusion, Kernel, Thread};
use crate::sys::{Notification, Request};
use crate::verdict::{Stop, Verdict};

impl Run<'_> {
    /// Nothing if its turn ends.
    pub fn answer_stop(
        &mut self,
        lookout: &mut Lookout,
        call: &Notification,
    ) -> Result<Option<i64>, Stop> {
        let args @ [_, cause, ..] = Request::decode(call).1;
        if matches!(self.options.without, Some(Intrusion::Fuel | Intrusion::Patches(_)))
            && (stepped::BY_ROUNDS..=stepped::BY_ATOMICS).contains(&cause)
        {
            return self.refuel(lookout, cause);
        }
        let Some(mut halt) = Halt::read(lookout.memory, args) else {
            return Ok(Some(stepped::RUN_ON));
        };
        let process = self.kernel.thread(lookout.thread).process;
        let answer = match self.debugger.as_mut().and_then(|it| it.session_of(process)) {
            Some(_) if is_hidden(&mut self.kernel, lookout, &halt, cause) => Some(stepped::STEP),
            Some(session) => {
                let answer = session.halt(&mut self.kernel, &mut self.cpu, lookout, call, args)?;
                answer.map(|answer| self.show_journal(lookout, &halt, cause, answer))
            }
            None => self.take_steps(lookout, &mut halt, cause),
        };
        if answer == Some(stepped::STEP) && lookout.wants_steps() {
            halt.keep_stepping_after_handler();
        }
        Ok(answer)
    }

    /// A thread that pauses, or that uses up so much in one turn, most likely waits for another.
    fn refuel(&mut self, lookout: &mut Lookout, cause: u64) -> Result<Option<i64>, Stop> {
        const ROUNDS: u64 = 1 << 27;
        if cause != stepped::BY_ROUNDS || std::mem::replace(&mut lookout.is_refuelled, true) {
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        self.kernel.arena(self.kernel.turn().host).pace().rounds_left = ROUNDS;
        Ok(Some(stepped::RUN_ON))
    }

    /// Gives the first answer that is no step, or one that the thread must take by itself.
    fn take_steps(&mut self, lookout: &mut Lookout, halt: &mut Halt, cause: u64) -> Option<i64> {
        let &Thread { host, process, .. } = self.kernel.thread(lookout.thread);
        let (stopped, mut answer) = (halt.registers, self.hear(lookout, halt, cause));
        if answer != Some(stepped::STEP) || halt.is_saved_on_its_stack() {
            return answer;
        }
        let mut map = std::mem::take(self.cpu.code_map(process));
        let mut code = Fetched::new(&mut map);
        while answer == Some(stepped::STEP)
            && take_step(halt, self.kernel.arena(host).bytes(), &mut code).is_some()
        {
            answer = self.hear(lookout, halt, stepped::BY_STEP);
        }
        *self.cpu.code_map(process) = map;
        if halt.registers != stopped {
            // It fails only if the process has died.
            let _ = halt.memory.write(halt.saved_at, &halt.registers);
        }
        answer
    }

    fn hear(&mut self, lookout: &mut Lookout, halt: &Halt, cause: u64) -> Option<i64> {
        if is_hidden(&mut self.kernel, lookout, halt, cause) {
            return Some(stepped::STEP);
        }
        let answer = self.cpu.halted(&mut self.kernel, lookout, halt, cause)?;
        Some(self.show_journal(lookout, halt, cause, answer))
    }

    fn show_journal(&mut self, lookout: &Lookout, halt: &Halt, cause: u64, answer: i64) -> i64 {
        self.observers.journal.as_mut().map_or(answer, |journal| {
            journal.note_stop(&mut self.kernel, lookout, (halt, cause), answer)
        })
    }
}

/// No thread is preempted within the guest library, so nobody need hear of a step there.
fn is_hidden(kernel: &mut Kernel<'_>, lookout: &Lookout, halt: &Halt, cause: u64) -> bool {
    let Pace { is_stepped, is_held, library_code: [start, end], .. } =
        *kernel.arena(kernel.thread(lookout.thread).host).pace();
    cause == stepped::BY_STEP
        && is_stepped != 0
        && (is_held != 0 || (start..end).contains(&halt.registers.rip))
}
