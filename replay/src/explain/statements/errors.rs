//! The errors of a run: failed completions, refused calls, and events that bring bad news.
//!
//! Programs probe and recover, so an error is a cause only if a rerun that hides it has shown that.

use std::collections::BTreeSet;

use rdmasim_model::cm::EventKind;
use rdmasim_model::{Completion, Element, Note, Side, Status};

use super::settings::{self, FailedRequest};
use super::{Standing, Statement};
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::explain::{Change, SuspectError};
use crate::journal::{Event, What};

const MOST_TOLD: usize = 3;

fn failed_completion(event: &Event) -> Option<&Completion> {
    match event.note()? {
        Note::Polled { completion, .. } | Note::Completed { completion, .. } => {
            Some(completion).filter(|it| it.status != Status::Success)
        }
        _ => None,
    }
}

/// Whether the program has asked for it, by moving its QP to ERR.
fn is_expected(completion: &Completion) -> bool {
    completion.cause.as_ref().is_some_and(|cause| cause.is_the_programs_wish())
}

pub(super) fn is_bad_news(event: &&Event) -> bool {
    match &event.what {
        What::CmEvent { kind, status, .. } => *status != 0 || *kind == EventKind::Disconnected,
        What::Refused { .. } | What::Ignored { .. } => true,
        _ => event.lane.is_thread() && failed_completion(event).is_some(),
    }
}

/// The errors that a thread has met since it last made progress: the first and the last.
fn trailing_errors<'a>(view: &'a View<'a>, end: &Event) -> Vec<&'a Event> {
    let own = view.before_in_lane(end).take_while(|it| !it.what.is_progress());
    let mut errors = own.filter(is_bad_news);
    let last = errors.next();
    errors.last().into_iter().chain(last).collect()
}

/// Of the thread that fails, of those that are stalled, and of those that have just complained.
fn last_news<'a>(view: &'a View<'a>) -> Vec<&'a Event> {
    let mut seen = BTreeSet::new();
    let is_word = |event: &&Event| matches!(event.what, What::Output { is_error: true, .. });
    let deeds = view.all().rev().filter(|it| is_word(it) || it.what.is_progress());
    let complaints = deeds.filter(|it| it.lane.is_thread() && seen.insert(it.lane)).filter(is_word);
    let ends = view.symptom.into_iter().chain(view.stalled_threads()).chain(complaints);
    ends.flat_map(|end| trailing_errors(view, end)).collect()
}

/// For a completion, the first failure of its QP, which the flushes only follow.
fn root<'a>(view: &'a View<'a>, event: &'a Event) -> &'a Event {
    let Some(completion) = failed_completion(event) else { return event };
    let cause = completion.cause.as_ref();
    let earlier = view.before(event).filter(|it| !it.lane.is_thread());
    let same_qp = earlier
        .filter_map(|it| Some((it, failed_completion(it).filter(|it| it.qp == completion.qp)?)));
    // A QP that was reset may have failed before, for another reason.
    let mut chain = same_qp.take_while(|(_, it)| {
        it.status != Status::Flushed
            || completion.status != Status::Flushed
            || it.cause.as_ref() == cause
    });
    let first_flush = chain.clone().last();
    chain.find(|(_, it)| it.status != Status::Flushed).or(first_flush).map_or(event, |(it, _)| it)
}

pub(in crate::explain) fn suspect_error(view: &View) -> Option<SuspectError> {
    let last = last_news(view).into_iter().find_map(failed_completion);
    let any = || view.all().rev().filter(is_bad_news).find_map(failed_completion);
    let is_last_news = last.is_some_and(|it| !is_expected(it));
    Some(SuspectError { qp: last.or_else(any)?.qp, is_last_news })
}

