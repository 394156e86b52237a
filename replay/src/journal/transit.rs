//! What is on its way, so that an arrival or a read can name the events that sent it.

use std::collections::{BTreeMap, VecDeque};

use rdmasim_model::{Burst, CmMessage, HostId, PortId, Qpn, RequestId};

use super::EventId;

/// Packets keep their order along each of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    Packets { from: PortId, to: PortId, dest: Qpn, request: RequestId, psn: u32 },
    Cm { from: PortId, to: PortId },
}

impl Way {
    pub fn of(burst: &Burst) -> Self {
        let &Burst { from, to, dest_qpn: dest, request, psn, .. } = burst;
        Self::Packets { from, to, dest, request, psn: psn.raw() }
    }

    pub fn of_cm(message: &CmMessage) -> Self {
        Self::Cm { from: message.from, to: message.to }
    }
}

#[derive(Default)]
pub(super) struct InFlight(BTreeMap<Way, VecDeque<EventId>>);

impl InFlight {
    pub fn depart(&mut self, way: Way, sending: EventId) {
        self.0.entry(way).or_default().push_back(sending);
    }

    pub fn land(&mut self, way: Way) -> Option<EventId> {
        self.take(way, VecDeque::pop_front)
    }

    pub fn lose(&mut self, way: Way) {
        self.take(way, VecDeque::pop_back);
    }

    fn take(
        &mut self,
        way: Way,
        pop: fn(&mut VecDeque<EventId>) -> Option<EventId>,
    ) -> Option<EventId> {
        let queue = self.0.get_mut(&way)?;
        let sending = pop(queue);
        if queue.is_empty() {
            self.0.remove(&way);
        }
        sending
    }
}

/// By socket: the segments that have arrived, and how many of their bytes are unread.
#[derive(Default)]
pub(super) struct Unread(BTreeMap<(HostId, u32), VecDeque<(EventId, u64)>>);

impl Unread {
    pub fn arrive(&mut self, host: HostId, socket: u32, arrival: EventId, length: u64) {
        self.0.entry((host, socket)).or_default().push_back((arrival, length));
    }

    /// The arrivals whose bytes a read takes, if the socket is a connected one.
    pub fn read(&mut self, host: HostId, socket: u32, mut length: u64) -> Option<Vec<EventId>> {
        let segments = self.0.get_mut(&(host, socket))?;
        let mut arrivals = Vec::new();
        while let Some((arrival, unread)) = segments.front_mut().filter(|_| length > 0) {
            arrivals.push(*arrival);
            let taken = length.min(*unread);
            (*unread, length) = (*unread - taken, length - taken);
            if *unread == 0 {
                segments.pop_front();
            }
        }
        Some(arrivals)
    }
}
