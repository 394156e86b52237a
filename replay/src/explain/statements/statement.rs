//! One thing that is said of a failure, with the lines and events that show it.

use super::Standing;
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

pub(in crate::explain) struct Statement<'a> {
    pub view: &'a View<'a>,
    pub standing: Standing,
    pub text: String,
    /// The most telling first.
    pub marks: Vec<Mark<'a>>,
    /// Further events, the least important last.
    pub steps: Vec<&'a Event>,
    /// Its id in docs/semantics.md, and what it says.
    pub rule: Option<String>,
    /// What the program counts on, as in "that ...". It is shown with the help.
    pub assumed: Option<String>,
    /// Kept only by a cause or a finding.
    pub help: Option<String>,
    /// Its help says what has to hold, but the mistake is somewhere in the code that led there.
    pub is_open: bool,
    /// It marks no more than what a choice befell, or an error that may have been expected.
    pub is_minor: bool,
    /// Of a finding.
    pub check: Option<Check>,
    /// The findings to which it adds nothing but a help that fits this very run.
    pub same_fix_as: &'static [Check],
}

impl Mark<'_> {
    /// Whether it is the same call by the same thread, at any time.
    pub fn is_at(&self, event: &Event) -> bool {
        self.view.has(event) && (self.event.lane, self.event.stack) == (event.lane, event.stack)
    }
}

impl<'a> Statement<'a> {
    pub fn new(view: &'a View<'a>, standing: Standing, text: impl Into<String>) -> Self {
        let (marks, steps) = Default::default();
        Self {
            view,
            standing,
            text: text.into(),
            marks,
            steps,
            rule: None,
            assumed: None,
            help: None,
            is_open: false,
            is_minor: false,
            check: None,
            same_fix_as: &[],
        }
    }

    /// `change` names the rerun, as in "with prompt placement".
    pub fn proved(view: &'a View<'a>, text: &str, change: &str, proof: &Proof) -> Self {
        let outcome = match &proof.instead {
            None => "passes".to_owned(),
            Some(other) => format!("ends differently: {other}"),
        };
        Self::new(view, Standing::Cause, format!("{text}; {change} the same run {outcome}"))
    }

    /// An event that does not exist is left out, here and in the next two.
    pub fn mark(self, event: impl Into<Option<&'a Event>>, label: impl Into<String>) -> Self {
        let view = self.view;
        self.mark_in(view, event, label)
    }

    pub fn mark_in(
        mut self,
        view: &'a View<'a>,
        event: impl Into<Option<&'a Event>>,
        label: impl Into<String>,
    ) -> Self {
        let mark =
            |event| Mark { view, event, place: view.places.telling(event), label: label.into() };
        self.marks.extend(event.into().map(mark));
        self
    }

    /// A line that the thread ran on its way to `event`.
    pub fn mark_line(
        mut self,
        event: &'a Event,
        place: Option<&'a Place>,
        label: impl Into<String>,
    ) -> Self {
        self.marks.extend(place.map(|_| Mark {
            view: self.view,
            event,
            place,
            label: label.into(),
        }));
        self
    }

    pub fn steps<E: Into<Option<&'a Event>>>(
        mut self,
        events: impl IntoIterator<Item = E>,
    ) -> Self {
        self.steps.extend(events.into_iter().filter_map(Into::into));
        self
    }

    pub fn same_fix_as(self, same_fix_as: &'static [Check]) -> Self {
        Self { same_fix_as, ..self }
    }

    pub fn rule(self, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }

    pub fn assumed(self, assumed: impl Into<String>) -> Self {
        Self { assumed: Some(assumed.into()), ..self }
    }

    pub fn open(self) -> Self {
        Self { is_open: true, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
