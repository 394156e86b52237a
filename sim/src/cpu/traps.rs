//! Having the guest's runtime catch loads and stores to watched memory, for one turn at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::HostId;
use syscalls::Sysno;

use super::Cpu;
use crate::abi::wire::LOG_START;
use crate::abi::{ARENA_ADDRESS, ARM_TRAPS, MOST_TRAPS, TrapList, TrappedRange};
use crate::event::{Call, Span};
use crate::kernel::Kernel;
use crate::sys::{Mapping, Notification, Request, queue_signal};

const MAPPINGS_KEPT: usize = 16;
const STEPS_TO_PARK: u64 = 256;

#[derive(Clone)]
pub struct Trap {
    pub span: Span,
    /// It is set once the turn's log is so long.
    pub from_logged: u32,
    pub stores_only: bool,
}

impl Trap {
    pub fn catches(&self, bytes: &Span, is_store: bool, logged: u32) -> bool {
        self.span.overlaps(bytes) && logged >= self.from_logged && (is_store || !self.stores_only)
    }

    /// Makes one of those that are alike and have no gap between them.
    pub fn merge(traps: &mut Vec<Self>) {
        let kind = |trap: &Self| (trap.span.space, trap.from_logged, trap.stores_only);
        traps.sort_by_key(|trap| (kind(trap), trap.span.bytes.start));
        traps.dedup_by(|next, merged| {
            let joins =
                kind(next) == kind(merged) && next.span.bytes.start <= merged.span.bytes.end;
            if joins {
                merged.span.bytes.end = merged.span.bytes.end.max(next.span.bytes.end);
            }
            joins
        });
    }
}

/// The traps of one turn.
pub struct TrapPlan {
    pub traps: Vec<Trap>,
    /// How many accesses to their pages are let through.
    pub steps: u64,
    /// After so many the traps are lifted.
    pub empty_polls: u64,
    /// These two are as in [`TrapList`].
    pub shortest_leap: u64,
    pub expects_repeats: bool,
}

impl TrapPlan {
    /// It misses nothing, unless it lapses.
    pub fn exact(trap: Trap, steps: u64) -> Self {
        Self {
            traps: vec![trap],
            steps,
            empty_polls: u64::MAX,
            shortest_leap: 0,
            expects_repeats: false,
        }
    }
}

/// What a turn's traps have cost, and whether an access may have gone unseen.
pub struct TrapOutcome {
    pub steps: u64,
    pub has_lapsed: bool,
}

#[derive(Clone, Default)]
pub(super) struct PageTraps {
    /// The steps that the present turn is allowed, if it has a plan, and whether all its traps are set.
    planned: Option<(u64, bool)>,
    /// For each host, mappings that were plain data when they were last looked up.
    plain: BTreeMap<HostId, Vec<Span>>,
}

impl PageTraps {
    /// The runtime gives every page back as readable and writable, so it must have been just that.
    fn can_protect(&mut self, span: &Span, &Call { host, memory, .. }: &Call) -> bool {
        let plain = self.plain.entry(host).or_default();
        let covers = |mapping: &Span| mapping.covers(span);
        if !plain.iter().any(covers) {
            let found = Mapping::plain_around(memory, span.bytes.start);
            plain.truncate(MAPPINGS_KEPT);
            plain.splice(..0, found.map(|bytes| Span { space: span.space, bytes }));
        }
        plain.iter().any(covers)
    }

    /// Gives whether all of them could be listed.
    fn list(&mut self, list: &mut TrapList, call: &Call, mut traps: Vec<Trap>) -> bool {
        let wanted = traps.len();
        traps.truncate(MOST_TRAPS);
        traps.retain(|trap| self.can_protect(&trap.span, call));
        traps.sort_by_key(|trap| trap.span.bytes.start);
        for (range, trap) in list.ranges.iter_mut().zip(&traps) {
            let (Range { start, end }, from_logged) = (trap.span.bytes.clone(), trap.from_logged);
            *range = TrappedRange { start, end, from_logged, stores_only: trap.stores_only.into() };
        }
        list.count = traps.len() as u64;
        traps.len() == wanted
    }
}

/// A signal of ours would change how the kernel ends an interrupted call, and `sigwait` could take it.
pub(super) fn can_signal(kernel: &Kernel<'_>, call: &Call) -> bool {
    !kernel.thread(call.thread).signalled
        && !kernel.process(call.process).executing
        && call.request != Request::System(Sysno::rt_sigtimedwait)
}

/// Has the runtime set the turn's traps and begin its steps, as the thread returns from `call`.
pub(super) fn signal_runtime(kernel: &Kernel<'_>, call: &Call) -> bool {
    let tid = Some(kernel.thread(call.thread).real_tid);
    queue_signal(call.memory.0, tid, libc::SIGSYS, 0, [ARM_TRAPS, 0, 0, 0]).is_ok()
}

impl Cpu {
    /// The thread is about to return from `call`.
    pub fn set_traps(&mut self, kernel: &mut Kernel<'_>, call: &Call, plan: TrapPlan) {
        let traps = if can_signal(kernel, call) { plan.traps } else { Vec::new() };
        let list = kernel.arena(call.host).traps();
        let are_all_listed = self.traps.list(list, call, traps);
        list.log_length = ARENA_ADDRESS + u64::from(LOG_START);
        (list.steps_left, list.most_empty_polls) = (plan.steps, plan.empty_polls);
        (list.shortest_leap, list.lifted_for) = (plan.shortest_leap, 0);
        list.expects_repeats = plan.expects_repeats.into();
        let is_armed = list.count > 0 && signal_runtime(kernel, call);
        self.traps.planned = Some((plan.steps, is_armed && are_all_listed));
    }

    /// The running thread waits in `call` at a trapped access, and is to go on with these.
    pub fn replace_traps(&mut self, kernel: &mut Kernel<'_>, call: &Call, traps: Vec<Trap>) {
        self.traps.list(kernel.arena(call.host).traps(), call, traps);
    }

    /// The turn has ended, in the call `next` if the process lives. Nothing if it had no traps.
    pub fn collect_traps(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        next: Option<&Notification>,
    ) -> Option<TrapOutcome> {
        let (allowed_steps, were_all_set) = self.traps.planned.take()?;
        let list = kernel.arena(call.host).traps();
        let has_lapsed = match (std::mem::take(&mut list.lifted_for), next) {
            _ if !were_all_set => true,
            (TrapList::LIFTED_FOR_STEPS, _) => true,
            (0, _) | (_, None) => false,
            // They may have been lifted for a call that did not end the turn.
            (reason, Some(next)) => reason != next.number as u64 + 1,
        };
        list.count = 0;
        // When a probe parks a thread is left to chance, and so are its steps.
        let is_parked = self.threads.get(&call.thread).is_some_and(|it| it.is_parked());
        let steps =
            if is_parked { STEPS_TO_PARK } else { allowed_steps.saturating_sub(list.steps_left) };
        Some(TrapOutcome { steps, has_lapsed })
    }
}
