//! What a journal holds.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::{fmt, fs};

use rdmasim_model::{HostId, NicId, Note, QpId, RequestId, SimTime, StuckQp, Work, cm};

use crate::{Check, Draw};

/// An event's place in its run. The first has number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u64);

#[derive(Clone, Debug)]
pub struct Event {
    pub id: EventId,
    pub at: SimTime,
    pub lane: Lane,
    pub what: What,
    /// The earlier events that led to it, besides those of its own thread.
    pub causes: Vec<EventId>,
    pub stack: Option<StackId>,
}

/// Who acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// By its place among the threads that its host has had. The first main thread is 0.
    Thread(HostId, u32),
    /// The host's kernel, or chance at work on the host.
    Host(HostId),
    Nic(NicId),
    /// Where a packet is lost on its way from one host to another.
    Link(HostId, HostId),
}

#[derive(Clone, Debug)]
pub enum What {
    Rdma(Note),
    /// A thread begins. The stack is that of the call that created it.
    Started,
    /// A verbs call has succeeded. Posts and polls are notes instead.
    Called(&'static str),
    /// An rdma_cm call has succeeded.
    CmCalled(&'static str),
    Refused {
        call: Cow<'static, str>,
        error: String,
        reason: String,
    },
    /// A call on the data path had returned before it turned out to be wrong.
    Ignored {
        call: &'static str,
        reason: String,
    },
    CmEvent {
        kind: cm::EventKind,
        status: i32,
        cause: Option<String>,
    },
    SegmentSent(Segment),
    SegmentArrived(Segment),
    /// A thread takes this many bytes from a socket.
    SocketRead {
        socket: u32,
        length: u64,
    },
    /// The thread's next event ends the wait.
    Blocked {
        /// It follows "waits".
        what: String,
        until: Option<SimTime>,
    },
    /// A thread begins to poll in vain, or to watch the clock, until its next event.
    Polling,
    /// A wait has ended with no event of its own.
    Woken,
    /// A thread wakes the one with this number, on its own host.
    Wakes(u32),
    /// A load or a store that a page trap caught.
    Touched {
        addr: u64,
        is_store: bool,
    },
    /// The start of one write to standard output or standard error. It may be any text.
    Output {
        is_error: bool,
        text: String,
    },
    /// A process ends, as in "exits with status 1".
    Ended {
        how: String,
        is_clean: bool,
        /// By a signal, or in the handler of a crash.
        is_killed: bool,
        /// The address that it faulted on.
        fault: Option<u64>,
    },
    /// A process gives memory back to its kernel.
    Unmapped(Range<u64>),
    /// A thread calls `free` on registered memory, or on what a `wr_id` points to.
    Freed(Range<u64>),
    Chose(Draw),
    /// An injected fault, as a clause.
    Fault(String),
    /// A host has ended in a way that the faults excuse, as a sentence.
    GaveUp(String),
    Finding {
        check: Check,
        is_error: bool,
        /// It may be harmless, and is reported only because the run has failed.
        is_suspicion: bool,
        text: String,
        /// The calls that it is about, each with its part, as in "posted". The first is to blame.
        calls: Vec<(&'static str, EventId)>,
    },
    /// What a thread does when the run stalls, as in "waits for a completion event".
    Stalled(String),
    Stuck(StuckQp),
    /// The run's last event, if it fails.
    Failed(String),
}

/// A message between sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub from: HostId,
    pub to: HostId,
    /// The receiving socket's number on its host, if it is connected.
    pub socket: Option<u32>,
    pub kind: SegmentKind,
    pub length: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentKind {
    Open,
    Accepted,
    Data,
    End,
    Reset,
    Datagram,
}

/// Events with the same call stack share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackId(pub u32);

/// A function on a call stack, inlined or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// As in "main at demo.c:12", or "main+0x1c (demo)" without debug information.
    pub text: String,
    /// Empty if it has no name.
    pub function: String,
    pub line: Option<SourceLine>,
    /// Whether it is in the program under test, rather than in a library that others wrote.
    pub is_users: bool,
    /// Whether it is in libc or libibverbs, which every call passes through.
    pub is_runtime: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// As the compiler recorded it.
    pub path: PathBuf,
    /// The path as reports show it.
    pub name: String,
    pub number: u32,
    /// Whether the file exists, and has not been changed since the program was built.
    pub is_current: bool,
}

impl Place {
    pub fn is_in_header(&self) -> bool {
        let extension = self.line.as_ref().and_then(|line| line.path.extension());
        ["h", "hh", "hpp", "hxx"].iter().any(|header| extension == Some(header.as_ref()))
    }

    /// As in "demo.c:12", or the function and offset.
    pub fn brief(&self) -> String {
        let line = self.line.as_ref().map(|line| format!("{}:{}", line.name, line.number));
        line.unwrap_or_else(|| self.text.clone())
    }

    pub fn is_main(&self) -> bool {
        matches!(&*self.function, "main" | "main.main")
            || self.is_users && self.function.ends_with("::main")
    }
}

impl SourceLine {
    /// The whole of its file, unless that may differ from what was compiled.
    pub fn read_file(&self) -> Option<String> {
        const LARGEST: u64 = 16 << 20;
        let is_fit = self.is_current && fs::metadata(&self.path).ok()?.len() <= LARGEST;
        let bytes = is_fit.then(|| fs::read(&self.path).ok())??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Lane {
    /// For a link, the sender.
    pub fn host(self) -> HostId {
        match self {
            Self::Thread(host, _) | Self::Host(host) | Self::Link(host, _) => host,
            Self::Nic(nic) => nic.host,
        }
    }

    pub fn is_thread(self) -> bool {
        matches!(self, Self::Thread(..))
    }
}

impl Event {
    /// Whether both are stalls of one host's threads, in the same call from the same place.
    pub fn is_stalled_like(&self, other: &Self) -> bool {
        matches!((&self.what, &other.what), (What::Stalled(one), What::Stalled(other)) if one == other)
            && (self.stack, self.lane.host()) == (other.stack, other.lane.host())
    }

    pub fn note(&self) -> Option<&Note> {
        match &self.what {
            What::Rdma(note) => Some(note),
            _ => None,
        }
    }

    pub fn posted(&self) -> Option<(RequestId, &Work)> {
        if let Note::Posted { request, work } = self.note()? {
            Some((*request, work))
        } else {
            None
        }
    }

    /// The QP that it creates, moves or destroys.
    pub fn changed_qp(&self) -> Option<QpId> {
        match *self.note()? {
            Note::QpCreated { qp, .. } | Note::QpChanged { qp, .. } | Note::QpDestroyed(qp) => {
                Some(qp)
            }
            _ => None,
        }
    }

    /// The work request that it is a step of.
    pub fn request(&self) -> Option<RequestId> {
        match self.note()? {
            Note::Sent(burst) | Note::Arrived(burst) => Some(burst.request),
            Note::Posted { request, .. }
            | Note::SourceRead { request, .. }
            | Note::Lost { request, .. }
            | Note::Discarded { request, .. }
            | Note::Accepted { request, .. }
            | Note::Matched { request, .. }
            | Note::Placed { request, .. }
            | Note::Completed { request, .. }
            | Note::Polled { request, .. } => Some(*request),
            _ => None,
        }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}
