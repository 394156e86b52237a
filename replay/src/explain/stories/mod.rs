//! The ways in which a run goes wrong. Each module recognises one in a journal, and tells it.

mod chance;
mod connections;
mod errors;
mod faults;
mod findings;
mod race;
mod requests;
mod stall;
mod visibility;

use super::case::Case;
use crate::Check;
use crate::journal::{Event, SourceLine, What};

const MOST_CHOICES: usize = 5;
const MOST_QUOTED: usize = 3;

/// An event whose source line is quoted.
pub(super) struct Mark<'a> {
    pub event: &'a Event,
    pub label: String,
}

#[derive(Default)]
pub(super) struct Story<'a> {
    /// What went wrong, as a sentence.
    pub cause: String,
    /// The first is to blame.
    pub marks: Vec<Mark<'a>>,
    /// Lines that made no event, and are quoted all the same.
    pub quotes: Vec<(SourceLine, String)>,
    /// Further events, the least important last.
    steps: Vec<&'a Event>,
    /// Its id in docs/semantics.md, and what it says.
    pub rule: String,
    /// What the program relies on, and nothing promises.
    pub assumed: String,
    pub fix: String,
    pub notes: Vec<String>,
    outranks_findings: bool,
    /// It is the likeliest reading, and no more.
    is_guess: bool,
    /// Its cause is the model's word on a request that failed.
    tells_an_error: bool,
    /// How many of the marks there is room to quote.
    pub quoted: usize,
    pub lists_callers_apart: bool,
}

/// The best supported story first: what a further run has proved, what the needed choices did, and
/// what the NICs reported. A finding then has its say.
pub(super) fn tell<'a>(case: &Case<'a>) -> Story<'a> {
    let story = (requests::undefined_field(case))
        .or_else(|| requests::freed_request(case))
        .or_else(|| visibility::late_placement(case))
        .or_else(|| visibility::passed_fetch(case))
        .map(Story::complete)
        .or_else(|| faults::bad_recovery(case))
        .or_else(|| chance::split_access(case))
        .or_else(|| errors::first_error(case).map(|it| Story { tells_an_error: true, ..it }))
        .or_else(|| stall::unfinished_work(case))
        .or_else(|| requests::repeated_receive(case).map(Story::complete))
        .or_else(|| requests::refusal(case))
        .or_else(|| connections::refused_connection(case))
        .or_else(|| errors::long_rnr_wait(case))
        .or_else(|| race::reversal(case).map(|it| Story { is_guess: true, ..it }));
    let mut story = findings::overlay(case, story).unwrap_or_else(|| unexplained(case));
    let placeless = story.marks.extract_if(.., |mark| case.places.frames(mark.event).is_empty());
    story.steps.splice(..0, placeless.map(|mark| mark.event));
    if story.marks.is_empty() {
        let waiter = stall::waiters(case).next();
        story =
            story.mark(case.symptom(), "the failure shows here").mark(waiter, "this never returns");
    }
    story.steps.splice(..0, stall::waiters(case));
    Story { quoted: MOST_QUOTED, lists_callers_apart: true, ..story }
}

fn unexplained<'a>(case: &Case<'a>) -> Story<'a> {
    const STEPS: usize = 4;
    let is_telling = |event: &&Event| {
        event.lane.is_thread()
            && matches!(
                event.what,
                What::Rdma(_)
                    | What::SegmentSent(_)
                    | What::SocketRead { .. }
                    | What::CmEvent { .. }
            )
    };
    let steps = case.before(case.failure).filter(|event| case.past.contains(event));
    let story = match (stall::waiters(case).next(), case.choices().next_back()) {
        (Some(_), _) => stall::deadlock(case),
        (None, Some((_, draw))) => chance::needed(case, draw),
        (None, None) => Story::new(
            "no request failed and no delay is needed: the program fails even on \
             an ideal fabric",
        )
        .fix("look at the program's own logic, from the events above"),
    };
    let wanted = if story.assumed.is_empty() { STEPS } else { 0 };
    story.steps(steps.filter(is_telling).take(wanted))
}

impl<'a> Story<'a> {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    /// An event that does not exist is left out, here and in the next.
    fn mark(mut self, event: impl Into<Option<&'a Event>>, label: impl Into<String>) -> Self {
        self.marks.extend(event.into().map(|event| Mark { event, label: label.into() }));
        self
    }

    fn steps<E: Into<Option<&'a Event>>>(mut self, events: impl IntoIterator<Item = E>) -> Self {
        self.steps.extend(events.into_iter().filter_map(Into::into));
        self
    }

    fn rule(self, rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), ..self }
    }

    fn assumed(self, assumed: impl Into<String>) -> Self {
        Self { assumed: assumed.into(), ..self }
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// The rule, the assumption and the fix that a check has for the same mistake.
    fn lesson_of(self, check: Check) -> Self {
        let description = check.description();
        let assumed = findings::assumption(check).unwrap_or_default();
        self.rule(description.rule).assumed(assumed).fix(description.fix)
    }

    fn note(mut self, note: impl Into<Option<String>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    /// The story tells all that a finding could, and more.
    fn complete(self) -> Self {
        Self { outranks_findings: true, ..self }
    }

    /// The marked events that are in the journal.
    pub fn marked(&self, case: &Case<'a>) -> impl Iterator<Item = &'a Event> {
        let marked = self.marks.iter().map(|mark| mark.event);
        marked.filter(|&event| case.event(event.id).is_some_and(|it| std::ptr::eq(it, event)))
    }

    /// All its events in order, with the choices and the symptom.
    pub fn slice(&self, case: &Case<'a>) -> Vec<&'a Event> {
        let marked = self.marked(case);
        let choices = case.choices().rev().take(MOST_CHOICES).map(|(event, _)| event);
        let mut slice = Vec::from_iter(marked.chain(choices).chain(case.symptom()));
        slice.extend(&self.steps);
        slice.sort_by_key(|event| event.id);
        slice.dedup_by_key(|event| event.id);
        // A wait that never ends is told once.
        let stalls = Vec::from_iter(
            slice
                .iter()
                .filter(|it| matches!(it.what, What::Stalled(_)))
                .map(|it| (it.lane, it.stack)),
        );
        slice.retain(|it| {
            !matches!(it.what, What::Blocked(_)) || !stalls.contains(&(it.lane, it.stack))
        });
        slice
    }

    /// Leaves out the least important thing. Gives false if nothing is left to drop.
    pub fn shorten(&mut self) -> bool {
        const STEPS_WORTH_A_QUOTE: usize = 6;
        if self.steps.len() > STEPS_WORTH_A_QUOTE && self.quoted <= 2 {
            self.steps.pop();
        } else if self.quoted > 1 {
            self.quoted -= 1;
            self.quotes.truncate(self.quoted);
        } else if self.lists_callers_apart {
            self.lists_callers_apart = false;
        } else {
            return self.steps.pop().is_some() || self.notes.pop().is_some();
        }
        true
    }
}
