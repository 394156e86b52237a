//! A journal, and the questions that the diagnosis asks of it.

use std::ops::Deref;

use rdmasim_model::{Note, QpId, RequestId, WorkQueue};

use super::places::Places;
use crate::journal::{Event, Journal, Lane, What};

pub(super) struct View<'a> {
    pub journal: &'a Journal,
    pub places: Places<'a>,
    /// How the failing host's process ended.
    pub ending: Option<&'a Event>,
    /// The address that it faulted on.
    pub fault: Option<u64>,
    /// Where that host began its last line on standard error, if it has only cleaned up since.
    pub complaint: Option<&'a Event>,
    /// Its crash, or else its complaint. The call of `exit` tells less, as compilers merge those.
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
        let failure = journal.events.last().filter(|it| matches!(it.what, What::Failed(_)));
        let mut causes = failure.into_iter().flat_map(|failure| journal.causes_of(failure));
        let ending = causes.find(|event| matches!(event.what, What::Ended { .. }));
        let (is_killed, fault) = match ending.map(|ending| &ending.what) {
            Some(&What::Ended { is_killed, fault, .. }) => (is_killed, fault),
            _ => (false, None),
        };
        let complaint = ending.and_then(|ending| complaint(journal, ending));
        let symptom = if is_killed { ending } else { complaint.or(ending) };
        let places = Places::of(journal, symptom.filter(|_| !is_killed));
        Self { journal, places, ending, fault, complaint, symptom }
    }

    /// Events of different runs may have the same number.
    pub fn has(&self, event: &Event) -> bool {
        self.event(event.id).is_some_and(|own| std::ptr::eq(own, event))
    }

    /// Where the failing thread, or each that is stalled, comes to its end.
    pub fn ends(&self) -> Vec<&'a Event> {
        self.symptom.into_iter().chain(self.journal.stalled_threads()).collect()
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

    /// The call by which a thread brought about an event of a NIC or of another host.
    pub fn origin(&self, event: &'a Event) -> Option<&'a Event> {
        let steps = |&it: &&'a Event| match it.note() {
            Some(&Note::Matched { request, .. }) => self.journal.posting(request),
            _ => self.journal.causes_of(it).rfind(|cause| !matches!(cause.what, What::Chose(_))),
        };
        std::iter::successors(Some(event), steps).skip(1).find(|it| it.lane.is_thread())
    }
}

fn complaint<'a>(journal: &'a Journal, ending: &Event) -> Option<&'a Event> {
    let own = journal.before_on(ending.lane.host(), ending);
    let fresh = own.take_while(|it| it.lane != ending.lane || !it.what.is_progress());
    let mut writes = fresh.filter_map(|event| match &event.what {
        What::Output { is_error: true, text } => Some((event, text)),
        _ => None,
    });
    let (last, _) = writes.next()?;
    let same_line = writes.take_while(|(_, text)| !text.ends_with('\n'));
    Some(same_line.last().map_or(last, |(event, _)| event))
}

pub(super) fn qp_of(request: RequestId) -> Option<QpId> {
    match request.queue {
        WorkQueue::Send(qp) | WorkQueue::Receive(qp) => Some(qp),
        WorkQueue::Shared(_) => None,
    }
}
