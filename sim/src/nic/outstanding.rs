//! The one table of outstanding requests: what each queue holds, from a post until it is retired.

use std::collections::{BTreeMap, VecDeque, vec_deque};

use rdmasim_model::{Opcode, QpId, Qpn, WorkQueue, limits};
use rdmasim_replay::journal::wr_id_text;
use smallvec::SmallVec;

use crate::event::{Event, WorkRequest};

const PAST_WRITES_KEPT: usize = 64;

#[derive(Clone, Default)]
struct Account {
    /// Nothing for an SRQ.
    qpn: Option<Qpn>,
    posts: u64,
    /// Oldest first.
    held: VecDeque<WorkRequest>,
}

impl Account {
    fn position(&self, sequence: u64) -> Option<usize> {
        if self.held.front()?.sequence == sequence {
            return Some(0);
        }
        self.held.binary_search_by_key(&sequence, |request| request.sequence).ok()
    }
}

#[derive(Clone, Default)]
pub struct Outstanding {
    accounts: BTreeMap<WorkQueue, Account>,
    /// The latest WRITEs that no queue holds any more, newest first. They may not be placed yet.
    past_writes: VecDeque<WorkRequest>,
}

impl Outstanding {
    pub fn open(&mut self, queue: WorkQueue, qpn: Option<Qpn>) {
        self.accounts.insert(queue, Account { qpn, ..Account::default() });
    }

    /// The queue was destroyed. Gives what it held.
    pub fn close(&mut self, queue: WorkQueue) -> Vec<WorkRequest> {
        let held = self.discard(queue);
        self.accounts.remove(&queue);
        self.remember_writes(&held);
        held
    }

    /// FL-6: the QP was reset. Gives what the queue held.
    pub fn discard(&mut self, queue: WorkQueue) -> Vec<WorkRequest> {
        self.accounts
            .get_mut(&queue)
            .map(|account| account.held.drain(..).collect())
            .unwrap_or_default()
    }

    /// The queue has accepted the request. Gives its event.
    pub fn enter(&mut self, queue: WorkQueue, mut request: WorkRequest) -> Event {
        let account = self.accounts.entry(queue).or_default();
        account.posts += 1;
        // FL-7: what a destroyed QP had taken from an SRQ is never polled.
        if account.held.len() > limits::MAX_SRQ_WR as usize {
            account.held.pop_front();
        }
        request.sequence = account.posts;
        account.held.push_back(request.clone());
        Event::Posted { queue, request, depth: account.held.len() }
    }

    /// CAP-4, CAP-5: a completion retires its request, and in a send queue all before it too.
    pub fn retire(&mut self, queue: WorkQueue, sequence: u64) -> SmallVec<[WorkRequest; 1]> {
        let mut retired = SmallVec::new();
        let Some(account) = self.accounts.get_mut(&queue) else { return retired };
        if let WorkQueue::Send(_) = queue {
            while account.held.front().is_some_and(|oldest| oldest.sequence <= sequence) {
                retired.extend(account.held.pop_front());
            }
            self.remember_writes(&retired);
        } else {
            retired.extend(
                account.position(sequence).and_then(|position| account.held.remove(position)),
            );
        }
        retired
    }

    fn remember_writes(&mut self, requests: &[WorkRequest]) {
        let latest = &requests[requests.len().saturating_sub(PAST_WRITES_KEPT)..];
        for write in latest.iter().filter(|request| request.opcode.is_some_and(Opcode::is_write)) {
            self.past_writes.truncate(PAST_WRITES_KEPT - 1);
            self.past_writes.push_front(write.clone());
        }
    }

    /// As in "QP 0x111".
    pub fn name(&self, queue: WorkQueue) -> String {
        let qpn = self.accounts.get(&queue).and_then(|account| account.qpn);
        qpn.map_or_else(|| "an SRQ".to_owned(), |qpn| format!("QP {qpn}"))
    }

    /// How many requests the queue has ever accepted.
    pub fn posts(&self, queue: WorkQueue) -> u64 {
        self.accounts.get(&queue).map_or(0, |account| account.posts)
    }

    /// What the queue holds, oldest first.
    pub fn of(&self, queue: WorkQueue) -> vec_deque::Iter<'_, WorkRequest> {
        self.accounts.get(&queue).map(|account| account.held.iter()).unwrap_or_default()
    }

    pub fn find(&self, queue: WorkQueue, sequence: u64) -> Option<&WorkRequest> {
        let account = self.accounts.get(&queue)?;
        account.held.get(account.position(sequence)?)
    }

    pub fn all(&self) -> impl Iterator<Item = (WorkQueue, &WorkRequest)> {
        self.accounts
            .iter()
            .flat_map(|(&queue, account)| account.held.iter().map(move |it| (queue, it)))
    }

    /// Send queues sort first.
    pub fn sends(&self) -> impl Iterator<Item = (QpId, &WorkRequest)> {
        self.all().map_while(|(queue, request)| match queue {
            WorkQueue::Send(qp) => Some((qp, request)),
            _ => None,
        })
    }

    pub fn past_writes(&self) -> impl Iterator<Item = &WorkRequest> {
        self.past_writes.iter()
    }

    /// The last that the queue accepted, as far as they are kept, and recent WRITEs of any queue.
    pub fn latest(&self, queue: WorkQueue) -> impl Iterator<Item = &WorkRequest> {
        self.of(queue).rev().take(PAST_WRITES_KEPT).chain(self.past_writes())
    }
}

/// The first `wr_id`s of some requests, for a sentence.
pub fn list_wr_ids<'a>(mut requests: impl Iterator<Item = &'a WorkRequest>) -> String {
    const LISTED: usize = 16;
    let mut listed = Vec::from_iter(requests.by_ref().take(LISTED).map(|it| wr_id_text(it.wr_id)));
    listed.extend(requests.next().map(|_| "...".to_owned()));
    listed.join(", ")
}
