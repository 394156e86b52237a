//! Where a run's decisions come from, and the stream of them for each kind and entity.

use rdmasim_model::{Choice, Entity};
use rustc_hash::FxHashMap;

use super::rules::{Asked, RuledValues, Rules};
use super::seeded::{Mix, SeededValues};
use crate::draws::{Draw, Draws};
use crate::{Faults, Hash64, Scenario};

#[derive(Clone, Debug)]
pub enum Source {
    /// Every draw is 0.
    Ideal,
    Seeded(u64),
    Recorded(Draws),
    /// A fuzzer's input.
    Ruled(Rules),
}

/// The draws of one kind about one entity.
#[derive(Clone)]
pub(super) struct Stream {
    pub next_ordinal: u64,
    /// Stands for the choice in the trace hash.
    pub label: u64,
    pub values: Values,
}

#[derive(Clone)]
pub(super) enum Values {
    Zero,
    Seeded(Box<SeededValues>),
    Aimed,
    Listed,
    Ruled(Box<RuledValues>),
}

/// What all streams of one kind share.
#[derive(Clone, Copy)]
enum ChoiceState {
    Unasked,
    /// The scenario leaves it out.
    Barred,
    /// True of most kinds in most runs, and then a draw costs no lookup.
    AlwaysZero,
    Drawn {
        label: u64,
        mix: Option<Mix>,
    },
}

#[derive(Clone)]
pub(super) struct Streams {
    /// By choice.
    kinds: Vec<ChoiceState>,
    all: FxHashMap<(Choice, Entity), Stream>,
}

impl Default for Streams {
    fn default() -> Self {
        Self { kinds: vec![ChoiceState::Unasked; Choice::ALL.len()], all: FxHashMap::default() }
    }
}

impl Streams {
    pub(super) fn bar(&mut self, choice: Choice) {
        self.kinds[choice as usize] = ChoiceState::Barred;
    }

    pub(super) fn is_barred(&self, choice: Choice) -> bool {
        matches!(self.kinds[choice as usize], ChoiceState::Barred)
    }

    pub(super) fn is_drawn(&mut self, source: &Source, choice: Choice) -> bool {
        matches!(self.state(source, choice), ChoiceState::Drawn { .. })
    }

    #[inline]
    fn state(&mut self, source: &Source, choice: Choice) -> ChoiceState {
        let state = &mut self.kinds[choice as usize];
        if matches!(state, ChoiceState::Unasked) {
            *state = source.kind(choice);
        }
        *state
    }

    /// `None` if every draw of this kind is 0.
    #[inline]
    pub(super) fn of(
        &mut self,
        source: &Source,
        choice: Choice,
        entity: Entity,
    ) -> Option<&mut Stream> {
        let ChoiceState::Drawn { label, mix } = self.state(source, choice) else { return None };
        let values = || source.values(mix, choice, entity);
        Some(self.all.entry((choice, entity)).or_insert_with(|| Stream {
            next_ordinal: 0,
            label,
            values: values(),
        }))
    }

    pub(super) fn count_every_kind(&mut self, source: &Source) {
        for &choice in Choice::ALL {
            if matches!(self.state(source, choice), ChoiceState::AlwaysZero) {
                self.kinds[choice as usize] =
                    ChoiceState::Drawn { label: choice_word(choice), mix: None };
            }
        }
    }

    /// How many such draws there have been. `None` if they are not counted.
    pub(super) fn count(&self, choice: Choice, entity: Entity) -> Option<u64> {
        matches!(self.kinds[choice as usize], ChoiceState::Drawn { .. })
            .then(|| self.all.get(&(choice, entity)).map_or(0, |stream| stream.next_ordinal))
    }

    pub(super) fn asked(&self) -> Asked {
        let mut asked = Asked::new();
        for (&(choice, entity), stream) in &self.all {
            if let Values::Ruled(_) = stream.values {
                asked.entry(choice).or_default().insert(entity, stream.next_ordinal);
            }
        }
        asked
    }
}

impl Source {
    pub fn of(scenario: &Scenario, seed: u64) -> Self {
        if scenario.faults == Some(Faults::None) { Self::Ideal } else { Self::Seeded(seed) }
    }

    pub(super) fn seed(&self) -> u64 {
        match self {
            Self::Ideal | Self::Ruled(_) => 0,
            Self::Seeded(seed) | Self::Recorded(Draws { seed, .. }) => *seed,
        }
    }

    pub(super) fn listed(&self) -> &[Draw] {
        match self {
            Self::Recorded(draws) => &draws.listed,
            Self::Ideal | Self::Seeded(_) | Self::Ruled(_) => &[],
        }
    }

    #[cold]
    fn kind(&self, choice: Choice) -> ChoiceState {
        let drawn = |mix| ChoiceState::Drawn { label: choice_word(choice), mix };
        match self {
            Self::Ideal => ChoiceState::AlwaysZero,
            Self::Ruled(_) => drawn(None),
            Self::Seeded(_) if choice.is_harsh() => drawn(None),
            Self::Recorded(draws) if !draws.unlisted.contains(&choice) => {
                let is_listed = draws.listed.iter().any(|draw| draw.choice == choice);
                if is_listed { drawn(None) } else { ChoiceState::AlwaysZero }
            }
            Self::Recorded(_) | Self::Seeded(_) => {
                Mix::of(self.seed(), choice).map_or(ChoiceState::AlwaysZero, |mix| drawn(Some(mix)))
            }
        }
    }

    fn values(&self, mix: Option<Mix>, choice: Choice, entity: Entity) -> Values {
        match (mix, self) {
            (Some(mix), _) => SeededValues::new(mix, self.seed(), choice, entity)
                .map_or(Values::Zero, |values| Values::Seeded(Box::new(values))),
            (None, Self::Ruled(rules)) => Values::Ruled(Box::new(rules.values(choice, entity))),
            (None, Self::Seeded(_)) => Values::Aimed,
            (None, _) => Values::Listed,
        }
    }
}

/// Made from the name, which never changes, while the position in the enum may.
pub(super) fn choice_word(choice: Choice) -> u64 {
    let mut hash = Hash64::EMPTY;
    hash.add_bytes(format!("{choice:?}").as_bytes());
    hash.value()
}

pub(super) fn entity_word(entity: Entity) -> u64 {
    u64::from(entity.host.0) << 32 | u64::from(entity.object)
}
