//! What can be said of a failure. Each module looks at one side of it, and none excludes another.

mod contrast;
mod errors;
mod findings;
mod memory;
mod needs;
mod placement;
mod reversal;
mod settings;
mod unfinished;

pub(super) use errors::suspect_error;

use super::Proof;
use super::case::Case;
use super::view::View;
use crate::Check;
use crate::journal::{Event, What};

/// How well a statement is supported, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// The failure needs it.
    Cause,
    /// A check has shown it to be a mistake, whether or not the failure needs it.
    Finding,
    /// It happened on the way to the failure.
    Seen,
    /// It happened, and the program went on. Only the long form tells it.
    Earlier,
}

/// A call or an access whose source line is quoted. It may be one of a rerun.
pub(super) struct Mark<'a> {
    pub view: &'a View<'a>,
    pub event: &'a Event,
    pub label: String,
}

pub(super) struct Statement<'a> {
    view: &'a View<'a>,
    pub standing: Standing,
    pub text: String,
    /// The most telling first.
    pub marks: Vec<Mark<'a>>,
    /// Further events, the least important last.
    pub steps: Vec<&'a Event>,
    /// Its id in docs/semantics.md, and what it says.
    pub rule: Option<String>,
    /// Kept only by a cause or a finding.
    pub help: Option<String>,
    /// It names a choice, and marks no more than what that befell.
    is_bare_choice: bool,
    /// Of a finding.
    pub check: Option<Check>,
    /// The findings to which it adds nothing but a help that fits this very run.
    same_fix_as: &'static [Check],
}

pub(super) struct Diagnosis<'a> {
    pub portability: Option<String>,
    /// By standing.
    pub statements: Vec<Statement<'a>>,
    /// Where the failure shows, and the last events before that.
    pub closing: Statement<'a>,
}

impl<'a> Diagnosis<'a> {
    pub fn of(case: &'a Case<'a>) -> Self {
        let mut findings = findings::all(case);
        let mut statements = Vec::from_iter(memory::unmapped_access(case));
        statements.extend(needs::all(
            case,
            findings.iter().any(|it| it.standing == Standing::Finding),
            !statements.is_empty(),
        ));
        for finding in &mut findings {
            let is_covered =
                |it: &Statement| finding.check.is_some_and(|check| it.same_fix_as.contains(&check));
            if statements.iter().any(is_covered) {
                (finding.rule, finding.help) = (None, None);
            }
        }
        let seen = errors::all(case)
            .into_iter()
            .chain(memory::shared_buffer(case))
            .chain(unfinished::all(case));
        for mut statement in seen {
            // What a check has reported is not told twice.
            let is_about =
                |it: &Mark| statement.marks.first().is_some_and(|mark| it.is_at(mark.event));
            let mut finding = findings.iter_mut().find(|it| it.marks.iter().any(is_about));
            if let Some(finding) = &mut finding
                && statement.standing < Standing::Earlier
            {
                finding.standing = Standing::Finding;
            }
            match finding {
                Some(finding) if statement.standing > Standing::Finding => {
                    finding.marks.append(&mut statement.marks);
                    finding.steps.append(&mut statement.steps);
                }
                Some(finding) if statement.help.is_some() => {
                    (finding.rule, finding.help) = (None, None);
                    statements.push(statement);
                }
                _ => statements.push(statement),
            }
        }
        statements.append(&mut findings);
        statements.sort_by_key(|statement| statement.standing);
        for statement in statements.iter_mut().filter(|it| it.standing > Standing::Finding) {
            statement.help = None;
        }
        let is_explained = statements.iter().any(|it| it.help.is_some());
        let closing = closing(case, if is_explained { 0 } else { 4 });
        Self { portability: needs::portability(case), statements, closing }
    }

    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Statement<'a>> {
        self.statements.iter().filter(move |statement| statement.standing == standing)
    }

    /// In the order in which they deserve room: what is proved and has a fix, a faulting
    /// instruction, what was seen last, and then the choices. What the program outlived is left out.
    pub fn by_weight(&self) -> impl Iterator<Item = &Statement<'a>> {
        let is_fault = |it: &Mark| matches!(it.event.what, What::Ended { fault: Some(_), .. });
        let near = self.statements.iter().filter(|it| it.standing != Standing::Earlier);
        let weighed = near.map(|it| match it.standing {
            _ if it.help.is_some() => (0, it),
            Standing::Cause if it.is_bare_choice => (5, it),
            Standing::Cause | Standing::Finding => (2, it),
            _ => (3, it),
        });
        let closing = (if self.closing.marks.iter().any(is_fault) { 1 } else { 4 }, &self.closing);
        let mut weighed = Vec::from_iter(weighed.chain([closing]));
        weighed.sort_by_key(|&(weight, _)| weight);
        weighed.into_iter().map(|(_, statement)| statement)
    }

    /// Those whose help is given.
    pub fn helpful(&self) -> impl Iterator<Item = &Statement<'a>> {
        self.statements.iter().filter(|statement| statement.help.is_some()).take(2)
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark<'a>> {
        self.by_weight().flat_map(|statement| &statement.marks)
    }
}

