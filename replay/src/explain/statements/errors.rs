//! The errors of a run: failed completions, refused calls, and events that bring bad news.
//!
//! Programs probe and recover, so an error is a cause only if a rerun that hides it has shown that.

use std::collections::BTreeSet;

use rdmasim_model::cm::EventKind;
use rdmasim_model::{Cause, Completion, Element, Note, Side, Status};

use super::settings::FailedRequest;
use super::{Standing, Statement};
use crate::explain::Change;
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::journal::{Event, Journal, What};

const MOST_TOLD: usize = 3;
/// The test of a call's result, and its complaint, are at most so many lines below the call.
const LINES_OF_A_TEST: u32 = 3;

/// An error that a rerun can hide, to see whether the failure needs it.
pub struct SuspectError<'a> {
    pub change: Change,
    view: View<'a>,
    error: &'a Event,
    /// Its thread has only complained and cleaned up since.
    is_last_news: bool,
}

/// The latest first, since a harmless error may come just before the fatal one.
pub fn suspect_errors(journal: &Journal) -> Vec<SuspectError<'_>> {
    let near = last_news(&View::of(journal)).into_iter().map(|it| (it, !is_expected(it)));
    let any = journal.all().rfind(|it| it.lane.is_thread() && failed_completion(it).is_some());
    let mut suspects: Vec<SuspectError> = Vec::new();
    for (error, is_last_news) in near.chain(any.map(|event| (event, false))) {
        let change = hiding(error).filter(|it| suspects.iter().all(|known| known.change != *it));
        let Some(change) = change.filter(|_| suspects.len() < MOST_TOLD) else { continue };
        suspects.push(SuspectError { change, view: View::of(journal), error, is_last_news });
    }
    suspects
}

impl SuspectError<'_> {
    /// Whether a rerun that hides it gets past the place where the run has failed for it. A program
    /// that expects the error fails at once without it, and so gets no further.
    pub fn is_passed_in(&self, rerun: &Journal) -> bool {
        let (rerun, lane) = (&View::of(rerun), self.error.lane);
        let is_work = |it: &&Event| it.what.is_progress() || failed_completion(it).is_some();
        let work = |view: &View| view.all().filter(|it| it.lane == lane).filter(is_work).count();
        let end = |view: &View| {
            view.places.telling(view.symptom.filter(|it| it.lane == lane)?)?.line.clone()
        };
        let call = self.view.places.telling(self.error).and_then(|place| place.line.clone());
        let is_past_its_test = call.zip(end(&self.view)).is_some_and(|(call, test)| {
            let is_its_test =
                call.path == test.path && test.number.wrapping_sub(call.number) <= LINES_OF_A_TEST;
            let is_past = end(rerun).is_some_and(|it| !(call..=test).contains(&it));
            is_its_test && (is_past || rerun.symptom.is_none_or(|it| it.lane != lane))
        });
        self.is_last_news && (work(rerun) > work(&self.view) || is_past_its_test)
    }
}

pub(super) fn hiding(error: &Event) -> Option<Change> {
    match error.what {
        What::Refused { .. } => Some(Change::HiddenRefusals(error.lane.host(), error.at)),
        _ => failed_completion(error).map(|it| Change::HiddenErrors(it.qp)),
    }
}

fn is_later_refusal(event: &Event, than: &Event) -> bool {
    [event, than].iter().all(|it| matches!(it.what, What::Refused { .. }))
        && event.lane.host() == than.lane.host()
        && event.at > than.at
}

pub(super) fn failed_completion(event: &Event) -> Option<&Completion> {
    let (Note::Polled { completion, .. } | Note::Completed { completion, .. }) = event.note()?
    else {
        return None;
    };
    Some(completion).filter(|it| it.status != Status::Success)
}

/// Whether the program has asked for it, by moving its QP to ERR.
fn is_expected(event: &Event) -> bool {
    let cause = failed_completion(event).and_then(|it| it.cause.as_ref());
    cause.is_some_and(|cause| cause.is_the_programs_wish())
}

