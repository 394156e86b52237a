//! The stretches of a run in which a CPU must leave some bytes alone, since a NIC may be at them.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Opcode, RequestId, Rkey, SimTime};
use rdmasim_replay::Check;

use super::clocks::Point;
use crate::event::{Span, TornResult};

/// A run with more keeps every second block of them, and so on. The seed picks which.
const MOST_KEPT: usize = 4096;
const BLOCK: u64 = 256;

/// A NIC accesses `span` after turn `last_turn`, and nothing has kept it from doing so since `from`.
#[derive(Clone)]
pub(super) struct Hazard {
    pub host: HostId,
    pub span: Span,
    pub from: Point,
    pub last_turn: u64,
    pub ends_at: SimTime,
    pub sender: HostId,
    pub request: RequestId,
    /// The last message of `host` that the sender had heard before that post.
    pub heard: Point,
    /// The one that seems to have led to it. With several in flight, that is an earlier one.
    pub release: Point,
    pub role: Role,
    pub is_rare: bool,
}

#[derive(Clone)]
pub(super) enum Role {
    /// A WRITE lands there.
    Target {
        /// What requests call the first byte.
        remote: (Rkey, u64),
        /// What the sender had posted just before.
        predecessor: Option<RequestId>,
        /// The WRITE that had last landed there, and the last turn before it did.
        replaces: Option<(RequestId, u64)>,
    },
    /// It is the buffer of `owner`: a receive, a READ or an atomic.
    Result { owner: RequestId, opcode: Option<Opcode> },
    /// A READ takes it from there, and puts it in `result`.
    Offer { result: (HostId, Span) },
    /// It holds the wrong bytes from `from` on, until they are replaced after `last_turn`. `how` is a
    /// clause about them, and a load of them counts only if `request` has led to it.
    Spoiled { check: Check, how: String },
    /// They are the fresh part of this.
    Torn(Box<TornResult>),
}

impl Role {
    /// Whether the harm is done, and lasts until the bytes are replaced.
    pub fn is_spoiled(&self) -> bool {
        matches!(self, Self::Spoiled { .. } | Self::Torn { .. })
    }
}

#[derive(Clone)]
pub(super) struct Hazards {
    /// Each with the number of its block.
    kept: Vec<(u64, Hazard)>,
    count: u64,
    stride: u64,
    phase: u64,
}

impl Hazards {
    pub fn new(phase: u64) -> Self {
        Self { kept: Vec::new(), count: 0, stride: 1, phase }
    }

    pub fn add(&mut self, hazard: Hazard) {
        let block = self.count / BLOCK + self.phase;
        self.count += 1;
        if self.kept.len() == MOST_KEPT {
            self.stride *= 2;
            self.kept.retain(|(block, _)| block.is_multiple_of(self.stride));
        }
        if block.is_multiple_of(self.stride) {
            self.kept.push((block, hazard));
        }
    }

    pub fn into_kept(self) -> impl Iterator<Item = Hazard> {
        self.kept.into_iter().map(|(_, hazard)| hazard)
    }
}

/// Marks up to `most`, of the kinds that have no more than that. A kind is a host, a queue and a size.
pub(super) fn mark_rarest(hazards: &mut [Hazard], most: usize) {
    let kind = |it: &Hazard| (it.host, it.request.queue, it.span.length().checked_ilog2());
    let mut counts = BTreeMap::new();
    hazards.iter().for_each(|hazard| *counts.entry(kind(hazard)).or_insert(0) += 1);
    hazards.sort_by_key(|hazard| counts[&kind(hazard)]);
    hazards
        .iter_mut()
        .take(most)
        .for_each(|hazard| hazard.is_rare |= counts[&kind(hazard)] <= most);
}

#[cfg(test)]
impl Hazard {
    /// Of 64 bytes, which a request of [`crate::checks::rig::SENDS`] reaches after `last_turn`.
    pub fn example(last_turn: u64, role: Role) -> Self {
        use crate::checks::rig::{BUFFER, HOST, SENDS};
        Self {
            host: HOST,
            span: Span::new(rdmasim_model::SpaceId(0), BUFFER, 64),
            from: Point::default(),
            last_turn,
            ends_at: SimTime::ZERO,
            sender: HOST,
            request: RequestId { queue: SENDS, sequence: 1 },
            heard: Point::default(),
            release: Point::default(),
            role,
            is_rare: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn between_them_the_phases_keep_every_hazard_of_a_long_run() {
        let (length, mut seen) = (3 * MOST_KEPT as u64, BTreeSet::new());
        for phase in 0..4 {
            let mut hazards = Hazards::new(phase);
            let role = Role::Target { remote: (Rkey(1), 0), predecessor: None, replaces: None };
            (0..length).for_each(|turn| hazards.add(Hazard::example(turn, role.clone())));
            assert!(hazards.kept.len() <= MOST_KEPT);
            seen.extend(hazards.into_kept().map(|hazard| hazard.last_turn));
        }
        assert_eq!(seen.len() as u64, length);
    }
}
