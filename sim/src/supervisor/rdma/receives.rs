//! Watching what a receive queue holds, to explain a program that posts a slot twice.
//!
//! Repeats are legal (OK-1, OK-13), and many programs post one buffer or one `wr_id` throughout.
//! They are worth a mention only if the program otherwise tells its receives apart.

use std::collections::VecDeque;

use rdmasim_model::{Errno, HostId, RecvWr, Refusal, WorkQueue};
use rdmasim_replay::journal::wr_id_text;

use super::Rdma;
use crate::supervisor::os::machine::Machine;

/// How many of the latest receives a new one is compared with.
const COMPARED: usize = 64;
const LISTED: usize = 16;

#[derive(Clone, Copy)]
struct Receive {
    wr_id: u64,
    /// The address of its last SGE, as slots may share a buffer for headers. 0 if it has none.
    buffer: u64,
}

/// What has been seen of one property of receives that were posted together.
#[derive(Default)]
struct Pattern {
    has_differed: bool,
    has_repeated: bool,
}

impl Pattern {
    fn compare(&mut self, new: u64, mut earlier: impl Iterator<Item = u64> + Clone) {
        self.has_differed =
            self.has_differed || earlier.clone().next().is_some_and(|last| last != new);
        self.has_repeated = self.has_repeated || earlier.any(|other| other == new);
    }

    fn is_suspect(&self) -> bool {
        self.has_differed && self.has_repeated
    }
}

/// The receives that have been posted and not polled, oldest first.
#[derive(Default)]
pub struct PostedReceives {
    posted: VecDeque<Receive>,
    wr_ids: Pattern,
    buffers: Pattern,
    was_reported: bool,
}

impl PostedReceives {
    pub fn clear(&mut self) {
        *self = Self { was_reported: self.was_reported, ..Self::default() };
    }

    fn add(&mut self, request: &RecvWr) {
        let buffer = request.sges.last().filter(|sge| sge.length != 0).map_or(0, |sge| sge.addr);
        let latest = self.posted.iter().rev().take(COMPARED);
        self.wr_ids.compare(request.wr_id, latest.clone().map(|other| other.wr_id));
        if buffer != 0 {
            self.buffers.compare(buffer, latest.map(|other| other.buffer));
        }
        self.posted.push_back(Receive { wr_id: request.wr_id, buffer });
    }

    fn remove(&mut self, wr_id: u64) {
        if let Some(index) = self.posted.iter().position(|receive| receive.wr_id == wr_id) {
            self.posted.remove(index);
        }
    }

    fn repeated(&self) -> Option<&'static str> {
        match (self.wr_ids.is_suspect(), self.buffers.is_suspect()) {
            (true, true) => Some("wr_id and buffer"),
            (true, false) => Some("wr_id"),
            (false, true) => Some("buffer"),
            (false, false) => None,
        }
    }

    fn list(&self) -> String {
        let listed = self.posted.iter().take(LISTED).map(|receive| wr_id_text(receive.wr_id));
        let rest = (self.posted.len() > LISTED).then(|| "...".to_owned());
        listed.chain(rest).collect::<Vec<_>>().join(", ")
    }
}

impl Rdma {
    fn receives_of(&mut self, queue: WorkQueue) -> Option<&mut PostedReceives> {
        match queue {
            WorkQueue::Receive(id) => self.qps.get_mut(&id).map(|qp| &mut qp.receives),
            WorkQueue::Shared(id) => self.srqs.get_mut(&id).map(|srq| &mut srq.receives),
            WorkQueue::Send(_) => None,
        }
    }

    pub(super) fn receive_posted(&mut self, queue: WorkQueue, request: &RecvWr) {
        if let Some(receives) = self.receives_of(queue) {
            receives.add(request);
        }
    }

    /// Repeats are reported here, when they begin to matter and the queue has been filled.
    pub(super) fn receive_polled(
        &mut self,
        machine: &Machine<'_>,
        host: HostId,
        queue: WorkQueue,
        wr_id: u64,
    ) {
        let Some(receives) = self.receives_of(queue) else { return };
        let finding = receives.repeated().filter(|_| !receives.was_reported);
        let finding = finding.map(|repeated| (repeated, receives.list()));
        receives.was_reported |= finding.is_some();
        receives.remove(wr_id);
        let Some((repeated, list)) = finding else { return };
        let name = match queue {
            WorkQueue::Receive(id) if self.qps.contains_key(&id) => {
                format!("the receive queue of QP {}", self.qps[&id].qpn)
            }
            _ => "a shared receive queue".to_owned(),
        };
        self.evidence.posted_twice(machine, host, &name, repeated, &list);
    }

    /// Adds what a full queue holds to the reason why a receive was refused.
    pub(super) fn with_posted_receives(
        &mut self,
        queue: WorkQueue,
        wr_id: u64,
        mut refusal: Refusal,
    ) -> Refusal {
        if refusal.errno == Errno::NoMemory
            && let Some(receives) = self.receives_of(queue).filter(|all| !all.posted.is_empty())
        {
            let (list, refused) = (receives.list(), wr_id_text(wr_id));
            refusal.reason += &format!("; it held wr_ids {list} and refused {refused}");
        }
        refusal
    }
}
