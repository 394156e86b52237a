//! From suspicions to a finding, by running again.
//!
//! The first run is a survey, with no traps. The second repeats it with traps on its hazards. Each
//! [`Rerun`] then tests one suspicion, and the last run reports what was proven where it happens.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Hash64, Level, Scenario};

use super::clocks::Point;
use super::hazards::Hazard;
use super::hypothesis::{Case, Hypothesis};
use super::rerun::{Extent, Rerun};
use crate::cpu::Trap;
use crate::event::Span;
use crate::nic::Alteration;
use crate::verdict::Verdict;

const MOST_KINDS: usize = 256;
const MOST_TRIED: usize = 4;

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
    pub case: Option<Case>,
    /// Correct programs do this too, so it can only explain a failure.
    pub is_only_a_cause: bool,
}

impl Suspicion {
    pub fn new(check: Check, host: HostId, moment: Moment, deed: String, site: u64) -> Self {
        Self { check, host, moment, deed, site, case: None, is_only_a_cause: false }
    }

    /// It stands unless one of the case's hypotheses holds.
    pub fn unless(self, case: Case) -> Self {
        Self { case: Some(case), ..self }
    }

    fn hypotheses(&self) -> &'static [Hypothesis] {
        self.case.as_ref().map_or(&[], |case| case.hypotheses)
    }
}

/// An access, as a run that repeats this one finds it: the first to `span` in these turns.
#[derive(Clone)]
pub(super) struct Moment {
    pub span: Span,
    pub from: Point,
    pub last_turn: u64,
    pub stores_only: bool,
}

impl Moment {
    pub fn trap(&self, turn: u64) -> Option<Trap> {
        let from_logged = self.from.within(turn).filter(|_| turn <= self.last_turn)?;
        Some(Trap { span: self.span.clone(), from_logged, stores_only: self.stores_only })
    }
}

#[derive(Clone, Default)]
enum Stage {
    #[default]
    Survey,
    Watch,
    /// Of the last suspect, and its hypothesis with this index.
    Rerun(Box<Rerun>, usize),
    /// Of the last suspect, if one is left.
    Report,
}

/// The suspicions of one kind and one instruction.
#[derive(Clone)]
struct Kin {
    count: u64,
    first: Suspicion,
    last: Option<Suspicion>,
}

#[derive(Clone, Default)]
pub struct Verifier {
    stage: Stage,
    first_run: Extent,
    /// What the survey has left for the second run, if that is needed.
    hazards: Option<Vec<Hazard>>,
    raised: BTreeMap<(Check, HostId, u64, &'static [Hypothesis]), Kin>,
    suspects: Vec<Suspicion>,
    /// The trace of the last rerun that garbled or mended bytes.
    rewritten: Option<Hash64>,
    has_reported: bool,
}

impl Verifier {
    /// A run begins, or begins again.
    pub fn begin_run(&mut self) {
        self.has_reported = false;
        match self.stage {
            Stage::Survey => *self = Self::default(),
            Stage::Rerun(_, index) => self.ask(index),
            Stage::Watch | Stage::Report => {}
        }
    }

    /// Whether the run that has ended so must be followed by another.
    pub fn goes_on(&mut self, verdict: &Verdict, extent: Extent, scenario: &Scenario) -> bool {
        let has_verdict = matches!(verdict, Verdict::Passed | Verdict::Failed(_));
        match &self.stage {
            Stage::Survey if has_verdict && self.hazards.is_some() => {
                (self.first_run, self.stage) = (extent, Stage::Watch);
            }
            Stage::Survey | Stage::Watch if *verdict == Verdict::Abandoned => return false,
            // The traps have changed the run, so they were set for the wrong times.
            Stage::Watch if extent.trace_hash != self.first_run.trace_hash => {
                self.stage = Stage::Report
            }
            Stage::Survey | Stage::Watch => {
                self.first_run = extent;
                self.shortlist(verdict, scenario);
                if self.suspects.is_empty() {
                    return false;
                }
                self.ask(0);
            }
            Stage::Rerun(rerun, _) if *verdict == Verdict::Abandoned && !rerun.is_over() => {
                return false;
            }
            &Stage::Rerun(ref rerun, index) => {
                // A program that drops what is garbled does the same whatever the garbage, and one that
                // drops what is torn does the same however that is mended.
                let rewrites = matches!(
                    rerun.hypothesis,
                    Hypothesis::Validated(_) | Hypothesis::Mended { .. }
                );
                let differs = rewrites && extent.trace_hash != self.first_run.trace_hash;
                let before =
                    std::mem::replace(&mut self.rewritten, extent.trace_hash.filter(|_| differs));
                if rerun.clears(extent, *verdict == Verdict::Passed)
                    || differs && before == self.rewritten
                {
                    self.suspects.pop();
                    self.ask(0);
                } else {
                    if let Some(case) = self.suspects.last_mut().and_then(|it| it.case.as_mut()) {
                        case.printed = rerun.printed();
                    }
                    self.ask(index + 1);
                }
            }
            Stage::Report => return false,
        }
        true
    }

