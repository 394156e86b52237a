//! A journal, and the questions that the diagnosis asks of it.

use std::ops::Deref;

use rdmasim_model::{HostId, Note, QpId, QpName, QpState, RequestId, WorkQueue};

use super::places::Places;
use crate::journal::{Event, EventId, Journal, Lane, What};

pub(super) struct View<'a> {
    pub journal: &'a Journal,
    pub places: Places<'a>,
    /// Where the failing host complained, crashed or ended.
    pub symptom: Option<&'a Event>,
}

impl Deref for View<'_> {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        self.journal
    }
}

impl<'a> View<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut view = Self { journal, places: Places::of(journal), symptom: None };
        view.symptom = view.ending().map(|ending| match ending.what {
            What::Ended { is_killed: false, fault: None, .. } => view.complaint().unwrap_or(ending),
            _ => ending,
        });
        if let Some(symptom) =
            view.symptom.filter(|it| !matches!(it.what, What::Ended { is_killed: true, .. }))
        {
            view.places.check_last_words(symptom);
        }
        view
    }

    pub fn all(&self) -> std::slice::Iter<'a, Event> {
        self.journal.events.iter()
    }

    pub fn event(&self, id: impl Into<Option<EventId>>) -> Option<&'a Event> {
        self.journal.get(id.into()?)
    }

    /// The latest first.
    pub fn before(&self, event: &Event) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let events = &self.journal.events;
        events[..events.partition_point(|other| other.id < event.id)].iter().rev()
    }

    pub fn before_on(
        &self,
        host: HostId,
        event: &Event,
    ) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        self.before(event).filter(move |earlier| earlier.lane.host() == host)
    }

    /// What the event's own thread did before it.
    pub fn before_in_lane(
        &self,
        event: &Event,
    ) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let lane = event.lane;
        self.before(event).filter(move |earlier| earlier.lane == lane)
    }

    pub fn after(&self, event: &Event) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let events = &self.journal.events;
        events[events.partition_point(|other| other.id <= event.id)..].iter()
    }

    pub fn note_before(&self, event: &Event, is_it: impl Fn(&Note) -> bool) -> Option<&'a Event> {
        self.before(event).find(|it| it.note().is_some_and(&is_it))
    }

    pub fn note_after(&self, event: &Event, is_it: impl Fn(&Note) -> bool) -> Option<&'a Event> {
        self.after(event).find(|it| it.note().is_some_and(&is_it))
    }

    pub fn causes_of(&self, event: &'a Event) -> impl DoubleEndedIterator<Item = &'a Event> {
        event.causes.iter().filter_map(|&id| self.event(id))
    }

    pub fn birth_of(&self, thread: Lane) -> Option<&'a Event> {
        self.all().find(|event| event.lane == thread && matches!(event.what, What::Started))
    }

    pub fn posting(&self, request: RequestId) -> Option<&'a Event> {
        self.event(self.request(request)?.posted)
    }

    pub fn polling(&self, request: RequestId) -> Option<&'a Event> {
        self.event(self.request(request)?.polled)
    }

    pub fn host(&self, event: &Event) -> &'a str {
        self.journal.host_name(event.lane.host())
    }

    /// As in "client posts a WRITE of 8 bytes (wr_id 1) on QP 0x111".
    pub fn sentence(&self, event: &Event) -> String {
        format!("{} {}", self.actor(event), self.describe(event))
    }

    pub fn actor(&self, event: &Event) -> String {
        match event.what {
            What::Chose(draw) if draw.is_about_a_thread() => {
                self.lane_name(Lane::Thread(draw.entity.host, draw.entity.object))
            }
            What::Chose(_) | What::Fault(_) | What::Stuck(_) => self.host(event).to_owned(),
            _ => self.lane_name(event.lane),
        }
    }

    /// How the failing host's process ended.
    pub fn ending(&self) -> Option<&'a Event> {
        let failure = self.all().next_back().filter(|it| matches!(it.what, What::Failed(_)))?;
        self.causes_of(failure).find(|event| matches!(event.what, What::Ended { .. }))
    }

    /// Where the failing host began its last line on standard error, if it has only cleaned up
    /// since. The call of `exit` tells less, as compilers merge those.
    pub fn complaint(&self) -> Option<&'a Event> {
        let ending = self.ending()?;
        let own = self.before_on(ending.lane.host(), ending);
        let fresh = own.take_while(|it| it.lane != ending.lane || !it.what.is_progress());
        let mut writes = fresh.filter_map(|event| match &event.what {
            What::Output { is_error: true, text } => Some((event, text)),
            _ => None,
        });
        let (last, _) = writes.next()?;
        let same_line = writes.take_while(|(_, text)| !text.ends_with('\n'));
        Some(same_line.last().map_or(last, |(event, _)| event))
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
    pub fn entering(&self, qp: QpId, state: QpState, at: &Event) -> Option<&'a Event> {
        self.note_before(at, |note| {
            matches!(*note, Note::QpChanged { qp: it, state: to, .. } if (it, to) == (qp, state))
        })
    }

    /// The QP's last change, or else its creation.
    pub fn last_change(&self, qp: QpId, at: &Event) -> Option<&'a Event> {
        self.note_before(at, |note| {
            matches!(*note, Note::QpChanged { qp: it, .. } | Note::QpCreated { qp: it, .. }
                | Note::QpDestroyed(it) if it == qp)
        })
    }

    pub fn registration(&self, key: u32, host: HostId, at: &Event) -> Option<&'a Event> {
        self.before_on(host, at).find(|event| match event.note() {
            Some(Note::Registered { keys, .. }) => [keys.lkey.0, keys.rkey.0].contains(&key),
            _ => false,
        })
    }

    /// The call by which a thread brought about an event of a NIC or of another host.
    pub fn origin(&self, event: &'a Event) -> Option<&'a Event> {
        let is_real = |cause: &&Event| !matches!(cause.what, What::Chose(_));
        let steps = |&it: &&'a Event| match it.note() {
            Some(&Note::Matched { request, .. }) => self.posting(request),
            _ => self.causes_of(it).rfind(is_real),
        };
        std::iter::successors(Some(event), steps).skip(1).find(|it| it.lane.is_thread())
    }

    /// The event itself if it is a thread's, and otherwise the call behind it.
    pub fn call_behind(&self, event: &'a Event) -> Option<&'a Event> {
        match event.request() {
            _ if event.lane.is_thread() => Some(event),
            Some(request) => self.posting(request),
            None => self.origin(event),
        }
    }
}

pub(super) fn qp_of(request: RequestId) -> Option<QpId> {
    match request.queue {
        WorkQueue::Send(qp) | WorkQueue::Receive(qp) => Some(qp),
        WorkQueue::Shared(_) => None,
    }
}
