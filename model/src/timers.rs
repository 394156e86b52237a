//! The model's events.

use crate::packet::{Origin, Packet};
use crate::{Agenda, ContextId, CqId, Deadline, NicId, PortId, QpId, Silence, SimTime, Ticket};

#[derive(Clone)]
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
    /// A fault stops a QP that has just sent.
    QpFails(QpId),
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
    /// As `RnrRetry`, after a page fault at the peer. That retry is never in vain.
    PageRetry,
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
#[derive(Clone, Default)]
pub(crate) struct Alarm(Option<Ticket>);

#[derive(Clone, Default)]
pub(crate) struct Timers(Agenda<Event>);

impl Timers {
    pub fn schedule(&mut self, at: SimTime, event: Event) {
        self.set(&mut Alarm(None), at, event);
    }

    pub fn schedule_by(&mut self, deadline: Deadline, event: Event) {
        self.set_by(&mut Alarm(None), deadline, event);
    }

    pub fn set(&mut self, alarm: &mut Alarm, at: SimTime, event: Event) {
        self.set_by(alarm, Deadline::fixed(at), event);
    }

    pub fn set_by(&mut self, alarm: &mut Alarm, deadline: Deadline, event: Event) {
        self.cancel(alarm);
        // No wait ends later, so a retry there would follow another for ever.
        alarm.0 = (deadline.at != SimTime::NEVER).then(|| self.0.add_by(deadline, event));
    }

    pub fn cancel(&mut self, alarm: &mut Alarm) {
        self.0.cancel(alarm.0.take());
    }

    pub fn next_deadline(&self) -> Option<SimTime> {
        self.0.next_time()
    }

    pub fn first(&self) -> Option<Deadline> {
        self.0.next_deadline()
    }

    pub fn pop_early(&mut self, due: SimTime, now: SimTime) -> Option<Event> {
        self.0.pop_early(due, now)
    }

    pub fn pop_due(&mut self, now: SimTime) -> Option<(SimTime, Event)> {
        self.0.pop_due(now)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Event> {
        self.0.events()
    }
}
