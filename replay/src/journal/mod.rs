//! The full record of one run: numbered events, each with its time, lane and causes.

mod causes;
mod event;
mod kinds;

mod search;
mod steps;
mod transit;
mod words;
mod writer;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use event::{Event, EventId, Lane, Place, Segment, SegmentKind, SourceLine, StackId, What};
pub use kinds::is_landmark;
use rdmasim_model::{CqId, HostId, NicId, Note, QpId, QpInit, Qpn, RequestId, Topology, Work};
pub use steps::{Load, Step, Turn};
pub(crate) use words::cm_name;
pub use words::wr_id_text;
pub use writer::Writer;

#[derive(Clone, Debug)]
pub struct Journal {
    /// With the hosts' and NICs' names, and the ports' addresses.
    pub topology: Topology,
    /// In order. A long run has gaps, in which only landmarks are kept.
    pub events: Vec<Event>,
    /// Each thread's are in order.
    pub turns: Vec<Turn>,
    /// Of the turns that the run was asked to step through.
    pub steps: Vec<Step>,
    /// For each stalled thread that waits for a mutex, its holder, unless that has ended.
    holders: BTreeMap<Lane, Option<Lane>>,
    /// The virtual process id of each thread.
    processes: BTreeMap<Lane, i32>,
    /// The first event after the last gap.
    gaps_end: EventId,
    stacks: Vec<Vec<Place>>,
    qps: BTreeMap<QpId, Qp>,
    requests: BTreeMap<RequestId, Request>,
}

#[derive(Clone, Copy, Debug)]
pub struct Qp {
    pub qpn: Qpn,
    pub nic: NicId,
    pub init: QpInit,
    creator: Lane,
}

/// A work request, with its moments. Of a step that takes several bursts or tries, this is the last.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub work: Work,
    pub posted: EventId,
    pub source_read: Option<EventId>,
    /// For a receive, when a message filled it.
    pub accepted: Option<EventId>,
    /// An unsignaled request that succeeds has none.
    pub completed: Option<EventId>,
    pub placed: Option<EventId>,
    pub polled: Option<EventId>,
}

impl Journal {
    pub fn get(&self, id: EventId) -> Option<&Event> {
        let index = self.events.binary_search_by_key(&id, |event| event.id).ok()?;
        Some(&self.events[index])
    }

    /// Whether the journal has every event from this one on.
    pub fn is_past_gaps(&self, event: &Event) -> bool {
        event.id >= self.gaps_end
    }

    pub fn has_gaps(&self) -> bool {
        self.gaps_end > EventId(0)
    }

    /// The last event's number.
    pub fn count(&self) -> u64 {
        self.events.last().map_or(0, |last| last.id.0)
    }

    /// Innermost first, and empty if it is not known.
    pub fn stack(&self, event: &Event) -> &[Place] {
        event.stack.and_then(|id| self.stacks.get(id.0 as usize)).map_or(&[], Vec::as_slice)
    }

    pub fn request(&self, id: RequestId) -> Option<&Request> {
        self.requests.get(&id)
    }

    /// By queue, and then in posting order.
    pub fn requests(&self) -> impl DoubleEndedIterator<Item = (RequestId, &Request)> {
        self.requests.iter().map(|(&id, request)| (id, request))
    }

    pub fn qp(&self, id: QpId) -> Option<&Qp> {
        self.qps.get(&id)
    }

    pub fn host_name(&self, host: HostId) -> &str {
        &self.topology.hosts[host.index()].name
    }

    /// The QPs that complete on a CQ.
    fn users_of(&self, cq: CqId) -> impl Iterator<Item = &Qp> {
        self.qps.values().filter(move |qp| [qp.init.send_cq, qp.init.recv_cq].contains(&cq))
    }

    /// One event for each way in which threads are stalled. The thread that used RDMA last comes
    /// first, as the others mostly wait for it.
    pub fn stalled_threads(&self) -> Vec<&Event> {
        let mut stalled: Vec<&Event> = Vec::new();
        for event in self.events.iter().filter(|event| matches!(event.what, What::Stalled(_))) {
            if !stalled.iter().any(|earlier| earlier.is_stalled_like(event)) {
                stalled.push(event);
            }
        }
        stalled.sort_by_cached_key(|stall| {
            let mut own = self.events.iter().rev().filter(|event| event.lane == stall.lane);
            let uses_rdma = |it: &&Event| {
                matches!(
                    it.what,
                    What::Rdma(_) | What::Called(_) | What::CmCalled(_) | What::CmEvent { .. }
                )
            };
            Reverse(own.find(uses_rdma).map(|event| event.id))
        });
        stalled
    }

    /// The stalls of threads whose mutexes nothing from outside could free: each holder has ended,
    /// or waits for a mutex in its turn.
    pub fn deadlocked_threads(&self) -> Vec<&Event> {
        let is_deadlocked = |stall: &&Event| {
            let holder = |lane: &Lane| *self.holders.get(lane)?;
            let chain = std::iter::successors(Some(stall.lane), holder);
            chain.take(self.holders.len() + 1).all(|lane| self.holders.contains_key(&lane))
        };
        self.stalled_threads().into_iter().filter(is_deadlocked).collect()
    }

    fn index(&mut self, id: EventId, creator: Lane, note: &Note) {
        let (request, moment): (_, fn(&mut Request) -> &mut Option<EventId>) = match *note {
            Note::QpCreated { qp, qpn, nic, init } => {
                self.qps.insert(qp, Qp { qpn, nic, init, creator });
                return;
            }
            Note::Posted { request, work } => {
                let [source_read, accepted, completed, placed, polled] = [None; 5];
                let new =
                    Request { work, posted: id, source_read, accepted, completed, placed, polled };
                self.requests.insert(request, new);
                return;
            }
            Note::SourceRead { request, .. } => (request, |it| &mut it.source_read),
            Note::Accepted { request, .. } | Note::Matched { receive: request, .. } => {
                (request, |it| &mut it.accepted)
            }
            Note::Completed { request, .. } => (request, |it| &mut it.completed),
            Note::Placed { request, .. } => (request, |it| &mut it.placed),
            Note::Polled { request, .. } => (request, |it| &mut it.polled),
            _ => return,
        };
        if let Some(request) = self.requests.get_mut(&request) {
            *moment(request) = Some(id);
        }
    }
}
