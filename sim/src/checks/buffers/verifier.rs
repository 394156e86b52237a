//! From suspicions to a finding, by running again.
//!
//! The first run only collects suspicions, as cheaply as it can. Each [`Rerun`] then tests one of
//! them. The last run repeats the first, and reports what was proven where it happens.

use std::ops::RangeInclusive;

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Level, Scenario};

use super::rerun::{Extent, Rerun, SuspectAccess};
use super::touch::Touch;
use crate::event::Span;
use crate::nic::Alteration;
use crate::verdict::Verdict;

const MOST_KEPT: usize = 16;
const MOST_TRIED: usize = 3;

#[derive(Clone)]
pub(super) struct Suspicion {
    pub check: Check,
    pub host: HostId,
    pub moment: Moment,
    /// What the thread did, as in "read 0x1000 while...".
    pub deed: String,
    /// The instruction, or else the buffer.
    pub site: u64,
    /// If it must be tried.
    pub case: Option<SuspectAccess>,
    /// Correct programs do this too, so it can only explain a failure.
    pub is_only_a_cause: bool,
}

/// When a run that repeats this one is to report it.
#[derive(Clone, PartialEq)]
pub(super) enum Moment {
    Touch(u64),
    /// At the first store to this in these turns of its host.
    Store {
        span: Span,
        turns: RangeInclusive<u64>,
    },
}

#[derive(Clone, Default)]
enum Stage {
    #[default]
    Survey,
    /// Of the last suspicion, and its hypothesis with this index.
    Rerun(Rerun, usize),
    /// Of the last suspicion, if one is left.
    Report,
}

#[derive(Clone, Default)]
pub struct Verifier {
    stage: Stage,
    suspicions: Vec<Suspicion>,
    first_run: Extent,
    touches: u64,
    has_reported: bool,
}

impl Verifier {
    /// A run begins, or begins again.
    pub fn begin_run(&mut self) {
        (self.touches, self.has_reported) = (0, false);
        match self.stage {
            Stage::Survey => self.suspicions.clear(),
            Stage::Rerun(_, index) => self.ask(index),
            Stage::Report => {}
        }
    }

    /// Whether the run only collects suspicions.
    pub fn is_surveying(&self) -> bool {
        matches!(self.stage, Stage::Survey)
    }

    pub(super) fn has_seen_nothing(&self) -> bool {
        self.touches == 0 && self.suspicions.is_empty()
    }

    /// Whether the run that has ended so must be followed by another.
    pub fn goes_on(&mut self, verdict: &Verdict, extent: Extent, scenario: &Scenario) -> bool {
        match &self.stage {
            Stage::Survey => {
                self.first_run = extent;
                self.shortlist(verdict, scenario);
                if self.suspicions.is_empty() {
                    return false;
                }
                self.ask(0);
            }
            Stage::Rerun(rerun, _) if *verdict == Verdict::Abandoned && !rerun.is_over() => {
                return false;
            }
            Stage::Rerun(rerun, _) if rerun.clears(extent, self.first_run) => {
                self.suspicions.pop();
                self.ask(0);
            }
            &Stage::Rerun(_, index) => self.ask(index + 1),
            Stage::Report => return false,
        }
        true
    }

    /// Puts the likeliest last. If the run fails anyway, diagnosis shows a stale read for less.
    fn shortlist(&mut self, verdict: &Verdict, scenario: &Scenario) {
        self.suspicions.retain(|suspicion| {
            scenario.level(suspicion.check) != Level::Allow
                && match verdict {
                    Verdict::Passed => !suspicion.is_only_a_cause,
                    Verdict::Failed(_) => suspicion.check != Check::StaleRead,
                    Verdict::Undecided(_) | Verdict::Abandoned => false,
                }
        });
        let hypotheses = |it: &Suspicion| it.case.as_ref().map_or(0, |case| case.hypotheses.len());
        self.suspicions.sort_by_key(|suspicion| std::cmp::Reverse(hypotheses(suspicion)));
        self.suspicions.drain(..self.suspicions.len().saturating_sub(MOST_TRIED));
    }

