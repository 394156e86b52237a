//! The one stream of events. The kernel, the network and the NICs emit them; checks, the journal and
//! the fault injector only read them.
//!
//! The engine hands events on before the clock or the current [`Site`] changes, so an event carries
//! neither. Those marked "detail" are emitted only in a run that keeps a journal.

mod call;
mod memory;
mod request;
mod site;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use rdmasim_model::{
    AsyncEvent, AsyncEventKind, Completion, CqId, HostBytes, HostId, KeyFault, NicLimits, Note,
    Overtaking, QpAttrMask, QpId, QpState, RequestId, Rkey, SimTime, StuckQp, UnplacedWrite,
    WorkQueue, cm,
};
use rdmasim_replay::Draw;
use rdmasim_replay::journal::Segment;
use rustix::io::Errno;
use smallvec::SmallVec;
use syscalls::Sysno;

use crate::abi::{Verb, wire};
use crate::sys::{Ending, Stream};
pub use call::{Call, Lack};
pub use memory::{Dma, Fate, Loss, Region, Span, TornPart, TornResult};
pub use request::{Capacities, PostFault, Queue, WorkRequest};
pub use site::{ProcessId, Site, SiteKind, ThreadId};

pub enum Event {
    // From the kernel and the engine.
    /// Detail: a draw that was not 0.
    Drew(Draw),
    /// The call is about to be served, or served again.
    Serving(Call),
    /// Detail: the call blocks. `what` follows "waits".
    Blocked {
        host: HostId,
        what: String,
        until: Option<SimTime>,
    },
    /// Detail: the running thread ends the wait of another.
    Woke(ThreadId),
    /// The thread is about to return from its call, and run.
    Resuming(ThreadId),
    /// The running thread has stopped, and its log has yet to be taken in.
    Stopped,

    /// Detail.
    ThreadStarted(ThreadId),
    /// Detail.
    ProcessEnded(ProcessId, Ending),
    /// Detail.
    Printed {
        host: HostId,
        stream: Stream,
        bytes: Vec<u8>,
    },
    /// An instrumented process has left its edge counters so.
    Edges {
        host: HostId,
        program: PathBuf,
        counters: Vec<u8>,
    },
    /// A timer of the guest's own has expired.
    TimerExpired(HostId),
    /// A harsh fault has struck. `what` is a phrase.
    Harmed {
        host: HostId,
        what: String,
    },
    /// The host has given up, or was stopped. `how` is a sentence.
    GaveUp {
        host: HostId,
        how: String,
    },
    /// A host has died of SIGPIPE after a harsh fault.
    BrokenPipe,
    /// The run has failed. No other event follows for the checks.
    Failed {
        is_stall: bool,
    },

    // From the network.
    /// The number pairs a segment's two events.
    SegmentSent(u64, Segment),
    SegmentArrived(u64, Segment),
    /// Detail.
    SocketRead {
        host: HostId,
        socket: u32,
        length: u64,
    },
    /// Something has come for a socket: data or a connection, or else a change of its state.
    SocketNotified {
        host: HostId,
        is_delivery: bool,
    },
    ConnectFailed(HostId),
    /// The caller is told that its connection to a crashed host has ended, though it has no keepalives.
    KeepaliveAssumed {
        peer: HostId,
    },

    // From the NICs: calls.
    /// A step of the model, and its time if that is not now. Only if a journal or a check has asked.
    Model(Option<SimTime>, Box<Note>),
    /// Detail: the record at this offset of the running thread's log is about to be taken in.
    LogRecord(usize),
    /// Detail: what the running thread did to a ring is about to be taken in, at a site of its own.
    RingUsed,
    /// The completion of this send is now in a ring, where the program can poll it unseen (DV-3).
    SendInRing {
        host: HostId,
        request: RequestId,
        has_failed: bool,
    },
    /// Detail.
    CmCallSucceeded {
        host: HostId,
        call: &'static str,
    },
    /// Detail: a verbs call.
    CallSucceeded {
        host: HostId,
        call: &'static str,
    },
    /// `handle` is that of the object which the call was given, if that may be gone.
    CallRefused {
        host: HostId,
        call: &'static str,
        errno: Errno,
        reason: String,
        handle: Option<u64>,
    },
    /// A call on the data path had returned before it turned out to be wrong.
    CallIgnored {
        host: HostId,
        call: &'static str,
        reason: String,
        handle: u64,
    },
    FeatureLacking {
        host: HostId,
        feature: String,
        lack: Lack,
    },
    /// Programs try such a feature of Linux, and mostly do without it.
    KernelLacking {
        host: HostId,
        feature: String,
    },
    /// A process has looked in `/proc` or `/sys` for what Linux may have there.
    FileLacking {
        host: HostId,
        path: String,
    },
    /// A process has read how much memory one uses.
    MemoryFiguresRead,
    /// A call has succeeded, and what it asks for has no effect.
    WishIgnored {
        host: HostId,
        feature: String,
    },

