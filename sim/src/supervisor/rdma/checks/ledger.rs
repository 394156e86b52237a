//! The requests that each queue holds, from their post until they are retired.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;

use rdmasim_model::{Completion, Opcode, QpId, Qpn, SendFlags, Sge, WorkQueue, limits};
use rdmasim_replay::journal::wr_id_text;
use zerocopy::FromBytes;

use super::super::Rdma;
use super::super::handles::Object;
use super::super::log::Record;
use super::super::wire::{self, SendRecord};
use crate::supervisor::verdict::questions::Site;
use crate::supervisor::verdict::record::Finding;

const PAST_WRITES_KEPT: usize = 64;

#[derive(Clone, Copy)]
pub struct Posted {
    pub site: Site,
    /// As in [`Completion::sequence`].
    pub sequence: u64,
    pub wr_id: u64,
    /// Nothing for a receive.
    pub opcode: Option<Opcode>,
    pub is_signaled: bool,
    /// Its first and its last SGE, which are empty if it has none.
    pub buffers: [Sge; 2],
    pub length: u64,
    pub remote_address: u64,
    pub ah: u32,
}

impl Posted {
    pub fn of(record: &Record, site: Site) -> Option<Self> {
        let is_send = record.header.kind == wire::RECORD_SEND;
        let (body, payload) = match is_send {
            true => SendRecord::read_from_prefix(record.rest).ok()?,
            false => {
                let (wr_id, payload) = u64::read_from_prefix(record.rest).ok()?;
                (SendRecord { wr_id, ..SendRecord::default() }, payload)
            }
        };
        let sges = if body.flags & wire::SEND_INLINE == 0 { payload } else { &[] };
        let sges = sges.chunks_exact(size_of::<wire::Sge>());
        let (mut buffers, mut length) = ([Sge::default(); 2], body.inline_length.into());
        for sge in sges.flat_map(wire::Sge::read_from_bytes).map(Sge::from) {
            buffers = [if length == 0 { sge } else { buffers[0] }, sge];
            length += u64::from(sge.length);
        }
        Some(Self {
            site,
            sequence: 0,
            wr_id: body.wr_id,
            opcode: if is_send { Some(Opcode::from_raw(body.opcode)?) } else { None },
            is_signaled: !is_send || body.flags & SendFlags::SIGNALED.bits() != 0,
            buffers,
            length,
            remote_address: body.remote_address,
            ah: body.ah,
        })
    }

    /// Whether the two ask for the same thing.
    pub fn repeats(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.wr_id, it.opcode, it.buffers, it.length, it.remote_address);
        key(self) == key(other)
    }

    pub fn buffer_in(&self, bytes: &Range<u64>) -> Option<Sge> {
        let overlaps = |sge: &Sge| {
            sge.addr.max(bytes.start) < sge.addr.saturating_add(sge.length.into()).min(bytes.end)
        };
        self.buffers.into_iter().find(overlaps)
    }
}

/// As in "a SEND of 64 bytes (wr_id 3)".
impl fmt::Display for Posted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.opcode {
            Some(opcode) if opcode.is_atomic() => write!(f, "an {opcode}")?,
            Some(opcode) => write!(f, "a {opcode}")?,
            None => write!(f, "a receive")?,
        }
        write!(f, " of {} bytes (wr_id {})", self.length, wr_id_text(self.wr_id))
    }
}

#[derive(Default)]
pub struct Account {
    /// Nothing for an SRQ.
    pub qpn: Option<Qpn>,
    signals_all: bool,
    /// As the program last set it, if it has.
    pub max_rd_atomic: Option<u8>,
    posts: u64,
    /// Oldest first.
    pub held: VecDeque<Posted>,
    /// Findings about requests, which count once the program shows that it still wants those.
    marks: Vec<(u64, Finding)>,
}

impl Account {
    /// As in "QP 0x111".
    pub fn name(&self) -> String {
        self.qpn.map_or_else(|| "an SRQ".to_owned(), |qpn| format!("QP {qpn}"))
    }

    fn position(&self, sequence: u64) -> Option<usize> {
        if self.held.front()?.sequence == sequence {
            return Some(0);
        }
        self.held.binary_search_by_key(&sequence, |posted| posted.sequence).ok()
    }
}

#[derive(Default)]
pub struct Ledger {
    accounts: BTreeMap<WorkQueue, Account>,
    past_writes: PastWrites,
}

/// The latest that no queue holds any more, though they may not be placed yet.
#[derive(Default)]
struct PastWrites(VecDeque<Posted>);

