//! Guest threads. All but one are stopped in a call at any moment.

use std::ops::{Index, IndexMut};
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rdmasim_model::{Entity, HostId, SimTime, Ticket};

use super::call::{Call, Wait};
use super::processes::ProcessId;
use crate::supervisor::schedule::pace::Polling;
use crate::supervisor::schedule::patience::Patience;
use crate::supervisor::schedule::priorities::Standing;
use crate::supervisor::schedule::replies::Replies;
use crate::supervisor::spin::Spin;
use crate::supervisor::sys::Notification;
use crate::supervisor::verdict::questions::Site;

/// In bytes.
pub const LONGEST_NAME: usize = 15;

/// Never reused within a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(u32);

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

pub struct Thread {
    pub host: HostId,
    pub process: ProcessId,
    /// The id that guests see.
    pub tid: i32,
    pub real_tid: i32,
    /// Its place among the threads that its host has had, from 0.
    pub ordinal: u32,
    /// Empty unless the guest has named it.
    pub name: Vec<u8>,
    pub state: State,
    pub turn: Option<Ticket>,
    /// The word to clear and wake when it ends, or 0.
    pub clear_on_exit: u64,
    /// The word that frees its signal stack for another thread, or 0.
    pub stack_lease: u64,
    /// Whether a signal's handler will run as soon as its call returns.
    pub signalled: bool,
    pub polling: Polling,
    pub standing: Standing,
    pub last_look: Option<Look>,
    /// Of the call that it is in, or makes next.
    pub site: Site,
    /// What it has just created, until its call registers that.
    pub child: Option<Notification>,
    pub patience: Patience,
    pub replies: Replies,
    /// How many of its last turns in a row ended by preemption.
    pub preemptions: u64,
    /// The file of its blocked call, if that has no descriptor: another thread has closed it since,
    /// or it is being opened.
    pub held_file: Option<Rc<OwnedFd>>,
    /// Set from when it is parked in a loop until it runs again.
    pub spin: Option<Spin>,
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

    pub fn waits_with_no_timeout(&self) -> bool {
        matches!(self.state, State::Blocked(..)) && self.turn.is_none()
    }
}

#[derive(Default)]
pub struct Threads(Vec<Thread>);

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
