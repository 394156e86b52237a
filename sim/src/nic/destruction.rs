//! Destroying CQs, QPs and SRQs, and forgetting what the model no longer has.

use rdmasim_model::{QpId, WorkQueue};
use rustix::io::Errno;

use super::Nics;
use super::denial::{Answer, Denial, invalid};
use super::handles::Object;
use super::outstanding::Outstanding;
use super::queues::{Cq, Qp, Srq};
use crate::abi::Verb;
use crate::event::{Call, Event, Queue, WorkRequest};
use crate::kernel::{Kernel, OnSignal, Wait};

/// CQ-8, AE-2: waits while fetched less acknowledged `events` make `unacked`, and not 0.
fn await_acks(
    kernel: &mut Kernel<'_>,
    (call, verb): (&Call, Verb),
    unacked: i32,
    events: &'static str,
    ack: &str,
) -> Answer<()> {
    if unacked == 0 {
        return Ok(());
    }
    kernel.emit(Event::DestroyWaits {
        host: call.host,
        verb,
        handle: call.args[0],
        unacked,
        events,
    });
    let (call, count) = (verb.name(), unacked.unsigned_abs());
    let more_or_fewer = if unacked > 0 { "fewer" } else { "more" };
    let what = format!(
        "in {call}, because {ack} has acknowledged {count} {more_or_fewer} than the {events} \
         events that were fetched"
    );
    Err(Denial::Wait(Wait::for_change(what).on_signal(OnSignal::Restart)))
}

impl Nics {
    /// QP-18: the kernel looks an object up among those of its kind in the caller's context.
    pub(super) fn check_destruction(&mut self, call: &Call, verb: Verb) -> Answer<()> {
        let is_of_kind: fn(Object) -> bool = match verb {
            Verb::DeallocPd => |it| matches!(it, Object::Pd(_)),
            Verb::DeregMr => |it| matches!(it, Object::Mr(_)),
            Verb::DeallocMw => |it| matches!(it, Object::Mw(_)),
            Verb::DestroyKey => |it| matches!(it, Object::IndirectKey(_)),
            Verb::DestroyAh => |it| matches!(it, Object::Ah(_)),
            Verb::DestroyCq => |it| matches!(it, Object::Cq(_) | Object::Destroyed),
            Verb::DestroyQp => |it| matches!(it, Object::Qp(_) | Object::Destroyed),
            Verb::DestroySrq => |it| matches!(it, Object::Srq(_) | Object::Destroyed),
            Verb::CloseXrcd => |it| matches!(it, Object::Xrcd(_)),
            Verb::FreeDm => |it| matches!(it, Object::DeviceMemory(_)),
            _ => return Ok(()),
        };
        let entry = self.hosts[call.host.index()].handles.entry(call.args[0]);
        let context = entry.filter(|it| is_of_kind(it.object)).map(|it| it.context);
        let reason = match context.and_then(|context| self.contexts.get(&context)) {
            Some(context) if context.address == call.args[1] => return Ok(()),
            Some(_) => "it belongs to another device context",
            None => "it was destroyed already, or never existed",
        };
        Err(Denial::Refused(Errno::NOENT, reason.into()))
    }

    /// As in the real library, the queue goes at once and the call then waits for acknowledgements.
    pub(super) fn destroy_queue(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        verb: Verb,
    ) -> Answer {
        let gone = || invalid("it was destroyed already, or never existed");
        let object = self.handles(call.host).object(call.args[0]).ok_or_else(gone)?;
        match (verb, object) {
            (Verb::DestroyCq, Object::Cq(id)) => self.model.destroy_cq(id)?,
            (Verb::DestroyQp, Object::Qp(id)) => self.model.destroy_qp(&mut kernel.env(), id)?,
            (Verb::DestroySrq, Object::Srq(id)) => self.model.destroy_srq(id)?,
            (_, Object::Destroyed) => {}
            _ => return Err(gone()),
        }
        self.forget(kernel, object);
        let entry = self.host(call.host).handles.entry(call.args[0]).ok_or_else(gone)?;
        entry.object = Object::Destroyed;
        let (context, completions, others) =
            (entry.context, entry.unacked_completions, entry.unacked_async);
        // This wakes the host, so two calls that wait here would wake each other for ever.
        if !call.waited {
            self.refresh_async_events(kernel, context);
        }
        await_acks(kernel, (call, verb), completions, "completion", "ibv_ack_cq_events")?;
        await_acks(kernel, (call, verb), others, "asynchronous", "ibv_ack_async_event")?;
        self.release(call)
    }

    /// Takes all requests out of a QP that was reset or destroyed.
    pub(super) fn empty_qp(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: QpId,
        qp: &Qp,
        take: fn(&mut Outstanding, WorkQueue) -> Vec<WorkRequest>,
    ) {
        let host = qp.owner.host;
        for queue in Queue::Qp(id).work_queues() {
            take(&mut self.outstanding, queue);
            kernel.emit(Event::Dropped { host, queue });
        }
    }

    /// Drops what the bridge keeps about an object that the model no longer has.
    pub(super) fn forget(&mut self, kernel: &mut Kernel<'_>, object: Object) {
        match object {
            Object::Cq(id) => {
                let Some(Cq { owner, channel, window, .. }) = self.cqs.remove(&id) else { return };
                self.forget_rings(owner.host, Queue::Cq(id));
                self.host(owner.host).notifying.remove(&id);
                self.host(owner.host)
                    .shared
                    .remove_window(kernel.arena(owner.host).bytes(), window);
                if let Some(channel) = channel {
                    self.refresh_channel(kernel, channel);
                }
            }
            Object::Qp(id) => {
                let Some(qp) = self.qps.remove(&id) else { return };
                self.forget_rings(qp.owner.host, Queue::Qp(id));
                self.empty_qp(kernel, id, &qp, Outstanding::close);
                let (shared, arena) =
                    (&mut self.host(qp.owner.host).shared, kernel.arena(qp.owner.host).bytes());
                shared.remove_limits(arena, qp.send_limits);
                shared.remove_limits(arena, qp.recv_limits);
                shared.outdate_windows_of(&qp.init);
            }
            Object::Srq(id) => {
                let Some(Srq { owner, limits, .. }) = self.srqs.remove(&id) else { return };
                self.forget_rings(owner.host, Queue::Srq(id));
                let queue = WorkQueue::Shared(id);
                self.outstanding.close(queue);
                kernel.emit(Event::Dropped { host: owner.host, queue });
                self.host(owner.host)
                    .shared
                    .remove_limits(kernel.arena(owner.host).bytes(), limits);
            }
            Object::Mr(region) => self.pinned.remove(kernel, region.id),
            Object::Channel(id) => _ = self.channels.remove(&id),
            _ => {}
        }
    }
}
