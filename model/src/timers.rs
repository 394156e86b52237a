//! The event queue. Events of one instant fire in the order in which they were scheduled.

use std::collections::BTreeMap;

use crate::packet::{Origin, Packet};
use crate::{ContextId, CqId, NicId, PortId, QpId, Silence, SimTime};

pub(crate) enum Event {
    /// A burst reaches its port.
    Arrival(Packet),
    /// A port can send the next burst.
    PortFree(PortId),
    /// Something that a NIC holds back from host memory is due.
    Placement(NicId),
    /// A request or its answer was dropped, so the requester will time out.
    Unanswered(Origin, Silence),
    /// A QP's completion met a CQ that has overrun.
    CqOverrun {
        qp: QpId,
        depth: u32,
    },
    Qp(QpId, QpTimer),
    /// A CQ's event reaches its channel late.
    LateNotification(CqId),
    /// Asynchronous events reach their context late.
    LateAsyncEvents(ContextId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QpTimer {
    /// A request that the NIC starts late may start.
    Start,
    /// The wait that an RNR NAK asked for is over.
    RnrRetry,
    /// No acknowledgement came.
    Retransmit,
    /// A late response reaches the requester.
    LateResponse,
    /// A response that the responder holds back may leave.
    Respond,
    /// Unreliable messages that wait for a receive try again.
    Backlog,
}

/// A timer that has at most one event in the queue.
#[derive(Default)]
pub(crate) struct Alarm(Option<(SimTime, u64)>);

#[derive(Default)]
pub(crate) struct Timers {
    queue: BTreeMap<(SimTime, u64), Event>,
    scheduled: u64,
}

impl Timers {
    pub fn schedule(&mut self, at: SimTime, event: Event) {
        self.scheduled += 1;
        // No wait ends later, so a retry there would follow another for ever.
        if at != SimTime::NEVER {
            self.queue.insert((at, self.scheduled), event);
        }
    }

    pub fn set(&mut self, alarm: &mut Alarm, at: SimTime, event: Event) {
        self.cancel(alarm);
        self.schedule(at, event);
        alarm.0 = Some((at, self.scheduled));
    }

    pub fn cancel(&mut self, alarm: &mut Alarm) {
        if let Some(key) = alarm.0.take() {
            self.queue.remove(&key);
        }
    }

    pub fn next_deadline(&self) -> Option<SimTime> {
        self.queue.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn pop_due(&mut self, now: SimTime) -> Option<(SimTime, Event)> {
        let first = self.queue.first_entry()?;
        let at = first.key().0;
        (at <= now).then(|| (at, first.remove()))
    }

    pub fn pending(&self) -> impl Iterator<Item = &Event> {
        self.queue.values()
    }
}
