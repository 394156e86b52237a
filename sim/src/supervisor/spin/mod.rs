//! Threads that wait by reading memory in a loop, and so make no call. See `docs/spinning.md`.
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

use std::collections::BTreeSet;

pub use instruction::{Instruction, is_plain};
pub use lookout::Lookout;
pub use parking::{Spin, serve};
pub use pilot::Pilot;
pub use spinners::Spinners;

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
