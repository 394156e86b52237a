//! Turns a seed into draws. Only raw ChaCha words and integer arithmetic are used, so that no
//! library update can change what a seed means.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rdmasim_model::{Choice, Entity};
use serde::{Deserialize, Serialize};

use super::source::{choice_word, entity_word};
use crate::draws::Family;

/// Frequencies are counted out of this.
const ALWAYS: u32 = 1024;
const NEARLY_ALWAYS: u32 = 960;
const OFTEN: u32 = 384;
const SOMETIMES: u32 = 96;
const RARE: u32 = 12;
const VERY_RARE: u32 = 2;
const OFF: u32 = 0;

/// How one seed treats one kind of choice.
#[derive(Clone, Copy)]
pub(super) struct Mix {
    frequency: u32,
    levels: Levels,
    /// Half of the entities are left alone, which makes one QP or thread slow beside another.
    spares_some: bool,
    /// If not 0, the nth draw is this over n as frequent, so a run of any length has only a few.
    fading: u64,
}

/// How a seed searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Strategy {
    /// Each kind of delay at a frequency of its own.
    Random,
    /// PCT: the threads of a host run by priorities, which change at a few points.
    Priorities,
    /// Placement as late as the rules allow, and little else.
    LatePlacement,
}

impl Strategy {
    pub(super) fn of(seed: u64) -> Self {
        use Strategy::{LatePlacement, Priorities, Random};
        let words = &mut generator(seed, Purpose::Strategy, 0, 0);
        pick(words, &[LatePlacement, Random, Random, Priorities])
    }
}

#[derive(Clone, Copy)]
enum Levels {
    LowestQuarter,
    Any,
    Top,
}

/// What a generator is for. Each purpose has keys of its own.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Strategy = 1,
    Mix = 2,
    Values = 3,
    Aim = 4,
}

impl Mix {
    /// `None` if the seed leaves this kind at 0.
    pub(super) fn of(seed: u64, choice: Choice) -> Option<Self> {
        use Levels::{Any, LowestQuarter, Top};
        let strategy = Strategy::of(seed);
        let by_priority = strategy == Strategy::Priorities;
        let words = &mut generator(seed, Purpose::Mix, choice_word(choice), 0);
        let (frequencies, levels, sparing): (&[u32], &[Levels], &[bool]) =
            match (Family::of(choice), strategy == Strategy::LatePlacement) {
                (Family::Harsh, _) => return None,
                (Family::Priority, _) if by_priority => (&[NEARLY_ALWAYS], &[Any], &[false]),
                (Family::Priority, _) => return None,
                (Family::Interruption, true) => return None,
                // It is seldom enough alone, and few turns have an arming.
                _ if choice == Choice::ArmingPreemption => {
                    (&[OFF, OFTEN, NEARLY_ALWAYS], &[Any], &[false])
                }
                (Family::Interruption, false) => {
                    (&[OFF, OFTEN, NEARLY_ALWAYS, NEARLY_ALWAYS], &[Any], &[false])
                }
                // Random delays would upset the priorities.
                _ if by_priority && choice == Choice::ThreadDelay => return None,
                (Family::Hold, false) if !by_priority => {
                    (&[OFF, OFF, RARE, SOMETIMES, OFTEN, OFTEN], &[Any], &[false, true])
                }
                (Family::Hold, _) => return None,
                (Family::Entropy, _) => (&[ALWAYS], &[Any], &[false]),
                (Family::Shape, _) => (&[OFF, OFTEN, ALWAYS], &[Any], &[false]),
                (Family::Placement, true) => (&[ALWAYS], &[Top], &[false, false, false, true]),
                (Family::Loss, true) => (&[OFF], &[Any], &[false]),
                (Family::Timing, true) => (&[OFF, OFF, OFF, RARE], &[LowestQuarter], &[false]),
                (Family::Loss, false) => (&[OFF, OFF, VERY_RARE, RARE], &[Any], &[false]),
                (Family::Placement | Family::Timing, false) => (
                    &[OFF, OFF, OFF, RARE, SOMETIMES, SOMETIMES, OFTEN, NEARLY_ALWAYS],
                    &[LowestQuarter, Any, Any, Top],
                    &[false, false, true],
                ),
            };
        let mix = Self {
            frequency: pick(words, frequencies),
            levels: pick(words, levels),
            spares_some: pick(words, sparing),
            fading: match choice {
                Choice::Demotion => 1,
                _ if Family::of(choice) == Family::Interruption => 4,
                _ => 0,
            },
        };
        (mix.frequency != OFF).then_some(mix)
    }
}

/// The values of one kind for one entity. Each takes one word, whatever its bound.
#[derive(Clone)]
pub(super) struct SeededValues {
    mix: Mix,
    words: ChaCha8Rng,
}

impl SeededValues {
    /// `None` if the entity is spared.
    pub(super) fn new(mix: Mix, seed: u64, choice: Choice, entity: Entity) -> Option<Self> {
        let mut words = generator(seed, Purpose::Values, choice_word(choice), entity_word(entity));
        let spared = pick(&mut words, &[false, mix.spares_some]);
        (!spared).then_some(Self { mix, words })
    }

    pub(super) fn next(&mut self, ordinal: u64, bound: u32) -> u32 {
        let word = self.words.next_u64();
        let top = bound.saturating_sub(1);
        if top == 0 || below((word >> 32) as u32, ALWAYS) >= self.mix.frequency {
            return 0;
        }
        let fading = self.mix.fading;
        if fading != 0 && (word >> 8) % (ordinal + fading + 3) >= fading {
            return 0;
        }
        match self.mix.levels {
            Levels::LowestQuarter => 1 + below(word as u32, top.div_ceil(4)),
            Levels::Any => 1 + below(word as u32, top),
            Levels::Top => top,
        }
    }
}

pub(super) fn generator(seed: u64, purpose: Purpose, choice: u64, entity: u64) -> ChaCha8Rng {
    let mut key = [0; 32];
    key.copy_from_slice(
        [seed, purpose as u64, choice, entity].map(u64::to_le_bytes).as_flattened(),
    );
    ChaCha8Rng::from_seed(key)
}

pub(super) fn pick<T: Copy>(words: &mut ChaCha8Rng, options: &[T]) -> T {
    options[below(words.next_u32(), options.len() as u32) as usize]
}

pub(super) fn below(word: u32, bound: u32) -> u32 {
    ((u64::from(word) * u64::from(bound)) >> 32) as u32
}
