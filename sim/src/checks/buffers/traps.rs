//! Which watched memory gets page traps in a turn, within a budget.

use rdmasim_model::{HostId, SimTime};
use syscalls::Sysno;

use super::{Buffers, Watcher, fences, results, unplaced};
use crate::abi::{MOST_TRAPS, op};
use crate::cpu::{Lapse, TrapOutcome, TrapPlan};
use crate::event::{Call, Span};
use crate::sys::Request;

const _: () =
    assert!(unplaced::MOST_WATCHED + results::MOST_WATCHED + fences::MOST_WATCHED <= MOST_TRAPS);

/// Setting traps costs about as much as stepping over one access to a neighbouring byte. A host may
/// run up this many of either, and pays one off every few turns.
const MOST_DEBT: u64 = 128;
const TURNS_PER_PAYMENT: u64 = 4;
/// What one that follows every post pays in each turn.
const DENSE_PAYMENT: u64 = 4;
const STEPS_PER_TURN: u64 = 96;
const STEPS_TO_LOCATE: u64 = 16 << 10;
/// News is acted on soon, and not by a thread that has gone back to polling in vain.
const MOST_QUIET_TURNS: u32 = 8;
const MOST_EMPTY_POLLS: u64 = 8;

pub(super) fn brief(spans: Vec<Span>, steps: u64) -> TrapPlan {
    TrapPlan { spans, stores_only: false, steps, empty_polls: MOST_EMPTY_POLLS }
}

pub(super) fn thorough(span: Span, stores_only: bool, steps: u64) -> TrapPlan {
    TrapPlan { spans: vec![span], stores_only, steps, empty_polls: u64::MAX }
}

#[derive(Clone, Default)]
pub(super) struct TrapBudget {
    debt: u64,
    /// Turns since the run last made progress, and when that was.
    quiet: (u32, SimTime),
}

impl TrapBudget {
    pub fn is_affordable(&self) -> bool {
        self.debt < MOST_DEBT
    }

    /// A window begins, and gets as much as the first.
    pub fn forgive(&mut self) {
        self.debt = 0;
    }
}

impl Watcher {
    fn plan(&mut self, call: &Call, progress_at: SimTime) -> Option<TrapPlan> {
        let Self { traps, results, unplaced, fences, .. } = self;
        let has_slept =
            matches!(call.request, Request::System(Sysno::nanosleep | Sysno::clock_nanosleep));
        let has_polled = matches!(
            call.request,
            Request::Library(op::IDLE) | Request::System(Sysno::sched_yield)
        );
        results.begin_turn(call.waited || has_polled, has_slept);
        unplaced.begin_turn();
        fences.begin_turn();
        let payment = if self.windows.follow_all() {
            DENSE_PAYMENT
        } else {
            self.turns.is_multiple_of(TURNS_PER_PAYMENT).into()
        };
        traps.debt = traps.debt.saturating_sub(payment);
        let quiet_turns = if traps.quiet.1 == progress_at { traps.quiet.0 + 1 } else { 0 };
        traps.quiet = (quiet_turns.min(MOST_QUIET_TURNS), progress_at);

        let mut spans: Vec<Span> =
            unplaced.awaited_looks().chain(fences.trapped()).cloned().collect();
        let is_affordable = traps.is_affordable();
        if is_affordable && quiet_turns < MOST_QUIET_TURNS {
            spans.extend(unplaced.targets().cloned());
        }
        if is_affordable || results.awaits_a_look() {
            spans.extend(results.trapped().cloned());
        }
        (!spans.is_empty()).then(|| brief(spans, STEPS_PER_TURN))
    }
}

impl Buffers<'_> {
    /// The traps for the turn in which the thread returns from `call`.
    pub fn plan_turn(&mut self, call: &Call, progress_at: SimTime) -> Option<TrapPlan> {
        let (host, watcher) = (call.host, &mut self.watchers[call.host.index()]);
        if call.request != Request::Library(op::PREEMPTED) {
            watcher.windows.note_other_work();
        }
        watcher.turns += 1;
        watcher.is_stopping = watcher.windows.is_on();
        let mut plan = if let Some(rerun) = self.verifier.rerun() {
            rerun.plan(host, call.request == Request::Library(op::TOUCHED))?
        } else if let Some(span) = self.verifier.awaited_store(host, watcher.turns) {
            thorough(span.clone(), true, STEPS_TO_LOCATE)
        } else if watcher.watches_writes || watcher.windows.ever_come() {
            watcher.plan(call, progress_at)?
        } else {
            return None;
        };
        plan.spans.retain(|span| span.space == call.process.space());
        (!plan.spans.is_empty()).then_some(plan)
    }

    /// The turn's traps have been lifted.
    pub fn note_traps(&mut self, host: HostId, outcome: TrapOutcome, now: SimTime) {
        let TrapOutcome { allowed_steps, steps, lapse, is_parked } = outcome;
        let watcher = &mut self.watchers[host.index()];
        watcher.traps.debt += 1 + if is_parked { allowed_steps / 4 } else { steps };
        // A thread that uses up its steps is at work on the neighbouring buffers, not polling.
        if is_parked || lapse.is_some() && steps < allowed_steps {
            watcher.results.lose_track();
        }
        if let Some(rerun) = self.verifier.rerun() {
            let lapse = lapse.filter(|&lapse| !is_parked || lapse != Lapse::Steps);
            rerun.end_turn(if is_parked { 0 } else { steps }, lapse, now);
        }
    }
}
