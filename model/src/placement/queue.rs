//! One NIC's queue of what its host cannot see yet.

use std::collections::VecDeque;

use super::Effect;
use crate::cq::Entry;
use crate::timers::Alarm;
use crate::{ContextId, CqId, HostId, Profile, QpId, Qpn, Rkey, SimTime};

/// Past either limit the next item is released early, which bounds our time and memory.
const MAX_ITEMS: usize = 512;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Item {
    pub due: SimTime,
    pub effect: Effect,
    pub load: Load,
}

#[derive(Clone)]
pub(crate) enum Load {
    Bytes(Vec<u8>, Option<WriteInfo>),
    Completion(CqId, Entry),
    /// SRQ-4: the event that follows a QP's last receive completion.
    LastWqeReached(ContextId),
}

/// The WRITE that some bytes belong to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WriteInfo {
    pub requester: QpId,
    pub requester_host: HostId,
    pub requester_qpn: Qpn,
    pub sequence: u64,
    pub responder_qpn: Qpn,
    pub addr: u64,
    pub length: u32,
    pub rkey: Rkey,
    pub remote_addr: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Placement {
    /// By due time. An item stands behind all that it must follow.
    items: VecDeque<Item>,
    bytes: usize,
    pub alarm: Alarm,
}

impl Placement {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter()
    }

    /// When an effect that wants to wait until `wanted` happens. `None` if it can at once.
    pub fn due(
        &self,
        effect: &Effect,
        now: SimTime,
        wanted: SimTime,
        profile: &Profile,
    ) -> Option<SimTime> {
        let mut latest_first =
            self.items.iter().rev().take_while(|item| wanted == now || item.due > wanted);
        match latest_first.find(|item| effect.must_follow(&item.effect, profile)) {
            Some(item) => Some(item.due),
            None => (wanted > now).then_some(wanted),
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.items.len() > MAX_ITEMS || self.bytes > MAX_BYTES
    }

    /// Gives whether it is the next to be due.
    pub fn insert(&mut self, item: Item) -> bool {
        let index = self.items.partition_point(|other| other.due <= item.due);
        self.bytes += item.load.bytes();
        self.items.insert(index, item);
        index == 0
    }

    /// The next item, if it is due or must make room.
    pub fn pop_due(&mut self, now: SimTime) -> Option<Item> {
        let is_due = self.next_due()? <= now || self.is_crowded();
        is_due.then(|| self.remove(0))?
    }

    pub fn next_due(&self) -> Option<SimTime> {
        self.items.front().map(|item| item.due)
    }

    fn remove(&mut self, index: usize) -> Option<Item> {
        let item = self.items.remove(index)?;
        self.bytes -= item.load.bytes();
        Some(item)
    }

    /// Takes all the items of a QP.
    pub fn take_all_of(&mut self, qp: QpId) -> Vec<Item> {
        let indices = (0..self.items.len()).rev();
        indices
            .filter_map(|index| (self.items[index].effect.qp == qp).then(|| self.remove(index))?)
            .collect()
    }

    /// Takes the chosen items and all that those must follow, in order.
    pub fn take_with_predecessors(
        &mut self,
        profile: &Profile,
        chosen: impl Fn(&Effect) -> bool,
    ) -> Vec<Item> {
        let mut taken: Vec<Item> = Vec::new();
        for index in (0..self.items.len()).rev() {
            let effect = &self.items[index].effect;
            if chosen(effect)
                || taken.iter().rev().any(|later| later.effect.must_follow(effect, profile))
            {
                taken.extend(self.remove(index));
            }
        }
        taken.reverse();
        taken
    }
}

impl Load {
    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes, _) => bytes.len(),
            _ => 0,
        }
    }
}
