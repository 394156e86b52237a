//! Loops that look like waits but cannot be proven to be, such as `while (!flags[n++ % 8])`.

use std::time::Duration;

use super::counting::{changes, period, settled_flow};
use super::history::Step;
use super::parking::{Parking, first_unique};
use crate::sys::GuestMemory;

/// Stands for a loop that has touched the same addresses round after round, that tests memory
/// which it does not change, and that counts towards no limit.
pub struct Presumed {
    pub site: u64,
    pub parking: Parking,
}

impl Presumed {
    pub fn at_end_of(steps: &[Step], memory: GuestMemory, limit: Duration) -> Option<Self> {
        let length = period(steps, Step::does_the_same)?;
        let (now, past) = steps.split_last()?;
        let round = &past[past.len() - length..];
        let flow = settled_flow(round, changes(round, now));
        let computes = round[0].vectors != now.vectors;
        if flow.awaited.is_none() || !flow.limits.is_empty() || computes {
            return None;
        }
        let act = |step: &Step| (step.registers.rip, step.addresses().collect::<Vec<u64>>());
        let origin = first_unique(round, act)?;
        let site = round[origin].registers.rip;
        Some(Self { site, parking: Parking::new(round, origin, &flow, memory).until(site, limit) })
    }
}
