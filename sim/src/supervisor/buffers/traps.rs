//! Having the guest's runtime catch loads and stores to watched memory, for one turn at a time.

use std::ops::Range;

use rdmasim_model::{HostId, SimTime};
use syscalls::Sysno;

use super::{Span, Watcher, fences, results, unplaced};
use crate::supervisor::os::call::{Call, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::protocol::{ARM_TRAPS, MOST_TRAPS, TrapList, TrappedRange, op};
use crate::supervisor::sys::{GuestMemory, Notification, queue_signal};

const _: () =
    assert!(unplaced::MOST_WATCHED + results::MOST_WATCHED + fences::MOST_WATCHED <= MOST_TRAPS);

/// Setting traps costs about as much as stepping over one access to a neighbouring byte. A host may
/// run up this many of either, and pays one off every few turns.
const MOST_DEBT: u64 = 128;
const TURNS_PER_PAYMENT: u64 = 4;
const STEPS_PER_TURN: u64 = 96;
const STEPS_TO_LOCATE: u64 = 16 << 10;
/// News is acted on soon, and not by a thread that has gone back to polling in vain.
const MOST_QUIET_TURNS: u32 = 8;
const MOST_EMPTY_POLLS: u64 = 8;
const MAPPINGS_KEPT: usize = 16;

/// The traps of one turn.
pub(super) struct TrapPlan {
    spans: Vec<Span>,
    stores_only: bool,
    steps: u64,
    empty_polls: u64,
}

impl TrapPlan {
    pub fn brief(spans: Vec<Span>, steps: u64) -> Self {
        Self { spans, stores_only: false, steps, empty_polls: MOST_EMPTY_POLLS }
    }

    pub fn thorough(span: Span, stores_only: bool, steps: u64) -> Self {
        Self { spans: vec![span], stores_only, steps, empty_polls: u64::MAX }
    }
}

/// Why an access may have gone unseen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lapse {
    Steps,
    Other,
}

#[derive(Default)]
pub(super) struct PageTraps {
    /// The steps that the present turn was allowed, if it has a plan, and whether that was met.
    planned: Option<(u64, bool)>,
    debt: u64,
    /// Turns since the run last made progress, and when that was.
    quiet: (u32, SimTime),
    /// Mappings that were plain data when they were last looked up.
    plain: Vec<Span>,
}

impl PageTraps {
    /// The runtime gives every page back as readable and writable, so it must have been just that.
    fn can_protect(&mut self, span: &Span, memory: GuestMemory) -> bool {
        let covers = |mapping: &Span| {
            mapping.overlaps(span)
                && mapping.bytes.start <= span.bytes.start
                && span.bytes.end <= mapping.bytes.end
        };
        if !self.plain.iter().any(covers) {
            let found = Mapping::plain_around(memory, span.bytes.start);
            self.plain.truncate(MAPPINGS_KEPT);
            self.plain.splice(..0, found.map(|bytes| Span { space: span.space, bytes }));
        }
        self.plain.iter().any(covers)
    }
}

impl Watcher {
    fn plan(&mut self, call: &Call, progress_at: SimTime) -> Option<TrapPlan> {
        let Self { traps, results, unplaced, fences, .. } = self;
        let has_slept =
            matches!(call.request, Request::System(Sysno::nanosleep | Sysno::clock_nanosleep));
        results.begin_turn(call.waited || call.request == Request::Library(op::IDLE), has_slept);
        unplaced.begin_turn();
        fences.begin_turn();
        traps.debt = traps.debt.saturating_sub(self.turns.is_multiple_of(TURNS_PER_PAYMENT).into());
        let quiet_turns = if traps.quiet.1 == progress_at { traps.quiet.0 + 1 } else { 0 };
        traps.quiet = (quiet_turns.min(MOST_QUIET_TURNS), progress_at);

        let mut spans: Vec<Span> =
            unplaced.awaited_looks().chain(fences.trapped()).cloned().collect();
        let is_affordable = traps.debt < MOST_DEBT;
        if is_affordable && quiet_turns < MOST_QUIET_TURNS {
            spans.extend(unplaced.targets().cloned());
        }
        if is_affordable || results.awaits_a_look() {
            spans.extend(results.trapped().cloned());
        }
        (!spans.is_empty()).then(|| TrapPlan::brief(spans, STEPS_PER_TURN))
    }
}

