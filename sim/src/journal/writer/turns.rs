//! Following threads through their turns, so that each event knows the call that it came from.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rdmasim_model::Choice;
use rdmasim_replay::Draw;
use rdmasim_replay::journal::{Lane, StackId, What};

use super::{Actor, JournalWriter, lane};
use crate::abi::{FIRST_VERBS_CALL, op};
use crate::event::{Call, Site, SiteKind, ThreadId};
use crate::kernel::{Kernel, State};
use crate::sys::{Notification, Registers, Request};

#[derive(Default)]
pub(super) struct Turns {
    /// Where each thread is stopped.
    stopped_at: BTreeMap<ThreadId, StackId>,
    /// What the running thread has done without ending its turn, until its log is taken in.
    passings: VecDeque<Passing>,
    /// The marks that have been taken in.
    passed: Vec<Mark>,
    /// The draws that may preempt the running thread.
    pub(super) preemptions: Vec<Draw>,
    /// Where it has posted the entries of direct queues.
    rung: BTreeMap<Site, StackId>,
}

struct Passing {
    /// How long the log was then.
    offset: usize,
    stack: Option<StackId>,
    deed: Deed,
}

enum Deed {
    /// It logs a record, from this address.
    Logs(u64),
    Unmaps(Range<u64>, Site),
    Touches {
        addr: u64,
        is_store: bool,
    },
}

/// A post or a poll, for gdb to stop at.
#[derive(Clone, Copy)]
pub struct Mark {
    pub events_before: u64,
    pub address: u64,
}

/// Whether the call can lead to an event, and if so, whether only to a wait.
fn tells(request: Request) -> Option<Tells> {
    use syscalls::Sysno::*;
    match request {
        Request::System(
            read | readv | write | writev | close | connect | accept | accept4 | shutdown | sendto
            | sendmsg | sendmmsg | sendfile | recvfrom | recvmsg | recvmmsg | exit_group,
        ) => Some(Tells::Deed),
        Request::System(
            poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2 | futex
            | nanosleep | clock_nanosleep | wait4 | waitid,
        ) => Some(Tells::Wait),
        Request::System(sched_yield) | Request::Library(op::IDLE) => Some(Tells::Poll),
        Request::Library(FIRST_VERBS_CALL.. | op::SPAWNED) => Some(Tells::Deed),
        _ => None,
    }
}

enum Tells {
    Deed,
    Wait,
    Poll,
}

impl JournalWriter {
    /// The run has had so many `work_requests`.
    pub fn begin_turn(&mut self, kernel: &mut Kernel<'_>, id: ThreadId, work_requests: u64) {
        if self.stretches.advance(work_requests) {
            self.writer.mark_gap();
        }
        self.stacks.follow(kernel, self.stretches.is_open());
        let (thread, stack) = (kernel.thread(id), self.turns.stopped_at.get(&id).copied());
        let mut actor = Actor { lane: lane(kernel, id), stack, site: Some(thread.site) };
        if let State::Calling(Call {
            request: Request::Library(op::TOUCHED),
            args: [addr, registers, is_store, ..],
            memory,
            ..
        }) = thread.state
            && let Ok(registers) = memory.read(registers)
        {
            actor.stack = self.stacks.at(kernel, id, &registers);
            self.write(kernel.now(), actor, What::Touched { addr, is_store: is_store != 0 }, None);
        }

        self.acting = Some(actor);
    }

    pub fn end_turn(&mut self, kernel: &Kernel<'_>, id: ThreadId) {
        if let (State::Idle(..), Some(actor)) = (&kernel.thread(id).state, self.acting) {
            self.note_wait(kernel.now(), actor, What::Polling);
        }
        self.acting = None;
        self.turns.passings.clear();
        self.turns.preemptions.clear();
        self.turns.rung.clear();
    }

    /// A draw has ended the running thread's turn in `call`. Only now does it have a place.
    pub fn note_preemption(&mut self, kernel: &Kernel<'_>, call: &Call, choice: Choice) {
        let draw = self.turns.preemptions.iter().find(|draw| draw.choice == choice);
        if let (Some(&draw), Ok(registers)) = (draw, call.memory.read(call.args[0])) {
            if self.stretches.open_for_choice() {
                self.writer.mark_gap();
            }
            let stack = self.stacks.at(kernel, call.thread, &registers);
            let actor = Actor { lane: lane(kernel, call.thread), stack, site: None };
            self.write(kernel.now(), actor, What::Chose(draw), None);
        }
    }

    /// The event has the stack of the call that created the thread.
    pub(super) fn note_birth(&mut self, kernel: &Kernel<'_>, id: ThreadId) {
        self.writer.note_process(lane(kernel, id), kernel.process(kernel.thread(id).process).pid);
        let creator = self.actor_on(kernel.thread(id).host);
        let cause =
            self.writer.latest_on(creator.lane).filter(|it| matches!(it.lane, Lane::Thread(..)));
        let actor = Actor { lane: lane(kernel, id), stack: creator.stack, site: None };

        self.write(kernel.now(), actor, What::Started, cause.map(|event| event.id));
    }

