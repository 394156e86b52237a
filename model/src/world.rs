//! Everything but the QPs: what a QP works with.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::cq::{Channel, Cq, Slot};
use crate::fabric::{Fabric, Role, Route};
use crate::faults::{Setbacks, Strays};
use crate::memory::Keys;
use crate::notes::{Note, Notes};
use crate::packet::{Buffers, Origin, Packet};
use crate::placement::Placement;
use crate::qp::Departed;
use crate::receive_queue::Srq;
use crate::table::Table;
use crate::timers::{Event, Timers};
use crate::{AhId, AsyncEvent, AsyncEventKind, Cause, ChannelId, ContextId, CqId, Element, NicId};
use crate::{Notice, PdId, PortId, Profile, QpId, QpType, Qpn, Silence, SimTime, SrqId};
use crate::{Topology, WorkQueue, limits};

pub(crate) struct Context {
    pub nic: NicId,
    pub events: VecDeque<AsyncEvent>,
    /// Events that chance makes late, and those behind them.
    pub held: Option<Vec<AsyncEvent>>,
}

pub(crate) struct Pd {
    pub context: ContextId,
    pub nic: NicId,
    pub children: u32,
}

pub(crate) struct Ah {
    pub pd: PdId,
    pub route: Route,
}

pub(crate) struct HostState {
    /// One for each NIC.
    pub placements: Vec<Placement>,
    pub qpns: BTreeMap<Qpn, QpId>,
    pub departed: Departed,
    first_qpn: u32,
    next_qpn: u32,
    /// The highest `next_qpn` before a reboot.
    issued_before: u32,
}

pub(crate) struct World {
    pub profile: Profile,
    pub honest_error_fields: bool,
    pub places_writes_promptly: bool,
    pub timers: Timers,
    pub fabric: Fabric,
    pub hosts: Vec<HostState>,
    pub contexts: Table<ContextId, Context>,
    pub pds: Table<PdId, Pd>,
    pub keys: Keys,
    pub ahs: Table<AhId, Ah>,
    pub channels: Table<ChannelId, Channel>,
    pub cqs: Table<CqId, Cq>,
    pub srqs: Table<SrqId, Srq>,
    pub buffers: Buffers,
    pub notices: VecDeque<Notice>,
    pub notes: Notes,
    /// When the last delay that chance has caused ends.
    pub disturbed_until: SimTime,
    pub strays: Strays,
    pub setbacks: Setbacks,
}

impl HostState {
    /// Hosts start from different numbers, so that using one's own for the peer's fails.
    fn new(index: u32, nics: usize) -> Self {
        let first_qpn = (index % 0xf000 + 1) * 0x100 + 0x11;
        Self {
            placements: (0..nics).map(|_| Placement::default()).collect(),
            qpns: BTreeMap::new(),
            departed: Departed::default(),
            first_qpn,
            next_qpn: first_qpn,
            issued_before: 0,
        }
    }

    pub fn fresh_qpn(&mut self) -> Qpn {
        loop {
            let qpn = Qpn(self.next_qpn);
            self.next_qpn += 1;
            if self.next_qpn == Qpn::MULTICAST.0 {
                self.next_qpn = self.first_qpn;
            }
            if !self.qpns.contains_key(&qpn) {
                return qpn;
            }
        }
    }

    pub fn reboot(&mut self) {
        self.issued_before = self.issued_before.max(self.next_qpn);
        (self.next_qpn, self.departed) = (self.first_qpn, Departed::default());
    }

    pub fn ever_issued(&self, qpn: Qpn) -> bool {
        (self.first_qpn..self.next_qpn.max(self.issued_before)).contains(&qpn.0)
    }
}

impl World {
    pub fn new(topology: Topology, profile: Profile) -> Self {
        let hosts = topology.hosts.iter().zip(0..);
        Self {
            profile,
            honest_error_fields: false,
            places_writes_promptly: false,
            timers: Timers::default(),
            hosts: hosts.map(|(host, index)| HostState::new(index, host.nics.len())).collect(),
            fabric: Fabric::new(topology),
            contexts: Table::new(u32::MAX),
            pds: Table::new(limits::MAX_PD),
            keys: Keys::new(),
            ahs: Table::new(limits::MAX_AH),
            channels: Table::new(limits::MAX_CQ),
            cqs: Table::new(limits::MAX_CQ),
            srqs: Table::new(limits::MAX_SRQ),
            buffers: Buffers::default(),
            notices: VecDeque::new(),
            notes: Notes::default(),
            disturbed_until: SimTime::ZERO,
            strays: Strays::default(),
            setbacks: Setbacks::default(),
        }
    }