pub(super) fn is_bad_news(event: &&Event) -> bool {
    match &event.what {
        What::CmEvent { kind, status, .. } => *status != 0 || *kind == EventKind::Disconnected,
        What::Refused { .. } | What::Ignored { .. } => true,
        _ => event.lane.is_thread() && failed_completion(event).is_some(),
    }
}

/// The last and the first error since its last progress, of the thread that fails, of those that
/// are stalled, and of those that have just complained.
fn last_news<'a>(view: &View<'a>) -> Vec<&'a Event> {
    let mut seen = BTreeSet::new();
    let is_word = |event: &&Event| matches!(event.what, What::Output { is_error: true, .. });
    let deeds = view.journal.all().rev().filter(|it| is_word(it) || it.what.is_progress());
    let complaints = deeds.filter(|it| it.lane.is_thread() && seen.insert(it.lane)).filter(is_word);
    let errors = view.ends().into_iter().chain(complaints).flat_map(|end| {
        let own = view.journal.before_in_lane(end).take_while(|it| !it.what.is_progress());
        let mut errors = own.filter(is_bad_news);
        [errors.next(), errors.last()]
    });
    errors.flatten().collect()
}

/// For a completion, the first on its QP that has its cause. Flushes only follow that.
fn root<'a>(view: &'a View<'a>, event: &'a Event) -> &'a Event {
    let Some(Completion { qp, cause: Some(cause), .. }) = failed_completion(event) else {
        return event;
    };
    let failure = if let Cause::Flushed(failure) = &**cause { failure } else { cause };
    let mut first = event;
    for earlier in view.before(event).filter(|it| !it.lane.is_thread()) {
        match failed_completion(earlier).filter(|it| it.qp == *qp).and_then(|it| it.cause.as_ref())
        {
            Some(other) if other == failure => return earlier,
            Some(other) if other == cause => first = earlier,
            Some(_) => break,
            None => {}
        }
    }
    first
}

pub(super) fn all<'a>(case: &'a Case<'a>) -> Vec<Statement<'a>> {
    let is_unheard = |event: &&Event| match event.note() {
        Some(Note::Raised(raised)) => raised.cause.is_some(),
        Some(Note::Completed { request, completion: it, .. }) => {
            ![Status::Success, Status::Flushed].contains(&it.status)
                && case.polling(*request).is_none()
        }
        _ => false,
    };
    let mut news = case.before(case.symptom.unwrap_or(case.failure)).filter(is_bad_news);
    let failed_poll = news.clone().find(|it| failed_completion(it).is_some());
    let others = [failed_poll, case.all().find(is_unheard), news.next()].into_iter().flatten();
    let others =
        others.map(|it| (it, if it.lane.is_thread() { Standing::Earlier } else { Standing::Seen }));
    let errors = last_news(case).into_iter().map(|it| (it, Standing::Seen)).chain(others);
    // The responder's event for a request says the same as the requester's completion.
    let request =
        |it: &'a Event| it.request().or_else(|| case.causes_of(it).find_map(Event::request));
    let call = |it: &'a Event| {
        (case.posting(it.request()).unwrap_or(it).stack, failed_completion(it).map(|it| it.status))
    };
    let (mut told, mut statements) = (Vec::<&Event>::new(), Vec::new());
    for (event, standing) in errors {
        let root = root(case, event);
        let is_same = |&it: &&'a Event| {
            it.id == root.id
                || request(it).is_some() && request(it) == request(root)
                || call(it).0.is_some() && call(it) == call(root)
        };
        // One QP may have failed before, so a proof is of its latest error only.
        let proof = hiding(event).filter(|_| told.iter().all(|it| hiding(it) != hiding(root)));
        // A rerun hides the host's later refusals too, so it shows nothing if one of those will do.
        let later = Vec::from_iter(case.all().filter(|it| is_later_refusal(it, event)));
        let is_alone = later.iter().all(|it| hiding(it).and_then(|it| case.proof(it)).is_none());
        let proof = proof.and_then(|change| case.proof(change)).filter(|_| is_alone);
        let is_wanted =
            told.len() < MOST_TOLD && (standing == Standing::Seen || !is_expected(event));
        if told.iter().any(is_same) || !is_wanted && proof.is_none() {
            continue;
        }
        told.push(root);
        let Some(mut it) = tell(case, root).map(|it| it.standing(standing)) else { continue };
        // What the program asked for, or went on to wait after, is not where it fails.
        it.is_minor = is_expected(root)
            || matches!(root.what, What::Refused { .. }) && case.symptom.is_none();
        if let Some(proof) = proof {
            let outcome =
                if proof.has_another_failure { "ends differently" } else { &proof.outcome };
            let also = if later.is_empty() { "" } else { ", here and in its later refused calls" };
            it.text += &format!("; told of success instead{also}, the same run {outcome}");
            // A program that goes on has allowed for the error, and errs in what it does next.
            it.lesson.help.take_if(|_| standing == Standing::Earlier);
            (it.standing, it.is_minor) = (Standing::Cause, false);
        }
        statements.push(it.steps([Some(event)]));
    }
    statements
}

