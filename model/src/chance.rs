//! The one door through which anything left to chance enters a run.

use serde::{Deserialize, Serialize};

/// A host, by its position in the scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u16);

impl HostId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// What a draw decides. Replay files hold these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Choice {
    /// The key of a host's random bytes.
    Entropy,
    /// A thread loses its CPU for a while, at a call.
    ThreadDelay,
    /// A thread is interrupted after this many posts and successful polls.
    Preemption,
    /// A TCP segment is late.
    TcpDelay,
    /// A TCP segment arrives in two parts, so a read may be short.
    TcpSplit,
}

/// Whom a draw is about. The [`Choice`] says what `object` numbers: a thread, a QP, a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entity {
    pub host: HostId,
    pub object: u32,
}

/// A source of decisions.
pub trait Chance {
    /// The next value below `bound` for this choice and entity. 0 is always the benign value.
    fn draw(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32;
}
