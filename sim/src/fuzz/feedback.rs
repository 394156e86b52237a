//! Tells libFuzzer what a run reached.
//!
//! libFuzzer reads the edge counters of its own process, where only the simulator has run. They
//! are replaced by those of the hosts, which are the same program, so its edges count for nothing.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use rdmasim_replay::Hash64;

use crate::journal::Reached;
use crate::sys::{EXTRA_COUNTERS, OwnCounters};

pub(super) struct Feedback {
    program: PathBuf,
    /// `None` if this program was built without them.
    own: Option<OwnCounters>,
}

impl Feedback {
    pub(super) fn new() -> Self {
        let program = env::current_exe().unwrap_or_default();
        Self { own: OwnCounters::find(&program), program }
    }

    /// Gives the sums of the hosts' counters, and a key for each edge and pair of states reached.
    pub(super) fn tally(&self, hosts: Vec<Reached>) -> (Vec<u8>, BTreeSet<u64>) {
        let mut sums = vec![0_u8; self.own.as_ref().map_or(0, OwnCounters::count)];
        let mut goals = BTreeSet::new();
        for (host, Reached { edges, states }) in (0..).zip(hosts) {
            for (program, counters) in edges {
                let is_own = program == self.program;
                for (edge, count) in hits(&counters) {
                    let goal = key([host, edge as u64, 0]);
                    goals.insert(goal);
                    match sums.get_mut(edge).filter(|_| is_own) {
                        Some(sum) => *sum = sum.saturating_add(count),
                        None => count_extra(goal, count),
                    }
                }
            }
            // A state counts anew after each other one, so orders are told apart.
            for (before, state) in [0].iter().chain(&states).zip(&states) {
                let goal = key([host, *before, *state]);
                goals.insert(goal);
                count_extra(goal, 1);
            }
        }
        (sums, goals)
    }

    /// What runs in this process afterwards counts as reached, so it should be the same each time.
    pub(super) fn give(&self, sums: &[u8]) {
        if let Some(own) = &self.own {
            own.replace(sums);
        }
    }
}

/// Nearly all counters are 0, and this code is instrumented too, so it skips them by the block.
fn hits(counters: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    const UNREACHED: [u8; 128] = [0; 128];
    let blocks = (0..).step_by(UNREACHED.len()).zip(counters.chunks(UNREACHED.len()));
    let reached = blocks.filter(|&(_, block)| block != UNREACHED);
    let counts = reached.flat_map(|(start, block)| (start..).zip(block.iter().copied()));
    counts.filter(|&(_, count)| count != 0)
}

fn key(words: [u64; 3]) -> u64 {
    let mut hash = Hash64::EMPTY;
    words.into_iter().for_each(|word| hash.add(word));
    hash.value()
}

fn count_extra(key: u64, count: u8) {
    let counter = &EXTRA_COUNTERS.0[key as usize % EXTRA_COUNTERS.0.len()];
    counter.store(counter.load(Relaxed).saturating_add(count), Relaxed);
}
