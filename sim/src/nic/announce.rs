//! The events of a verbs call that has been served.

use rdmasim_model::QpAttrMask;
use rustix::io::Errno;

use super::Nics;
use super::denial::{Answer, Denial};
use super::handles::Object;
use super::log::records;
use super::posts::records_of;
use crate::abi::{Verb, wire};
use crate::event::{Call, Capacities, Event, PostFault, RefusedPost};
use crate::kernel::Kernel;

pub const POSTS: [Verb; 4] = [Verb::PostSend, Verb::PostRecv, Verb::PostSrqRecv, Verb::PostBatch];

const DESTROYS: [Verb; 6] = [
    Verb::DestroyCq,
    Verb::DestroyQp,
    Verb::DestroySrq,
    Verb::DeallocPd,
    Verb::DeregMr,
    Verb::DestroyChannel,
];

/// What a call was given, where serving it loses that.
pub(super) struct Arguments {
    object: Option<Object>,
    capacities: Option<Capacities>,
}

fn capacities_asked_by(call: &Call, verb: Verb) -> Option<Capacities> {
    let (memory, setup) = (call.memory, call.args[1]);
    Some(match verb {
        Verb::CreateQp => Capacities::Qp(memory.read::<wire::QpSetup>(setup).ok()?.cap),
        Verb::CreateSrq => Capacities::Srq(memory.read::<wire::SrqSetup>(setup).ok()?.attr),
        Verb::CreateCq => Capacities::Cq(memory.read::<wire::CqSetup>(setup).ok()?.depth),
        _ => return None,
    })
}

impl Nics {
    pub(super) fn arguments_of(&self, call: &Call, verb: Verb) -> Arguments {
        Arguments {
            object: self.handles(call.host).object(call.args[0]),
            capacities: capacities_asked_by(call, verb),
        }
    }

    pub(super) fn announce(
        &self,
        kernel: &mut Kernel<'_>,
        (call, verb): (&Call, Verb),
        arguments: Arguments,
        answer: &Answer,
    ) {
        match answer {
            Ok(_) if verb == Verb::Sync => {}
            &Ok(result) => {
                kernel.emit_detail(|| Event::CallSucceeded { host: call.host, call: verb.name() });
                if DESTROYS.contains(&verb) {
                    kernel.emit(Event::Destroyed { host: call.host, verb, handle: call.args[0] });
                }
                if let Some(event) = self.effect_of((call, verb), arguments, result) {
                    kernel.emit(event);
                }
            }
            Err(Denial::Refused(errno, reason)) if POSTS.contains(&verb) => {
                self.announce_refused_post(kernel, (call, verb), *errno, reason)
            }
            Err(Denial::Refused(errno, reason)) => {
                let handle = (arguments.object.is_none() && verb != Verb::OpenDevice)
                    .then_some(call.args[0]);
                let (host, reason) = (call.host, reason.clone());
                kernel.emit(Event::CallRefused {
                    host,
                    call: verb.name(),
                    errno: *errno,
                    reason: reason.clone(),
                    handle,
                });
                let nic = self.nic_of(call).ok().and_then(|nic| self.model.topology().nic(nic));
                let limits = nic.map(|nic| nic.limits).unwrap_or_default();
                if let Some(asked) = arguments.capacities {
                    kernel.emit(Event::CreateRefused { verb, asked, limits, reason });
                } else if DESTROYS.contains(&verb) && *errno == Errno::BUSY {
                    kernel.emit(Event::DestroyRefused { host, verb, handle: call.args[0], reason });
                } else if verb == Verb::ModifyQp
                    && let Ok(attr) = call.memory.read(call.args[1])
                {
                    let mask = QpAttrMask::from_bits_retain(call.args[2] as u32);
                    kernel.emit(Event::ModifyRefused {
                        attr: Box::new(attr),
                        mask,
                        limits,
                        reason,
                    });
                }
            }
            Err(_) => {}
        }
    }

    fn effect_of(
        &self,
        (call, verb): (&Call, Verb),
        Arguments { object, capacities }: Arguments,
        result: u64,
    ) -> Option<Event> {
        use Verb::*;
        let (host, handle) = (call.host, call.args[0]);
        Some(match (verb, object?) {
            (CreateQp | CreateSrq | CreateCq, _) => {
                self.conceal_grant(call, capacities?).ok()?;
                Event::Created {
                    host,
                    verb,
                    queue: self.handles(host).object(result)?.queue()?,
                    asked: capacities?,
                }
            }
            (QueryQp | QuerySrq | ModifySrq | ResizeCq, object) => {
                Event::CapacitiesRead(object.queue()?)
            }
            (ModifyQp, Object::Qp(qp)) => {
                let attr = Box::new(call.memory.read(call.args[1]).ok()?);
                let mask = QpAttrMask::from_bits_retain(call.args[2] as u32);
                Event::QpModified {
                    host,
                    qp,
                    attr,
                    mask,
                    state: self.model.query_qp(qp).ok()?.state,
                }
            }

            (DeregMr, Object::Mr(region)) => Event::Deregistered(region),
            (DestroyAh, _) => Event::AhDestroyed { host, handle },
            _ => return None,
        })
    }

    fn announce_refused_post(
        &self,
        kernel: &mut Kernel<'_>,
        (call, verb): (&Call, Verb),
        errno: Errno,
        reason: &str,
    ) {
        let bytes = records_of(call).unwrap_or_default();
        let first = records(&bytes).next().and_then(Result::ok);
        let (host, handle) = (call.host, first.as_ref().map(|record| record.header.handle.into()));
        kernel.emit(Event::CallRefused {
            host,
            call: verb.name(),
            errno,
            reason: reason.into(),
            handle,
        });
        let Some(record) = first else { return };
        let Ok(queue) = self.queue_named_by(host, &record) else { return };
        self.conceal_refusal(call, kernel.site());
        let (Some(request), Ok(limits)) =
            (record.request(kernel.site()), self.model.post_limits(queue))
        else {
            return;
        };
        let is_full = errno == Errno::NOMEM
            && self.outstanding.of(queue).len() > 0
            && (limits.free_slots as usize) < records(&bytes).count();
        let fault = if is_full {
            PostFault::QueueFull
        } else if request.sge_count > limits.max_sge
            || request.inline_length() > limits.max_inline.into()
        {
            PostFault::TooLarge
        } else {
            PostFault::Other
        };
        let (reason, accepted) = (reason.into(), call.args[2] as usize);
        kernel.emit(Event::PostRefused(Box::new(RefusedPost {
            call: verb.name(),
            queue,
            request,
            fault,
            reason,
            accepted,
        })));
    }
}
