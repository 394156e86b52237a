//! Memory and chance for tests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, Memory, SpaceId, Unmapped};

/// Each host has `SIZE` bytes at `BASE`.
pub const BASE: u64 = 0x10_0000;
pub const SIZE: u64 = 16 << 20;

#[derive(Default)]
pub struct Ram {
    /// Each grows as far as it is used.
    spaces: [Vec<u8>; 2],
    pub accesses: u32,
    /// Where NICs have written.
    pub writes: Vec<(SpaceId, Range<u64>)>,
}

impl Ram {
    pub fn bytes(
        &mut self,
        space: SpaceId,
        addr: u64,
        length: usize,
    ) -> Result<&mut [u8], Unmapped> {
        let start = addr.checked_sub(BASE).ok_or(Unmapped)? as usize;
        if start + length > SIZE as usize {
            return Err(Unmapped);
        }
        let space = &mut self.spaces[space.0 as usize];
        // Unlike `resize`, this is quick without optimisation.
        space.append(&mut vec![0; (start + length).saturating_sub(space.len())]);
        Ok(&mut space[start..][..length])
    }
}

impl Memory for Ram {
    fn read(&mut self, space: SpaceId, addr: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        self.accesses += 1;
        into.copy_from_slice(self.bytes(space, addr, into.len())?);
        Ok(())
    }

    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        self.accesses += 1;
        self.writes.push((space, addr..addr + bytes.len() as u64));
        self.bytes(space, addr, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }
}

/// Gives 0, but for the values that were queued or, once seeded, a random share of draws.
#[derive(Default)]
pub struct Draws {
    queued: BTreeMap<Choice, Vec<u32>>,
    /// Each draw and its bound, once a test has asked for them.
    pub made: Option<Vec<(Choice, u32)>>,
    percent: u32,
    state: u64,
}

impl Draws {
    pub fn seeded(seed: u64, percent: u32) -> Self {
        Self { percent, state: seed, ..Self::default() }
    }

    /// The next draw of this choice gives `value`, or the highest that it can.
    pub fn next(&mut self, choice: Choice, value: u32) {
        self.queued.entry(choice).or_default().insert(0, value);
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.state = self
            .state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as u32 % bound
    }
}

impl Chance for Draws {
    fn draw(&mut self, choice: Choice, _: Entity, bound: u32) -> u32 {
        if let Some(made) = &mut self.made {
            made.push((choice, bound));
        }
        match self.queued.get_mut(&choice).and_then(Vec::pop) {
            Some(value) => value.min(bound - 1),
            None if self.below(100) < self.percent => 1 + self.below(bound - 1),
            None => 0,
        }
    }

    fn harm(&mut self, choice: Choice, _: Entity) -> Option<Duration> {
        Some(choice.delay(self.queued.get_mut(&choice)?.pop()?))
    }
}
