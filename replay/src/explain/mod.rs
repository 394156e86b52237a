//! From a failing run's journal to its cause, on one screen.

mod case;
mod dot;
mod graph;
mod places;
mod render;
mod stories;

use crate::RecordedFailure;
use crate::journal::{Event, EventId, Journal};
use case::Case;

/// A failing run whose every choice is needed, and what further runs have shown about it.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub journal: &'a Journal,
    pub failure: &'a RecordedFailure,
    /// What the failing host last wrote to standard error.
    pub last_words: Option<&'a str>,
    /// The same run, less the last choice that it needs.
    pub undisturbed: Option<&'a Journal>,
    /// The accesses and findings that page traps add once the run's buffers are watched. These are
    /// not in the journal.
    pub watched: &'a [Event],
    /// What the run does instead once failed completions have no undefined fields, as in "passes".
    pub without_undefined_fields: Option<&'a str>,
    /// Whatever else the reader should know.
    pub notes: &'a [String],
}

pub struct Explanation {
    /// They may hold guests' text, control characters included.
    pub lines: Vec<String>,
    /// The events that the lines tell of, in order. The last is the failure.
    pub slice: Vec<EventId>,
    /// The one among them that is to blame.
    pub cause: EventId,
    /// The slice in Graphviz's language.
    pub dot: String,
}

/// Nothing if the journal is not that of a failing run.
pub fn explain(facts: Facts<'_>) -> Option<Explanation> {
    let case = Case::new(facts)?;
    let mut story = stories::tell(&case);
    let lines = render::lines(&case, &mut story);
    let mut slice = story.slice(&case);
    slice.push(case.failure);
    let cause = story
        .marked(&case)
        .find(|it| slice.iter().any(|told| told.id == it.id))
        .unwrap_or(case.failure);
    Some(Explanation {
        lines,
        dot: dot::of_slice(&case, &slice, cause),
        slice: slice.iter().map(|event| event.id).collect(),
        cause: cause.id,
    })
}
