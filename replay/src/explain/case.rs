//! A failing run, and the questions that stories ask of it.

use std::ops::Deref;

use rdmasim_model::{Choice, HostId, Note, QpId, QpName, QpState, RequestId, WorkQueue};

use super::Facts;
use super::graph::{Cone, Graph};
use super::places::Places;
use crate::Draw;
use crate::journal::{Event, EventId, Journal, Lane, What};

pub(super) struct Case<'a> {
    pub facts: Facts<'a>,
    pub graph: Graph<'a>,
    pub places: Places<'a>,
    pub failure: &'a Event,
    /// All that led to the failure.
    pub past: Cone<'a>,
}

impl Deref for Case<'_> {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        self.facts.journal
    }
}

impl<'a> Case<'a> {
    pub fn new(facts: Facts<'a>) -> Option<Self> {
        let failure =
            facts.journal.events.last().filter(|it| matches!(it.what, What::Failed(_)))?;
        let graph = Graph::of(facts.journal);
        let (past, places) = (graph.past_of(failure), Places::of(facts.journal));
        let mut case = Self { facts, graph, places, failure, past };
        if let Some(symptom) =
            case.symptom().filter(|it| !matches!(it.what, What::Ended { is_killed: true, .. }))
        {
            case.places.check_last_words(symptom);
        }
        Some(case)
    }

    pub fn all(&self) -> std::slice::Iter<'a, Event> {
        self.facts.journal.events.iter()
    }

    pub fn event(&self, id: impl Into<Option<EventId>>) -> Option<&'a Event> {
        self.facts.journal.get(id.into()?)
    }

    /// The latest first.
    pub fn before(&self, event: &Event) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let events = &self.facts.journal.events;
        events[..events.partition_point(|other| other.id < event.id)].iter().rev()
    }

    pub fn before_on(
        &self,
        host: HostId,
        event: &Event,
    ) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        self.before(event).filter(move |earlier| earlier.lane.host() == host)
    }

    pub fn after(&self, event: &Event) -> impl Iterator<Item = &'a Event> + Clone + use<'a> {
        let events = &self.facts.journal.events;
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

    /// Those that disturb the run, rather than set it up or watch it.
    pub fn choices(&self) -> impl DoubleEndedIterator<Item = (&'a Event, Draw)> + use<'a> {
        self.all().filter_map(|event| match event.what {
            What::Chose(draw) if draw.disturbs() => Some((event, draw)),
            _ => None,
        })
    }

    /// The last such choice, and the event that it befell.
    pub fn struck_by(&self, choice: Choice) -> Option<&'a Event> {
        let (chosen, _) = self.choices().rfind(|(_, draw)| draw.choice == choice)?;
        self.after(chosen).find(|event| event.causes.contains(&chosen.id))
    }

    pub fn host(&self, event: &Event) -> &str {
        self.host_name(event.lane.host())
    }

    pub fn failing_host(&self) -> Option<HostId> {
        self.facts.failure.host.as_ref().map(|_| self.failure.lane.host())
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
        self.causes_of(self.failure).find(|event| matches!(event.what, What::Ended { .. }))
    }

    /// Where the failing host began its last line on standard error. The call of `exit` tells less,
    /// as compilers merge those.
    pub fn complaint(&self) -> Option<&'a Event> {
        let ending = self.ending()?;
        let writes = self.before(ending).filter_map(|event| match &event.what {
            What::Output { is_error: true, text } if event.lane.host() == ending.lane.host() => {
                Some((event, text))
            }
            _ => None,
        });
        // One thread's panic leads to another's.
        if let Some((panic, _)) =
            writes.clone().filter(|(_, text)| text.contains("panicked at")).last()
        {
            return Some(panic);
        }
        let mut writes = writes;
        let (last, _) = writes.next()?;
        let same_line = writes.take_while(|(_, text)| !text.ends_with('\n'));
        Some(same_line.last().map_or(last, |(event, _)| event))
    }

    /// Whether the failing host's last words came as it failed, and not before it did other things.
    pub fn has_fresh_words(&self) -> bool {
        self.complaint().zip(self.ending()).is_some_and(|(complaint, ending)| {
            let mut between = self.after(complaint).take_while(|event| event.id < ending.id);
            let is_crash = matches!(ending.what, What::Ended { fault: Some(_), .. });
            !is_crash
                && (self.facts.failure.kind == "exit"
                    || between.all(|it| it.lane != ending.lane || it.note().is_none()))
        })
    }

    /// Where the program gave up or crashed.
    pub fn symptom(&self) -> Option<&'a Event> {
        let ending = self.ending()?;
        let has_crashed = matches!(ending.what, What::Ended { is_killed: true, .. });
        self.complaint().filter(|_| !has_crashed).or(Some(ending))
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

    pub fn creation(&self, qp: QpId) -> Option<&'a Event> {
        self.note_before(
            self.failure,
            |note| matches!(*note, Note::QpCreated { qp: it, .. } if it == qp),
        )
    }

    pub fn registration(&self, key: u32, host: HostId, at: &Event) -> Option<&'a Event> {
        self.before_on(host, at).find(|event| match event.note() {
            Some(Note::Registered { keys, .. }) => [keys.lkey.0, keys.rkey.0].contains(&key),
            _ => false,
        })
    }

    /// The call by which a thread brought about an event of its NIC or of another host.
    pub fn origin(&self, event: &'a Event) -> Option<&'a Event> {
        let is_real = |cause: &&Event| !matches!(cause.what, What::Chose(_));
        let steps = |&it: &&'a Event| match it.note() {
            Some(&Note::Matched { request, .. }) => self.posting(request),
            _ => self.causes_of(it).rfind(is_real),
        };
        std::iter::successors(Some(event), steps).skip(1).find(|it| it.lane.is_thread())
    }
}

pub(super) fn qp_of(request: RequestId) -> Option<QpId> {
    match request.queue {
        WorkQueue::Send(qp) | WorkQueue::Receive(qp) => Some(qp),
        WorkQueue::Shared(_) => None,
    }
}