    /// For notices that say no more when repeated.
    pub fn notify(&mut self, notice: Notice) {
        if self.notices.back() != Some(&notice) {
            self.notices.push_back(notice);
        }
    }

    /// AE-1.
    pub fn raise(
        &mut self,
        context: ContextId,
        kind: AsyncEventKind,
        element: Element,
        cause: Option<Arc<Cause>>,
    ) {
        let Some(owner) = self.contexts.find_mut(context) else { return };
        let event = AsyncEvent { kind, element, cause };
        if let Some(held) = &mut owner.held {
            return held.push(event);
        }
        self.notes.add(|| Note::Raised(event.clone()));
        owner.events.push_back(event.clone());
        self.notices.push_back(Notice::AsyncEvent { context, event });
    }

    /// The context's events are late from now on, and keep their order.
    pub fn hold_events(&mut self, context: ContextId, until: SimTime) {
        if let Some(owner) = self.contexts.find_mut(context) {
            owner.held.get_or_insert_default();
            self.timers.schedule(until, Event::LateAsyncEvents(context));
        }
    }

    pub fn release_events(&mut self, context: ContextId) {
        let held = self.contexts.find_mut(context).and_then(|owner| owner.held.take());
        for AsyncEvent { kind, element, cause } in held.into_iter().flatten() {
            self.raise(context, kind, element, cause);
        }
    }

    pub fn drop_events_of(&mut self, context: ContextId, element: Element) {
        if let Some(owner) = self.contexts.find_mut(context) {
            owner.events.retain(|event| event.element != element);
            owner.held.iter_mut().for_each(|held| held.retain(|event| event.element != element));
        }
    }

    /// Frees the slot if it is an SRQ's. Those outlive the QP that took them.
    pub fn release_shared(&mut self, slot: Slot) {
        if let WorkQueue::Shared(id) = slot.queue
            && let Some(srq) = self.srqs.find_mut(id)
        {
            srq.queue.retire(slot.sequence);
            self.notify(Notice::PostLimits(slot.queue));
        }
    }

    /// Notes that chance holds something up until then.
    pub fn disturb(&mut self, until: SimTime) {
        self.disturbed_until = self.disturbed_until.max(until);
    }

    /// Whether chance, and not the program, may be why a peer was not ready at that time.
    pub fn was_disturbed_since(&self, time: SimTime) -> bool {
        self.disturbed_until > time
    }

    pub fn request_turn(&mut self, now: SimTime, port: PortId, qp: QpId, role: Role) {
        self.fabric.egress(port).join(qp, role);
        self.schedule_turn(now, port);
    }

    pub fn schedule_turn(&mut self, now: SimTime, port: PortId) {
        if let Some(at) = self.fabric.egress(port).schedule_turn(now) {
            self.timers.schedule(at, Event::PortFree(port));
        }
    }

    /// Sends a burst. RC-22: it passes no earlier one on its `lane`, which is the time at which
    /// the last of those arrives.
    pub fn transmit(&mut self, now: SimTime, packet: Packet, lane: &mut SimTime, delay: Duration) {
        self.notes.add(|| Note::Sent((&packet).into()));
        match self.fabric.carry(now, &packet) {
            Ok(arrival) => {
                *lane = (arrival + delay).max(*lane);
                self.fabric.egress(packet.from).departed(packet.data.len());
                self.timers.schedule(*lane, Event::Arrival(packet));
            }
            Err(silence) => {
                self.leave_unanswered(now, packet.origin, silence);
                self.buffers.recycle(packet.data);
            }
        }
    }

    /// Every silent drop comes here. A requester's timer runs only after one, so that no delay
    /// alone is ever taken for a loss, and a timeout always knows its cause.
    pub fn leave_unanswered(&mut self, now: SimTime, origin: Origin, silence: Silence) {
        self.notes.add(|| Note::Lost { request: origin.into(), why: Some(silence.clone()) });
        if origin.service == QpType::Rc {
            self.timers.schedule(now, Event::Unanswered(origin, silence));
        }
    }
}
