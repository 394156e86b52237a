//! Having the guest's runtime catch loads and stores to watched memory, for one turn at a time.

use std::collections::BTreeMap;

use rdmasim_model::HostId;
use syscalls::Sysno;

use super::Cpu;
use crate::abi::{ARM_TRAPS, TrapList, TrappedRange};
use crate::event::{Call, Span};
use crate::kernel::Kernel;
use crate::sys::{Mapping, Notification, Request, queue_signal};

const MAPPINGS_KEPT: usize = 16;

/// The traps of one turn.
pub struct TrapPlan {
    pub spans: Vec<Span>,
    pub stores_only: bool,
    /// How many accesses to other bytes of the same pages are stepped over.
    pub steps: u64,
    /// After so many the traps are lifted.
    pub empty_polls: u64,
}

/// Why an access may have gone unseen.
#[derive(Clone, Copy, PartialEq)]
pub enum Lapse {
    Steps,
    Other,
}

/// What a turn's traps have cost, and whether they saw everything.
pub struct TrapOutcome {
    pub allowed_steps: u64,
    pub steps: u64,
    pub lapse: Option<Lapse>,
    /// When a probe parks a thread is left to chance, and so are its steps.
    pub is_parked: bool,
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
        let covers = |mapping: &Span| {
            mapping.overlaps(span)
                && mapping.bytes.start <= span.bytes.start
                && span.bytes.end <= mapping.bytes.end
        };
        if !plain.iter().any(covers) {
            let found = Mapping::plain_around(memory, span.bytes.start);
            plain.truncate(MAPPINGS_KEPT);
            plain.splice(..0, found.map(|bytes| Span { space: span.space, bytes }));
        }
        plain.iter().any(covers)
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
    pub fn set_traps(&mut self, kernel: &mut Kernel<'_>, call: &Call, mut plan: TrapPlan) {
        let (can_signal, wanted) = (can_signal(kernel, call), plan.spans.len());
        plan.spans.retain(|span| can_signal && self.traps.can_protect(span, call));
        plan.spans.sort_by_key(|span| span.bytes.start);
        let list = kernel.arena(call.host).traps();
        *list = TrapList {
            count: plan.spans.len() as u64,
            stores_only: plan.stores_only.into(),
            steps_left: plan.steps,
            most_empty_polls: plan.empty_polls,
            ..TrapList::default()
        };
        for (range, span) in list.ranges.iter_mut().zip(&plan.spans) {
            *range = TrappedRange { start: span.bytes.start, end: span.bytes.end };
        }
        let is_armed = list.count > 0 && signal_runtime(kernel, call);
        self.traps.planned = Some((plan.steps, is_armed && plan.spans.len() == wanted));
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
        let lapse = match (std::mem::take(&mut list.lifted_for), next) {
            _ if !were_all_set => Some(Lapse::Other),
            (TrapList::LIFTED_FOR_STEPS, _) => Some(Lapse::Steps),
            (0, _) | (_, None) => None,
            // They may have been lifted for a call that did not end the turn.
            (reason, Some(next)) => (reason != next.number as u64 + 1).then_some(Lapse::Other),
        };
        list.count = 0;
        let steps = allowed_steps.saturating_sub(list.steps_left);
        Some(TrapOutcome {
            allowed_steps,
            steps,
            lapse,
            is_parked: self.threads.get(&call.thread).is_some_and(|it| it.is_parked()),
        })
    }
}
