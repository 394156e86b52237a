//! Passing on what the model announces.

use std::ops::Range;

use rdmasim_model::{
    AsyncEvent, ContextId, CqId, Hazard, HostBytes, Notice, Overtaking, RequestId, Status,
    WorkQueue,
};

use super::Nics;
use crate::event::{Event, Span, TornPart, TornResult};
use crate::kernel::Kernel;

impl Nics {
    /// Passes on all that the model has announced since the last time.
    pub(super) fn take_notices(&mut self, kernel: &mut Kernel<'_>) {
        self.emit_notes(kernel);
        while let Some(notice) = self.model.next_notice() {
            match notice {
                Notice::Completions(cq) | Notice::CompletionsRemoved(cq) => {
                    self.examine_completions(kernel, cq);
                }
                Notice::CqEvent { channel, .. } => {
                    if let Some(channel) = self.channels.get(&channel) {
                        kernel.signal_readable(channel.descriptor);
                    }
                }
                Notice::AsyncEvent { context, event } => self.raise(kernel, context, &event),
                Notice::Hazard(hazard) => self.announce_hazard(kernel, *hazard),
                Notice::Overtaking(overtaking) => {
                    let result = match &*overtaking {
                        Overtaking::Changed {
                            request,
                            offset,
                            remote_bytes: HostBytes { bytes, .. },
                            ..
                        } => self.model.result_of(*request, *offset, bytes.end - bytes.start),
                        Overtaking::Unfilled { .. } => None,
                    };
                    kernel.emit(Event::Overtaken { overtaking, result });
                }
                Notice::Tear(tear) => {
                    let part = |(offsets, other): (Range<u32>, Vec<u8>)| {
                        let it = self.model.result_of(
                            tear.request,
                            offsets.start,
                            offsets.len() as u64,
                        )?;
                        Some(TornPart { span: Span { space: it.space, bytes: it.bytes }, other })
                    };
                    if let [Some(stale), Some(fresh), Some(last)] = tear.parts.map(part) {
                        let (qp, sequence) = tear.request;
                        let request = RequestId { queue: WorkQueue::Send(qp), sequence };
                        kernel.emit(Event::Torn(request, TornResult { stale, fresh, last }.into()));
                    }
                }
                Notice::PostLimits(queue) => {
                    if let Some((host, _)) = self.limits_of(queue) {
                        self.host(host).shared.outdate_limits(queue);
                    }
                }
            }
        }
    }

    fn examine_completions(&mut self, kernel: &mut Kernel<'_>, id: CqId) {
        let (Some(cq), Ok(visible)) = (self.cqs.get_mut(&id), self.model.peek_cq(id, 0)) else {
            return;
        };
        let host = cq.owner.host;
        let examined = std::mem::replace(&mut cq.examined, visible.len());
        kernel.emit(Event::CqFilled { cq: id, held: visible.len() });
        for completion in visible.skip(examined) {
            if !matches!(completion.status, Status::Success | Status::Flushed) {
                let (queue, completion) = (self.queue_of(completion), completion.clone());
                kernel.emit(Event::RequestFailed { queue, completion });
            }
        }

        self.write_to_ring(kernel, host, id, examined);
        self.host(host).shared.outdate_window(id);
        kernel.wake_pollers(host);
    }

    fn raise(&mut self, kernel: &mut Kernel<'_>, context: ContextId, event: &AsyncEvent) {
        let is_diverted = self.divert(kernel, context, event);
        let Some(context) = self.contexts.get(&context) else { return };
        if !is_diverted {
            kernel.signal_readable(context.async_events);
        }
        kernel.emit(Event::AsyncEventRaised {
            host: context.nic.host,
            event: Box::new(event.clone()),
        });
    }

    fn announce_hazard(&self, kernel: &mut Kernel<'_>, hazard: Hazard) {
        match hazard {
            Hazard::Overrun { depth, completion: lost } => {
                if let Some(queue) = self.queue_of(&lost) {
                    kernel.emit(Event::CqOverrun { depth, queue, lost });
                }
            }
            Hazard::Overhang { request, fault } => kernel.emit(Event::Overhang { request, fault }),
            Hazard::RnrWaited { request, total, timer } => {
                kernel.emit(Event::RnrWaited { request, total, timer })
            }
        }
    }
}
