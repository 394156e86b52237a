//! Completion queues and their events.

use std::collections::VecDeque;

use crate::timers::Event;
use crate::world::World;
use crate::{
    AsyncEventKind, Cause, ChannelId, Completion, ContextId, CqId, Deadline, Element, Notice,
};
use crate::{Choice, Entity, Env, Hazard, Note, QpId, RequestId, SimTime, Status};

#[derive(Clone)]
pub(crate) struct Entry {
    pub completion: Completion,
    /// The place in a work queue that polling it frees (CAP-4, CAP-5).
    pub slot: RequestId,
}

/// Which completion raises the next event. Each is wider than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arming {
    Unarmed,
    Solicited,
    Any,
}

#[derive(Clone)]
pub(crate) struct Cq {
    pub context: ContextId,
    pub channel: Option<ChannelId>,
    pub depth: u32,
    pub ignore_overrun: bool,
    pub entries: VecDeque<Entry>,
    /// DV-3: completions that count as polled, but whose entries the program has not given back.
    pub unreleased: u32,
    pub arming: Arming,
    pub overrun: bool,
    pub unfetched_events: u32,
    /// How many work queues complete here.
    pub users: u32,
}

#[derive(Clone)]
pub(crate) struct Channel {
    pub context: ContextId,
    pub events: VecDeque<CqId>,
    pub users: u32,
}

impl Arming {
    /// CQ-4, CQ-6: a failure counts as solicited.
    pub fn fires_for(self, entry: &Entry) -> bool {
        match self {
            Self::Unarmed => false,
            Self::Solicited => {
                entry.completion.solicited || entry.completion.status != Status::Success
            }
            Self::Any => true,
        }
    }
}

impl World {
    /// Makes a completion visible.
    pub fn push_completion(&mut self, env: &mut Env, id: CqId, mut entry: Entry) {
        let (now, qpn) = (env.now, entry.completion.qp_num);
        let Some(cq) = self.cqs.find_mut(id) else {
            return;
        };
        let full = cq.entries.len() + cq.unreleased as usize >= cq.depth as usize;
        if cq.overrun || full && !cq.ignore_overrun {
            return self.overrun(now, id, &entry);
        }
        entry.completion.timestamp = now;
        self.notes.add(|| Note::Completed {
            request: entry.slot,
            cq: id,
            completion: entry.completion.clone(),
        });
        let fires = cq.arming.fires_for(&entry);
        let context = cq.context;
        cq.entries.push_back(entry);
        // CQ-11: the oldest entry is overwritten.
        if full && cq.entries.pop_front().is_some() {
            self.notify(Notice::CompletionsRemoved(id));
        }
        self.notify(Notice::Completions(id));
        if fires && let Some(owner) = self.contexts.find(context) {
            let entity = Entity { host: owner.nic.host, object: qpn.0 };
            let delay = env.chance.delay(Choice::EventDelay, entity);
            if delay.is_zero() {
                return self.raise_cq_event(id);
            }
            self.disarm(id);
            self.disturb(now + delay);
            self.timers.schedule_by(Deadline::delayed(now, delay), Event::LateNotification(id));
        }
    }

    /// CQ-3: the CQ is dead, and so is each QP that then needs it.
    fn overrun(&mut self, now: SimTime, id: CqId, entry: &Entry) {
        let Some(cq) = self.cqs.find_mut(id) else {
            return;
        };
        let (context, depth, qp) = (cq.context, cq.depth, entry.completion.qp);
        if !std::mem::replace(&mut cq.overrun, true) {
            let completion = entry.completion.clone();
            self.notify(Notice::Hazard(Hazard::Overrun { depth, completion }.into()));
            let cause = Some(Cause::CqOverrun { depth }.into());
            self.raise(context, AsyncEventKind::CqError, Element::Cq(id), cause);
        }
        self.release_shared(entry.slot);
        self.timers.schedule(now, Event::CqOverrun { qp, depth });
    }

    /// CQ-4, CQ-7: disarms the CQ and puts one event on its channel.
    pub fn raise_cq_event(&mut self, id: CqId) {
        self.disarm(id);
        self.deliver_cq_event(id);
    }

    fn disarm(&mut self, id: CqId) {
        if let Some(cq) = self.cqs.find_mut(id) {
            cq.arming = Arming::Unarmed;
        }
    }

    pub fn deliver_cq_event(&mut self, id: CqId) {
        if let Some(cq) = self.cqs.find_mut(id)
            && let Some(channel) = cq.channel
            && let Some(queue) = self.channels.find_mut(channel)
        {
            queue.events.push_back(id);
            cq.unfetched_events += 1;
            self.notes.add(|| Note::Notified(id));
            self.notices.push_back(Notice::CqEvent { channel, cq: id });
        }
    }

    /// FL-7: removes a QP's unpolled completions.
    pub fn purge_completions(&mut self, id: CqId, qp: QpId) {
        let Some(cq) = self.cqs.find_mut(id) else {
            return;
        };
        let mut slots = Vec::new();
        cq.entries.retain(|entry| {
            slots.extend((entry.completion.qp == qp).then_some(entry.slot));
            entry.completion.qp != qp
        });
        if !slots.is_empty() {
            self.notify(Notice::CompletionsRemoved(id));
        }
        for slot in slots {
            self.release_shared(slot);
        }
    }
}
