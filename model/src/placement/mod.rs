//! What a NIC has accepted or finished, and its host cannot see yet (VIS-2).
//!
//! Each item waits for its own delay and for whatever it must follow. No delay is longer than a
//! millisecond and an item follows only older ones, so nothing waits longer than that.

mod order;
mod queue;

use std::time::Duration;

pub(crate) use order::{Effect, Kind, Span};
use queue::Item;
pub(crate) use queue::{Load, Placement, WriteInfo};

use crate::timers::Event;
use crate::world::World;
use crate::{AsyncEventKind, Deadline, Element, Env, MrId, NicId, QpId, SimTime};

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

    pub fn release_until(&mut self, env: &mut Env, nic: NicId, time: SimTime) {
        while let Some(item) = self.placement(nic).pop_due(time) {
            self.release(env, item);
        }
        self.set_placement_alarm(nic);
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
        for item in self.placement(nic).take_all_of(qp) {
            if let Load::Completion(_, entry) = item.load {
                self.release_shared(entry.slot);
            }
        }
        self.set_placement_alarm(nic);
    }

    fn due(&self, env: &Env, nic: NicId, effect: &Effect, delay: Duration) -> Option<SimTime> {
        let queue = &self.hosts[nic.host.index()].placements[usize::from(nic.index)];
        queue.due(effect, env.now, env.now + delay, &self.profile)
    }

    fn hold(&mut self, env: &mut Env, nic: NicId, item: Item) {
        self.disturb(item.due);
        let queue = self.placement(nic);
        if queue.insert(item) || queue.is_crowded() {
            self.release_until(env, nic, env.now);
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
        match queue.next_due() {
            Some(at) => {
                let deadline = Deadline { at, earliest: SimTime::ZERO };
                self.timers.set_by(&mut queue.alarm, deadline, Event::Placement(nic));
            }
            None => self.timers.cancel(&mut queue.alarm),
        }
    }

    fn placement(&mut self, nic: NicId) -> &mut Placement {
        &mut self.hosts[nic.host.index()].placements[usize::from(nic.index)]
    }
}
