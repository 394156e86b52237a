//! A fuzzer's bytes as draws. docs/fuzzing.md gives the layout.
//!
//! The bytes are not a tape that the run reads, where one early change would shift all that
//! follows. They are rules of a fixed size, each of which sets some draws and leaves the rest.

mod aftermath;
mod mutate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rdmasim_model::{Choice, Entity};

use super::seeded::{Mix, SeededValues};
use aftermath::Aftermath;
pub use mutate::Asked;

const RULE_BYTES: usize = 8;
/// In place of a choice, this says that the rule's other bytes are a seed.
const SEED_MARK: u8 = u8::MAX;
/// In place of a choice, this says that nothing is drawn until the first RDMA traffic.
const QUIET_MARK: u8 = SEED_MARK - 1;
/// The value that stands for a draw's highest.
const TOP: u8 = u8::MAX;
/// A host that restarts at every call never ends its run, and no program gets past faults that
/// never stop.
const MOST_HARSH_FAULTS: u64 = 8;

/// Any bytes are valid rules. Without any, every draw is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// Gives the draws that no rule sets.
    seed: Option<u64>,
    has_quiet_start: bool,
    /// Of two that set one draw, the later holds.
    list: Vec<Rule>,
    aftermath: Aftermath,
}

/// After the value, a 0 always means "all", so a rule that is cut short is a broad one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Rule {
    choice: u8,
    value: u8,
    host: u8,
    object: u8,
    /// The ordinal of the first draw that it sets.
    first: u16,
    /// How many it sets.
    count: u8,
    /// How many it leaves alone after each.
    gap: u8,
}

impl Rules {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut rules = Self::default();
        for chunk in bytes.chunks(RULE_BYTES) {
            let mut whole = [0; RULE_BYTES];
            whole[..chunk.len()].copy_from_slice(chunk);
            let [choice, value, host, object, low, high, count, gap] = whole;
            let first = u16::from_le_bytes([low, high]);
            match choice {
                SEED_MARK => rules.seed = Some(u64::from_le_bytes(whole) >> 8),
                QUIET_MARK => rules.has_quiet_start = true,
                _ => rules.list.push(Rule { choice, value, host, object, first, count, gap }),
            }
        }
        rules
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let seed = self.seed.map(|seed| (seed << 8 | u64::from(SEED_MARK)).to_le_bytes());
        let list = self.list.iter().map(|rule| {
            let Rule { choice, value, host, object, first, count, gap } = *rule;
            let [low, high] = first.to_le_bytes();
            [choice, value, host, object, low, high, count, gap]
        });
        let quiet = self.has_quiet_start.then_some(u64::from(QUIET_MARK).to_le_bytes());
        quiet.into_iter().chain(seed).chain(list).flatten().collect()
    }

    pub(super) fn has_quiet_start(&self) -> bool {
        self.has_quiet_start
    }

    pub(super) fn values(&self, choice: Choice, entity: Entity) -> RuledValues {
        let own = Rule::about(choice, entity);
        let applies = |rule: &&Rule| {
            rule.choice == own.choice
                && [0, own.host].contains(&rule.host)
                && [0, own.object].contains(&rule.object)
        };
        let seeded = |seed| SeededValues::new(Mix::of(seed, choice)?, seed, choice, entity);
        RuledValues {
            choice,
            entity,
            aftermath: self.aftermath.clone(),
            rules: self.list.iter().filter(applies).copied().collect(),
            seeded: self.seed.and_then(seeded),
        }
    }
}

impl Rule {
    /// Sets every draw of this kind about this entity to 0.
    fn about(choice: Choice, entity: Entity) -> Self {
        let never_0 = |number: u32| (number % 255 + 1) as u8;
        let (host, object) = (never_0(entity.host.0.into()), never_0(entity.object));
        Self { choice: choice as u8, host, object, ..Self::default() }
    }

    fn sets(&self, ordinal: u64) -> bool {
        let step = u64::from(self.gap) + 1;
        ordinal.checked_sub(self.first.into()).is_some_and(|since| {
            since % step == 0 && (self.count == 0 || since / step < self.count.into())
        })
    }

    /// A draw with more values than a byte has gets them evenly spread.
    fn value_below(&self, bound: u32) -> u32 {
        let top = u64::from(bound.saturating_sub(1));
        let value = u64::from(self.value);
        value.max(value * top / u64::from(TOP)).min(top) as u32
    }
}

/// `counts` are those of the run's non-zero draws so far.
pub(super) fn is_one_too_many(choice: Choice, counts: &BTreeMap<Choice, u64>) -> bool {
    let harsh = counts.iter().filter_map(|(choice, count)| choice.is_harsh().then_some(count));
    choice.is_harsh() && harsh.sum::<u64>() >= MOST_HARSH_FAULTS
}

/// The values of one kind for one entity.
#[derive(Clone)]
pub(super) struct RuledValues {
    choice: Choice,
    entity: Entity,
    aftermath: Aftermath,
    rules: Vec<Rule>,
    seeded: Option<SeededValues>,
}

impl RuledValues {
    pub(super) fn next(&mut self, ordinal: u64, bound: u32) -> u32 {
        // Taken even if a rule overrides it, so that the later ones stay as they are.
        let seeded = self.seeded.as_mut().map_or(0, |values| values.next(ordinal, bound));
        let rule = self.rules.iter().rfind(|rule| rule.sets(ordinal));
        let value = rule.map_or(seeded, |rule| rule.value_below(bound));
        self.aftermath.note(self.choice, self.entity, ordinal, value);
        value
    }
}
