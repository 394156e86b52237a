//! Tells libFuzzer what a run reached.
//!
//! libFuzzer reads the edge counters of its own process, where only the simulator has run. They
//! are replaced by those of the hosts, which are the same program, so its edges count for nothing.

use std::env;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use rdmasim_replay::Hash64;

use crate::supervisor::{EXTRA_COUNTERS, OwnCounters, Reached};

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

    /// What runs in this process afterwards counts as reached, so it should be the same each time.
    pub(super) fn give(&self, hosts: Vec<Reached>) {
        let mut sums = vec![0; self.own.as_ref().map_or(0, OwnCounters::count)];
        for (host, Reached { edges, states }) in (0..).zip(hosts) {
            for (program, counters) in edges {
                if program == self.program {
                    add(&mut sums, &counters);
                } else {
                    let hit = (0..).zip(counters).filter(|&(_, count)| count != 0);
                    hit.for_each(|(edge, count)| count_extra([host, edge, 0], count));
                }
            }
            // A state counts anew after each other one, so orders are told apart.
            for (before, state) in [0].iter().chain(&states).zip(&states) {
                count_extra([host, *before, *state], 1);
            }
        }
        if let Some(own) = &self.own {
            own.replace(&sums);
        }
    }
}

fn add(sums: &mut [u8], counters: &[u8]) {
    for (sum, &count) in sums.iter_mut().zip(counters) {
        *sum = sum.saturating_add(count);
    }
}

fn count_extra(key: [u64; 3], count: u8) {
    let mut hash = Hash64::EMPTY;
    key.into_iter().for_each(|word| hash.add(word));
    let counter = &EXTRA_COUNTERS.0[hash.value() as usize % EXTRA_COUNTERS.0.len()];
    counter.store(counter.load(Relaxed).saturating_add(count), Relaxed);
}
