//! Passing on what the model announces.

use rdmasim_model::{AsyncEvent, ContextId, CqId, Element, Notice, Status, WcOpcode};

use super::Rdma;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::schedule::replies::News;

impl Rdma {
    /// Passes on all that the model has announced since the last time.
    pub(super) fn take_notices(&mut self, machine: &mut Machine<'_>) {
        machine.note_model(&mut self.model);
        while let Some(notice) = self.model.next_notice() {
            match notice {
                Notice::Completions(cq) | Notice::CompletionsRemoved(cq) => {
                    self.examine_completions(machine, cq);
                }
                Notice::CqEvent { channel, .. } => {
                    if let Some(channel) = self.channels.get(&channel) {
                        machine.signal_readable(channel.descriptor);
                    }
                }
                Notice::AsyncEvent { context, event } => self.raise(machine, context, &event),
                Notice::Hazard(hazard) => self.check_hazard(machine, *hazard),
                Notice::Overtaking(overtaking) => machine.watch_overtaking(
                    &overtaking,
                    self.was_changed_by_peer(&overtaking),
                    &self.model,
                ),
                Notice::PostLimits(queue) => {
                    if let Some((host, _)) = self.limits_of(queue) {
                        self.host(host).shared.outdate_limits(queue);
                    }
                }
            }
        }
    }

    fn examine_completions(&mut self, machine: &mut Machine<'_>, id: CqId) {
        let (Some(cq), Ok(visible)) = (self.cqs.get_mut(&id), self.model.peek_cq(id, 0)) else {
            return;
        };
        let host = cq.owner.host;
        let examined = std::mem::replace(&mut cq.examined, visible.len());
        let mut news = if visible.len() > examined { News::SendCompleted } else { News::Other };
        for completion in visible.skip(examined) {
            if (completion.true_opcode, completion.status) != (WcOpcode::Send, Status::Success) {
                news = News::Other;
            }
            if !matches!(completion.status, Status::Success | Status::Flushed) {
                self.evidence.failed(machine, host, completion);
            }
        }
        self.check_visible(machine, id, examined);
        self.host(host).shared.outdate_window(id);
        machine.tell_pollers(host, news);
    }

    fn raise(&mut self, machine: &mut Machine<'_>, context: ContextId, event: &AsyncEvent) {
        let Some(context) = self.contexts.get(&context) else { return };
        machine.signal_readable(context.async_events);
        machine.reach_state(context.nic.host, "asynchronous event", &[event.kind as u64]);
        let qpn = match event.element {
            Element::Qp(id) => self.qps.get(&id).map(|qp| qp.qpn),
            _ => None,
        };
        self.evidence.async_event(machine, context.nic.host, event, qpn);
    }
}
