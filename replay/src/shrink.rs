//! Cuts a failing run's draws down to those that the failure needs.

#[cfg(test)]
mod tests;

use rdmasim_model::Choice;

use crate::draws::{Draw, Draws, Family};

/// No search takes more runs than this.
pub const MAX_SHRINK_RUNS: u32 = 500;
const MOST_CONCENTRATED: usize = 8;
const THREAD_DELAYS_TRIED: u64 = 24;
/// A run with no more draws is simple enough not to look for another.
const FEW: usize = 5;
const FARTHEST_MOVE: u64 = 64;

/// What came of running some draws.
pub enum Trial {
    /// The same failure, with the draws that the run really applied.
    StillFails(Draws),
    Differs,
    /// The caller will pay for no more runs, and did not make this one.
    OutOfBudget,
}

/// Deletes, merges and then lowers draws for as long as `run` finds the same failure. The result is
/// `failing` itself, or what the last [`Trial::StillFails`] held. `latest` are the last draws of
/// the failing run.
pub fn shrink<E>(
    failing: Draws,
    latest: &[Draw],
    run: impl FnMut(Draws) -> Result<Trial, E>,
) -> Result<Draws, E> {
    let mut search = Search { best: failing, runs_left: MAX_SHRINK_RUNS, run };
    if !search.best.kinds().is_empty() {
        search.attempt(search.best.without(|_| true))?;
    }
    search.keep_only(latest)?;
    search.delete()?;
    while search.concentrate()? {
        search.delete()?;
    }
    search.lower_values()?;
    search.relocate()?;
    Ok(search.best)
}

fn longest(draw: Draw) -> Draw {
    Draw { value: draw.value.max(draw.choice.levels() - 1), ..draw }
}

struct Search<F> {
    best: Draws,
    runs_left: u32,
    run: F,
}

impl<E, F: FnMut(Draws) -> Result<Trial, E>> Search<F> {
    /// Whether the candidate still fails, and so has become the best.
    fn attempt(&mut self, candidate: Draws) -> Result<bool, E> {
        if self.runs_left == 0 {
            return Ok(false);
        }
        self.runs_left -= 1;
        match (self.run)(candidate)? {
            Trial::StillFails(applied) => {
                self.best = applied;
                return Ok(true);
            }
            Trial::Differs => {}
            Trial::OutOfBudget => self.runs_left = 0,
        }
        Ok(false)
    }

    /// A run ends where it fails, so the cause is usually among its last draws. This is what makes
    /// long runs affordable, and it reaches into kinds that were too many to list.
    fn keep_only(&mut self, latest: &[Draw]) -> Result<(), E> {
        let is_entropy = |choice| Family::of(choice) == Family::Entropy;
        for count in [8, 64, 512, 4096] {
            let is_fewer = count < self.best.listed.len() || !self.best.unlisted.is_empty();
            let Some(last) = latest.rchunks(count).next().filter(|_| is_fewer) else { break };
            // Random bytes are drawn once, at the start, and shape all that follows.
            let mut candidate = self.best.without(|choice| !is_entropy(choice));
            candidate.listed.extend(last.iter().filter(|draw| !is_entropy(draw.choice)));
            if self.attempt(candidate)? {
                break;
            }
        }
        Ok(())
    }

    /// Until no one kind and no one draw can go.
    fn delete(&mut self) -> Result<(), E> {
        loop {
            let before = self.best.clone();
            self.delete_kinds()?;
            self.delete_stretches()?;
            if self.best == before {
                return Ok(());
            }
        }
    }

