//! A thread's turn: its call is served, it runs up to its next call, and that call is queued.

use std::mem;

use rdmasim_model::HostId;
use rdmasim_replay::journal::What;
use rustix::io::Errno;
use syscalls::Sysno;

use crate::supervisor::calls;
use crate::supervisor::debugger::Tick;
use crate::supervisor::launch::requirements::SIGNALS_CAN_UNDO_ANSWERS;
use crate::supervisor::os::call::{
    Call, ERESTARTNOINTR, ERESTARTSYS, OnSignal, Outcome, Refusal, Request, Wait, failed,
};
use crate::supervisor::os::descriptors::Kind;
use crate::supervisor::os::threads::{State, ThreadId};
use crate::supervisor::protocol::op;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::verdict::record::Verdict;

impl Run<'_> {
    pub fn take_turn(&mut self, id: ThreadId) -> Result<(), Stop> {
        self.machine.threads[id].turn = None;
        if self.machine.is_withheld(id) {
            return Ok(());
        }
        if self.machine.puts_off_turn(id) {
            return Ok(());
        }
        self.tick(Tick::Turn(id))?;
        let thread = &mut self.machine.threads[id];
        match mem::replace(&mut thread.state, State::Active) {
            State::Calling(call) => self.serve(Call { started: self.machine.now, ..call }),
            State::Blocked(call, _) => self.serve(Call { waited: true, ..call }),
            State::Answered(call, result) | State::Idle(call, result) => {
                self.resume(&call, Some(result))
            }
            State::Active | State::Gone => {
                unreachable!("only a thread that waits in a call has a turn")
            }
        }?;
        self.machine.wake_spinners(id);
        Ok(())
    }

    fn serve(&mut self, mut call: Call) -> Result<(), Stop> {
        let id = call.thread;
        self.rdma.check_call(&mut self.machine, &call);
        let outcome = match calls::serve(&mut self.machine, &mut self.rdma, &mut call) {
            Ok(outcome) => outcome,
            Err(Refusal::Errno(errno)) => Outcome::Return(failed(errno)),
            Err(Refusal::Unsupported(what)) => {
                let host = self.machine.host_name(call.host);
                let message = format!("{host} used {what}, which rdmasim does not support");
                return Err(Stop::Verdict(Verdict::Undecided(message)));
            }
        };
        // The call may have ended its own thread.
        if matches!(self.machine.threads[id].state, State::Gone) || self.machine.is_withheld(id) {
            return Ok(());
        }
        match outcome {
            Outcome::Return(result) if call.waited => self.machine.answer_later(call, result),
            Outcome::Return(result) if self.machine.repeats_in_vain(&call, result) => {
                self.machine.idle(call, result)
            }
            // It has woken a thread that ranks higher.
            Outcome::Return(result)
                if call.request == Request::System(Sysno::futex)
                    && self.machine.turn_of_superior(id).is_some() =>
            {
                self.machine.answer_later(call, result)
            }
            Outcome::Return(result) => self.resume(&call, Some(result))?,
            Outcome::Continue => self.resume(&call, None)?,
            Outcome::Idle(result) => self.machine.idle(call, result),
            Outcome::Block(wait)
                if self.machine.threads[id].signalled
                    && !matches!(wait.on_signal, OnSignal::Defer) =>
            {
                self.resume(&call, Some(interrupted(&call, &wait)))?;
            }
            Outcome::Block(wait) => {
                if !call.waited {
                    self.machine.note(call.host, || What::Blocked(wait.what.to_string()));
                }
                self.machine.set_turn(id, wait.until);
                self.machine.threads[id].state = State::Blocked(call, wait);
            }
        }
        Ok(())
    }

    /// Answers the call, or lets the kernel run it, and waits for the thread's next.
    fn resume(&mut self, call: &Call, result: Option<i64>) -> Result<(), Stop> {
        let &Call { host, process, thread, .. } = call;
        let words =
            [self.machine.threads[thread].ordinal.into(), result.unwrap_or_default() as u64];
        self.machine.trace(host, call.request.name(), &words);
        self.machine.note_return(call);
        self.machine.release_held_file(thread);
        self.rdma.publish(&mut self.machine, host);
        self.machine.set_traps(call);
        let is_signalled = mem::take(&mut self.machine.threads[thread].signalled);
        let server = self.machine.server(host);
        if *SIGNALS_CAN_UNDO_ANSWERS && (is_signalled || server.arena.traps().count != 0) {
            server.listener.synchronise(call.notification);
        }
        self.machine.begin_turn(thread);
        self.open_turn(thread)?;
        self.rdma.note_open_atomics(call);
        let lookout = self.post_lookout(call, result.is_none());
        self.tick(Tick::Release(call))?;
        self.machine.server(host).listener.answer(call.notification, result);

        let next = self.await_call(lookout)?;
        let next = self.debug_turn_end(thread, next)?;
        if let Some(next) = next {
            self.stop_if_sought(self.machine.turn, next.id)?;
        }
        self.machine.end_turn(thread);
        self.rdma.check_open_atomics(&mut self.machine, call);
        self.machine.collect_traps(call, next.as_ref());
        let earlier_posts = self.rdma.work_requests();
        self.rdma.collect(&mut self.machine, host);
        self.machine.check_remaining_sources(call);
        let Some(notification) = next else {
            self.machine.reap(process);
            return Ok(());
        };
        let notification = self.machine.note_call(thread, notification);
        let (request, args) = Request::decode(&notification);
        if mem::take(&mut self.machine.processes[process].executing)
            && request != Request::Library(op::EXEC_FAILED)
        {
            self.machine.replace_program(thread);
            self.rdma.memory_gone(&mut self.machine, process);
        }
        if self.machine.host(host).unsettled {
            self.settle(host);
        }
        let next =
            Call { notification: notification.id, request, args, waited: false, moved: 0, ..*call };
        if request == Request::Library(op::SPAWNED) {
            // Now, since another thread may make one too before this call is served.
            self.machine.threads[thread].child = self.machine.await_newborn(call, &notification);
        }
        let has_posted = self.rdma.work_requests() != earlier_posts;
        self.machine.threads[thread].replies.note_turn(has_posted, request, self.machine.now);
        self.machine.queue_call(next);
        Ok(())
    }

    /// Catches up with what the kernel did to the host's descriptors.
    pub fn settle(&mut self, host: HostId) {
        self.machine.host(host).unsettled = false;
        for (id, kind) in self.machine.descriptors.take_closed() {
            match kind {
                Kind::Socket(socket) => self.machine.close_socket(socket),
                Kind::Timer(timer) => self.machine.remove_timer(timer),
                Kind::Rdma => self.rdma.descriptor_closed(&mut self.machine, id),
                Kind::Cm => self.rdma.close_cm(&mut self.machine, id),
                Kind::Signals => drop(self.machine.signal_readers.remove(&id)),
                Kind::Random => {}
            }
        }
        self.machine.wake_waiters(host);
        self.machine.wake_sharers(host);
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