impl Machine<'_> {
    /// The thread is about to return from `call`.
    pub fn set_traps(&mut self, call: &Call) {
        let (host, watcher) = (call.host, &mut self.hosts[call.host.index()].watcher);
        if call.request != Request::Library(op::PREEMPTED) {
            watcher.spells.note_other_work();
        }
        watcher.turns += 1;
        watcher.running = Some(call.thread);
        watcher.is_stopping = watcher.spells.is_on();
        let plan = if let Some(trial) = self.inquiry.trial() {
            trial.plan(host, call.request == Request::Library(op::TOUCHED))
        } else if let Some(span) = self.inquiry.awaited_store(host, watcher.turns) {
            Some(TrapPlan::thorough(span.clone(), true, STEPS_TO_LOCATE))
        } else if watcher.watches_writes || watcher.spells.ever_come() {
            watcher.plan(call, self.progress.at)
        } else {
            None
        };
        let Some(mut plan) = plan else { return };
        plan.spans.retain(|span| span.space == call.process.space());
        if !plan.spans.is_empty() {
            self.watcher(host).traps.planned = Some((plan.steps, self.arm(call, plan)));
        }
    }

    /// Whether all of the traps are set.
    fn arm(&mut self, call: &Call, mut plan: TrapPlan) -> bool {
        let thread = &self.threads[call.thread];
        // A signal of ours would change how the kernel ends an interrupted call, and `sigwait`
        // could take it.
        let can_signal = !thread.signalled
            && !self.processes[call.process].executing
            && call.request != Request::System(Sysno::rt_sigtimedwait);
        let (tid, wanted) = (thread.real_tid, plan.spans.len());
        let traps = &mut self.watcher(call.host).traps;
        plan.spans.retain(|span| can_signal && traps.can_protect(span, call.memory));
        plan.spans.sort_by_key(|span| span.bytes.start);
        let list = self.server(call.host).arena.traps();
        *list = TrapList {
            count: plan.spans.len() as u64,
            stores_only: plan.stores_only.into(),
            steps_left: plan.steps,
            most_empty_polls: plan.empty_polls,
            ..TrapList::default()
        };
        for (range, span) in list.ranges.iter_mut().zip(&plan.spans) {
            let Range { start, end } = span.bytes;
            *range = TrappedRange { start, end };
        }
        let arm = || queue_signal(call.memory.0, Some(tid), libc::SIGSYS, 0, [ARM_TRAPS, 0, 0, 0]);
        list.count > 0 && arm().is_ok() && plan.spans.len() == wanted
    }

    /// The turn has ended, in the call `next` if the process lives. What it posted and polled has
    /// yet to be taken in.
    pub fn collect_traps(&mut self, call: &Call, next: Option<&Notification>) {
        if let Some((allowed, was_met)) = self.watcher(call.host).traps.planned.take() {
            let (steps, lapse) = self.take_trap_list(call.host, allowed, next);
            let lapse = if was_met { lapse } else { Some(Lapse::Other) };
            // When a spinning thread is parked is left to chance, and so are its steps.
            let is_parked = self.threads[call.thread].spin.is_some();
            let watcher = &mut self.hosts[call.host.index()].watcher;
            watcher.traps.debt += 1 + if is_parked { allowed / 4 } else { steps };
            // A thread that uses up its steps is at work on the neighbouring buffers, not polling.
            if is_parked || lapse.is_some() && steps < allowed {
                watcher.results.lose_track();
            }
            if let Some(trial) = self.inquiry.trial() {
                let lapse = lapse.filter(|&lapse| !is_parked || lapse != Lapse::Steps);
                trial.end_turn(if is_parked { 0 } else { steps }, lapse, self.now);
            }
        }
        if self.watcher(call.host).is_stopping {
            self.check_sources(call);
        }
    }

    fn take_trap_list(
        &mut self,
        host: HostId,
        allowed: u64,
        next: Option<&Notification>,
    ) -> (u64, Option<Lapse>) {
        let list = self.server(host).arena.traps();
        let lapse = match (std::mem::take(&mut list.lifted_for), next) {
            (TrapList::LIFTED_FOR_STEPS, _) => Some(Lapse::Steps),
            (0, _) | (_, None) => None,
            // They may have been lifted for a call that did not end the turn.
            (reason, Some(next)) => (reason != next.number as u64 + 1).then_some(Lapse::Other),
        };
        list.count = 0;
        (allowed.saturating_sub(list.steps_left), lapse)
    }

    /// What the turn posted and polled has been taken in. Unless it ended at its first poll, only
    /// now is it known which sources it was free to change.
    pub fn check_remaining_sources(&mut self, call: &Call) {
        if !self.watcher(call.host).is_stopping {
            self.check_sources(call);
        }
    }

    fn check_sources(&mut self, call: &Call) {
        let watcher = &mut self.hosts[call.host.index()].watcher;
        let (turn, process) = ((call.host, watcher.turns), (call.process.space(), call.memory));
        let Some(suspicion) = watcher.sources.check(turn, process, self.now) else { return };
        // No trap has caught the store, so the finding has no place.
        if self.inquiry.awaited_store(call.host, watcher.turns).is_some()
            && let Some(proven) = self.inquiry.take_proven(call.host)
        {
            self.report_proven(proven, call.thread, Vec::new());
        }
        self.inquiry.raise(Some(suspicion));
    }
}