pub(super) fn all<'a>(case: &'a Case<'a>) -> Vec<Statement<'a>> {
    let near = last_news(case).into_iter().map(|event| (event, Standing::Seen));
    let is_unheard = |event: &&Event| match event.note() {
        Some(Note::Raised(raised)) => raised.cause.is_some(),
        Some(Note::Completed { request, completion, .. }) => {
            ![Status::Success, Status::Flushed].contains(&completion.status)
                && case.polling(*request).is_none()
        }
        _ => false,
    };
    let is_failed_poll = |event: &&Event| is_bad_news(event) && failed_completion(event).is_some();
    let others = [
        case.all().rfind(is_failed_poll),
        case.all().find(is_unheard),
        case.all().rfind(is_bad_news),
    ];
    let is_wished = |event: &Event| failed_completion(event).is_some_and(is_expected);
    let others = others.into_iter().flatten().filter(|it| !is_wished(it)).map(|event| match event
        .lane
        .is_thread()
    {
        true => (event, Standing::Earlier),
        false => (event, Standing::Seen),
    });
    let mut told: Vec<&Event> = Vec::new();
    let mut statements = Vec::new();
    for (event, standing) in near.chain(others) {
        let root = root(case, event);
        // The responder's event for a request says the same as the requester's completion.
        let request =
            |it: &'a Event| it.request().or_else(|| case.causes_of(it).find_map(Event::request));
        let origin =
            |it: &Event| Some((failed_completion(it)?.status, case.posting(it.request()?)?.stack?));
        let is_same = |it: &&'a Event| {
            it.id == root.id
                || request(it).is_some() && request(it) == request(root)
                || origin(it).is_some() && origin(it) == origin(root)
                || it.lane.is_thread() && (it.lane, it.stack) == (root.lane, root.stack)
        };
        if told.len() < MOST_TOLD && !told.iter().any(is_same) {
            told.push(root);
            // What the program asked for, or went on to wait after, is not where it fails.
            let is_refusal = matches!(root.what, What::Refused { .. }) && case.symptom.is_none();
            let is_minor = is_wished(root) || is_refusal;
            let statement = tell(case, root, standing).map(|it| it.steps([event]));
            statements.extend(statement.map(|it| Statement {
                is_minor: is_minor && it.standing != Standing::Cause,
                ..it
            }));
        }
    }
    statements
}

fn tell<'a>(case: &'a Case<'a>, event: &'a Event, standing: Standing) -> Option<Statement<'a>> {
    let seen = |text: String| Statement::new(case, standing, text);
    Some(match &event.what {
        What::Refused { call, error, reason } => {
            seen(format!("{}'s {call} returned {error}: {reason}", case.actor(event)))
                .mark(event, "this is refused")
        }
        What::Ignored { .. } => seen(case.sentence(event)).mark(event, "this has no effect"),
        What::CmEvent { cause, .. } => {
            let why = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            let is_cm_call = |it: &&Event| matches!(it.what, What::CmCalled(_));
            // A message leaves a little after its call, and others may come in between.
            let answer = case.origin(event).filter(is_cm_call).map(|last| {
                let calls = [last].into_iter().chain(case.before_on(last.lane.host(), last));
                let mut calls =
                    calls.take_while(|it| !matches!(it.note(), Some(Note::CmArrived(_))));
                calls
                    .find(|it| matches!(it.what, What::CmCalled("rdma_reject" | "rdma_disconnect")))
                    .unwrap_or(last)
            });
            seen(case.sentence(event) + &why)
                .mark(answer, "the event comes from this call")
                .mark(event, "this gets the event")
                .steps([case.before_on(event.lane.host(), event).find(is_cm_call)])
        }
        What::Rdma(Note::Raised(raised)) => {
            let cause = raised.cause.as_deref()?;
            let statement = seen(format!("{}: {cause}", case.sentence(event))).steps([event]);
            match (raised.element, case.causes_of(event).find_map(Event::request)) {
                (Element::Cq(cq), _) => {
                    let is_it =
                        |note: &Note| matches!(*note, Note::CqCreated { cq: it, .. } if it == cq);
                    statement.mark(case.note_before(event, is_it), "the CQ is created here")
                }
                (_, Some(request)) => {
                    settings::add(statement, &FailedRequest { case, request, at: event }, cause)
                }
                _ => statement,
            }
        }
        _ => {
            let (completion, request) = (failed_completion(event)?, event.request()?);
            let (status, cause) = (completion.status, completion.cause.as_deref()?);
            let (host, kind) = (case.host(event), case.kind_of(request));
            let moments = case.request(request)?;
            let changes = moments.work.opcode.is_some_and(|it| it.is_write() || it.is_atomic());
            let effect = if changes && moments.placed.is_some() {
                ", though bytes of it reach the peer"
            } else {
                ""
            };
            let text = format!(
                "{host}'s {kind} fails with status {} ({status}){effect}: {cause}",
                status as u32
            );
            let proof =
                case.proof(|it| matches!(*it, Change::HiddenErrors(qp) if qp == completion.qp));
            let statement = match proof {
                Some(proof) => {
                    let outcome = if proof.instead.is_some() { "gets further" } else { "passes" };
                    let text = format!("{text}; told of success instead, the same run {outcome}");
                    Statement::new(case, Standing::Cause, text)
                }
                None if is_expected(completion) => return Some(seen(text)),
                None => seen(text),
            };
            // A receive fails for the message that came to it.
            let message =
                case.causes_of(event).filter_map(Event::request).find(|&it| it != request);
            let sent = message.filter(|_| completion.side == Side::Receive).unwrap_or(request);
            let failed = FailedRequest { case, request: sent, at: event };
            settings::add(statement, &failed, cause).steps([Some(event), case.polling(request)])
        }
    })
}
