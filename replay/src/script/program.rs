//! A script with its names resolved.

use std::time::Duration;

use rdmasim_model::{HostId, NicId, Opcode, SendFlags, Topology};

use super::file::{Connection, Goal};

pub(super) const WORD: u32 = 8;
pub(super) const MAX_INLINE_BYTES: u32 = 60;
pub(super) const MAX_STEPS: usize = 256;

/// What is observed of each host without asking, as `host.status` and so on.
pub(super) const BUILT_IN: [&str; 5] = ["status", "errors", "misordered", "refused", "hung"];

/// No other name has a dot.
pub(super) fn is_built_in(name: &str) -> bool {
    name.contains('.')
}

#[derive(Default)]
pub(super) struct Program {
    pub topology: Topology,
    pub variables: Vec<Variable>,
    /// The two ends of a connection are neighbours: the peer of `n` is `n ^ 1`.
    pub ends: Vec<End>,
    pub threads: Vec<Thread>,
}

/// It has cache lines and a memory region of its own.
pub(super) struct Variable {
    pub host: HostId,
    pub addr: u64,
    pub bytes: u32,
    pub value: u64,
    pub relaxed: bool,
}

/// A variable, or one word of it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub variable: usize,
    pub addr: u64,
    pub bytes: u32,
}

pub(super) struct End {
    pub nic: NicId,
    pub settings: Connection,
    pub ready: bool,
    /// The receives that are posted before the threads start.
    pub receives: Vec<Place>,
}

pub(super) struct Thread {
    pub host: HostId,
    pub steps: Vec<Action>,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub opcode: Opcode,
    pub flags: SendFlags,
    pub local: Place,
    pub remote: Option<Place>,
    pub compare_add: u64,
    pub swap: u64,
}

pub(super) enum Action {
    /// On the end with this index.
    Verb(usize, Verb),
    Deregister(usize),
    Load(Place, String),
    Store(Place, u64),
    LockedAdd(Place, u64),
    Spin(Place),
    TcpSend(HostId),
    TcpReceive(HostId),
    Sleep(Duration),
}

pub(super) enum Verb {
    Post(Request),
    PostReceive(Place),
    WaitSends,
    WaitReceive,
    PollReceive(String),
    Arm,
    WaitEvent,
    Modify(Goal),
}

impl Program {
    pub fn host_name(&self, host: HostId) -> &str {
        &self.topology.hosts[host.index()].name
    }
}