impl PastWrites {
    fn add(&mut self, posted: &Posted) {
        if posted.opcode.is_some_and(Opcode::is_write) {
            self.0.truncate(PAST_WRITES_KEPT - 1);
            self.0.push_front(*posted);
        }
    }
}

pub fn queues_of(object: Option<Object>) -> Vec<WorkQueue> {
    match object {
        Some(Object::Qp(qp)) => vec![WorkQueue::Send(qp), WorkQueue::Receive(qp)],
        Some(Object::Srq(srq)) => vec![WorkQueue::Shared(srq)],
        _ => Vec::new(),
    }
}

impl Rdma {
    pub(super) fn open_accounts(&mut self, created: Option<Object>) {
        for queue in queues_of(created) {
            let qp = match queue {
                WorkQueue::Send(qp) | WorkQueue::Receive(qp) => self.qps.get(&qp),
                WorkQueue::Shared(_) => None,
            };
            let signals_all = qp.is_some_and(|qp| qp.init.sq_sig_all);
            let account = Account { qpn: qp.map(|qp| qp.qpn), signals_all, ..Account::default() };
            self.checks.ledger.accounts.insert(queue, account);
        }
    }
}

impl Ledger {
    pub fn close(&mut self, object: Object) {
        for queue in queues_of(Some(object)) {
            let held = self.accounts.remove(&queue).map(|account| account.held);
            held.iter().flatten().for_each(|posted| self.past_writes.add(posted));
        }
    }

    /// FL-6: the QP was reset.
    pub fn discard(&mut self, qp: QpId) {
        for queue in queues_of(Some(Object::Qp(qp))) {
            if let Some(account) = self.account(queue) {
                (account.held, account.marks) = Default::default();
            }
        }
    }

    pub fn account(&mut self, queue: WorkQueue) -> Option<&mut Account> {
        self.accounts.get_mut(&queue)
    }

    pub fn held(&self) -> impl Iterator<Item = (WorkQueue, &Posted)> {
        self.accounts
            .iter()
            .flat_map(|(&queue, account)| account.held.iter().map(move |it| (queue, it)))
    }

    pub fn held_sends(&self) -> impl Iterator<Item = (QpId, &Posted)> {
        self.held().map_while(|(queue, posted)| match queue {
            WorkQueue::Send(qp) => Some((qp, posted)),
            _ => None,
        })
    }

    pub fn past_writes(&self) -> impl Iterator<Item = &Posted> {
        self.past_writes.0.iter()
    }

    /// The last that the queue accepted, as far as they are kept, and recent WRITEs of any queue.
    pub fn latest(&self, queue: WorkQueue) -> impl Iterator<Item = &Posted> {
        let held = self.accounts.get(&queue).into_iter().flat_map(|account| &account.held);
        held.rev().take(PAST_WRITES_KEPT).chain(self.past_writes())
    }

    pub fn enter(&mut self, queue: WorkQueue, posted: Posted) -> Option<&Account> {
        let account = self.account(queue)?;
        account.posts += 1;
        // FL-7: what a destroyed QP had taken from an SRQ is never polled.
        if account.held.len() > limits::MAX_QP_WR as usize {
            account.held.pop_front();
        }
        let is_signaled = posted.is_signaled || account.signals_all;
        account.held.push_back(Posted { sequence: account.posts, is_signaled, ..posted });
        Some(account)
    }

    pub fn find(&self, queue: WorkQueue, sequence: u64) -> Option<&Posted> {
        let account = self.accounts.get(&queue)?;
        account.held.get(account.position(sequence)?)
    }

    /// The finding is given back when the request is retired. A queue keeps one of each check.
    pub fn mark(&mut self, queue: WorkQueue, sequence: u64, finding: Finding) {
        if let Some(account) = self.account(queue)
            && account.marks.iter().all(|(_, other)| other.check != finding.check)
        {
            account.marks.push((sequence, finding));
        }
    }

    /// CAP-4, CAP-5. Gives the marks of the retired requests.
    pub fn retire(&mut self, queue: WorkQueue, completion: &Completion) -> Vec<(u64, Finding)> {
        let Some(account) = self.accounts.get_mut(&queue) else { return Vec::new() };
        let is_send = matches!(queue, WorkQueue::Send(_));
        let last = completion.sequence;
        if is_send {
            while let Some(posted) = account.held.front().filter(|it| it.sequence <= last) {
                self.past_writes.add(posted);
                account.held.pop_front();
            }
        } else if let Some(position) = account.position(last) {
            account.held.remove(position);
        }
        let is_retired = |sequence: u64| sequence == last || is_send && sequence < last;
        account.marks.extract_if(.., |(sequence, _)| is_retired(*sequence)).collect()
    }
}
