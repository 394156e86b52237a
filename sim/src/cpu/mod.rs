//! What a thread does between its calls: spinning, and touching watched memory.
//!
//! Some threads wait by reading memory in a loop, and so make no call.
//! See `docs/spinning.md`.
//!
//! A silent thread is stopped and single-stepped. That happens at a moment of real time, so it
//! leaves no mark on the run unless it proves that the thread waits. The thread is then parked in a
//! state that does not depend on that moment.

mod counting;
mod history;
mod instruction;
mod lookout;
mod parking;
mod pilot;
mod presumed;
mod probe;
mod scout;
mod sites;
mod spinners;
mod taint;
mod tempo;
mod traps;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use spinners::Spinners;
use traps::PageTraps;

use crate::event::ThreadId;
pub use instruction::{Instruction, is_plain};
pub use lookout::Lookout;

pub use parking::Spin;
pub use pilot::Pilot;
pub use traps::{Lapse, TrapOutcome, TrapPlan};

/// What a host's runs have shown about its program. It saves later runs the time to find out.
#[derive(Default)]
pub struct Habits {
    sites: sites::Sites,
    tempo: tempo::Tempo,
    /// Loops that have once been presumed to wait.
    presumed: BTreeSet<u64>,
    /// The sites of loops that give up soon. Only a run that heeds them is any different for it.
    brief_waits: BTreeSet<u64>,
}

impl Habits {
    /// It grows whenever a loop is learnt.
    pub fn known_waits(&self) -> usize {
        self.sites.all().len() + self.brief_waits.len()
    }

    pub fn has_brief_waits(&self) -> bool {
        !self.brief_waits.is_empty()
    }
}

pub struct Cpu<'a> {
    /// By host.
    habits: &'a mut [Habits],
    /// The loop of each thread, from when it is parked until it runs again.
    spins: BTreeMap<ThreadId, Rc<Spin>>,
    spinners: Spinners,
    traps: PageTraps,
    heeds_brief_waits: bool,
    pilot: Option<&'a mut Pilot>,
}

impl<'a> Cpu<'a> {
    pub fn new(
        habits: &'a mut [Habits],
        heeds_brief_waits: bool,
        mut pilot: Option<&'a mut Pilot>,
    ) -> Self {
        pilot.iter_mut().for_each(|pilot| pilot.begin_run());
        Self {
            habits,
            spins: BTreeMap::new(),
            spinners: Spinners::default(),
            traps: PageTraps::default(),
            heeds_brief_waits,
            pilot,
        }
    }

    /// The loop in which the thread is parked.
    pub fn spin(&self, thread: ThreadId) -> Option<&Spin> {
        self.spins.get(&thread).map(Rc::as_ref)
    }
}