    /// Puts the likeliest last: those that need no rerun, and then the rarest, since what a correct
    /// program does it does often. If the run fails anyway, diagnosis shows a race for less.
    fn shortlist(&mut self, verdict: &Verdict, scenario: &Scenario) {
        let counts = |suspicion: &Suspicion| {
            let can_be_tried = |case: &Case| case.hypotheses.iter().all(|it| it.fits(case));
            scenario.level(suspicion.check) != Level::Allow
                && scenario.is_judged(suspicion.host)
                && suspicion.case.as_ref().is_none_or(can_be_tried)
                && match verdict {
                    Verdict::Passed => !suspicion.is_only_a_cause,
                    Verdict::Failed(_) => !matches!(
                        suspicion.check,
                        Check::StaleRead | Check::DataRace | Check::IgnoredPostError
                    ),
                    Verdict::Undecided(_) | Verdict::Abandoned => false,
                }
        };
        let mut ranked = Vec::new();
        for Kin { count, first, last } in std::mem::take(&mut self.raised).into_values() {
            for (place, it) in [first].into_iter().chain(last).filter(counts).enumerate() {
                let is_race = it.check == Check::DataRace;
                ranked.push(((it.case.is_some(), place, is_race, count, it.hypotheses()), it));
            }
        }
        ranked.sort_by_key(|&(rank, _)| Reverse(rank));
        let skipped = ranked.len().saturating_sub(MOST_TRIED);
        self.suspects = ranked.into_iter().skip(skipped).map(|(_, it)| it).collect();
    }

    /// Turns to a hypothesis for the last suspect, or to the report if it has no more.
    fn ask(&mut self, index: usize) {
        let rerun = self.suspects.last().and_then(|suspect| {
            let hypothesis = *suspect.hypotheses().get(index)?;
            Some(Rerun::new(hypothesis, suspect.case.clone()?, self.first_run))
        });
        self.stage = rerun.map_or(Stage::Report, |rerun| Stage::Rerun(Box::new(rerun), index));
    }

    /// How the NICs of the run that has begun must differ from the first run's.
    pub fn alteration(&mut self) -> Option<Alteration> {
        self.rerun().and_then(|rerun| rerun.hypothesis.alteration(&rerun.case))
    }

    pub(super) fn hypothesis(&self) -> Option<Hypothesis> {
        match &self.stage {
            Stage::Rerun(rerun, _) => Some(rerun.hypothesis),
            _ => None,
        }
    }

    /// Whether the run is a seed's first, with no traps.
    pub fn is_surveying(&self) -> bool {
        matches!(self.stage, Stage::Survey)
    }

    pub(super) fn await_watch(&mut self, hazards: Vec<Hazard>) {
        self.hazards = Some(hazards);
    }

    /// What the run that has begun is to watch.
    pub(super) fn hazards(&self) -> Option<Vec<Hazard>> {
        self.hazards.clone().filter(|_| matches!(self.stage, Stage::Watch))
    }

    pub(super) fn rerun(&mut self) -> Option<&mut Rerun> {
        match &mut self.stage {
            Stage::Rerun(rerun, _) => Some(rerun),
            _ => None,
        }
    }

    /// Of those from one instruction it keeps the first and the last, whose reruns are shortest.
    pub(super) fn raise(&mut self, suspicions: impl IntoIterator<Item = Suspicion>) {
        for new in suspicions {
            let key = (new.check, new.host, new.site, new.hypotheses());
            if !matches!(self.stage, Stage::Survey | Stage::Watch) {
            } else if let Some(kin) = self.raised.get_mut(&key) {
                kin.count += 1;
                kin.last = new.case.is_some().then_some(new);
            } else if self.raised.len() < MOST_KINDS {
                self.raised.insert(key, Kin { count: 1, first: new, last: None });
            }
        }
    }

    /// The source has turned out to be changed on purpose.
    pub(super) fn withdraw_change(&mut self, source: &Span) {
        self.raised.retain(|&(check, ..), kin| {
            check != Check::SourceReuse || !kin.first.moment.span.overlaps(source)
        });
    }

    /// What this run has yet to report.
    pub(super) fn proven(&self) -> Option<&Suspicion> {
        self.suspects.last().filter(|_| matches!(self.stage, Stage::Report) && !self.has_reported)
    }

    pub(super) fn take_proven(&mut self) -> Option<Suspicion> {
        let proven = self.proven().cloned()?;
        self.has_reported = true;
        Some(proven)
    }
}
