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
    pub variables: Vec<Allocation>,
    /// The two ends of a connection are neighbours: the peer of `n` is `n ^ 1`.
    pub ends: Vec<End>,
    pub threads: Vec<Thread>,
}

/// It has cache lines and a memory region of its own.
pub(super) struct Allocation {
    pub host: HostId,
    pub addr: u64,
    pub bytes: u32,
    pub value: u64,
    pub relaxed: bool,
}

/// A variable, or one word of it.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub variable: usize,
    pub addr: u64,
    pub bytes: u32,
}

pub(super) struct End {
    pub nic: NicId,
    pub settings: Connection,
    pub ready: bool,
    /// The receives that are posted before the threads start.
    pub receives: Vec<Slice>,
}

pub(super) struct Thread {
    pub host: HostId,
    pub steps: Vec<Action>,
}

#[derive(Clone, Copy)]
pub(super) struct SendRequest {
    pub opcode: Opcode,
    pub flags: SendFlags,
    pub local: Slice,
    pub remote: Option<Slice>,
    pub compare_add: u64,
    pub swap: u64,
}

pub(super) enum Action {
    /// On the end with this index.
    Verb(usize, Verb),
    Deregister(usize),
    Load(Slice, String),
    Store(Slice, u64),
    LockedAdd(Slice, u64),
    Spin(Slice),
    TcpSend(HostId),
    TcpReceive(HostId),
    Sleep(Duration),
}

pub(super) enum Verb {
    Post(SendRequest),
    PostReceive(Slice),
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