    /// Turns to a hypothesis for the last suspicion, or to the report if it has no more.
    fn ask(&mut self, index: usize) {
        let rerun = self.suspicions.last().and_then(|suspicion| {
            let case = suspicion.case.as_ref()?;
            let hypothesis = *case.hypotheses.get(index)?;
            Some(Rerun::new(hypothesis, suspicion.check, case.clone(), self.first_run))
        });
        self.stage = rerun.map_or(Stage::Report, |rerun| Stage::Rerun(rerun, index));
    }

    /// How the NICs of the run that has begun must differ from the first run's.
    pub fn alteration(&mut self) -> Option<Alteration> {
        self.rerun().map(|rerun| rerun.alteration())
    }

    pub(super) fn rerun(&mut self) -> Option<&mut Rerun> {
        match &mut self.stage {
            Stage::Rerun(rerun, _) => Some(rerun),
            _ => None,
        }
    }

    /// Of those from one instruction it keeps the first and the last, whose reruns are shortest.
    pub(super) fn raise(&mut self, suspicion: Option<Suspicion>) {
        let (Stage::Survey, Some(new)) = (&self.stage, suspicion) else { return };
        let is_kin =
            |old: &Suspicion| (old.check, old.host, old.site) == (new.check, new.host, new.site);
        let mut kin = self.suspicions.iter().enumerate().filter(|(_, old)| is_kin(old));
        match (kin.next(), kin.next()) {
            (Some(_), _) if new.case.is_none() => return,
            (_, Some((last, _))) => drop(self.suspicions.remove(last)),
            _ if self.suspicions.len() == MOST_KEPT => drop(self.suspicions.remove(0)),
            _ => {}
        }
        self.suspicions.push(new);
    }

    /// The instruction has turned out to poll.
    pub(super) fn withdraw(&mut self, host: HostId, site: u64) {
        if matches!(self.stage, Stage::Survey) {
            let is_its =
                |it: &Suspicion| (it.check, it.host, it.site) == (Check::StaleRead, host, site);
            self.suspicions.retain(|suspicion| !is_its(suspicion));
        }
    }

    /// The source has turned out to be changed on purpose.
    pub(super) fn withdraw_store(&mut self, host: HostId, source: &Span) {
        if matches!(self.stage, Stage::Survey) {
            self.suspicions.retain(|it| {
                it.host != host
                    || !matches!(&it.moment, Moment::Store { span, .. } if span.overlaps(source))
            });
        }
    }

    pub(super) fn rule_out_retry(&mut self, touch: u64) {
        let suspicion = self.suspicions.iter_mut().find(|it| it.moment == Moment::Touch(touch));
        if let (Stage::Survey, Some(case)) =
            (&self.stage, suspicion.and_then(|it| it.case.as_mut()))
        {
            case.hypotheses = &case.hypotheses[..case.hypotheses.len() - 1];
        }
    }

    pub(super) fn count_touch(&mut self) -> u64 {
        self.touches += 1;
        self.touches - 1
    }

    fn proven(&self, host: HostId) -> Option<&Suspicion> {
        let is_due = matches!(self.stage, Stage::Report) && !self.has_reported;
        self.suspicions.last().filter(|proven| is_due && proven.host == host)
    }

    /// What is about to be changed by a store that the report must locate.
    pub(super) fn awaited_store(&self, host: HostId, turn: u64) -> Option<&Span> {
        match &self.proven(host)?.moment {
            Moment::Store { span, turns } if turns.contains(&turn) => Some(span),
            _ => None,
        }
    }

    pub(super) fn take_proven_at(&mut self, touch: &Touch, turn: u64) -> Option<(Check, String)> {
        let is_due = self.proven(touch.host)?.moment == Moment::Touch(touch.number)
            || self.awaited_store(touch.host, turn).is_some();
        is_due.then(|| self.take_proven(touch.host)).flatten()
    }

    pub(super) fn take_proven(&mut self, host: HostId) -> Option<(Check, String)> {
        let proven = self.proven(host).map(|proven| (proven.check, proven.deed.clone()))?;
        self.has_reported = true;
        Some(proven)
    }
}
