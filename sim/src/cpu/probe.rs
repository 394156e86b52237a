//! What to do each time that the running thread stops between two instructions.

use std::mem;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Habits;
use super::counting::Counting;
use super::history::{Halt, History};
use super::parking::{Parking, Spin};
use super::presumed::Presumed;
use super::tempo::StepBudget;

/// A loop that gives up sooner than this could end before any probe, so it is left to run.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(40);
/// Down to this, a pilot can find it. A healthy cluster's delays would outlast any shorter one.
pub const SHORTEST_BRIEF_WAIT: Duration = Duration::from_millis(2);
/// How long a loop waits whose count was not seen from its start.
const USUAL_WAIT: Duration = Duration::from_secs(1);
/// A loop that computes may yet settle into a cycle, so it is given this long to do so.
const SETTLING: Duration = Duration::from_millis(20);
/// A loop that only looks like a wait runs for this long, and then waits for as long.
const BENEFIT_OF_THE_DOUBT: Duration = Duration::from_secs(2);
/// After so many visits in one turn, a breakpoint is only in the way.
const MOST_VISITS: u32 = 32;

pub enum Decision {
    Step,
    RunOn,
    Park(Spin),
    /// A new site is known, and the run has to start again.
    StartAgain,
}

/// One turn's stepping.
#[derive(Default)]
pub struct Probe {
    /// Empty unless the thread is being stepped.
    history: History,
    budget: StepBudget,
    /// The thread is stepped at least this far, to see whether it comes back to a site.
    horizon: usize,
    parking: Option<Parking>,
    /// Sites whose breakpoints are out while the thread is stepped.
    lifted: Vec<(u64, usize)>,
    visits: FxHashMap<u64, u32>,
    /// The site of a loop that has waited out its time and is left to run.
    expired: Option<u64>,
    /// How long it had run before that.
    pub earlier_silence: Duration,
    heeds_brief_waits: bool,
}

impl Probe {
    pub fn new(expired: Option<u64>, earlier_silence: Duration, heeds_brief_waits: bool) -> Self {
        Self { expired, earlier_silence, heeds_brief_waits, ..Self::default() }
    }

    pub fn is_stepping(&self) -> bool {
        !self.history.steps.is_empty()
    }

    pub fn allow(&mut self, budget: StepBudget) {
        self.budget = budget;
    }

    /// `silence` is the processor time that the thread has used since its last call.
    pub fn decide(&mut self, halt: &Halt, habits: &mut Habits, silence: Duration) -> Decision {
        let decision = self.examine(halt, habits, silence).unwrap_or(Decision::RunOn);
        if !matches!(decision, Decision::Step) {
            for (address, _) in mem::take(&mut self.lifted) {
                if self.visits[&address] < MOST_VISITS {
                    habits.sites.at(address).any(|site| site.plant(halt.memory));
                }
            }
            *self = Self {
                visits: mem::take(&mut self.visits),
                ..Self::new(self.expired, self.earlier_silence, self.heeds_brief_waits)
            };
        }
        decision
    }

    fn examine(&mut self, halt: &Halt, habits: &mut Habits, silence: Duration) -> Option<Decision> {
        let is_at_site = self.visit_site(halt, habits);
        if self.parking.is_none() {
            self.history.push(halt)?;
            self.parking = self.find_wait(halt, habits, is_at_site);
        }
        if self.parking.is_none() && self.is_spent() {
            let Some(counting) = Counting::anywhere(&self.history.steps) else {
                self.parking = Some(self.presume(halt, habits, silence)?);
                return self.approach(silence);
            };
            let site = counting.round[0].registers.rip;
            // Only the count at the site decides, so being generous here does no harm.
            if counting.time_left.is_some_and(|time| time < SHORTEST_WAIT / 4)
                || counting.computes && silence < SETTLING
                || self.expired == Some(site)
            {
                return None;
            }
            if habits.sites.learn(counting.round) {
                return Some(Decision::StartAgain);
            }
            self.parking = Some(self.park_late(counting, halt)?);
        }
        self.approach(silence)
    }

    /// For a loop that its breakpoint did not catch, as when it changes its path after a while.
    fn park_late(&self, counting: Counting<'_>, halt: &Halt) -> Option<Parking> {
        if counting.time_left.is_some_and(|time| time < USUAL_WAIT) {
            return None;
        }
        let site = counting.round[0].registers.rip;
        let ahead = self.history.steps.iter().rev().position(|step| step.registers.rip == site)?;
        let counting = Counting { time_left: counting.time_left.and(Some(USUAL_WAIT)), ..counting };
        Some(Parking::in_count(&counting, ahead, halt.memory))
    }

    fn presume(&self, halt: &Halt, habits: &mut Habits, silence: Duration) -> Option<Parking> {
        let is_overdue = silence >= self.earlier_silence + BENEFIT_OF_THE_DOUBT;
        if !is_overdue && (habits.presumed.is_empty() || self.expired.is_some()) {
            return None;
        }
        let steps = &self.history.steps;
        let Presumed { site, parking } =
            Presumed::at_end_of(steps, halt.memory, BENEFIT_OF_THE_DOUBT)?;
        if is_overdue {
            habits.presumed.insert(site);
        }
        habits.presumed.contains(&site).then(|| {
            habits.tempo.found_wait(steps.len() / 2);
            parking
        })
    }

    /// Steps on, to where the thread is to be parked if that is known.
    fn approach(&mut self, silence: Duration) -> Option<Decision> {
        match &mut self.parking {
            Some(Parking { steps: 0, .. }) => {
                Some(Decision::Park(self.parking.take()?.spin.begin(silence)))
            }
            Some(parking) => {
                parking.steps -= 1;
                Some(Decision::Step)
            }
            None => Some(Decision::Step),
        }
    }

    /// Whether the next instruction is a site that is still watched. Its breakpoint is then out.
    fn visit_site(&mut self, halt: &Halt, habits: &Habits) -> bool {
        let here = halt.registers.rip;
        let planted = habits.sites.at(here).find(|site| site.lift(halt.memory));
        self.lifted.extend(planted.map(|site| (here, site.reach)));
        let Some(&(_, reach)) = self.lifted.iter().find(|(address, _)| *address == here) else {
            return false;
        };
        let visits = self.visits.entry(here).or_default();
        *visits += 1;
        if *visits <= MOST_VISITS {
            self.horizon = self.horizon.max(self.history.steps.len() + reach + 1);
        }
        *visits <= MOST_VISITS
    }

    fn find_wait(&self, halt: &Halt, habits: &mut Habits, is_at_site: bool) -> Option<Parking> {
        if let Some(cycle) = self.history.cycle() {
            habits.tempo.found_wait(cycle.len());
            return Parking::in_cycle(cycle, halt.memory);
        }
        let mut counting = is_at_site.then(|| Counting::at_site(&self.history.steps))??;
        if self.heeds_brief_waits && habits.brief_waits.contains(&halt.registers.rip) {
            counting.time_left = counting.time_left.map(|time| time.max(SHORTEST_WAIT));
        }
        let is_long = counting.time_left.is_none_or(|time| time >= SHORTEST_WAIT);
        is_long.then(|| Parking::in_count(&counting, 0, halt.memory))
    }

    fn is_spent(&self) -> bool {
        let taken = self.history.steps.len();
        taken >= self.horizon
            && (taken >= self.budget.steps || self.budget.is_glance && self.history.roams)
    }
}
