//! Collects the examined results in seed order, in memory and in the results file.

use std::sync::atomic::Ordering::Relaxed;

use super::outcome::{Outcome, SeedResult};
use super::results::{Header, Writer};
use super::seeds::{InOrder, Seeds};
use super::{Keeping, Plan, Shard};
use crate::error::Error;
use crate::explain::Case;
use crate::terminal::tell;
use crate::text::counted;

pub(super) struct Ledger<'a> {
    plan: &'a Plan<'a>,
    pub(super) outcome: Outcome,
    /// The seeds that were left when the campaign started or resumed.
    pub(super) seeds: Seeds,
    examined: InOrder<SeedResult>,
    file: Option<Writer>,
}

impl<'a> Ledger<'a> {
    pub(super) fn open(plan: &'a Plan<'a>, header: Option<Header>) -> Result<Self, Error> {
        let seeds = Seeds::of(&plan.seeds, plan.shard.unwrap_or(Shard::WHOLE));
        let file = header.map(|header| Writer::new(plan.out, header));
        let examined = InOrder::new(seeds);
        let mut ledger = Self { plan, outcome: Outcome::empty(), seeds, examined, file };
        if let Some((outcome, left)) = ledger.with_file(Writer::resume)?.flatten() {
            ledger.resume(outcome, left);
        }
        if plan.shard.is_some() {
            // So that an earlier campaign's results cannot pass for this one's.
            ledger.with_file(Writer::flush)?;
        }
        Ok(ledger)
    }

    fn resume(&mut self, outcome: Outcome, mut left: Seeds) {
        if !self.plan.keep_going && !outcome.totals.all_passed() {
            left.end();
        }
        if let Some(file) = &self.file {
            let (done, path) = (counted(outcome.totals.seeds, "seed"), &file.path);
            tell(&format!("note: resuming after {done}; delete {path:?} to start again"));
        }
        (self.outcome, self.seeds, self.examined) = (outcome, left, InOrder::new(left));
    }

    /// Gives the failures whose turn has come by it.
    pub(super) fn enter(&mut self, result: SeedResult) -> Result<&[Case], Error> {
        let known = self.outcome.failures.len();
        self.examined.put(result.seed, result);
        let mut is_urgent = false;
        while let Some(result) = self.examined.take() {
            is_urgent |= self.plan.keep_going && !result.passed();
            if let Some(file) = &mut self.file {
                file.append(&result);
            }
            self.outcome.add(result);
        }
        if self.file.as_ref().is_some_and(|file| is_urgent || file.is_due()) {
            self.with_file(Writer::flush)?;
        }
        Ok(&self.outcome.failures[known..])
    }

    pub(super) fn close(mut self) -> Result<Outcome, Error> {
        self.outcome.was_terminated = self.plan.termination.load(Relaxed);
        match self.file.take() {
            Some(mut file) if self.outcome.was_terminated => self.tolerate(file.flush())?,
            Some(file) if self.plan.keeping == Keeping::Always => {
                self.tolerate(file.end(self.outcome.totals.seeds))?
            }
            Some(file) => self.tolerate(file.discard())?,
            None => None,
        };
        Ok(self.outcome)
    }

    fn with_file<T>(
        &mut self,
        action: impl FnOnce(&mut Writer) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.file.as_mut().map(action).map_or(Ok(None), |result| self.tolerate(result))
    }

    /// Only a shard is worthless without its file. Any other campaign goes on without one.
    fn tolerate<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Err(error) if self.plan.shard.is_none() => {
                tell(&format!("warning: {error}"));
                self.file = None;
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
