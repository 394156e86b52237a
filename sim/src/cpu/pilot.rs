//! What a run that seeks brief waits notes of its turns, and which turn it steps through.

use std::time::Duration;

use rdmasim_model::HostId;

use super::probe::SHORTEST_BRIEF_WAIT;
use crate::sys::{GuestMemory, processor_time};
use crate::verdict::{Stop, Verdict};

/// No processor runs such a loop out in less, so passing over shorter turns changes no result.
const SHORTEST_TURN: Duration = SHORTEST_BRIEF_WAIT.checked_div(40).unwrap();
/// How many of the failing host's last turns are searched.
const TURNS_SEARCHED: usize = 32;
const MOST_TURNS: usize = 100_000;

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
    pub fn scouting(turn: usize) -> Self {
        Self { scouted: Some(turn), ..Self::default() }
    }

    /// Those of the host's last turns that were long enough for such a loop, latest first.
    pub fn turns_to_scout(&self, host: HostId) -> Vec<usize> {
        // Page faults make a host's first turn long, and nobody else can yet write to its memory.
        let its_turns = (0..self.turns.len()).filter(|&turn| self.turns[turn].host == host).skip(1);
        let latest = Vec::from_iter(its_turns).into_iter().rev().take(TURNS_SEARCHED);
        latest.filter(|&turn| self.turns[turn].is_long).collect()
    }

    pub(super) fn begin_run(&mut self) {
        self.turns.clear();
    }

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
