//! Everything but the QPs: what a QP works with.

mod buffers;
mod events;
mod host;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use buffers::Buffers;
pub(crate) use events::Context;
use host::HostState;

use crate::cq::{Channel, Cq};
use crate::fabric::{Fabric, Role, Route};
use crate::faults::{Setbacks, Strays};
use crate::memory::Keys;
use crate::notes::{Note, Notes};
use crate::packet::{Origin, Packet};
use crate::receive_queue::Srq;
use crate::table::Table;
use crate::timers::{Event, Timers};
use crate::{AhId, ChannelId, ContextId, CqId, NicId, Notice, PdId, PortId, Profile, QpId};
use crate::{Deadline, RequestId, Silence, SimTime, SrqId, Topology, WorkQueue, XrcDomain, limits};

#[derive(Clone)]
pub(crate) struct Pd {
    pub context: ContextId,
    pub nic: NicId,
    pub children: u32,
}

#[derive(Clone)]
pub(crate) struct Ah {
    pub pd: PdId,
    pub route: Route,
}

#[derive(Clone)]
pub(crate) struct World {
    pub profile: Profile,
    pub honest_error_fields: bool,
    pub hides_errors_of: Option<QpId>,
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
    /// By domain and number.
    pub xrc_srqs: BTreeMap<(XrcDomain, u32), SrqId>,
    pub buffers: Buffers,
    pub notices: VecDeque<Notice>,
    pub notes: Notes,
    /// When the last delay that chance has caused ends.
    pub disturbed_until: SimTime,
    pub strays: Strays,
    pub setbacks: Setbacks,
}

impl World {
    pub fn new(topology: Topology, profile: Profile) -> Self {
        let hosts = topology.hosts.iter().zip(0..);
        Self {
            profile,
            honest_error_fields: false,
            hides_errors_of: None,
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
            xrc_srqs: BTreeMap::new(),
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

    /// Frees the slot if it is an SRQ's. Those outlive the QP that took them.
    pub fn release_shared(&mut self, slot: RequestId) {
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
        if let Some(turn) = self.fabric.egress(port).schedule_turn(now) {
            self.timers.schedule_by(turn, Event::PortFree(port));
        }
    }

    /// Sends a burst. RC-22: it passes no earlier one on its `lane`, which is the time at which
    /// the last of those arrives.
    pub fn transmit(&mut self, now: SimTime, packet: Packet, lane: &mut SimTime, delay: Duration) {
        self.notes.add(|| Note::Sent((&packet).into()));
        match self.fabric.carry(now, &packet) {
            Ok(mut arrival) => {
                if let Some((until, port)) = self.fabric.jam_of(now, packet.from, packet.to) {
                    arrival = arrival + (until - now);
                    let silence = Silence::Jammed { port: self.fabric.port_name(port) };
                    self.start_timeout(now, packet.origin, silence);
                }
                *lane = (arrival + delay).max(*lane);
                self.fabric.egress(packet.from).departed(packet.data.len());
                self.timers
                    .schedule_by(Deadline { at: *lane, earliest: arrival }, Event::Arrival(packet));
            }
            Err(silence) => {
                self.leave_unanswered(now, packet.origin, silence);
                self.buffers.recycle(packet.data);
            }
        }
    }

    /// Every silent drop comes here. A requester's timer runs only after one or in a jam, so that
    /// no legal delay is ever taken for a loss, and a timeout always knows its cause.
    pub fn leave_unanswered(&mut self, now: SimTime, origin: Origin, silence: Silence) {
        self.notes.add(|| Note::Lost { request: origin.into(), why: Some(silence.clone()) });
        self.start_timeout(now, origin, silence);
    }

    fn start_timeout(&mut self, now: SimTime, origin: Origin, silence: Silence) {
        if origin.service.is_reliable() {
            self.timers.schedule(now, Event::Unanswered(origin, silence));
        }
    }
}
