//! What can be said of a failure. Each module looks at one side of it, and none excludes another.

mod contrast;
mod errors;
mod findings;
mod keys;
mod lessons;
mod loads;
mod memory;
mod needs;
mod placement;
mod reversal;
mod settings;
mod statement;
mod unfinished;

use std::collections::BTreeSet;

use rdmasim_model::Note;

use super::case::Case;
use crate::journal::{Event, What};
pub use errors::{SuspectError, suspect_errors};
use lessons::Lesson;
pub(super) use statement::{Mark, Statement};

/// How well a statement is supported, the best first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    /// The failure needs it.
    Cause,
    /// A check has shown it to be a mistake, whether or not the failure needs it.
    Finding,
    /// It happened on the way to the failure.
    #[default]
    Seen,
    /// It happened, and the program went on. Only the long form tells it.
    Earlier,
}

pub(super) struct Diagnosis<'a> {
    /// By standing.
    pub statements: Vec<Statement<'a>>,
    /// A help names the fix. If none does, the reader needs the code.
    pub is_settled: bool,
    /// Where the failure shows, and the last events before that.
    pub closing: Statement<'a>,
}

impl<'a> Diagnosis<'a> {
    pub fn of(case: &'a Case<'a>) -> Self {
        let seen = Vec::from_iter(errors::all(case).into_iter().chain(unfinished::all(case)));
        let mut findings = findings::all(case, &seen);
        let mut statements = Vec::from_iter(memory::unmapped_access(case));
        let is_explained = statements.iter().any(Statement::has_help);
        statements.extend(needs::all(case, &findings, is_explained));
        // What a check has reported is not told twice, and gets one help.
        for mut statement in seen {
            match findings.iter_mut().find(|it| findings::is_about(it, &statement)) {
                Some(finding) if statement.standing > Standing::Finding => {
                    finding.marks.append(&mut statement.marks);
                    finding.steps.append(&mut statement.steps);
                    continue;
                }
                Some(finding) if statement.has_help() => finding.lesson = Lesson::default(),
                _ => {}
            }
            statements.push(statement);
        }
        let covered = Vec::from_iter(
            statements.iter().filter(|it| it.has_help()).flat_map(|it| it.same_fix_as),
        );
        let is_covered =
            |it: &&mut Statement| covered.iter().any(|&&check| it.check == Some(check));
        findings.iter_mut().filter(is_covered).for_each(|it| it.lesson = Lesson::default());
        statements.extend(findings.into_iter().chain(memory::shared_buffer(case)));
        // The other end of a request that matters is not said not to.
        let near = statements.iter().filter(|it| it.standing < Standing::Earlier);
        let near =
            Vec::from_iter(near.flat_map(|it| &it.marks).filter_map(|mark| mark.event.request()));
        let is_apart = |mark: &Mark| mark.event.request().is_none_or(|it| !near.contains(&it));
        statements.retain(|it| {
            it.standing < Standing::Earlier || it.check.is_some() || it.marks.iter().all(is_apart)
        });
        if !statements.iter().any(Statement::has_help) && case.deadlocked_threads().is_empty() {
            statements.extend(loads::registered_read(case));
        }
        statements.sort_by_key(|statement| statement.standing);
        let is_settled = statements.iter().any(|it| it.is_settled && it.has_help());
        Self { statements, is_settled, closing: closing(case, if is_settled { 0 } else { 8 }) }
    }

    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Statement<'a>> {
        self.statements.iter().filter(move |statement| statement.standing == standing)
    }

    /// In the order in which they deserve room: what is proved and has a fix, a faulting
    /// instruction, what was seen last, and then the choices. What is only earlier is left out.
    pub fn by_weight(&self) -> impl Iterator<Item = &Statement<'a>> {
        let near = self.statements.iter().filter(|it| it.standing != Standing::Earlier);
        let weighed = near.map(|it| match it.standing {
            _ if it.has_help() => (0, it),
            _ if it.is_minor => (5, it),
            Standing::Cause | Standing::Finding => (2, it),
            _ => (3, it),
        });
        let has_faulted = self.closing.view.is_some_and(|it| it.fault.is_some());
        let closing = (if has_faulted { 1 } else { 4 }, &self.closing);
        let mut weighed = Vec::from_iter(weighed.chain([closing]));
        weighed.sort_by_key(|&(weight, _)| weight);
        weighed.into_iter().map(|(_, statement)| statement)
    }

    /// Those whose help is given.
    pub fn helpful(&self) -> impl Iterator<Item = &Statement<'a>> {
        self.statements.iter().filter(|statement| statement.has_help()).take(2)
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark<'a>> {
        self.by_weight().flat_map(|statement| &statement.marks)
    }
}

/// With `depth` of each failing or stalled thread's last events, and what its neighbours last did.
fn closing<'a>(case: &'a Case<'a>, depth: usize) -> Statement<'a> {
    let (mut closing, ends) = (Statement::seen(case, String::new()), case.ends());
    for &end in &ends {
        let label = match end.what {
            What::Stalled(_) => "a thread stalls here",
            What::Output { .. } => "the last words come from here",
            _ => "the failure shows here",
        };
        closing = closing.mark(end, label);
    }
    let is_deed = |it: &&Event| {
        contrast::is_deed(it) && !matches!(it.what, What::Output { .. } | What::Unmapped(_))
    };
    let gone = case.all().filter(|it| depth > 0 && matches!(it.what, What::Ended { .. }));
    closing.steps.extend(gone.filter(|it| case.ending.is_none_or(|own| own.id != it.id)).take(2));
    let raised = case.all().rfind(|it| matches!(it.note(), Some(Note::Raised(_))));
    closing.steps.extend(case.waits_in_vain().into_iter().chain(raised).filter(|_| depth > 0));
    let share = depth / ends.len().clamp(2, 3) + depth / 8;
    for &end in ends.iter().take(3) {
        // Past the last two, one event stands for all from its call.
        let mut calls = BTreeSet::new();
        let own = case.before_in_lane(end).filter(is_deed).enumerate();
        let own = own.filter(|(age, it)| calls.insert(it.stack) || *age < 2).map(|(_, it)| it);
        let own = Vec::from_iter(own.take(share));
        let news = own.iter().filter(|it| it.what.is_input()).filter_map(|it| case.origin(it));
        let since = own.last().map(|it| it.id);
        let others = case.before_on(end.lane.host(), end).take_while(|it| Some(it.id) > since);
        let wakes = |it: &Event| case.symptom.is_none() && matches!(it.what, What::Wakes(_));
        let others = others.filter(|it| it.lane != end.lane && (is_deed(it) || wakes(it)));
        closing.steps.extend(own.iter().copied().chain(others.take(depth / 4)).chain(news.take(2)));
    }
    closing
}