    /// Several short delays may only add up to one long one, or shift the ordinal of the one that
    /// matters. So this tries one long delay in the place of many draws. Gives whether that worked.
    fn concentrate(&mut self) -> Result<bool, E> {
        let listed = self.best.listed.clone();
        let is_fault =
            |draw: &Draw| draw.choice.is_fault() && Family::of(draw.choice) != Family::Shape;
        if listed.iter().filter(|draw| is_fault(draw)).count() < 2 {
            return Ok(false);
        }
        let latest = || listed.iter().rev().filter(|draw| is_fault(draw)).take(MOST_CONCENTRATED);
        let alone = latest().map(|draw| (vec![longest(*draw)], None));
        let for_its_kind = latest().map(|draw| (vec![longest(*draw)], Some(draw.choice)));
        // A preemption makes a call, at which the thread can be delayed for longer. Its wake-ups
        // draw delays too, so that one's ordinal may be higher.
        let first_preemption = listed.iter().find(|draw| draw.choice == Choice::Preemption);
        let for_preemptions = first_preemption.into_iter().flat_map(|&draw| {
            (0..THREAD_DELAYS_TRIED).map(move |later| {
                let delay =
                    Draw { choice: Choice::ThreadDelay, ordinal: draw.ordinal + later, ..draw };
                (vec![draw, longest(delay)], Some(Choice::Preemption))
            })
        });
        for (added, replaced) in alone.chain(for_its_kind).chain(for_preemptions) {
            let mut candidate = self.best.clone();
            candidate.listed.retain(|other| {
                let is_replaced =
                    is_fault(other) && replaced.is_none_or(|kind| kind == other.choice);
                !is_replaced && added.iter().all(|draw| draw.key() != other.key())
            });
            candidate.listed.extend(added);
            if candidate.listed.len() < listed.len() && self.attempt(candidate)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Draws count occasions, so the others may be needed only to bring the deciding one to its
    /// moment. This tries each of the last two faults alone, at the occasions around its own.
    fn relocate(&mut self) -> Result<(), E> {
        let is_fault =
            |draw: &Draw| draw.choice.is_fault() && Family::of(draw.choice) != Family::Shape;
        let listed = Some(self.best.listed.clone()).filter(|it| it.len() > FEW).unwrap_or_default();
        let mut latest = Vec::from_iter(listed.into_iter().rev().filter(is_fault));
        latest.dedup_by_key(|draw| (draw.choice, draw.entity));
        let rest = self.best.without(|choice| Family::of(choice) != Family::Entropy);
        for draw in latest.into_iter().take(2) {
            let near = (1..=FARTHEST_MOVE)
                .flat_map(|by| [draw.ordinal.checked_sub(by), Some(draw.ordinal + by)]);
            for ordinal in near.flatten() {
                let mut candidate = rest.clone();
                candidate.listed.push(Draw { ordinal, ..longest(draw) });
                if self.attempt(candidate)? {
                    self.delete()?;
                    return self.lower_values();
                }
            }
        }
        Ok(())
    }

    fn delete_kinds(&mut self) -> Result<(), E> {
        for kind in self.best.kinds() {
            let kinds = self.best.kinds();
            // Deleting the only kind would repeat the attempt with no draws at all.
            if kinds.len() > 1 && kinds.contains(&kind) {
                self.attempt(self.best.without(|choice: Choice| choice == kind))?;
            }
        }
        Ok(())
    }

    /// Deletes halves, then quarters, down to single draws. Late ones go first, because a
    /// deletion changes only what follows it.
    fn delete_stretches(&mut self) -> Result<(), E> {
        let mut length = self.best.listed.len();
        while length > 1 {
            length = length.min(self.best.listed.len()).div_ceil(2);
            let mut end = self.best.listed.len();
            while end > 0 && self.runs_left > 0 {
                let start = end.saturating_sub(length);
                let mut candidate = self.best.clone();
                candidate.listed.drain(start..end);
                if !candidate.kinds().is_empty() {
                    self.attempt(candidate)?;
                }
                end = start.min(self.best.listed.len());
            }
        }
        Ok(())
    }

    /// Bisects each value, as if a higher one always failed too.
    fn lower_values(&mut self) -> Result<(), E> {
        for draw in self.best.listed.clone() {
            // A smaller key is no simpler than a larger one.
            if Family::of(draw.choice) == Family::Entropy {
                continue;
            }
            let (mut passing, mut failing) = (0, draw.value);
            while passing + 1 < failing && self.runs_left > 0 {
                let mut candidate = self.best.clone();
                let Some(lowered) = candidate.listed.iter_mut().find(|it| it.key() == draw.key())
                else {
                    break;
                };
                let value = passing + (failing - passing) / 2;
                lowered.value = value;
                if self.attempt(candidate)? {
                    failing = value;
                } else {
                    passing = value;
                }
            }
        }
        Ok(())
    }
}
