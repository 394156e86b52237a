//! What can be said of a failure. Each module looks at one side of it, and none excludes another.

mod contrast;
mod errors;
mod findings;
mod keys;
mod memory;
mod needs;
mod placement;
mod reversal;
mod settings;
mod statement;
mod unfinished;
mod values;

pub(super) use errors::suspect_error;
pub(super) use statement::{Mark, Statement};

use std::collections::BTreeSet;

use super::case::Case;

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
        // What a check finds lacking may be just what a deadlocked thread would have done.
        let is_deadlock = !case.deadlocked_threads().is_empty();
        for it in &mut statements {
            if it.standing == Standing::Finding && is_deadlock && it.is_open {
                (it.standing, it.is_minor, it.rule) = (Standing::Seen, true, None);
            }
            it.help.take_if(|_| it.standing > Standing::Finding);
        }
        let portability = needs::portability(case);
        let closing = Statement::new(case, Standing::Seen, "");
        let mut diagnosis = Self { portability, statements, closing };
        let is_open = !diagnosis.is_settled();
        diagnosis.closing = self::closing(case, if is_open { 8 } else { 0 });
        // The test that meets a proved error tells nothing new.
        if is_open && diagnosis.with(Standing::Cause).all(|it| !it.is_open) {
            let mut ends = case.symptom.into_iter().chain(case.stalled_threads());
            diagnosis.statements.extend(ends.find_map(|end| values::registered_read(case, end)));
            diagnosis.statements.sort_by_key(|statement| statement.standing);
            if let Some(symptom) = case.symptom {
                diagnosis.closing = values::mark(case, symptom, diagnosis.closing);
            }
        }
        diagnosis
    }

    /// Whether a help names the fix. If none does, the reader needs the code and its values.
    pub fn is_settled(&self) -> bool {
        self.helpful().any(|it| !it.is_open)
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
            _ if it.help.is_some() || it.is_open && it.standing == Standing::Cause => (0, it),

            _ if it.is_minor => (5, it),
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
    let has_gone = |event: &&Event| {
        matches!(event.what, What::Ended { .. })
            && depth > 0
            && case.ending().is_none_or(|it| it.id != event.id)
    };
    closing = closing.steps(case.all().filter(has_gone).take(2));
    let ends = Vec::from_iter(case.symptom.into_iter().chain(stalled).take(3));
    let share = depth / ends.len().max(2) + depth / 8;
    for &end in &ends {
        // Past the last two, one event stands for all from its call.
        let mut calls = BTreeSet::new();
        let own = case.before_in_lane(end).filter(is_deed).enumerate();
        let own = own.filter(|(age, it)| calls.insert(it.stack) || *age < 2).map(|(_, it)| it);
        let own = Vec::from_iter(own.take(share));
        let news = own.iter().filter(|it| it.what.is_input()).filter_map(|it| case.origin(it));
        let news = Vec::from_iter(news.take(2));
        let since = own.last().map(|it| it.id);
        let others = case.before_on(end.lane.host(), end).take_while(|it| Some(it.id) > since);
        let others = others.filter(|it| {
            it.lane != end.lane
                && match it.what {
                    What::Wakes(_) => case.symptom.is_none(),
                    What::Unmapped(_) => false,
                    _ => is_deed(it),
                }
        });
        closing = closing.steps(own).steps(others.take(depth / 4)).steps(news);
    }
    closing
}
