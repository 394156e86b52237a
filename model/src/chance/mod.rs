//! The one door through which anything left to chance enters a run.

mod delays;
mod junk;
mod late_part;
mod words;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use junk::Junk;
pub(crate) use late_part::LatePart;

use crate::HostId;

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

    /// An RC message is overtaken by the next.
    Reorder,
    /// A port stops sending for a while, as after a pause frame.
    PortPause,
    /// A completion event or an asynchronous event reaches the program late.
    EventDelay,
    /// Every call of a host takes longer.
    SlowHost,
    /// All threads of a host stop for a while.
    HostPause,
    /// The priority with which a thread starts.
    Priority,
    /// A thread's priority drops below all others on its host.
    Demotion,

    // Harsh faults that strike a host as it makes a call (object 0), or as its QP sends.
    /// A port goes down, and up again.
    LinkFlap,
    /// As `LinkFlap`, and the port's IPv4 GID comes back at another index.
    GidChange,
    /// A host is cut off, with its port still up.
    Partition,
    /// What a host sends is lost, and it still receives.
    OneWayPartition,
    /// A host stops for good, and tells nobody.
    HostCrash,
    /// A host crashes, and later its program starts again.
    HostRestart,
    /// A QP enters ERR.
    QpError,
    /// A NIC fails, and its calls fail until it has recovered.
    DeviceFatal,
    /// A host's next post is refused.
    PostFailure,

    // Harsh faults that befall one call, message or connection.
    /// A verbs or rdma_cm call fails.
    CallFailure,
    /// A UC or UD packet is lost.
    DatagramLoss,
    /// A UD message is held up, and later ones pass it.
    DatagramDelay,
    /// A UC or UD message is held up until its QP number has another owner.
    StaleDatagram,
    /// An ACK is lost, and a peer that has gone by the retry does not repeat it.
    LastAckLoss,
    /// An rdma_cm or TCP connection is refused.
    ConnectReject,
    /// An rdma_cm or TCP connection gets no answer.
    ConnectTimeout,
    /// rdma_cm fails to resolve an address or a route.
    ResolveFailure,
}

impl Choice {
    /// Whether a seed should make at most a few in a hundred of these draws non-zero.
    /// No rate breaks a correct program, but each costs a millisecond and a retransmission.
    pub fn is_rare(self) -> bool {
        use Choice::{AckLoss, Duplicate, HostPause, PortPause, Reorder, RequestLoss};
        matches!(self, RequestLoss | AckLoss | Duplicate | Reorder | PortPause | HostPause)
    }

    /// Otherwise it only shapes a run, or says what is checked.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Entropy | Self::ErrorJunk | Self::Watch)
    }

    /// Whether a draw that is not 0 may yet change nothing.
    pub fn may_fizzle(self) -> bool {
        matches!(self, Self::Preemption | Self::Priority) || self.is_harsh() && self.strikes_host()
    }

    /// Whether a healthy cluster never does this.
    pub fn is_harsh(self) -> bool {
        (Self::LinkFlap..=Self::ResolveFailure).contains(&self)
    }

    /// Whether it happens to a host as a whole, and needs no message or call to befall.
    pub fn strikes_host(self) -> bool {
        matches!(self, Self::SlowHost | Self::HostPause)
            || (Self::LinkFlap..=Self::PostFailure).contains(&self)
    }
}

/// `Choice::LinkJitter` takes a link's jitter in so many shares.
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

    /// Draws a choice that is about time.
    fn delay(&mut self, choice: Choice, entity: Entity) -> Duration {
        choice.delay(self.draw(choice, entity, choice.levels()))
    }

    /// Whether a harsh fault happens, and for how long if it lasts. A source that is not asked
    /// for harsh faults makes no draw here.
    fn harm(&mut self, _choice: Choice, _entity: Entity) -> Option<Duration> {
        None
    }
}
