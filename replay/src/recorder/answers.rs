//! How a recorder answers a draw: by the script, or else by its source.

use std::time::Duration;

use rdmasim_model::{Chance, Choice, Class, Entity, HostId};

use super::source::{Values, entity_word};
use super::{Forced, Recorder, rules};
use crate::Draw;

/// A seed's draws of one kind are listed up to this many, and past it left to the seed.
pub(super) const MAX_LISTED_PER_KIND: u64 = 20_000;
pub(super) const MAX_LATEST: usize = 4096;

impl Recorder {
    fn keep(&mut self, draw: Draw, from_seed: bool) {
        if self.latest.len() == MAX_LATEST {
            self.latest.pop_front();
        }
        self.latest.push_back(draw);
        let count = self.counts.entry(draw.choice).or_default();
        *count += 1;
        if !from_seed || *count <= MAX_LISTED_PER_KIND {
            self.applied.push(draw);
        } else if *count == MAX_LISTED_PER_KIND + 1 {
            self.applied.retain(|kept| kept.choice != draw.choice);
            self.unlisted.push(draw.choice);
        }
    }

    #[inline]
    fn forced(&mut self, choice: Choice, host: HostId) -> Option<Forced> {
        let forced = self.forced.take(choice, host)?;
        if !choice.may_fizzle() {
            self.count_fired(choice);
        }
        Some(forced)
    }

    fn draw_freely(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32 {
        if self.is_quiet {
            return 0;
        }
        let Some(stream) = self.streams.of(&self.source, choice, entity) else { return 0 };
        let ordinal = stream.next_ordinal;
        stream.next_ordinal += 1;
        let value = match &mut stream.values {
            Values::Zero => 0,
            Values::Seeded(values) => values.next(ordinal, bound),
            Values::Aimed => self.harm.as_mut().map_or(0, |harm| harm.aimed_value(choice, bound)),
            Values::Ruled(values) => match values.next(ordinal, bound) {
                1.. if rules::is_one_too_many(choice, &self.counts) => 0,
                value => value,
            },
            Values::Listed => {
                let key = (choice, entity, ordinal);
                let listed = self.pending.get(&key).map(|&index| self.source.listed()[index].value);
                let value = listed.filter(|&value| value < bound);
                value.inspect(|_| _ = self.pending.remove(&key)).unwrap_or(0)
            }
        };
        let is_listed = matches!(stream.values, Values::Listed);
        if self.is_calm && !is_listed && choice.class() == Class::Legal {
            return 0;
        }
        if value != 0 {
            for word in [stream.label, entity_word(entity), ordinal, value.into()] {
                self.trace.hash.add(word);
            }
            let from_seed = matches!(stream.values, Values::Seeded(_));
            self.keep(Draw { choice, entity, ordinal, value }, from_seed);
        }
        value
    }
}

impl Chance for Recorder {
    fn draw(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32 {
        match self.forced(choice, entity.host) {
            Some(forced) => forced.value.min(bound.saturating_sub(1)),
            None => self.draw_freely(choice, entity, bound),
        }
    }

    fn delay(&mut self, choice: Choice, entity: Entity) -> Duration {
        match self.forced(choice, entity.host) {
            Some(forced) => forced.delay,
            None => match self.draw_freely(choice, entity, choice.levels()) {
                0 => Duration::ZERO,
                value => choice.delay(value),
            },
        }
    }

    fn harm(&mut self, choice: Choice, entity: Entity) -> Option<Duration> {
        let length = match self.forced(choice, entity.host) {
            Some(forced) => forced.delay,
            None if self.is_quiet => return None,
            None => {
                let harm = self.harm.as_mut()?;
                harm.note_offer(choice);
                if self.streams.is_barred(choice) {
                    return None;
                }
                let bound = harm.take_occasion(choice, entity.host)?;
                let value = self.draw_freely(choice, entity, bound);
                let length = (value != 0).then(|| choice.delay(value))?;
                self.harm.as_mut()?.spend(length);
                length
            }
        };
        self.harms.push((choice, entity.host, length));
        Some(length)
    }
}
