//! Scripted loss: small rules over packets.

use crate::{HostId, Loss, SimTime};

#[derive(Clone)]
struct Rule {
    loss: Loss,
    seen: u64,
    lost: u64,
}

#[derive(Clone)]
pub(super) struct Losses(Vec<Rule>);

impl Losses {
    pub fn new(losses: &[Loss]) -> Self {
        Self(losses.iter().map(|&loss| Rule { loss, seen: 0, lost: 0 }).collect())
    }

    /// How many of the next packets are sure to be all lost or all delivered.
    pub fn with_one_fate(&self, now: SimTime, from: HostId, to: HostId) -> u64 {
        let rules = self.0.iter().filter(|rule| rule.applies(now, from, to));
        rules.map(Rule::with_one_fate).min().unwrap_or(u64::MAX)
    }

    /// Decides the fate of packets that have one.
    pub fn loses(&mut self, now: SimTime, from: HostId, to: HostId, packets: u64) -> bool {
        let mut lost = false;
        for rule in self.0.iter_mut().filter(|rule| rule.applies(now, from, to)) {
            lost |= rule.loses(packets);
        }
        lost
    }
}

impl Rule {
    fn applies(&self, now: SimTime, from: HostId, to: HostId) -> bool {
        let ends = (self.loss.from, self.loss.to);
        let on_link = ends == (from, to) || self.loss.both_ways && ends == (to, from);
        on_link && now >= self.loss.start && self.left_to_lose() > 0
    }

    fn left_to_lose(&self) -> u64 {
        self.loss.at_most.unwrap_or(u64::MAX).saturating_sub(self.lost)
    }

    fn with_one_fate(&self) -> u64 {
        match self.loss.after_packets.saturating_sub(self.seen) {
            0 if self.loss.percent >= 100 => self.left_to_lose(),
            0 => 1,
            spared => spared,
        }
    }

    fn loses(&mut self, packets: u64) -> bool {
        let lose = self.seen >= self.loss.after_packets
            && scramble(self.seen) % 100 < self.loss.percent.into();
        self.seen += packets;
        if lose {
            self.lost += packets;
        }
        lose
    }
}

/// SplitMix64's output function. Evenly spaced losses could fall into step with the retries.
fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
