//! Finding events by their place in the run.

use rdmasim_model::{HostId, MrInfo, MrRange, Note, QpId, QpName, QpState, RequestId};

use super::{Event, EventId, Journal, Lane, What};

impl Journal {
    pub fn all(&self) -> std::slice::Iter<'_, Event> {
        self.events.iter()
    }

    pub fn event(&self, id: impl Into<Option<EventId>>) -> Option<&Event> {
        self.get(id.into()?)
    }

    /// The latest first.
    pub fn before(&self, event: &Event) -> impl Iterator<Item = &Event> + Clone + use<'_> {
        let events = &self.events;
        events[..events.partition_point(|other| other.id < event.id)].iter().rev()
    }

    pub fn before_on(
        &self,
        host: HostId,
        event: &Event,
    ) -> impl Iterator<Item = &Event> + Clone + use<'_> {
        self.before(event).filter(move |earlier| earlier.lane.host() == host)
    }

    /// What the event's own thread did before it.
    pub fn before_in_lane(&self, event: &Event) -> impl Iterator<Item = &Event> + Clone + use<'_> {
        let lane = event.lane;
        self.before(event).filter(move |earlier| earlier.lane == lane)
    }

    pub fn after(&self, event: &Event) -> impl Iterator<Item = &Event> + Clone + use<'_> {
        let events = &self.events;
        events[events.partition_point(|other| other.id <= event.id)..].iter()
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

    pub fn birth_of(&self, thread: Lane) -> Option<&Event> {
        self.all().find(|event| event.lane == thread && matches!(event.what, What::Started))
    }

    pub fn posting(&self, request: RequestId) -> Option<&Event> {
        self.event(self.request(request)?.posted)
    }

    pub fn polling(&self, request: RequestId) -> Option<&Event> {
        self.event(self.request(request)?.polled)
    }

    pub fn host(&self, event: &Event) -> &str {
        self.host_name(event.lane.host())
    }

    /// What the host has registered until then, the latest first.
    pub fn regions(
        &self,
        host: HostId,
        at: &Event,
    ) -> impl Iterator<Item = (&Event, MrInfo, MrRange)> + use<'_> {
        self.before_on(host, at).filter_map(|event| match *event.note()? {
            Note::Registered { keys, range, .. } => Some((event, keys, range)),
            _ => None,
        })
    }

    pub fn qp_named(&self, name: &QpName, at: &Event) -> Option<QpId> {
        self.before(at).find_map(|event| match *event.note()? {
            Note::QpCreated { qp, qpn, .. }
                if qpn == name.qpn && self.host(event) == &*name.host =>
            {
                Some(qp)
            }
            _ => None,
        })
    }

    /// When the QP last entered `state`.
    pub fn entering(&self, qp: QpId, state: QpState, at: &Event) -> Option<&Event> {
        self.note_before(at, |note| {
            matches!(*note, Note::QpChanged { qp: it, state: to, .. } if (it, to) == (qp, state))
        })
    }

    /// The QP's last change, or else its creation.
    pub fn last_change(&self, qp: QpId, at: &Event) -> Option<&Event> {
        self.note_before(at, |note| {
            matches!(*note, Note::QpChanged { qp: it, .. } | Note::QpCreated { qp: it, .. }
                | Note::QpDestroyed(it) if it == qp)
        })
    }

    pub fn registration(&self, key: u32, host: HostId, at: &Event) -> Option<&Event> {
        self.regions(host, at)
            .find(|(_, it, _)| [it.lkey.0, it.rkey.0].contains(&key))
            .map(|it| it.0)
    }

    pub fn last_call(&self, name: &str, host: HostId, at: &Event) -> Option<&Event> {
        self.before_on(host, at)
            .find(|it| matches!(it.what, What::Called(call) | What::CmCalled(call) if call == name))
    }
}
