//! Following threads through their turns, so that each event knows the call that it came from.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use rdmasim_replay::journal::{Lane, StackId, What};

use super::Actor;
use crate::supervisor::os::call::{Call, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::registers::Registers;
use crate::supervisor::os::threads::{State, ThreadId};
use crate::supervisor::protocol::{FIRST_VERBS_CALL, MARKS_OFFSET, op};
use crate::supervisor::sys::Notification;
use crate::supervisor::verdict::questions::{Site, SiteKind};

#[derive(Default)]
pub(super) struct Turns {
    /// Where each thread is stopped.
    stopped_at: BTreeMap<ThreadId, StackId>,
    /// What the running thread has done without ending its turn, until its log is taken in.
    passings: VecDeque<Passing>,
    /// The marks that have been taken in.
    passed: Vec<Mark>,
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
}

/// A post or a poll, for gdb to stop at.
#[derive(Clone, Copy)]
pub struct Mark {
    pub events_before: u64,
    pub address: u64,
}

/// Whether the call can lead to an event.
fn is_telling(request: Request) -> bool {
    use syscalls::Sysno::*;
    match request {
        Request::System(
            read | readv | write | writev | close | connect | accept | accept4 | shutdown | sendto
            | sendmsg | sendmmsg | sendfile | recvfrom | recvmsg | recvmmsg | poll | ppoll | select
            | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2 | futex | nanosleep
            | clock_nanosleep | wait4 | waitid | exit_group,
        ) => true,
        Request::Library(op) => op >= FIRST_VERBS_CALL || op == op::SPAWNED,
        _ => false,
    }
}

impl Machine<'_> {
    pub(super) fn ask_for_marks(&mut self, are_wanted: bool) {
        for host in self.scenario.host_ids() {
            self.arena(host)[MARKS_OFFSET as usize] = are_wanted.into();
        }
    }

    /// A thread's turn begins, or with `None` has ended.
    #[inline]
    pub fn note_turn(&mut self, id: Option<ThreadId>) {
        if self.scribe.is_some() {
            self.note_draws();
            self.begin_acting(id);
        }
    }

    fn begin_acting(&mut self, id: Option<ThreadId>) -> Option<()> {
        let stack = id.and_then(|id| self.scribe.as_ref()?.turns.stopped_at.get(&id).copied());
        let actor =
            id.map(|id| Actor { lane: self.lane(id), stack, site: Some(self.threads[id].site) });
        let scribe = self.scribe.as_mut()?;
        scribe.acting = actor;
        scribe.turns.passings.clear();
        let State::Calling(Call { request: Request::Library(op::TOUCHED), args, memory, .. }) =
            self.threads[id?].state
        else {
            return None;
        };
        let [addr, registers, is_store, ..] = args;
        let actor = Actor { stack: self.stack_at(id?, &memory.read(registers).ok()?), ..actor? };
        self.scribe.as_mut()?.acting = Some(actor);
        self.write(actor, What::Touched { addr, is_store: is_store != 0 }, None).map(drop)
    }

    /// The thread is about to return from `call`.
    #[inline]
    pub fn note_return(&mut self, call: &Call) {
        let latest =
            self.scribe.as_ref().and_then(|it| it.writer.latest_on(self.lane(call.thread)));
        if latest.is_some_and(|event| matches!(event.what, What::Blocked(_))) {
            self.note(call.host, || What::Woken);
        }
    }

    /// The event has the stack of the call that created the thread.
    pub fn note_birth(&mut self, id: ThreadId) {
        let Some(scribe) = &self.scribe else { return };
        let creator = scribe.actor_on(self.threads[id].host);
        let cause =
            scribe.writer.latest_on(creator.lane).filter(|it| matches!(it.lane, Lane::Thread(..)));
        let actor = Actor { lane: self.lane(id), stack: creator.stack, site: None };
        self.write(actor, What::Started, cause.map(|event| event.id));
    }

    /// The running thread is about to log a record. See [`op::MARK`].
    pub fn note_mark(&mut self, id: ThreadId, [offset, rip, rsp, rbp, rbx, _]: [u64; 6]) {
        let stack = self.stack_at(id, &Registers::for_unwinding(rip, rsp, rbp, rbx));
        if let Some(scribe) = &mut self.scribe {
            scribe.turns.passings.push_back(Passing {
                offset: offset as usize,
                stack,
                deed: Deed::Logs(rip),
            });
        }
    }

    /// The running thread waits in `call` to give up these pages, with `offset` bytes in its log.
    #[inline]
    pub fn note_unmapping(
        &mut self,
        (site, offset): (Site, usize),
        pages: &Range<u64>,
        call: &mut Notification,
    ) {
        let is_loading = self.processes[self.threads[site.thread].process].loading;
        if self.scribe.is_some() && !is_loading {
            let stack = self.stack_of_call(site.thread, call);
            let passing = Passing { offset, stack, deed: Deed::Unmaps(pages.clone(), site) };
            if let Some(scribe) = &mut self.scribe {
                scribe.turns.passings.push_back(passing);
            }
        }
    }

    /// The record at this offset of the running thread's log is about to be taken in.
    #[inline]
    pub fn note_record(&mut self, offset: usize) {
        let Some(scribe) = &mut self.scribe else { return };
        let Some(mut actor) = scribe.acting else { return };
        while scribe.turns.passings.front().is_some_and(|first| first.offset <= offset)
            && let Some(Passing { stack, deed, .. }) = scribe.turns.passings.pop_front()
        {
            match deed {
                Deed::Logs(address) => {
                    let events_before = scribe.writer.so_far().count();
                    scribe.turns.passed.push(Mark { events_before, address });
                    actor.stack = stack;
                }
                Deed::Unmaps(pages, site) => {
                    let actor = Actor { stack, site: Some(site), ..actor };
                    scribe.write(self.now, actor, What::Unmapped(pages), None);
                }
            }
        }
        let site = Some(self.turn.within_turn(SiteKind::Logged, offset));
        scribe.acting = Some(Actor { site, ..actor });
    }

    /// How many events there have been, and the marks that were taken in since the last time.
    pub fn take_progress(&mut self) -> (u64, Vec<Mark>) {
        let Some(scribe) = &mut self.scribe else { return Default::default() };
        (scribe.writer.so_far().count(), std::mem::take(&mut scribe.turns.passed))
    }

    /// The running thread has stopped in `call`. Gives the same call, which may have been made anew.
    #[inline]
    pub fn note_call(&mut self, id: ThreadId, mut call: Notification) -> Notification {
        if self.scribe.is_some() {
            self.note_record(usize::MAX);
            let is_telling = is_telling(Request::decode(&call).0);
            self.forget_layout_at_exec(id);
            let stack = is_telling.then(|| self.stack_of_call(id, &mut call)).flatten();
            if let Some(scribe) = &mut self.scribe {
                scribe.turns.stopped_at.remove(&id);
                scribe.turns.stopped_at.extend(stack.map(|stack| (id, stack)));
            }
        }
        call
    }
}
