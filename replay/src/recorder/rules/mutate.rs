//! Small changes to a fuzzer's rules.
//!
//! A rule of random bytes is nearly always about a draw that the run never makes. So new rules
//! are aimed at those that a recent run asked for.

use std::collections::BTreeMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rdmasim_model::{Choice, Entity};

use super::{Aftermath, Rule, Rules, TOP};
use crate::recorder::seeded::{below, pick};

/// How many draws a run asked for, of each kind and about each entity.
pub type Asked = BTreeMap<Choice, BTreeMap<Entity, u64>>;

/// Rules that do nothing pile up, so the nearer a list is to this length, the likelier it shrinks.
const LONGEST: usize = 24;

#[derive(Clone, Copy)]
enum Change {
    AddSingle,
    AddBroad,
    /// Programs recover right after a fault, so the same one again soon is worth trying.
    Repeat,
    Move,
    Revalue,
    Remove,
    Reseed,
}

impl Rules {
    /// Makes one change, which `chance` decides. If these rules or a clone have been run and set a
    /// harsh fault, that is mostly one more fault soon after the last.
    pub fn mutate(&mut self, asked: &Asked, chance: u64) {
        use Change::*;
        let words = &mut ChaCha8Rng::seed_from_u64(chance);
        if pick(words, &[true, true, false])
            && let Some(rule) = sequel(&self.aftermath, words)
        {
            return self.list.push(rule);
        }
        // It shifts what rules mean, so an input keeps the start that its first ancestor had.
        if self.list.is_empty() {
            self.has_quiet_start = pick(words, &[true, true, true, false]);
        }
        let weighted =
            [[AddSingle; 8], [AddBroad, Repeat, Repeat, Move, Revalue, Remove, Reseed, AddBroad]];
        let is_long = index_below(LONGEST, words) < self.list.len();
        let change = if is_long { Remove } else { pick(words, weighted.as_flattened()) };
        let index = index_below(self.list.len(), words);
        match (change, self.list.get_mut(index)) {
            (Repeat, Some(&mut rule)) => {
                let first = rule.first.saturating_add(distance(words));
                self.list.push(Rule { first, ..rule });
            }
            (Move, Some(rule)) => {
                let by = distance(words) as i16 * pick(words, &[-1, 1]);
                rule.first = rule.first.saturating_add_signed(by);
            }
            (Revalue, Some(rule)) => rule.value = value(words),
            (Remove, Some(_)) => _ = self.list.remove(index),
            (Reseed, _) if self.seed.is_some() && pick(words, &[true, false]) => self.seed = None,
            (Reseed, _) => self.seed = Some(words.next_u32().into()),
            (AddBroad, _) => self.list.extend(single(asked, words).map(|it| broaden(it, words))),
            _ => self.list.extend(single(asked, words)),
        }
    }
}

/// Each kind is as likely as any other, however seldom it is asked for.
fn single(asked: &Asked, words: &mut ChaCha8Rng) -> Option<Rule> {
    let (&choice, entities) = asked.iter().nth(index_below(asked.len(), words))?;
    let (&entity, &count) = entities.iter().nth(index_below(entities.len(), words))?;
    let first = below(words.next_u32(), count.min(1 << u16::BITS) as u32) as u16;
    Some(once(choice, entity, first, words))
}

/// Mostly a harsh fault, and mostly at one of its first occasions.
fn sequel(aftermath: &Aftermath, words: &mut ChaCha8Rng) -> Option<Rule> {
    let following = aftermath.following();
    let is_harsh = pick(words, &[true, true, true, true, false]);
    let kinds = following.as_ref()?.iter().filter(|(choice, _)| choice.is_harsh() == is_harsh);
    let (&choice, occasions) = kinds.clone().nth(index_below(kinds.count(), words))?;
    let within = pick(words, &[1, 2, 8, usize::MAX]).min(occasions.len());
    let (entity, ordinal) = occasions[index_below(within, words)];
    Some(once(choice, entity, ordinal.try_into().ok()?, words))
}

fn once(choice: Choice, entity: Entity, first: u16, words: &mut ChaCha8Rng) -> Rule {
    Rule { value: value(words), first, count: 1, ..Rule::about(choice, entity) }
}

fn broaden(rule: Rule, words: &mut ChaCha8Rng) -> Rule {
    let (host, object) = pick(words, &[(0, 0), (rule.host, 0), (rule.host, rule.object)]);
    let (first, count) = pick(words, &[(0, 0), (0, 0), (rule.first, 0), (rule.first, 4)]);
    Rule { host, object, first, count, gap: pick(words, &[0, 0, 0, 1, 2, 6]), ..rule }
}

/// Most draws have eight values or fewer, of which the highest is the most telling.
fn value(words: &mut ChaCha8Rng) -> u8 {
    let [small, any] = [7, TOP.into()].map(|most| 1 + below(words.next_u32(), most) as u8);
    pick(words, &[TOP, small, small, any])
}

/// From 1 to 32, and mostly short.
fn distance(words: &mut ChaCha8Rng) -> u16 {
    let most = pick(words, &[2, 8, 32]);
    1 + below(words.next_u32(), most) as u16
}

fn index_below(length: usize, words: &mut ChaCha8Rng) -> usize {
    below(words.next_u32(), length as u32) as usize
}
