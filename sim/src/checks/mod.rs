//! The checks, one to a file, each with its own state. docs/findings.md says what each reports.
//!
//! A check reads events and reports findings. It cannot change a run: where it needs that to prove
//! a finding, it names an alteration for another run.

mod buffers;
mod context;
mod findings;
mod marks;
#[cfg(test)]
mod rig;
mod world;

use buffers::SavedBuffers;
use context::Context;
use findings::{Findings, SavedFindings};
use rdmasim_replay::{Check, Scenario};

use crate::event::{Call, Event};
use crate::verdict::Failure;
pub use buffers::{Buffers, Extent, Verifier, WATCH_SOURCES};
pub use findings::{Finding, Unconfirmed};
pub use world::Live;

trait Checker: Clone + Default {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>);

    /// The run is over. It has passed unless there is a `failure`.
    fn conclude(&mut self, _failure: Option<&Failure>, _cx: &mut Context<'_, '_>) {}
}

/// Declares each one's module, and calls them statically, since each sees every event.
macro_rules! checkers {
    ($($module:ident::$type:ident,)+) => {
        $(mod $module;)+

        #[derive(Clone, Default)]
        struct Checkers { $($module: $module::$type,)+ }

        impl Checker for Checkers {
            fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
                $(self.$module.observe(event, cx);)+
            }

            fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
                $(self.$module.conclude(failure, cx);)+
            }
        }
    };
}

// They conclude in this order. The last three speak only if those above have found nothing better.
checkers! {
    acks::Acks,
    address_handles::AddressHandles,
    atomics::Atomics,
    deregistration::Deregistration,
    destroyed::Destroyed,
    freeing::Freeing,
    keepalives::Keepalives,
    limits::Limits,
    portability::Portability,
    refused_destroys::RefusedDestroys,
    rnr_waits::RnrWaits,
    sanitizer::Sanitizer,
    unmapping::Unmapping,
    wakeups::Wakeups,
    undefined_fields::UndefinedFields,
    reposts::Reposts,
    grants::Grants,
    refusals::Refusals,
    failures::Failures,
    ordering::Ordering,
}

pub struct Checks<'a> {
    checkers: Checkers,
    buffers: Buffers<'a>,
    findings: Findings<'a>,
}

/// Their part of a snapshot.
#[derive(Clone)]
pub struct SavedChecks {
    checkers: Checkers,
    buffers: SavedBuffers,
    findings: SavedFindings,
}

impl SavedChecks {
    /// Whether a run that `verifier` has begun would have seen the same.
    pub fn suit(&self, verifier: &Verifier) -> bool {
        self.buffers.suit(verifier)
    }

    pub fn thaw<'a>(self, scenario: &'a Scenario, verifier: &'a mut Verifier) -> Checks<'a> {
        let Self { checkers, buffers, findings } = self;
        Checks { checkers, buffers: buffers.thaw(verifier), findings: findings.thaw(scenario) }
    }
}

impl<'a> Checks<'a> {
    pub fn save(self) -> SavedChecks {
        let Self { checkers, buffers, findings } = self;
        SavedChecks { checkers, buffers: buffers.save(), findings: findings.save() }
    }

    /// An earlier run has borne out its unconfirmed finding of `confirmed`.
    pub fn new(
        scenario: &'a Scenario,
        verifier: &'a mut Verifier,
        confirmed: Option<Check>,
    ) -> Self {
        Self {
            checkers: Checkers::default(),
            buffers: Buffers::new(verifier),
            findings: Findings::new(scenario, confirmed),
        }
    }

    /// The run has drawn this value of [`rdmasim_model::Choice::Watch`]. Gives whether the checks need
    /// the model's notes.
    pub fn watch(&mut self, choice: u32) -> bool {
        self.buffers.watch(choice, &self.findings)
    }

    /// A trap has caught an access, with so much in the turn's log. Gives whether the turn ends there.
    pub fn touch(&mut self, call: &Call, logged: u32, world: &Live<'_, '_>) -> bool {
        self.buffers.touch(call, logged, &Context::new(world, &mut self.findings))
    }

    /// The watches have begun late, and take in what is outstanding as if it had just been posted.
    pub fn catch_up(&mut self, world: &Live<'_, '_>) {
        self.buffers.catch_up(&mut Context::new(world, &mut self.findings));
    }

    pub fn buffers(&mut self) -> &mut Buffers<'a> {
        &mut self.buffers
    }

    #[inline]
    pub fn observe(&mut self, event: &Event, world: &Live<'_, '_>) {
        let cx = &mut Context::new(world, &mut self.findings);
        self.checkers.observe(event, cx);
        self.buffers.observe(event, cx);
    }

    pub fn conclude(&mut self, failure: Option<&Failure>, world: &Live<'_, '_>) {
        Context::new(world, &mut self.findings).conclude(&mut self.checkers, failure);
        self.buffers.conclude(&self.findings);
    }

    /// The first of each check, in the order in which they were made.
    pub fn findings(&self) -> &[Finding] {
        self.findings.reported()
    }

    pub fn into_findings(self) -> (Vec<Finding>, Vec<Unconfirmed>) {
        self.findings.into_parts()
    }
}