    // From the NICs: objects.
    Created {
        host: HostId,
        verb: Verb,
        queue: Queue,
        asked: Capacities,
    },
    CreateRefused {
        verb: Verb,
        asked: Capacities,
        limits: NicLimits,
        reason: String,
    },
    /// The program has queried or resized the queue.
    CapacitiesRead(Queue),
    QpModified {
        host: HostId,
        qp: QpId,
        attr: Box<wire::QpAttr>,
        mask: QpAttrMask,
        state: QpState,
    },
    ModifyRefused {
        attr: Box<wire::QpAttr>,
        mask: QpAttrMask,
        limits: NicLimits,
        reason: String,
    },
    /// A destroy call waits, since fetched less acknowledged `events` make `unacked`.
    DestroyWaits {
        host: HostId,
        verb: Verb,
        handle: u64,
        unacked: i32,
        events: &'static str,
    },
    /// The object is still in use, so that its destroy call returns EBUSY.
    DestroyRefused {
        host: HostId,
        verb: Verb,
        handle: u64,
        reason: String,
    },
    /// The destroy call of a CQ, QP, SRQ, PD, region or channel has succeeded.
    Destroyed {
        host: HostId,
        verb: Verb,
        handle: u64,
    },

    AhDestroyed {
        host: HostId,
        handle: u64,
    },
    Registered(Rkey),
    Deregistered(Region),
    /// MR-5: a NIC has reached a page that its process had given up.
    OldPageReached(Box<OldPageAccess>),

    // From the NICs: work.
    /// The queue now holds `depth` requests, of which this is the last.
    Posted {
        queue: WorkQueue,
        request: WorkRequest,
        depth: usize,
    },
    PostRefused(Box<RefusedPost>),
    /// An alteration has kept a post from the NIC, and has stopped its thread for good.
    Withheld,
    /// The queue has lost its requests, with no completion.
    Dropped {
        host: HostId,
        queue: WorkQueue,
    },
    /// Completions have become visible, so that the CQ holds `held`.
    CqFilled {
        cq: CqId,
        held: usize,
    },
    /// An error other than a flush has become visible. There is no `queue` once its QP is gone.
    RequestFailed {
        queue: Option<WorkQueue>,
        completion: Completion,
    },
    /// CQ-3: the first completion that a CQ had no room for.
    CqOverrun {
        depth: u32,
        queue: WorkQueue,
        lost: Completion,
    },
    /// ERR-23: a message went to the part of a receive SGE that lies inside its region.
    Overhang {
        request: RequestId,
        fault: KeyFault,
    },
    /// RC-11: the request's QP has spent one more second in RNR waits, and so `total`.
    RnrWaited {
        request: RequestId,
        total: Duration,
        timer: Duration,
    },
    /// `result` is where the READ that was passed will put the bytes in question.
    Overtaken {
        overtaking: Box<Overtaking>,
        result: Option<HostBytes>,
    },
    Torn(RequestId, Box<TornResult>),
    Dma(Dma),
    /// A thread of the host is about to run while these WRITEs are on their way to memory.
    /// `was_written` says whether a NIC has written that memory since the host last ran.
    Unplaced {
        host: HostId,
        writes: Vec<UnplacedWrite>,
        was_written: bool,
    },
    /// The program has polled the CQ. A [`Self::Polled`] follows for each completion.
    CqPolled(CqId),
    /// The completion retires `retired`, oldest first. There is no `queue` once its QP is gone.
    Polled {
        host: HostId,
        queue: Option<WorkQueue>,
        completion: Completion,
        is_reliable: bool,
        retired: SmallVec<[WorkRequest; 1]>,
    },
    /// A poll of a CQ that has no lock has begun before the last one ended.
    PolledConcurrently,
    /// The heap has got these bytes back, and they may be registered.
    Freed(Range<u64>),

    /// The run has not passed, and the work of this QP cannot finish.
    Stuck(Box<StuckQp>),

    // From the NICs: events.
    /// The CQ held `found` completions, which may have raised its event at once.
    Armed {
        cq: CqId,
        is_solicited_only: bool,
        found: usize,
        fired_at_once: bool,
    },
    CqEventFetched {
        host: HostId,
        handle: u64,
        cq: CqId,
        could_block: bool,
    },
    AsyncEventRaised {
        host: HostId,
        event: Box<AsyncEvent>,
    },
    AsyncEventFetched {
        host: HostId,
        handle: u64,
        kind: AsyncEventKind,
    },
    /// Fetched less acknowledged `events` now make `unacked`.
    Acknowledged {
        host: HostId,
        handle: u64,
        call: &'static str,
        unacked: i32,
        events: &'static str,
    },
    CmEventFetched(Box<cm::Event>),
    /// After this call, librdmacm waits until an id's events are acknowledged.
    CmReleased(&'static str),
}

impl Event {
    /// Of a [`Self::Unplaced`], the WRITEs that the host may take for placed: either the requester
    /// may have passed the news on, or later bytes have overtaken them.
    #[inline]
    pub fn overdue_writes(&self) -> impl Iterator<Item = &UnplacedWrite> {
        let (writes, was_written) = match self {
            Self::Unplaced { writes, was_written, .. } => (&writes[..], *was_written),
            _ => (&[][..], false),
        };
        writes.iter().filter(move |write| write.retired || was_written)
    }
}

pub struct RefusedPost {
    pub call: &'static str,
    pub queue: WorkQueue,
    pub request: WorkRequest,
    pub fault: PostFault,
    pub reason: String,
    /// How many requests before it in its list were accepted.
    pub accepted: usize,
}

pub struct OldPageAccess {
    pub address: u64,
    pub region: Region,
    pub registered: Site,
    /// The call that took the page away.
    pub lost: (Sysno, Site),
}
