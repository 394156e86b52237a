//! What was posted and what has completed, to check the one against the other.

use std::collections::{BTreeSet, VecDeque};

use crate::ENDS;
use crate::rig::*;

struct Posted {
    id: u64,
    is_signaled: bool,
    /// It is signaled, and its QP has been neither reset nor destroyed since (FL-6).
    must_complete: bool,
}

#[derive(Default)]
struct Account {
    sends: VecDeque<Posted>,
    receives: VecDeque<Posted>,
    /// The ids of its sends that succeeded and carried their id as immediate data.
    acknowledged: BTreeSet<u64>,
    /// The ids that came from its peer in that way.
    delivered: BTreeSet<u64>,
    numbered: BTreeSet<u64>,
    has_discarded: bool,
}

pub struct Ledger {
    accounts: [Account; ENDS],
    posts: u64,
    is_reliable: bool,
    /// Otherwise a first packet is taken for a repeat (RC-1).
    psns_agree: bool,
    shares_receives: bool,
}

impl Ledger {
    pub fn new(setup: &Setup) -> Self {
        Self {
            accounts: Default::default(),
            posts: 0,
            is_reliable: setup.service == QpType::Rc,
            psns_agree: setup.attr.iter().all(|attr| attr.sq_psn == attr.rq_psn),
            shares_receives: setup.srq,
        }
    }

    pub fn next_id(&self) -> u64 {
        self.posts
    }

    pub fn posted_send(&mut self, end: usize, wr: &SendWr) {
        let (id, account) = (self.posts, &mut self.accounts[end]);
        let is_signaled = wr.flags.contains(SendFlags::SIGNALED);
        account.sends.push_back(Posted { id, is_signaled, must_complete: is_signaled });
        if matches!(wr.opcode, Opcode::SendWithImm | Opcode::WriteWithImm) {
            account.numbered.insert(id);
        }
        self.posts += 1;
    }

    pub fn posted_receive(&mut self, end: usize) {
        let posted = Posted { id: self.posts, is_signaled: true, must_complete: true };
        self.accounts[end].receives.push_back(posted);
        self.posts += 1;
    }

    /// The QP was reset or destroyed.
    pub fn discarded(&mut self, end: usize) {
        let account = &mut self.accounts[end];
        account.has_discarded = true;
        for posted in account.sends.iter_mut().chain(&mut account.receives) {
            posted.must_complete = false;
        }
    }

    pub fn completed(&mut self, end: usize, completion: &Completion) {
        let (id, succeeded) = (completion.wr_id, completion.status == Status::Success);
        let cause = completion.cause.as_ref().map(ToString::to_string);
        assert_eq!(succeeded, cause.is_none(), "{completion:?}");
        let is_undisturbed = self.is_undisturbed(end);
        let account = &mut self.accounts[end];
        let queue = match completion.side {
            Side::Send => &mut account.sends,
            Side::Receive => &mut account.receives,
        };
        let place = queue.iter().position(|posted| posted.id == id);
        let place = place.unwrap_or_else(|| panic!("twice, or out of order: {completion:?}"));
        assert!(!queue.drain(..place).any(|it| it.must_complete), "too early: {completion:?}");
        let posted = queue.pop_front().unwrap();
        assert!(posted.is_signaled || !succeeded, "not signaled: {completion:?}");

        match completion.side {
            Side::Send if succeeded && account.numbered.contains(&id) => {
                account.acknowledged.insert(id);
            }
            Side::Receive if succeeded && completion.wc_flags.contains(WcFlags::WITH_IMM) => {
                let number = completion.imm_data.into();
                let is_next = account.delivered.last().is_none_or(|&last| last < number);
                assert!(is_next || !is_undisturbed, "twice, or out of order: {completion:?}");
                account.delivered.insert(number);
            }
            _ => {}
        }
    }

    /// After a reset, packets and ACKs of the earlier connection count for the new one (RC-19).
    fn is_undisturbed(&self, end: usize) -> bool {
        self.is_reliable
            && self.psns_agree
            && [end, end ^ 1].iter().all(|&end| !self.accounts[end].has_discarded)
    }

    /// Every QP has been flushed, and every completion polled.
    pub fn close(self) {
        for (end, account) in self.accounts.iter().enumerate() {
            // An SRQ keeps its receives (SRQ-4).
            let receives = account.receives.iter().filter(|_| !self.shares_receives);
            for posted in account.sends.iter().chain(receives) {
                assert!(!posted.must_complete, "request {} never completed", posted.id);
            }
            let peer = &self.accounts[end ^ 1];
            assert!(peer.delivered.is_subset(&account.numbered), "a message came from nowhere");
            if self.is_undisturbed(end) {
                let lost = Vec::from_iter(account.acknowledged.difference(&peer.delivered));
                assert!(lost.is_empty(), "acknowledged, and never delivered: {lost:?}");
            }
        }
    }
}