fn tell<'a>(case: &'a Case<'a>, event: &'a Event) -> Option<Statement<'a>> {
    let (mut it, host) = (Statement::seen(case, case.sentence(event)), case.host(event));
    Some(match &event.what {
        What::Refused { call, error, reason } => {
            it.text = format!("{}'s {call} returned {error}: {reason}", case.actor(event));
            it.mark(event, "this is refused")
        }
        What::Ignored { .. } => it.mark(event, "this has no effect"),
        What::CmEvent { kind, cause, .. } => {
            it.text.extend(cause.iter().flat_map(|cause| [": ", cause]));
            let name = if *kind == EventKind::Rejected { "rdma_reject" } else { "rdma_disconnect" };
            let is_it = |it: &&Event| matches!(it.what, What::CmCalled(call) if call == name);
            let answer =
                case.origin(event).and_then(|it| case.before_on(it.lane.host(), event).find(is_it));
            let own = case.before_in_lane(event).find(|it| matches!(it.what, What::CmCalled(_)));
            let peer = answer.map_or("", |it| case.host(it));
            it.mark(answer, format!("{peer}'s last {name} before that"))
                .mark(event, "this gets the event")
                .steps([own])
        }
        What::Rdma(Note::Raised(raised)) => {
            let cause = raised.cause.as_deref()?;
            it.text += &format!(": {cause}");
            if let Element::Cq(own) = raised.element {
                let is_it = |note: &Note| matches!(*note, Note::CqCreated { cq, .. } if cq == own);
                return Some(it.mark(case.note_before(event, is_it), "the CQ is created here"));
            }
            let Some(request) = case.causes_of(event).find_map(Event::request) else {
                return Some(it);
            };
            FailedRequest::new(case, request, event).trace(it, cause, event)
        }
        _ => {
            let (completion, request) = (failed_completion(event)?, event.request()?);
            let (status, cause) = (completion.status, completion.cause.as_deref()?);
            let (kind, moments, code) =
                (case.kind_of(request), case.request(request)?, status as u32);
            let changes = moments.work.opcode.is_some_and(|it| it.is_write() || it.is_atomic());
            let effect = moments
                .placed
                .filter(|_| changes)
                .map_or("", |_| ", though bytes of it reach the peer");
            it.text =
                format!("{host}'s {kind} fails with status {code} ({status}){effect}: {cause}");
            // A receive fails for the message that came to it.
            let message =
                case.causes_of(event).filter_map(Event::request).find(|&it| it != request);
            let sent = message.filter(|_| completion.side == Side::Receive).unwrap_or(request);
            let it = FailedRequest::new(case, sent, event).trace(it, cause, event);
            it.steps([Some(event), case.polling(request)])
        }
    })
}
