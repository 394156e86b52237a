//! Loops that give up before any probe could find them, and so never let their peer run.
//!
//! They are sought only once a run has failed, and in runs of their own, which no seed decides. So
//! what is found depends on the programs alone.

use std::mem;
use std::sync::PoisonError;
use std::time::Duration;

use rdmasim_model::{Choice, HostId};
use rdmasim_replay::{Faults, Forced, Recorder, Source};

use super::probe::SHORTEST_BRIEF_WAIT;
use crate::supervisor::buffers::Inquiry;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::sys::{GuestMemory, processor_time};
use crate::supervisor::verdict::record::{Failure, Verdict};
use crate::supervisor::{RunOptions, STARTING, SetupError, Supervisor, cannot};

/// No processor runs such a loop out in less, so passing over shorter turns changes no result.
const SHORTEST_TURN: Duration = SHORTEST_BRIEF_WAIT.checked_div(40).unwrap();
/// How many of the failing host's last turns are searched.
const TURNS_SEARCHED: usize = 32;
const MOST_TURNS: usize = 100_000;

/// Of every message in such a run, whose fabric is otherwise ideal.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Prompt,
    Late,
}

struct Turn {
    host: HostId,
    /// Enough for such a loop.
    is_long: bool,
}

/// What one such run notes of its turns.
#[derive(Default)]
pub struct Pilot {
    turns: Vec<Turn>,
    /// The processor time of the running process, when its turn began.
    used_before: Duration,
    /// The one to step through, with which the run ends.
    scouted: Option<usize>,
}

impl Pilot {
    /// Whether the turn is to be stepped through.
    pub(super) fn begin_turn(&mut self, memory: GuestMemory) -> bool {
        self.used_before = processor_time(memory.0).unwrap_or_default();
        self.scouted == Some(self.turns.len())
    }

    /// The process has no `memory` if it has died.
    pub(super) fn end_turn(
        &mut self,
        host: HostId,
        memory: Option<GuestMemory>,
    ) -> Result<(), Stop> {
        let used = memory.and_then(|memory| processor_time(memory.0).ok());
        self.turns.push(Turn { host, is_long: used >= Some(self.used_before + SHORTEST_TURN) });
        match self.turns.len() > self.scouted.unwrap_or(MOST_TURNS) {
            true => Err(Stop::Verdict(Verdict::Abandoned)),
            false => Ok(()),
        }
    }
}

impl Supervisor<'_> {
    /// Whether the last run may have missed such a loop. The first call seeks them.
    pub(in crate::supervisor) fn has_brief_waits(&mut self) -> Result<bool, SetupError> {
        let known = self.known_waits();
        if !mem::replace(&mut self.has_sought_brief_waits, true)
            && self.cure(Placement::Prompt)?
            && self.launch.scenario.faults != Some(Faults::None)
        {
            self.cure(Placement::Late)?;
        }
        let has_brief = self.servers.iter().any(|server| !server.habits.brief_waits.is_empty());
        Ok(has_brief || self.known_waits() > known)
    }

    fn known_waits(&self) -> usize {
        let habits = self.servers.iter().map(|server| &server.habits);
        habits.map(|habits| habits.sites.all().len() + habits.brief_waits.len()).sum()
    }

    /// Finds one loop after another while a host fails. Gives whether none does in the end.
    fn cure(&mut self, placement: Placement) -> Result<bool, SetupError> {
        let (mut pilot, known) = (Pilot::default(), self.known_waits());
        let Verdict::Failed(Failure { host: Some(failed), .. }) =
            self.fly(&mut pilot, placement)?
        else {
            return Ok(true);
        };
        // Page faults make a host's first turn long, and nobody else can yet write to its memory.
        let its_turns =
            (0..pilot.turns.len()).filter(|&turn| pilot.turns[turn].host == failed).skip(1);
        let latest = Vec::from_iter(its_turns).into_iter().rev().take(TURNS_SEARCHED);
        for turn in latest.filter(|&turn| pilot.turns[turn].is_long) {
            self.fly(&mut Pilot { scouted: Some(turn), ..Pilot::default() }, placement)?;
            if self.known_waits() > known {
                return self.cure(placement);
            }
        }
        Ok(false)
    }

    fn fly(&mut self, pilot: &mut Pilot, placement: Placement) -> Result<Verdict, SetupError> {
        let _running = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        let (scenario, choice) = (self.launch.scenario, Choice::PlacementDelay);
        loop {
            let (mut recorder, mut inquiry) = (Recorder::new(Source::Ideal), Inquiry::default());
            for host in scenario.host_ids().filter(|_| placement == Placement::Late) {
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