/// With `depth` of each failing or stalled thread's last events, and what its neighbours last did.
fn closing<'a>(case: &'a Case<'a>, depth: usize) -> Statement<'a> {
    let stalled = case.stalled_threads();
    let mut closing = Statement::new(case, Standing::Seen, "");
    closing = closing.mark(case.symptom, "the failure shows here");
    for &waiter in &stalled {
        closing = closing.mark(waiter, "this never returns");
    }
    let is_deed = |event: &&Event| {
        event.lane.is_thread()
            && !event.what.is_wait()
            && !matches!(event.what, What::Output { .. } | What::Woken | What::Stalled(_))
            && !matches!(event.what, What::Wakes(_) | What::Started | What::Finding { .. })
    };
    let has_gone = |event: &&Event| matches!(event.what, What::Ended { .. }) && depth > 0;
    closing = closing.steps(case.all().filter(has_gone).take(2));
    let ends = Vec::from_iter(case.symptom.into_iter().chain(stalled).take(2));
    for &end in &ends {
        let own = Vec::from_iter(case.before_in_lane(end).filter(is_deed).take(depth / ends.len()));
        let news = own.iter().find(|it| it.what.is_input()).and_then(|it| case.origin(it));
        let others = case.before_on(end.lane.host(), end).filter(is_deed);
        let since = own.last().map_or(end.id, |it| it.id);
        let others = others.take_while(|it| it.id > since).filter(|it| it.lane != end.lane);
        closing = closing.steps(own).steps(others.take(depth / 2)).steps([news]);
    }
    closing
}

impl Mark<'_> {
    /// Events of different runs may have the same number.
    pub fn is(&self, event: &Event) -> bool {
        std::ptr::eq(self.event, event)
    }

    /// Whether it is the same call by the same thread, at any time.
    fn is_at(&self, event: &Event) -> bool {
        let is_own = self.view.event(event.id).is_some_and(|own| std::ptr::eq(own, event));
        is_own && (self.event.lane, self.event.stack) == (event.lane, event.stack)
    }
}

impl<'a> Statement<'a> {
    fn new(view: &'a View<'a>, standing: Standing, text: impl Into<String>) -> Self {
        let (marks, steps) = Default::default();
        Self {
            view,
            standing,
            text: text.into(),
            marks,
            steps,
            rule: None,
            help: None,
            is_bare_choice: false,
            check: None,
            same_fix_as: &[],
        }
    }

    /// `change` names the rerun, as in "with prompt placement".
    fn proved(view: &'a View<'a>, text: &str, change: &str, proof: &Proof) -> Self {
        let outcome = match &proof.instead {
            None => "passes".to_owned(),
            Some(other) => format!("ends differently: {other}"),
        };
        Self::new(view, Standing::Cause, format!("{text}; {change} the same run {outcome}"))
    }

    /// An event that does not exist is left out, here and in the next two.
    fn mark(self, event: impl Into<Option<&'a Event>>, label: impl Into<String>) -> Self {
        let view = self.view;
        self.mark_in(view, event, label)
    }

    fn mark_in(
        mut self,
        view: &'a View<'a>,
        event: impl Into<Option<&'a Event>>,
        label: impl Into<String>,
    ) -> Self {
        self.marks.extend(event.into().map(|event| Mark { view, event, label: label.into() }));
        self
    }

    fn steps<E: Into<Option<&'a Event>>>(mut self, events: impl IntoIterator<Item = E>) -> Self {
        self.steps.extend(events.into_iter().filter_map(Into::into));
        self
    }

    fn same_fix_as(self, same_fix_as: &'static [Check]) -> Self {
        Self { same_fix_as, ..self }
    }

    fn rule(self, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
