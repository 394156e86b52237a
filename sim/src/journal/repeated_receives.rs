//! Watching what a receive queue holds, to explain a program that posts a slot twice.
//!
//! Repeats are legal (OK-1, OK-13), and many programs post one buffer or one `wr_id` throughout.
//! They are worth a mention only if the program otherwise tells its receives apart.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, WorkQueue};

use crate::event::{Event, WorkRequest};
use crate::nic::{Outstanding, list_wr_ids};

/// How many of the latest receives a new one is compared with.
const COMPARED: usize = 64;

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

#[derive(Default)]
struct Patterns {
    wr_ids: Pattern,
    buffers: Pattern,
    /// Requests up to this sequence may never be polled (FL-7), so they do not count.
    stale: u64,
    was_reported: bool,
}

#[derive(Default)]
pub(super) struct RepeatedReceives(BTreeMap<WorkQueue, Patterns>);

/// The address of its last SGE, as slots may share a buffer for headers. 0 if it has none.
fn buffer(request: &WorkRequest) -> u64 {
    request.sges.last().filter(|sge| sge.length != 0).map_or(0, |sge| sge.addr)
}

impl RepeatedReceives {
    /// What a host has done, to follow its name. That is told at a poll, when repeats begin to
    /// matter and the queue has been filled.
    #[inline]
    pub fn observe(&mut self, event: &Event, requests: &Outstanding) -> Option<(HostId, String)> {
        match *event {
            Event::Posted { queue, ref request, .. } if request.opcode.is_none() => {
                let Patterns { wr_ids, buffers, stale, .. } = self.0.entry(queue).or_default();
                let earlier = requests
                    .of(queue)
                    .rev()
                    .skip(1)
                    .take(COMPARED)
                    .filter(|it| it.sequence > *stale);
                wr_ids.compare(request.wr_id, earlier.clone().map(|it| it.wr_id));
                if buffer(request) != 0 {
                    buffers.compare(buffer(request), earlier.map(buffer));
                }
            }
            Event::QpEmptied { qp, srq, .. } => {
                let queue = srq.map_or(WorkQueue::Receive(qp), WorkQueue::Shared);
                let patterns = self.0.get_mut(&queue)?;
                *patterns = Patterns {
                    stale: requests.posts(queue),
                    was_reported: patterns.was_reported,
                    ..Patterns::default()
                };
            }
            Event::Polled {
                host,
                queue: Some(queue @ (WorkQueue::Receive(_) | WorkQueue::Shared(_))),
                ref retired,
                ..
            } => {
                return Some((host, self.0.get_mut(&queue)?.report(queue, retired, requests)?));
            }
            _ => {}
        }
        None
    }
}

impl Patterns {
    fn report(
        &mut self,
        queue: WorkQueue,
        polled: &[WorkRequest],
        requests: &Outstanding,
    ) -> Option<String> {
        let repeated = match (self.wr_ids.is_suspect(), self.buffers.is_suspect()) {
            _ if self.was_reported => return None,
            (true, true) => "wr_id and buffer",
            (true, false) => "wr_id",
            (false, true) => "buffer",
            (false, false) => return None,
        };
        self.was_reported = true;
        let name = match queue {
            WorkQueue::Receive(_) => format!("the receive queue of {}", requests.name(queue)),
            _ => "a shared receive queue".to_owned(),
        };
        let wr_ids = list_wr_ids(
            polled.iter().chain(requests.of(queue)).filter(|it| it.sequence > self.stale),
        );
        Some(format!(
            "posted the same {repeated} twice to {name}, which held wr_ids {wr_ids}; each message \
             completes the oldest"
        ))
    }
}
