//! Who did something, and in which call.

use rdmasim_model::{HostId, SimTime, SpaceId};

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u32);

impl ProcessId {
    pub fn space(self) -> SpaceId {
        SpaceId(self.0)
    }
}

/// Never reused within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

/// One call of one run. Sites compare in program order, and even a post that was only logged has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// Counts the turns of all threads together, from 1.
    pub turn: u64,
    /// How many bytes the turn had logged before the call.
    pub logged: u32,
    pub kind: SiteKind,
    pub host: HostId,
    pub process: ProcessId,
    pub thread: ThreadId,
    /// When the turn began.
    pub at: SimTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiteKind {
    /// The call changes a mapping, and the turn goes on.
    Remapping,
    /// Stores to a queue that the program drives itself. `logged` only tells these apart.
    Ring,
    Logged,
    EndOfTurn,
}

impl Site {
    /// Stands before the first turn.
    pub const START: Self = Self {
        turn: 0,
        logged: 0,
        kind: SiteKind::EndOfTurn,
        host: HostId(0),
        process: ProcessId(0),
        thread: ThreadId(0),
        at: SimTime::ZERO,
    };

    /// Another call of the same turn.
    pub fn within_turn(self, kind: SiteKind, logged: usize) -> Self {
        Self { kind, logged: logged as u32, ..self }
    }
}