    /// The running thread is about to log a record. See [`op::MARK`].
    pub fn note_mark(&mut self, kernel: &Kernel<'_>, [offset, rip, rsp, rbp, rbx, _]: [u64; 6]) {
        let stack = self.stacks.at(
            kernel,
            kernel.turn().thread,
            &Registers::for_unwinding(rip, rsp, rbp, rbx),
        );
        self.turns.passings.push_back(Passing {
            offset: offset as usize,
            stack,
            deed: Deed::Logs(rip),
        });
    }

    /// The running thread waits in `call` at a trapped access, and its log is `offset` long.
    pub fn note_touch(&mut self, kernel: &Kernel<'_>, call: &Call, offset: usize) {
        let [addr, registers, is_store, ..] = call.args;
        let stack = call
            .memory
            .read(registers)
            .ok()
            .and_then(|it| self.stacks.at(kernel, call.thread, &it));
        let deed = Deed::Touches { addr, is_store: is_store != 0 };
        self.turns.passings.push_back(Passing { offset, stack, deed });
    }

    /// The running thread waits in `call` to give up these pages.
    pub fn note_unmapping(
        &mut self,
        kernel: &mut Kernel<'_>,
        pages: &Range<u64>,
        call: &mut Notification,
    ) {
        let site = kernel.site();
        if !kernel.process(site.process).loading {
            let (offset, stack) =
                (site.logged as usize, self.stacks.of_call(kernel, site.thread, call));
            self.turns.passings.push_back(Passing {
                offset,
                stack,
                deed: Deed::Unmaps(pages.clone(), site),
            });
        }
    }

    /// The record at this offset of the running thread's log is about to be taken in.
    pub(super) fn note_record(&mut self, kernel: &Kernel<'_>, offset: usize) {
        let Some(mut actor) = self.acting else { return };
        while self.turns.passings.front().is_some_and(|first| first.offset <= offset)
            && let Some(Passing { stack, deed, .. }) = self.turns.passings.pop_front()
        {
            match deed {
                Deed::Logs(address) => {
                    self.turns
                        .passed
                        .push(Mark { events_before: self.writer.so_far().count(), address });
                    actor.stack = stack;
                }
                Deed::Touches { addr, is_store } => {
                    let actor = Actor { stack, site: None, ..actor };
                    self.write(kernel.now(), actor, What::Touched { addr, is_store }, None);
                }
                Deed::Unmaps(pages, site) => {
                    self.write(
                        kernel.now(),
                        Actor { stack, site: Some(site), ..actor },
                        What::Unmapped(pages),
                        None,
                    );
                }
            }
        }
        self.acting = Some(Actor {
            site: Some(kernel.turn().within_turn(SiteKind::Logged, offset)),
            ..actor
        });
    }

    /// Even in a gap, where none are taken.
    pub fn wants_stacks(&self) -> bool {
        self.stacks.are_wanted()
    }

    /// The running thread rings the doorbell for the entries that will have these sites.
    pub fn note_doorbell(&mut self, kernel: &Kernel<'_>, sites: &[Site], registers: &Registers) {
        if let Some(stack) = self.stacks.at(kernel, kernel.turn().thread, registers) {
            self.turns.rung.extend(sites.iter().map(|&site| (site, stack)));
        }
    }

    /// What the running thread did to a ring has a stack only if it rang a doorbell for that.
    pub(super) fn note_ring(&mut self, kernel: &Kernel<'_>) {
        if let Some(actor) = &mut self.acting {
            (actor.stack, actor.site) =
                (self.turns.rung.remove(&kernel.site()), Some(kernel.site()));
        }
    }

    /// How many events there have been, and the marks that were taken in since the last time.
    pub fn take_progress(&mut self) -> (u64, Vec<Mark>) {
        (self.writer.so_far().count(), std::mem::take(&mut self.turns.passed))
    }

    /// The running thread has stopped in `call`, which it may be made to make anew.
    pub fn note_call(&mut self, kernel: &mut Kernel<'_>, call: &mut Notification) {
        let Site { thread, process, .. } = kernel.turn();
        self.note_record(kernel, usize::MAX);
        if kernel.process(process).executing {
            self.stacks.forget_layout(process);
        }
        let is_telling = match tells(Request::decode(call).0) {
            Some(Tells::Wait) => !self.waits.is_long(lane(kernel, thread)),
            Some(Tells::Poll) => !self.waits.is_polling(lane(kernel, thread)),
            other => other.is_some(),
        };
        let stack = is_telling.then(|| self.stacks.of_call(kernel, thread, call));
        self.turns.stopped_at.remove(&thread);
        self.turns.stopped_at.extend(stack.flatten().map(|stack| (thread, stack)));
    }
}
