//! The one door through which anything left to chance enters a run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::junk::Junk;
use crate::late_part::LatePart;

/// A host, by its position in the scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// What the CPU does to a host's RDMA buffers is watched.
    Watch,

    // The model's choices. Their entity is a QP, by its number.
    /// The NIC starts a send request late, and so reads its buffer late.
    SourceDelay,
    /// A message takes a share of its link's jitter.
    LinkJitter,
    /// A message queues in the fabric.
    Congestion,
    /// An ACK or a response reaches the requester late.
    AckDelay,
    /// A completion becomes visible late.
    CompletionDelay,
    /// A message that the responder has accepted is placed in memory late.
    PlacementDelay,
    /// Only a part of a late message is late.
    PlacementPart,
    /// Unfenced requests do not wait for a READ or an atomic, and the READ is served late.
    Overtaking,
    /// A READ samples its two parts at different times.
    ReadSplit,
    /// Time passes between an atomic's load and its store.
    AtomicGap,
    /// Which junk a failed completion carries in its undefined fields.
    ErrorJunk,
    /// An RC message is lost, and sent again.
    RequestLoss,
    /// An ACK or an atomic's response is lost, and the request sent again.
    AckLoss,
    /// An RC message arrives twice.
    Duplicate,

    /// An rdma_cm message or lookup is late. Its entity is an id, by its number.
    CmDelay,
}

/// The delay, in microseconds, of each value of most choices that are about time.
const DELAYS: [u64; 8] = [0, 1, 2, 5, 15, 40, 100, 250];
/// Placement lags longest, so that news sent by any other route can beat it.
const PLACEMENT_DELAYS: [u64; 8] = [0, 1, 5, 20, 80, 250, 500, 1000];

impl Choice {
    /// Whether a seed should make at most a few in a hundred of these draws non-zero.
    /// No rate breaks a correct program, but each costs a millisecond and a retransmission.
    pub fn is_rare(self) -> bool {
        matches!(self, Self::RequestLoss | Self::AckLoss | Self::Duplicate)
    }

    /// What a non-zero value means, as a phrase.
    pub fn describe(self, value: u32) -> String {
        let late = self.delay(value).as_micros();
        match self {
            Self::Entropy => "the host's random bytes differ".into(),
            Self::ThreadDelay => "a thread loses its CPU for a while".into(),
            Self::Preemption => "a thread is interrupted between posts or polls".into(),
            Self::TcpDelay => "a TCP segment is late".into(),
            Self::TcpSplit => "a TCP segment arrives in two parts".into(),
            Self::Watch if value == 1 => "the targets of late WRITEs are watched".into(),
            Self::Watch => "posted buffers and the targets of late WRITEs are watched".into(),
            Self::SourceDelay => format!("the NIC starts a request {late} µs after its post"),
            Self::LinkJitter => format!("a message takes {value}/{JITTER_STEPS} of the jitter"),
            Self::Congestion => format!("a message queues for {late} µs in the fabric"),
            Self::AckDelay => format!("an ACK or a response is {late} µs late"),
            Self::CompletionDelay => format!("a completion becomes visible {late} µs late"),
            Self::PlacementDelay => format!("a message is placed {late} µs after it was accepted"),
            Self::PlacementPart => format!("what is late is {}", LatePart::from_draw(value)),
            Self::Overtaking => format!("later requests may pass a READ or atomic, by {late} µs"),
            Self::ReadSplit => format!("a READ samples {} last", LatePart::from_draw(value)),
            Self::AtomicGap => format!("an atomic stores {late} µs after it loads"),
            Self::ErrorJunk => format!("a failed completion carries {}", Junk::from_draw(value)),
            Self::RequestLoss => "a message is lost, and sent again".into(),
            Self::AckLoss => "an ACK is lost, and the request sent again".into(),
            Self::Duplicate => "a message arrives twice".into(),
            Self::CmDelay => format!("an rdma_cm message or lookup is {late} µs late"),
        }
    }

    /// The delay that a value of one of the model's choices stands for.
    pub(crate) fn delay(self, value: u32) -> Duration {
        let table = match self {
            Self::PlacementDelay => PLACEMENT_DELAYS,
            _ => DELAYS,
        };
        Duration::from_micros(table[value.min(DELAY_LEVELS - 1) as usize])
    }
}

pub(crate) const DELAY_LEVELS: u32 = DELAYS.len() as u32;
pub(crate) const JITTER_STEPS: u32 = 4;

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
