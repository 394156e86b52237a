//! One turn: giving the thread its fuel, waiting in real time for its next call, and answering its stops.

mod silence;

use syscalls::Sysno;

use super::Cpu;
use super::effort::effort_per_round;
use super::history::Halt;
use super::preemption::Preemptions;
use super::traps::{can_signal, signal_runtime};
use super::turn::{Answer, Turn};
use crate::abi::{op, stepped};
use crate::event::{Call, ThreadId};
use crate::kernel::{Kernel, Rest, RestKind, Thread};
use crate::sys::requirements::SIGNALS_CAN_UNDO_ANSWERS;
use crate::sys::{GuestMemory, Heard, Notification, Request, cannot};
use crate::verdict::{Stop, Verdict};
use silence::Silence;

pub struct Lookout {
    pub thread: ThreadId,
    pub memory: GuestMemory,
    /// Whether a probe's signal has been sent and its handler has yet to call.
    pub signal_is_out: bool,
    /// Whether the thread takes single steps under gdb.
    pub is_stepped: bool,
    /// Whether it has had more rounds, in a run without fuel.
    pub is_refuelled: bool,
    turn: Turn,
    /// Set once the turn has ended between two instructions.
    rest: Option<Rest>,
    silence: Silence,
}

impl Lookout {
    /// Whether the CPU wants the thread to stop after each instruction.
    pub fn wants_steps(&self) -> bool {
        self.turn.is_stepping()
    }

    /// Whether a call may end the turn. If not, a probe's signal is pending, which must not outlast
    /// the turn: its handler has to run, and the call then comes again.
    pub fn may_end_turn(&self, kernel: &Kernel<'_>) -> bool {
        !(self.signal_is_out && self.is_probe_pending(kernel))
    }
}

impl Cpu {
    /// Before the thread is let go from `call`, which the kernel may yet have to run. The kernel has
    /// set the pace, and has yet to forget whether the thread is signalled.
    pub fn post_lookout(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        left_to_kernel: bool,
    ) -> Lookout {
        let &Call { thread: id, host, memory, .. } = call;
        let state = self.threads.entry(id).or_default();
        if let Some((due, kind)) = self.spinners.remove(&id) {
            if kernel.now() < due {
                state.meter.wake();
            }
            // A parked thread stands for many calls, but only until it goes on.
            if state.sees_news(memory) || kind == RestKind::Parked {
                kernel.set_calls_in_vain(id, 0);
            }
        }
        let (is_signalled, entity) = (kernel.thread(id).signalled, kernel.thread(id).entity());
        state.hidden_stores.take().into_iter().for_each(|stores| stores.reveal(memory));
        // A signal's handler would run first, and see the old value.
        state.loaded.take().filter(|_| !is_signalled).inspect(|loaded| loaded.restore(memory));

        let is_unknown = state.wait().is_none();
        let mut review =
            self.lull.begin_turn(kernel, call, is_unknown && !state.meter.is_hurried());
        if let Some(review) =
            review.as_mut().filter(|it| it.has_lost_track() && begin_steps(kernel, call))
        {
            review.pick_up_track();
        }
        let has_rivals = kernel.host(host).threads.len() > 1 && is_unknown && review.is_none();
        let mut preemptions = if has_rivals {
            Preemptions::draw(kernel.recorder(), entity, &mut state.searches)
        } else {
            Preemptions::default()
        };
        preemptions.access = preemptions.access.or(state.search.take().filter(|_| has_rivals));
        preemptions.access.take_if(|(rounds, _)| *rounds == 0 && !begin_steps(kernel, call));
        let takes_signal =
            left_to_kernel && call.request == Request::System(Sysno::rt_sigtimedwait);
        let pending_before_taking = takes_signal.then(|| kernel.signal_sets(id).pending);
        let pace = kernel.arena(host).pace();
        let mut fuel = state.meter.fuel();
        if let Some(effort) = self.lull.longest_turn(id) {
            fuel.rounds = fuel.rounds.min(effort / effort_per_round(state.meter.steps_per_round()));
        }
        let turn = match review {
            Some(review) => Turn::under_review(review, pace),
            None => Turn::begin(fuel, preemptions, pace),
        };
        let silence = Silence::new(
            state.unpark(),
            state.last_parked().is_some(),
            pace,
            pending_before_taking,
        );
        Lookout {
            thread: id,
            memory,
            signal_is_out: false,
            is_stepped: false,
            is_refuelled: false,
            turn,
            rest: None,
            silence,
        }
    }

