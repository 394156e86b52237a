//! Loops that give up before any probe could find them, and so never let their peer run.
//!
//! They are sought only once a run has failed, and in runs of their own, which no seed decides. So
//! what is found depends on the programs alone.

use std::time::{Duration, Instant};

use rdmasim_model::{Choice, HostId};
use rdmasim_replay::{Faults, Forced, Recorder, Source};

use super::probe::SHORTEST_BRIEF_WAIT;
use crate::supervisor::buffers::Inquiry;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::verdict::record::{Failure, Verdict};
use crate::supervisor::{RunOptions, STARTING, SetupError, Supervisor, cannot};

/// No processor runs such a loop out in less, so it only saves time to pass over shorter turns.
const SHORTEST_TURN: Duration = SHORTEST_BRIEF_WAIT.checked_div(40).unwrap();
/// How many of the failing host's last turns are searched.
const TURNS_SEARCHED: usize = 32;
const MOST_TURNS: usize = 100_000;

/// What one such run notes of its turns.
#[derive(Default)]
pub struct Pilot {
    /// Whose each was, and whether it took long enough for such a loop.
    turns: Vec<(HostId, bool)>,
    began: Option<(HostId, Instant)>,
    /// The one to step through, with which the run ends.
    scouted: Option<usize>,
}

impl Pilot {
    /// Whether the turn is to be stepped through.
    pub(super) fn begin_turn(&mut self, host: HostId) -> bool {
        self.began = Some((host, Instant::now()));
        self.scouted == Some(self.turns.len())
    }

    pub(super) fn end_turn(&mut self, has_died: bool) -> Result<(), Stop> {
        let is_long = |began: Instant| !has_died && began.elapsed() >= SHORTEST_TURN;
        self.turns.extend(self.began.map(|(host, began)| (host, is_long(began))));
        match self.turns.len() > self.scouted.unwrap_or(MOST_TURNS) {
            true => Err(Stop::Verdict(Verdict::Abandoned)),
            false => Ok(()),
        }
    }
}

impl Supervisor<'_> {
    /// Whether any host has such a loop. The first call finds out.
    pub(in crate::supervisor) fn has_brief_waits(&mut self) -> Result<bool, SetupError> {
        if !std::mem::replace(&mut self.has_sought_brief_waits, true) {
            while self.find_brief_wait(false)? {}
            while self.launch.scenario.faults != Some(Faults::None) && self.find_brief_wait(true)? {
            }
        }
        Ok(self.brief_waits() > 0)
    }

    fn brief_waits(&self) -> usize {
        self.servers.iter().map(|server| server.habits.brief_waits.len()).sum()
    }

    /// Whether a host fails soon after a loop that was not yet known.
    fn find_brief_wait(&mut self, places_late: bool) -> Result<bool, SetupError> {
        let (mut pilot, known) = (Pilot::default(), self.brief_waits());
        let Verdict::Failed(Failure { host: Some(failed), .. }) =
            self.fly(&mut pilot, places_late)?
        else {
            return Ok(false);
        };
        let turns = pilot.turns.iter().enumerate().rev().filter(|(_, (host, _))| *host == failed);
        for (turn, _) in turns.take(TURNS_SEARCHED).filter(|(_, (_, is_long))| *is_long) {
            self.fly(&mut Pilot { scouted: Some(turn), ..Pilot::default() }, places_late)?;
            if self.brief_waits() > known {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A run on an ideal fabric, except that every message may be placed as late as can be.
    fn fly(&mut self, pilot: &mut Pilot, places_late: bool) -> Result<Verdict, SetupError> {
        let _running = STARTING.read().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (scenario, choice) = (self.launch.scenario, Choice::PlacementDelay);
        loop {
            let (mut recorder, mut inquiry) = (Recorder::new(Source::Ideal), Inquiry::default());
            for host in scenario.host_ids().filter(|_| places_late) {
                let (value, times) = (choice.levels() - 1, u64::MAX);
                recorder.force(Forced { choice, host, value, delay: choice.delay(value), times });
            }
            let machine = Machine::new(scenario, &mut recorder, &mut self.servers, &mut inquiry)
                .map_err(cannot("begin a run"))?;
            let options = RunOptions { heeds_brief_waits: true, ..RunOptions::default() };
            let mut run = Run::new(machine, &self.launch, options);
            pilot.turns.clear();
            run.pilot = Some(pilot);
            if let Some(record) = run.finish()? {
                return Ok(record.verdict);
            }
        }
    }
}
