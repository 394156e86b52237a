//! Guest threads. All but one are stopped in a call at any moment.

use std::ops::{Index, IndexMut};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rdmasim_model::{Entity, HostId, SimTime, Ticket};
use rustix::io::Errno;

use super::cpu_time::CpuTime;
use super::schedule::{CallHistory, CallsInVain, PollHistory, Polling, Standing};
use super::wait::Wait;
use super::{Kernel, ThreadSettings};
use crate::event::{Call, ProcessId, Site, ThreadId};
use crate::sys::{GuestMemory, Notification};

/// In bytes.
pub const LONGEST_NAME: usize = 15;

#[derive(Clone)]
pub enum State {
    /// It runs, or its call is being served.
    Active,
    /// Its call is served at its next turn.
    Calling(Call),
    Blocked(Call, Wait),
    /// It gets this result at its next turn.
    Answered(Call, i64),
    /// As `Answered`, but its turn comes early if anything happens on its host.
    Idle(Call, i64),
    Gone,
}

/// A look in vain at descriptors on which a new connection would show.
#[derive(Clone, Copy)]
pub struct Look {
    pub at: SimTime,
    /// Whether nothing else could show there.
    pub is_for_connection: bool,
}

#[derive(Clone)]
pub struct Thread {
    pub host: HostId,
    pub process: ProcessId,
    /// The id that guests see.
    pub tid: i32,
    pub real_tid: i32,
    /// Its place among the threads that its host has had, from 0.
    pub ordinal: u32,
    /// What the guest has named it.
    pub name: Option<Vec<u8>>,
    pub state: State,
    pub settings: ThreadSettings,
    pub(super) cpu_time: CpuTime,
    /// How often it has blocked.
    pub sleeps: u64,
    pub(super) turn: Option<Ticket>,
    /// The word to clear and wake when it ends, or 0.
    pub clear_on_exit: u64,
    /// The word that frees its signal stack for another thread, or 0.
    pub(super) stack_lease: u64,
    /// Whether a signal's handler will run as soon as its call returns.
    pub signalled: bool,
    pub(super) polling: Polling,
    pub(super) standing: Standing,
    pub last_look: Option<Look>,
    /// The site of the call that it is in, or makes next.
    pub site: Site,
    /// What it has just created, until its call registers that.
    pub(super) child: Option<Notification>,
    pub(super) poll_history: PollHistory,
    pub(super) call_history: CallHistory,
    pub(super) calls_in_vain: CallsInVain,
    /// How many of its last turns in a row ended by preemption.
    pub(super) preemptions: u64,
    /// The file of its blocked call, if that has no descriptor: another thread has closed it since,
    /// or it is being opened.
    pub held_file: Option<Rc<OwnedFd>>,
    /// Whether an experiment has stopped it for good.
    pub is_frozen: bool,
}

impl Thread {
    pub fn entity(&self) -> Entity {
        Entity { host: self.host, object: self.ordinal }
    }

    /// The call that it is stopped in, unless that is being served.
    pub fn call(&self) -> Option<&Call> {
        match &self.state {
            State::Calling(call)
            | State::Blocked(call, _)
            | State::Answered(call, _)
            | State::Idle(call, _) => Some(call),
            State::Active | State::Gone => None,
        }
    }

    /// It is now a thread of a copy of its process, and has made its call again as `again`.
    pub(super) fn rebind(&mut self, memory: GuestMemory, again: &Notification) {
        self.real_tid = again.real_tid;
        if let State::Calling(call)
        | State::Blocked(call, _)
        | State::Answered(call, _)
        | State::Idle(call, _) = &mut self.state
        {
            (call.memory, call.notification) = (memory, again.id);
        }
    }

    /// Whether it waits or polls, and nothing has come for it.
    pub fn is_at_rest(&self, now: SimTime) -> bool {
        match self.state {
            State::Blocked(..) => self.turn.is_none_or(|turn| turn.at > now),
            State::Idle(..) => !self.polling.was_notified(),
            _ => false,
        }
    }

    /// Whether it has found a CQ empty again and again, and waits for that to change.
    pub fn polls_a_queue(&self) -> bool {
        matches!(self.state, State::Idle(..)) && self.poll_history.site() != 0
    }

    pub fn has_turn_coming(&self) -> bool {
        self.turn.is_some() && !self.is_frozen
    }

    pub fn waits_with_no_timeout(&self) -> bool {
        matches!(self.state, State::Blocked(..)) && self.turn.is_none()
    }
}

#[derive(Clone, Default)]
pub(super) struct Threads(Vec<Thread>);

impl Threads {
    pub fn add(&mut self, thread: Thread) -> ThreadId {
        self.0.push(thread);
        ThreadId(self.0.len() as u32 - 1)
    }
}

impl Index<ThreadId> for Threads {
    type Output = Thread;

    fn index(&self, id: ThreadId) -> &Thread {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<ThreadId> for Threads {
    fn index_mut(&mut self, id: ThreadId) -> &mut Thread {
        &mut self.0[id.0 as usize]
    }
}

impl Kernel<'_> {
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id]
    }

    /// The threads of all hosts that have not ended.
    pub fn live_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.hosts.iter().flat_map(|host| &host.threads).copied()
    }

    pub fn threads_of(&self, process: ProcessId) -> Vec<ThreadId> {
        let host = self.host(self.processes[process].host);
        host.threads.iter().copied().filter(|&id| self.threads[id].process == process).collect()
    }

    pub fn thread_with_id(&self, host: HostId, tid: i32) -> Result<ThreadId, Errno> {
        self.hosts[host.index()]
            .threads
            .iter()
            .copied()
            .find(|&id| self.threads[id].tid == tid)
            .ok_or(Errno::SRCH)
    }

    /// As in "host1's main thread" or "host1's thread 2 (worker)".
    pub fn describe(&self, id: ThreadId) -> String {
        let thread = &self.threads[id];
        let process = &self.processes[thread.process];
        let mut text = format!("{}'s ", self.host_name(thread.host));
        text += &if thread.tid == process.pid {
            "main thread".into()
        } else {
            format!("thread {}", thread.ordinal)
        };
        if let Some(name) = thread.name.as_ref().filter(|it| !it.is_empty()) {
            text += &format!(" ({})", name.escape_ascii());
        }
        if !process.is_first {
            text += &format!(" of process {}", process.pid);
        }
        text
    }

    pub fn name_thread(&mut self, id: ThreadId, mut name: Vec<u8>) {
        name.truncate(LONGEST_NAME);
        self.threads[id].name = Some(name);
    }

    pub fn set_clear_on_exit(&mut self, id: ThreadId, word: u64) {
        self.threads[id].clear_on_exit = word;
    }

    pub fn note_look(&mut self, id: ThreadId, is_for_connection: bool) {
        self.threads[id].last_look = Some(Look { at: self.now, is_for_connection });
    }
}
