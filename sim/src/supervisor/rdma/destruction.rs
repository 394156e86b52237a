//! Destroying CQs, QPs and SRQs, and forgetting what the model no longer has.

use super::Rdma;
use super::denial::{Answer, Denial, invalid};
use super::handles::Object;
use super::queues::{Cq, Srq};
use super::wire::Call as Verb;
use crate::supervisor::os::call::{Call, OnSignal, Wait};
use crate::supervisor::os::machine::Machine;

/// What a destroy call waits for, if anything (CQ-8, AE-2).
fn awaited_acks(verb: Verb, unacked: i32, events: &str, ack: &str) -> Answer<()> {
    if unacked == 0 {
        return Ok(());
    }
    let (call, count) = (verb.name(), unacked.unsigned_abs());
    let more_or_fewer = if unacked > 0 { "fewer" } else { "more" };
    let what = format!(
        "in {call}, because {ack} has acknowledged {count} {more_or_fewer} than the {events} \
         events that were fetched"
    );
    Err(Denial::Wait(Wait::for_change(what).on_signal(OnSignal::Restart)))
}

impl Rdma {
    /// As in the real library, the queue goes at once and the call then waits for acknowledgements.
    pub(super) fn destroy_queue(
        &mut self,
        machine: &mut Machine<'_>,
        call: &Call,
        verb: Verb,
    ) -> Answer {
        let gone = || invalid("it was destroyed already, or never existed");
        let object = self.handles(call.host).object(call.args[0]).ok_or_else(gone)?;
        match (verb, object) {
            (Verb::DestroyCq, Object::Cq(id)) => self.model.destroy_cq(id)?,
            (Verb::DestroyQp, Object::Qp(id)) => self.model.destroy_qp(&mut machine.env(), id)?,
            (Verb::DestroySrq, Object::Srq(id)) => self.model.destroy_srq(id)?,
            (_, Object::Destroyed) => {}
            _ => return Err(gone()),
        }
        self.forget(machine, object);
        let entry = self.host(call.host).handles.entry(call.args[0]).ok_or_else(gone)?;
        entry.object = Object::Destroyed;
        let (context, completions, others) =
            (entry.context, entry.unacked_completions, entry.unacked_async);
        // This wakes the host, so two calls that wait here would wake each other for ever.
        if !call.waited {
            self.refresh_async_events(machine, context);
        }
        awaited_acks(verb, completions, "completion", "ibv_ack_cq_events")?;
        awaited_acks(verb, others, "asynchronous", "ibv_ack_async_event")?;
        self.release(call)
    }

    /// Drops what the bridge keeps about an object that the model no longer has.
    pub(super) fn forget(&mut self, machine: &mut Machine<'_>, object: Object) {
        self.check_no_more(machine, object);
        match object {
            Object::Cq(id) => {
                let Some(Cq { owner, channel, window, .. }) = self.cqs.remove(&id) else { return };
                self.host(owner.host).shared.remove_window(machine.arena(owner.host), window);
                if let Some(channel) = channel {
                    self.refresh_channel(machine, channel);
                }
            }
            Object::Qp(id) => {
                let Some(qp) = self.qps.remove(&id) else { return };
                machine.conclude_watches_of(qp.owner.host, (id, qp.qpn));
                let (shared, arena) =
                    (&mut self.host(qp.owner.host).shared, machine.arena(qp.owner.host));
                shared.remove_limits(arena, qp.send_limits);
                shared.remove_limits(arena, qp.recv_limits);
                shared.outdate_windows_of(&qp.init);
                if let Some(srq) = qp.init.srq.and_then(|srq| self.srqs.get_mut(&srq)) {
                    // The requests that it had taken may never be polled (FL-7).
                    srq.receives.clear();
                }
            }
            Object::Srq(id) => {
                let Some(Srq { owner, limits, .. }) = self.srqs.remove(&id) else { return };
                self.host(owner.host).shared.remove_limits(machine.arena(owner.host), limits);
            }
            Object::Channel(id) => _ = self.channels.remove(&id),
            _ => {}
        }
    }
}
