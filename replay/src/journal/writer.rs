//! Adding events to a journal while its run goes on.

use std::collections::BTreeMap;

use rdmasim_model::{CqId, Element, HostId, Note, QpState, SimTime, Topology, WorkQueue};

use super::causes::Causes;
use super::{Event, EventId, Journal, Lane, Place, StackId, What};

/// Past this many, a journal forgets the middle of what it holds.
const MOST_EVENTS: usize = 400_000;
const FIRST_KEPT: usize = 50_000;
const LATEST_KEPT: usize = 200_000;

pub struct Writer {
    journal: Journal,
    causes: Causes,
}

impl Writer {
    pub fn new(topology: Topology) -> Self {
        let (events, stacks, turns, steps, holders, processes) = Default::default();
        let (qps, requests) = (BTreeMap::new(), BTreeMap::new());
        let journal = Journal {
            topology,
            events,
            turns,
            steps,
            holders,
            processes,
            gaps_end: EventId(0),
            stacks,
            qps,
            requests,
        };
        Self { journal, causes: Causes::default() }
    }

    /// What has been written, with no stacks.
    pub fn so_far(&self) -> &Journal {
        &self.journal
    }

    /// `cause` adds to those that follow from the events themselves.
    pub fn add(
        &mut self,
        (at, lane): (SimTime, Lane),
        what: What,
        stack: Option<StackId>,
        cause: Option<EventId>,
    ) -> EventId {
        // The model resets a QP that it destroys, which the program has not asked for.
        if let What::Rdma(Note::QpDestroyed(destroyed)) = what {
            self.journal.events.pop_if(|last| {
                matches!(last.note(), Some(Note::QpChanged { qp, state: QpState::Reset, .. }) if *qp == destroyed)
                    && last.at == at
            });
        }
        let id = EventId(self.journal.count() + 1);
        let mut event = Event { id, at, lane, what, causes: Vec::new(), stack };
        event.causes.extend(self.causes.of(&event, &self.journal).into_iter().chain(cause));
        event.causes.retain(|&cause| cause < id);
        event.causes.sort_unstable();
        event.causes.dedup();
        self.causes.remember(&event, &self.journal);
        if let Some(note) = event.note() {
            self.journal.index(id, lane, note);
        }
        self.journal.events.push(event);
        if self.journal.events.len() > MOST_EVENTS {
            self.forget_the_middle();
        }
        id
    }

    /// Events have been left out since the last one. What became of open requests is not known.
    pub fn mark_gap(&mut self) {
        self.journal.gaps_end = EventId(self.journal.count() + 1);
        self.journal.requests.retain(|_, request| request.polled.is_some());
        self.causes.forget_transit();
    }

    pub fn latest_on(&self, lane: Lane) -> Option<&Event> {
        self.journal.get(self.causes.latest_on(lane)?)
    }

    /// Where a note of the model's happens, unless it is the calling thread's own doing.
    pub fn lane_of(&self, note: &Note) -> Option<Lane> {
        let journal = &self.journal;
        let of_cq = |cq: CqId| journal.users_of(cq).next();
        let qp = match note {
            Note::Sent(burst) => return Some(Lane::Nic(burst.from.nic)),
            Note::Arrived(burst) => return Some(Lane::Nic(burst.to.nic)),
            Note::CmSent { message, .. } => return Some(Lane::Nic(message.from.nic)),
            Note::CmArrived(message) => return Some(Lane::Nic(message.to.nic)),
            Note::Lost { request, .. } => {
                let packet = self.causes.latest_packet(*request).and_then(|id| journal.get(id));
                match (packet.and_then(Event::note), request.queue) {
                    (Some(Note::Sent(burst)), _) => {
                        return Some(Lane::Link(burst.from.nic.host, burst.to.nic.host));
                    }
                    (Some(Note::Arrived(burst)), _) => return Some(Lane::Nic(burst.to.nic)),
                    (_, WorkQueue::Send(qp)) => journal.qp(qp),
                    _ => None,
                }
            }
            Note::SourceRead { request, .. } => match request.queue {
                WorkQueue::Send(qp) => journal.qp(qp),
                _ => None,
            },
            Note::QpChanged { qp, cause: Some(cause), .. } if !cause.is_the_programs_wish() => {
                journal.qp(*qp)
            }
            Note::Discarded { qp, .. }
            | Note::Accepted { qp, .. }
            | Note::Matched { qp, .. }
            | Note::Placed { qp, .. } => journal.qp(*qp),
            Note::Completed { completion, .. } => journal.qp(completion.qp),
            Note::Notified(cq) => of_cq(*cq),
            Note::Raised(event) => match event.element {
                Element::Qp(qp) => journal.qp(qp),
                Element::Cq(cq) => of_cq(cq),
                Element::Srq(srq) => journal.qps.values().find(|qp| qp.init.srq == Some(srq)),
                Element::Port(port) => return Some(Lane::Nic(port.nic)),
                Element::Device(nic) => return Some(Lane::Nic(nic)),
            },
            _ => None,
        };
        qp.map(|qp| Lane::Nic(qp.nic))
    }

    /// The host of a note that no thread caused, as when the kernel cleans up after a process.
    pub fn host_of(&self, note: &Note) -> Option<HostId> {
        let (Note::QpChanged { qp, .. } | Note::QpDestroyed(qp)) = note else { return None };
        self.journal.qp(*qp).map(|qp| qp.nic.host)
    }

    pub fn note_process(&mut self, thread: Lane, pid: i32) {
        self.journal.processes.insert(thread, pid);
    }

    pub fn note_mutex_wait(&mut self, waiter: Lane, holder: Option<Lane>) {
        self.journal.holders.insert(waiter, holder);
    }

    /// Says which calls a finding is about.
    pub fn name_calls(&mut self, finding: EventId, named: Vec<(&'static str, EventId)>) {
        let events = &mut self.journal.events;
        if let Ok(index) = events.binary_search_by_key(&finding, |event| event.id)
            && let Event { what: What::Finding { calls, .. }, causes, .. } = &mut events[index]
        {
            causes.extend(named.iter().map(|&(_, call)| call).filter(|&call| call < finding));
            *calls = named;
        }
    }

    /// `stacks` are indexed by [`StackId`].
    pub fn finish(self, stacks: Vec<Vec<Place>>) -> Journal {
        Journal { stacks, ..self.journal }
    }

    fn forget_the_middle(&mut self) {
        let events = &mut self.journal.events;
        events.drain(FIRST_KEPT..events.len() - LATEST_KEPT);
        let gap = events[FIRST_KEPT - 1].id..events[FIRST_KEPT].id;
        let is_kept = |id: EventId| id == gap.start || !gap.contains(&id);
        self.journal.gaps_end = self.journal.gaps_end.max(gap.end);
        self.journal
            .requests
            .retain(|_, it| it.posted >= gap.end || it.polled.is_some_and(|it| it <= gap.start));
        self.causes.retain(is_kept);
    }
}
