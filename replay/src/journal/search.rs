//! Finding events by their place in the run.

use rdmasim_model::{HostId, MrInfo, MrRange, Note, QpId, QpName, QpState, RequestId};

use super::{Event, EventId, Journal};

impl Journal {
    pub fn all(&self) -> std::slice::Iter<'_, Event> {
        self.events.iter()
    }

    pub fn event(&self, id: impl Into<Option<EventId>>) -> Option<&Event> {
        self.get(id.into()?)
    }

    /// The latest first, here and in the next two.
    pub fn before(&self, event: &Event) -> impl Iterator<Item = &Event> + Clone + use<'_> {
        self.events[..self.events.partition_point(|other| other.id < event.id)].iter().rev()
    }

    pub fn before_on(&self, host: HostId, event: &Event) -> impl Iterator<Item = &Event> + use<'_> {
        self.before(event).filter(move |earlier| earlier.lane.host() == host)
    }

    pub fn before_in_lane(&self, event: &Event) -> impl Iterator<Item = &Event> + use<'_> {
        let lane = event.lane;
        self.before(event).filter(move |earlier| earlier.lane == lane)
    }

    pub fn after(&self, event: &Event) -> std::slice::Iter<'_, Event> {
        self.events[self.events.partition_point(|other| other.id <= event.id)..].iter()
    }

    pub fn note_before(&self, event: &Event, is_it: impl Fn(&Note) -> bool) -> Option<&Event> {
        self.before(event).find(|it| it.note().is_some_and(&is_it))
    }

    pub fn note_after(&self, event: &Event, is_it: impl Fn(&Note) -> bool) -> Option<&Event> {
        self.after(event).find(|it| it.note().is_some_and(&is_it))
    }

    pub fn causes_of<'a>(&'a self, event: &'a Event) -> impl DoubleEndedIterator<Item = &'a Event> {
        event.causes.iter().filter_map(|&id| self.event(id))
    }

    pub fn posting(&self, request: impl Into<Option<RequestId>>) -> Option<&Event> {
        self.event(self.request(request.into()?)?.posted)
    }

    pub fn polling(&self, request: RequestId) -> Option<&Event> {
        self.event(self.request(request)?.polled)
    }

    pub fn host(&self, event: &Event) -> &str {
        self.host_name(event.lane.host())
    }

    /// Whether both events are about the memory of one process. Processes use the same addresses.
    pub fn shares_memory(&self, one: &Event, other: &Event) -> bool {
        let process = |event: &Event| match event.note() {
            Some(&(Note::Placed { qp, .. } | Note::Accepted { qp, .. })) => {
                self.processes.get(&self.qp(qp)?.creator)
            }
            _ => self.processes.get(&event.lane),
        };
        one.lane.host() == other.lane.host() && process(one) == process(other)
    }

    /// What the host has registered until then, the latest first.
    pub fn regions(&self, host: HostId, at: &Event) -> Vec<(&Event, MrInfo, MrRange)> {
        Vec::from_iter(self.before_on(host, at).filter_map(|event| match *event.note()? {
            Note::Registered { keys, range, .. } => Some((event, keys, range)),
            _ => None,
        }))
    }

    pub fn registration(&self, key: u32, host: HostId, at: &Event) -> Option<&Event> {
        let mut regions = self.regions(host, at).into_iter();
        regions.find(|(_, it, _)| [it.lkey.0, it.rkey.0].contains(&key)).map(|it| it.0)
    }

    pub fn qp_named(&self, name: &QpName, at: &Event) -> Option<QpId> {
        let mut events = self.before(at).filter(|event| self.host(event) == &*name.host);
        events.find_map(|event| match *event.note()? {
            Note::QpCreated { qp, qpn, .. } if qpn == name.qpn => Some(qp),
            _ => None,
        })
    }

    /// When the QP last entered `state` from another.
    pub fn entering(&self, qp: QpId, state: QpState, at: &Event) -> Option<&Event> {
        let changes = self.before(at).filter_map(|event| match *event.note()? {
            Note::QpChanged { qp: it, state: to, .. } if it == qp => Some((event, to == state)),
            _ => None,
        });
        changes.skip_while(|it| !it.1).take_while(|it| it.1).last().map(|it| it.0)
    }
}
