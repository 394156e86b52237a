//! A journal, and the questions that the diagnosis asks of it.

use std::ops::Deref;

use rdmasim_model::{Note, QpId, RequestId, WorkQueue};

use super::places::Places;
use crate::journal::{Event, Journal, Lane, What};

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

    /// Events of different runs may have the same number.
    pub fn has(&self, event: &Event) -> bool {
        self.event(event.id).is_some_and(|own| std::ptr::eq(own, event))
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
        let failure =
            self.journal.all().next_back().filter(|it| matches!(it.what, What::Failed(_)))?;
        self.journal.causes_of(failure).find(|event| matches!(event.what, What::Ended { .. }))
    }

    /// The address that it faulted on.
    pub fn fault(&self) -> Option<u64> {
        let What::Ended { fault, .. } = self.ending()?.what else { return None };
        fault
    }

    /// Where the failing host began its last line on standard error, if it has only cleaned up
    /// since. The call of `exit` tells less, as compilers merge those.
    pub fn complaint(&self) -> Option<&'a Event> {
        let ending = self.ending()?;
        let own = self.journal.before_on(ending.lane.host(), ending);
        let fresh = own.take_while(|it| it.lane != ending.lane || !it.what.is_progress());
        let mut writes = fresh.filter_map(|event| match &event.what {
            What::Output { is_error: true, text } => Some((event, text)),
            _ => None,
        });
        let (last, _) = writes.next()?;
        let same_line = writes.take_while(|(_, text)| !text.ends_with('\n'));
        Some(same_line.last().map_or(last, |(event, _)| event))
    }

    /// The call by which a thread brought about an event of a NIC or of another host.
    pub fn origin(&self, event: &'a Event) -> Option<&'a Event> {
        let is_real = |cause: &&Event| !matches!(cause.what, What::Chose(_));
        let steps = |&it: &&'a Event| match it.note() {
            Some(&Note::Matched { request, .. }) => self.journal.posting(request),
            _ => self.journal.causes_of(it).rfind(is_real),
        };
        std::iter::successors(Some(event), steps).skip(1).find(|it| it.lane.is_thread())
    }

    /// The event itself if it is a thread's, and otherwise the call behind it.
    pub fn call_behind(&self, event: &'a Event) -> Option<&'a Event> {
        match event.request() {
            _ if event.lane.is_thread() => Some(event),
            Some(request) => self.journal.posting(request),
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
