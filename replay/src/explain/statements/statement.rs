//! One thing that is said of a failure, with the lines and events that show it.

use super::Standing;
use super::lessons::Lesson;
use crate::Check;
use crate::explain::Proof;
use crate::explain::view::View;
use crate::journal::{Event, Place};

/// A call or an access whose source line is quoted. It may be one of a rerun.
pub(in crate::explain) struct Mark<'a> {
    pub view: &'a View<'a>,
    pub event: &'a Event,
    pub place: Option<&'a Place>,
    pub label: String,
}

#[derive(Default)]
pub(in crate::explain) struct Statement<'a> {
    /// The run whose events it marks.
    pub view: Option<&'a View<'a>>,
    pub standing: Standing,
    pub text: String,
    /// The most telling first.
    pub marks: Vec<Mark<'a>>,
    /// Further events, the least important last.
    pub steps: Vec<&'a Event>,
    /// Only a cause or a finding keeps the help.
    pub lesson: Lesson,
    /// Its help names the mistake, so the reader needs no more code than it marks.
    pub is_settled: bool,
    /// It marks no more than what a choice befell, or an error that may have been expected.
    pub is_minor: bool,
    /// Of a finding.
    pub check: Option<Check>,
    /// The findings to which it adds nothing but a help that fits this very run.
    pub same_fix_as: &'static [Check],
}

impl<'a> Mark<'a> {
    pub fn new(view: &'a View<'a>, event: &'a Event, label: impl Into<String>) -> Self {
        Self { view, event, place: view.places.telling(event), label: label.into() }
    }

    /// A line that the thread ran on its way to the event.
    pub fn at(self, place: Option<&'a Place>) -> Self {
        Self { place, ..self }
    }
}

impl<'a> Statement<'a> {
    pub fn seen(view: &'a View<'a>, text: String) -> Self {
        Self { view: Some(view), text, ..Self::default() }
    }

    /// `change` names the rerun, as in "with prompt placement". If that fails too, the change may
    /// only decide which of two symptoms comes first.
    pub fn proved(view: &'a View<'a>, text: &str, change: &str, proof: &Proof) -> Self {
        let it = Self::seen(view, format!("{text}; {change} the same run {}", proof.outcome));
        if proof.has_another_failure { it } else { it.standing(Standing::Cause) }
    }

    pub fn standing(self, standing: Standing) -> Self {
        Self { standing, ..self }
    }

    /// An event that does not exist, or that is no thread's, marks no line.
    pub fn mark(self, event: impl Into<Option<&'a Event>>, label: impl Into<String>) -> Self {
        let mark = self.view.zip(event.into()).map(|(view, event)| Mark::new(view, event, label));
        self.with(mark)
    }

    pub fn with(mut self, mark: impl Into<Option<Mark<'a>>>) -> Self {
        self.marks.extend(mark.into());
        self
    }

    pub fn steps(mut self, events: impl IntoIterator<Item = Option<&'a Event>>) -> Self {
        self.steps.extend(events.into_iter().flatten());
        self
    }

    pub fn lesson(self, lesson: Lesson) -> Self {
        Self { lesson, is_settled: lesson.assumed.is_some(), ..self }
    }

    pub fn has_help(&self) -> bool {
        self.standing <= Standing::Finding && self.lesson.help.is_some()
    }
}