    /// The next notification from the running thread's host, or nothing if its process has died.
    /// `abandon` is asked whenever the thread is silent.
    pub fn listen(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        abandon: &dyn Fn() -> bool,
    ) -> Result<Option<Notification>, Stop> {
        let &Thread { host, process, .. } = kernel.thread(lookout.thread);
        if let Some(call) = kernel.server(host).prompt_call() {
            return Ok(Some(call));
        }
        loop {
            let patience = lookout.patience();
            let real = kernel.process(process).real().map_err(cannot("find the running guest"))?;
            match kernel.server(host).listen(real, Some(patience))? {
                Heard::Call(call) => return Ok(Some(call)),
                Heard::Death => return Ok(None),
                Heard::Silence if abandon() => return Err(Stop::Verdict(Verdict::Abandoned)),
                Heard::Silence => lookout.note_silence(kernel, patience)?,
            }
        }
    }

    /// The answer for a thread that has stopped between two instructions, or none if its turn ends.
    pub fn halted(
        &mut self,
        kernel: &mut Kernel<'_>,
        lookout: &mut Lookout,
        halt: &Halt,
        cause: u64,
    ) -> Option<i64> {
        let host = kernel.thread(lookout.thread).host;
        let is_alone = kernel.host(host).threads.len() == 1;
        let pace = kernel.arena(host).pace();
        let (state, turn) = (self.threads.entry(lookout.thread).or_default(), &mut lookout.turn);
        let answer = match cause {
            stepped::BY_STEP => turn.step(state, halt, pace),
            stepped::BY_ROUNDS..=stepped::BY_ATOMICS => {
                turn.run_out(state, halt, pace, cause, is_alone)
            }
            stepped::BY_PROBE if std::mem::take(&mut lookout.signal_is_out) => {
                turn.probe(state, halt, pace, lookout.silence.used())
            }
            stepped::BY_FAULT => Answer::Resume(stepped::NOT_OURS),
            _ => Answer::Resume(stepped::AS_BEFORE),
        };
        match answer {
            Answer::Resume(answer) => Some(answer),
            Answer::EndTurn(rest) => {
                lookout.rest = Some(rest);
                None
            }
        }
    }

    /// Gives the thread's rest, unless its turn has ended in a call.
    pub fn end_turn(&mut self, kernel: &mut Kernel<'_>, lookout: Lookout) -> Option<Rest> {
        let pace = kernel.arena(kernel.thread(lookout.thread).host).pace();
        pace.is_stepped = 0;
        let is_silent = lookout.rest.is_some_and(|rest| match rest.kind {
            RestKind::Preempted(_) => pace.idled == 0 && pace.progressed == 0,
            _ => true,
        });
        let (mut ended, mut rest) = (lookout.turn.end(pace), lookout.rest);
        if let Some(state) = self.threads.get_mut(&lookout.thread) {
            state.hidden_stores.iter_mut().for_each(|stores| stores.hide(lookout.memory));
            state.search = ended
                .search
                .take()
                .filter(|_| is_silent && pace.idled == 0 && pace.progressed == 0);
            ended.rounds =
                ended.rounds.saturating_mul(effort_per_round(state.meter.steps_per_round()));
            if !is_silent {
                state.meter.end_stretch();
            }
        }
        self.lull.end_turn(kernel, (lookout.thread, lookout.memory), ended, &mut rest);
        rest
    }
}

/// Has the runtime set the trap flag as the thread returns from `call`, if it can.
pub fn begin_steps(kernel: &Kernel<'_>, call: &Call) -> bool {
    if call.request == Request::Library(op::STEPPED) {
        return true;
    }
    let is_sent =
        can_signal(kernel, call) && kernel.can_probe(call.thread) && signal_runtime(kernel, call);
    if is_sent && *SIGNALS_CAN_UNDO_ANSWERS {
        kernel.listener(call.host).synchronise(call.notification);
    }
    is_sent
}
