//! A thread's turn: its call is served, it runs up to its next call, and that call is queued.

use rdmasim_model::HostId;
use rustix::io::Errno;
use syscalls::Sysno;

use super::options::Question;
use super::run::Run;
use crate::abi::{FIRST_VERBS_CALL, op};
use crate::cpu::Lookout;
use crate::debugger::Tick;
use crate::event::{Call, Event, SiteKind, ThreadId};
use crate::kernel::{
    Kind, OnSignal, Outcome, Refusal, Rest, RestKind, Served, State, Wait, failed, unsupported,
};
use crate::net::SocketId;
use crate::nic::leave_room_in_log;
use crate::sys::requirements::SIGNALS_CAN_UNDO_ANSWERS;
use crate::sys::{ERESTARTNOINTR, ERESTARTSYS, NARROW_CALL, Notification, Request};
use crate::syscalls::{Context, describe_call, has_failed, runtime_call, system_call};
use crate::verdict::{Stop, Verdict};

impl Run<'_> {
    pub fn take_turn(&mut self, id: ThreadId) -> Result<(), Stop> {
        if !self.kernel.claim_turn(id) {
            return Ok(());
        }
        if let Some(journal) = &mut self.observers.journal {
            journal.begin_turn(&mut self.kernel, id, self.nics.work_requests());
        }
        self.tick(Tick::Turn(id))?;
        match self.kernel.activate(id) {
            State::Calling(call) => self.serve(Call { started: self.kernel.now(), ..call }),
            State::Blocked(call, _) => self.serve(Call { waited: true, ..call }),
            State::Answered(call, result) | State::Idle(call, result) => {
                self.resume(&call, Some(result))
            }
            State::Active | State::Gone => {
                unreachable!("only a thread that waits in a call has a turn")
            }
        }?;
        self.cpu.wake_spinners(&mut self.kernel, id);
        self.hand_on_events();
        if let Some(journal) = &mut self.observers.journal {
            journal.end_turn(&self.kernel, id);
        }
        Ok(())
    }

    /// Hands the call to the part that serves it.
    fn route(&mut self, call: &mut Call) -> Served {
        let Self { kernel, net, files, nics, injector: faults, .. } = self;
        let (request, segments) = (call.request, &mut self.segments[call.host.index()]);
        let cx = &mut Context { call, kernel, net, files, nics, faults, segments };
        match request {
            Request::System(number) => system_call(cx, number),
            Request::Library(op @ FIRST_VERBS_CALL..) => {
                cx.nics.serve(cx.kernel, cx.faults, cx.call, op)
            }
            Request::Library(op::HOST_BEGINS) => self.panics.host_begins(cx.kernel, cx.call),
            Request::Library(op::PANICKED) => self.panics.panicked(cx.kernel, cx.call),
            Request::Library(op) => runtime_call(cx, op),
            Request::Unknown(NARROW_CALL..) => unsupported("a 32-bit system call"),
            Request::Unknown(number) => unsupported(format!("system call number {number}")),
        }
    }

    /// The file that the running thread is about to map may be incomplete.
    pub fn prepare_mapping(&mut self, mut call: Call) -> Result<(), Stop> {
        match self.route(&mut call) {
            Err(Refusal::Unsupported(what)) => {
                Err(Stop::unsupported(self.kernel.host_name(call.host), &what))
            }
            // The kernel finds the same fault with the arguments.
            _ => Ok(()),
        }
    }

    fn serve(&mut self, mut call: Call) -> Result<(), Stop> {
        let id = call.thread;
        self.kernel.emit(Event::Serving(call.clone()));
        self.hand_on_events();
        let outcome = match self.route(&mut call) {
            Ok(outcome) => outcome,
            Err(Refusal::Errno(errno)) => Outcome::Return(failed(errno)),
            Err(Refusal::Unsupported(what)) => {
                return Err(Stop::unsupported(self.kernel.host_name(call.host), &what));
            }
        };
        self.hand_on_events();
        let thread = self.kernel.thread(id);
        let is_signalled = thread.signalled;
        // The call may have ended its own thread.
        if matches!(thread.state, State::Gone) || thread.is_frozen {
            return Ok(());
        }
        match outcome {
            Outcome::Return(result) if call.waited => self.kernel.answer_later(call, result),
            Outcome::Return(result)
                if self.injector.repeats_in_vain(&self.kernel, &call, result) =>
            {
                self.kernel.idle(call, result)
            }
            Outcome::Return(result)
                if call.request == Request::System(Sysno::futex) && self.kernel.gives_way(id) =>
            {
                self.kernel.answer_later(call, result)
            }
            Outcome::Return(result) => self.resume(&call, Some(result))?,
            Outcome::Continue => self.resume(&call, None)?,
            Outcome::Idle(result) => self.kernel.idle(call, result),
            Outcome::Block(wait) if is_signalled && !matches!(wait.on_signal, OnSignal::Defer) => {
                self.resume(&call, Some(interrupted(&call, &wait)))?
            }
            Outcome::Block(wait) => self.kernel.block(call, wait),
        }
        Ok(())
    }

    /// Answers the call, or lets the real kernel run it, and takes in what the thread then does.
    fn resume(&mut self, call: &Call, result: Option<i64>) -> Result<(), Stop> {
        if self.kernel.holds_at_return(call, result) {
            return Ok(());
        }
        let &Call { host, thread, .. } = call;
        if self.observers.checks.buffers().stops_next_turn(self.kernel.now()) {
            self.kernel.freeze(thread);
            return Ok(());
        }
        let words = [self.kernel.thread(thread).ordinal.into(), result.unwrap_or_default() as u64];
        let (now, describe) = (self.kernel.now(), || describe_call(call, result));
        self.kernel.recorder().described_event(now, host, call.request.name(), &words, describe);
        if self.kernel.scenario().verbose && has_failed(call, result) {
            self.kernel.log(host, &describe());
        }
        self.injector.note_answer(&mut self.kernel, call, result);
        let mut lookout = self.prepare_turn(call, result.is_none())?;
        self.tick(Tick::Release(call))?;
        self.kernel.listener(host).answer(call.notification, result);

        let mut next = self.await_call(&mut lookout)?;
        let rest = self.cpu.end_turn(&mut self.kernel, lookout);
        if let Some(next) = &mut next {
            if let Some(debugger) = &mut self.debugger {
                debugger.end_turn(&mut self.kernel, thread, next)?;
            }
            self.stop_if_sought(self.kernel.turn(), next.id)?;
            self.copy_if_sought(call, next)?;
        }
        self.take_in_turn(call, next.as_ref());
        match next {
            Some(next) => self.queue_next_call(call, next, rest),
            None => self.kernel.reap(call.process),
        }
        Ok(())
    }

    /// In order: the NICs publish their queues, the checks set their traps, the kernel sets the pace,
    /// and the CPU gives fuel.
    fn prepare_turn(&mut self, call: &Call, left_to_kernel: bool) -> Result<Lookout, Stop> {
        let &Call { host, thread, .. } = call;
        self.kernel.emit(Event::Resuming(thread));
        self.kernel.release_held_file(thread);
        self.nics.publish(&mut self.kernel, host, self.injector.counts_posts(host));
        self.hand_on_events();
        let (kernel, buffers) = (&mut self.kernel, self.observers.checks.buffers());
        if let Some(plan) = buffers.plan_turn(call) {
            self.cpu.set_traps(kernel, call, plan);
        }
        kernel.begin_turn(thread, buffers.turn_limits(host));
        let lookout = self.cpu.post_lookout(kernel, call, left_to_kernel);
        if let Some(journal) = &mut self.observers.journal {
            journal.note_release(kernel, call, self.cpu.wait(thread).is_some());
        }
        let is_signalled = kernel.take_signalled(thread);
        if *SIGNALS_CAN_UNDO_ANSWERS && (is_signalled || kernel.arena(host).traps().count != 0) {
            kernel.listener(host).synchronise(call.notification);
        }
        match self.options.question {
            // A guest that finds the log full makes a call instead.
            Some(Question::Locate(wanted))
                if (wanted.turn, wanted.kind) == (kernel.turn().turn, SiteKind::Logged) =>
            {
                leave_room_in_log(kernel.arena(host).bytes(), wanted.logged as usize)
            }
            Some(Question::Try { most_events }) if kernel.recorder().events() > most_events => {
                return Err(Stop::Verdict(Verdict::Abandoned));
            }
            _ => {}
        }
        Ok(lookout)
    }

    /// The checks look at memory first, and then the log is replayed.
    fn take_in_turn(&mut self, call: &Call, next: Option<&Notification>) {
        self.kernel.end_turn(call.thread);
        if let Some(traps) = self.cpu.collect_traps(&mut self.kernel, call, next) {
            self.observers.checks.buffers().note_traps(call.host, traps);
        }
        self.nics.collect_ring_polls(&mut self.kernel, call.host, |kernel, nics| {
            self.observers.read(kernel, nics, &mut self.injector)
        });
        self.kernel.emit(Event::Stopped);
        self.hand_on_events();
        self.nics.collect(&mut self.kernel, call.host, |kernel, nics| {
            self.observers.read(kernel, nics, &mut self.injector)
        });

        self.hand_on_events();
    }

    fn queue_next_call(&mut self, last: &Call, mut notification: Notification, rest: Option<Rest>) {
        if let Some(journal) = &mut self.observers.journal {
            journal.note_call(&mut self.kernel, &mut notification);
        }
        let (request, args) = Request::decode(&notification);
        if self.kernel.finish_exec(last.thread, request) {
            self.cpu.forget(last.thread);
            self.cpu.forget_code(last.process, &(0..u64::MAX));
            self.nics.memory_gone(&mut self.kernel, last.process);
        }
        if self.kernel.host(last.host).unsettled {
            self.settle(last.host);
        }
        self.nics.foresee(request);
        if request == Request::System(Sysno::membarrier) {
            self.cpu.drain_stores(&self.kernel);
        }
        if request == Request::Library(op::SPAWNED) {
            self.kernel.expect_child(last, &notification);
        }
        let next =
            Call { notification: notification.id, request, args, waited: false, moved: 0, ..*last };
        if let Some(rest) = rest {
            if let (RestKind::Preempted(choice), Some(journal)) =
                (rest.kind, &mut self.observers.journal)
            {
                journal.note_preemption(&self.kernel, &next, choice);
            }
            return self.cpu.rest(&mut self.kernel, next, rest);
        }
        self.kernel.queue_call(next, self.observers.checks.buffers().turn_limits(last.host));
    }

    /// Catches up with what the real kernel did to the host's descriptors.
    pub fn settle(&mut self, host: HostId) {
        for (id, owner, kind) in self.kernel.take_closed(host) {
            match kind {
                Kind::Socket(number) => {
                    self.net.close_socket(&mut self.kernel, SocketId { host: owner, number })
                }
                Kind::Rdma => self.nics.descriptor_closed(&mut self.kernel, id),
                Kind::Cm(_) => self.nics.close_cm(&mut self.kernel, id),
                Kind::Timer(_) | Kind::Signals | Kind::Random => {}
            }
        }
        // A socket may have held the last copies of others, on their way to its reader.
        if self.kernel.host(host).unsettled {
            return self.settle(host);
        }
        self.kernel.wake_waiters(host);
        self.files.wake_sharers(&mut self.kernel, host);
    }
}

fn interrupted(call: &Call, wait: &Wait) -> i64 {
    match wait.on_signal {
        _ if call.moved > 0 => call.moved as i64,
        OnSignal::RestartIfAsked => ERESTARTSYS,
        OnSignal::Restart | OnSignal::Defer => ERESTARTNOINTR,
        OnSignal::Fail => failed(Errno::INTR),
    }
}
