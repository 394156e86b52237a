//! Findings about requests, which count once the program shows that it still wants those requests.

use std::collections::BTreeMap;

use rdmasim_model::{Completion, Status, WcOpcode, WorkQueue};

use super::context::Context;
use super::findings::Finding;
use crate::event::{Event, WorkRequest};

/// Each queue keeps its first.
#[derive(Clone, Default)]
pub(super) struct Marks(BTreeMap<WorkQueue, (u64, Finding)>);

impl Marks {
    pub fn add(&mut self, queue: WorkQueue, request: &WorkRequest, finding: Finding) {
        self.0.entry(queue).or_insert((request.sequence, finding));
    }

    /// If the event retires a marked request: its finding, its sequence, and the polled completion.
    #[inline(always)]
    pub fn retired<'e>(&mut self, event: &'e Event) -> Option<(Finding, u64, &'e Completion)> {
        // Several checks ask at every event, and nearly every run has no mark.
        if self.0.is_empty() { None } else { self.take_retired(event) }
    }

    #[cold]
    fn take_retired<'e>(&mut self, event: &'e Event) -> Option<(Finding, u64, &'e Completion)> {
        match event {
            Event::Dropped { queue, .. } => self.0.remove(queue).and(None),
            Event::Polled { queue: Some(queue), completion, retired, .. } => {
                let &(sequence, _) = self.0.get(queue)?;
                retired.iter().find(|request| request.sequence == sequence)?;
                Some((self.0.remove(queue)?.1, sequence, completion))
            }
            _ => None,
        }
    }

    /// Reports a marked request that the event retires, unless by a flush.
    #[inline(always)]
    pub fn report_if_polled(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Some((finding, _, completion)) = self.retired(event)
            && completion.status != Status::Flushed
        {
            cx.findings.report(finding);
        }
    }

    /// Reports a marked request that the event retires, if it has used its buffer since the mark.
    #[inline(always)]
    pub fn report_if_used(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Some((finding, _, completion)) = self.retired(event)
            && completion.status == Status::Success
            && completion.timestamp > finding.at
            && completion.byte_len > 0
            && completion.true_opcode != WcOpcode::RecvWriteWithImm
        {
            cx.findings.report(finding);
        }
    }
}
