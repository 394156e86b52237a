//! What a NIC has accepted or finished, and its host cannot see yet (VIS-2).
//!
//! Each item waits for its own delay and for whatever it must follow. No delay is longer than a
//! millisecond and an item follows only older ones, so nothing waits longer than that.

mod order;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use order::{Effect, Kind, Span};

use crate::cq::Entry;
use crate::timers::{Alarm, Event};
use crate::world::World;
use crate::{AsyncEventKind, ContextId, CqId, Element, Env, HostId, MrId, NicId, QpId, Qpn};
use crate::{Profile, Rkey, SimTime};

/// Past either limit the next item is released early, which bounds our time and memory.
const MAX_ITEMS: usize = 512;
const MAX_BYTES: usize = 16 << 20;

pub(crate) struct Item {
    pub due: SimTime,
    pub effect: Effect,
    pub load: Load,
}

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

#[derive(Default)]
pub(crate) struct Placement {
    /// By due time. An item stands behind all that it must follow.
    items: VecDeque<Item>,
    bytes: usize,
    alarm: Alarm,
}

impl Placement {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter()
    }

    /// When an effect that wants to wait until `wanted` happens. `None` if it can at once.
    fn due(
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

    fn remove(&mut self, index: usize) -> Option<Item> {
        let item = self.items.remove(index)?;
        self.bytes -= item.load.bytes();
        Some(item)
    }

    /// Takes the chosen items and all that those must follow, in order.
    fn take_with_predecessors(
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

impl World {
    /// Places bytes after `delay`, or as soon after as the order allows.
    pub fn place(
        &mut self,
        env: &mut Env,
        nic: NicId,
        effect: Effect,
        delay: Duration,
        bytes: &[u8],
        write: Option<WriteInfo>,
    ) {
        if let Some(due) = self.due(env, nic, &effect, delay) {
            let load = Load::Bytes(self.buffers.copy_of(bytes), write);
            self.hold(env, nic, Item { due, effect, load });
        } else if let Some(span) = effect.span() {
            self.notes.placement(&effect);
            span.target.write(env, bytes);
        }
    }

    /// Makes a completion or an event visible after `delay`, or as soon after as the order allows.
    pub fn publish(
        &mut self,
        env: &mut Env,
        nic: NicId,
        effect: Effect,
        delay: Duration,
        load: Load,
    ) {
        match self.due(env, nic, &effect, delay) {
            Some(due) => self.hold(env, nic, Item { due, effect, load }),
            None => self.release(env, Item { due: env.now, effect, load }),
        }
    }

    pub fn release_due(&mut self, env: &mut Env, nic: NicId) {
        loop {
            let queue = self.placement(nic);
            let crowded = queue.items.len() > MAX_ITEMS || queue.bytes > MAX_BYTES;
            let due = queue.items.front().is_some_and(|item| item.due <= env.now);
            let Some(item) = (crowded || due).then(|| queue.remove(0)).flatten() else {
                return self.set_placement_alarm(nic);
            };
            self.release(env, item);
        }
    }

    /// A READ or an atomic does not wait for what it must follow: it pushes that through.
    pub fn make_way_for(&mut self, env: &mut Env, nic: NicId, effect: Effect) {
        let profile = self.profile;
        self.release_now(env, nic, |earlier| effect.must_follow(earlier, &profile));
    }

    /// MR-7: once a key is gone nothing is written through it, so what was accepted lands first.
    pub fn settle_region(&mut self, env: &mut Env, nic: NicId, mr: MrId) {
        self.release_now(env, nic, |effect| effect.span().is_some_and(|span| span.target.mr == mr));
    }

    /// BUF-7: once a QP stops nothing is written through it, so what was accepted lands first.
    pub fn settle_qp(&mut self, env: &mut Env, nic: NicId, qp: QpId) {
        self.release_now(env, nic, |effect| effect.qp == qp && effect.span().is_some());
    }

    /// FL-6: a QP's completions that are not visible yet never will be.
    pub fn discard_hidden_completions(&mut self, nic: NicId, qp: QpId) {
        for index in (0..self.placement(nic).items.len()).rev() {
            let queue = self.placement(nic);
            if queue.items[index].effect.qp == qp
                && let Some(Item { load: Load::Completion(_, entry), .. }) = queue.remove(index)
            {
                self.release_shared(entry.slot);
            }
        }
        self.set_placement_alarm(nic);
    }

    fn due(&mut self, env: &Env, nic: NicId, effect: &Effect, delay: Duration) -> Option<SimTime> {
        let queue = &self.hosts[nic.host.index()].placements[usize::from(nic.index)];
        queue.due(effect, env.now, env.now + delay, &self.profile)
    }

    fn hold(&mut self, env: &mut Env, nic: NicId, item: Item) {
        self.disturb(item.due);
        let queue = self.placement(nic);
        let index = queue.items.partition_point(|other| other.due <= item.due);
        queue.bytes += item.load.bytes();
        queue.items.insert(index, item);
        if index == 0 || queue.items.len() > MAX_ITEMS || queue.bytes > MAX_BYTES {
            self.release_due(env, nic);
        }
    }

    fn release_now(&mut self, env: &mut Env, nic: NicId, chosen: impl Fn(&Effect) -> bool) {
        let profile = self.profile;
        let items = self.placement(nic).take_with_predecessors(&profile, chosen);
        if !items.is_empty() {
            items.into_iter().for_each(|item| self.release(env, item));
            self.set_placement_alarm(nic);
        }
    }

    fn release(&mut self, env: &mut Env, Item { effect, load, .. }: Item) {
        match load {
            Load::Bytes(bytes, _) => {
                if let Some(span) = effect.span() {
                    self.notes.placement(&effect);
                    span.target.write(env, &bytes);
                }
                self.buffers.recycle(bytes);
            }
            Load::Completion(cq, entry) => self.push_completion(env, cq, entry),
            Load::LastWqeReached(context) => {
                self.raise(context, AsyncEventKind::LastWqeReached, Element::Qp(effect.qp), None);
            }
        }
    }

    fn set_placement_alarm(&mut self, nic: NicId) {
        let queue = &mut self.hosts[nic.host.index()].placements[usize::from(nic.index)];
        match queue.items.front() {
            Some(item) => self.timers.set(&mut queue.alarm, item.due, Event::Placement(nic)),
            None => self.timers.cancel(&mut queue.alarm),
        }
    }

    fn placement(&mut self, nic: NicId) -> &mut Placement {
        &mut self.hosts[nic.host.index()].placements[usize::from(nic.index)]
    }
}
