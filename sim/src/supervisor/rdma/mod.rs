//! The bridge between the guests' verbs calls and the model.

mod checks;
mod cm;
mod convert;
mod denial;
mod destruction;
mod device;
mod events;
mod evidence;
mod faults;
mod handles;
pub mod identity;
mod log;
mod memory;
mod notices;
mod posts;
mod publish;
mod queues;
mod receives;
#[allow(dead_code, reason = "the guest library uses the rest")]
#[path = "../../../guest/verbs/wire/mod.rs"]
mod wire;

use std::collections::BTreeMap;

use rdmasim_model::{ChannelId, Completion, ContextId, CqId, HostId, Model, QpId, SimTime, SrqId};
use rdmasim_replay::journal::What;
use rustix::io::Errno;

use self::checks::Checks;
pub use self::checks::OrderRule;
use self::cm::Connections;
use self::denial::{Answer, Denial};
use self::device::Context;
use self::events::{Channel, Source};
use self::evidence::Dossier;
use self::handles::Handles;
pub use self::log::{leave_room_in_log, log_length};
use self::publish::Shared;
use self::queues::{Cq, Qp, Srq};
use self::wire::Call as Verb;
use super::protocol::FIRST_VERBS_CALL;
use super::{Launch, RunOptions};
use crate::supervisor::os::call::{Call, Outcome, Served, failed, unsupported};
use crate::supervisor::os::descriptors::DescriptorId;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::record::Evidence;

#[derive(Default)]
struct Host {
    handles: Handles,
    shared: Shared,
    /// Whether a NIC has written its memory since one of its threads last ran.
    was_written: bool,
}

/// The model, and what ties each of its objects to a guest.
///
/// Whatever a guest could notice must be followed by `Machine::wake_pollers` (a completion) or
/// `Machine::wake_waiters` (descriptors do that themselves). DMA writes wake their host already.
/// So [`Self::take_notices`] follows every change to the model.
pub struct Rdma {
    model: Model,
    connections: Connections,
    hosts: Vec<Host>,
    contexts: BTreeMap<ContextId, Context>,
    channels: BTreeMap<ChannelId, Channel>,
    cqs: BTreeMap<CqId, Cq>,
    qps: BTreeMap<QpId, Qp>,
    srqs: BTreeMap<SrqId, Srq>,
    descriptors: BTreeMap<DescriptorId, Source>,
    evidence: Dossier,
    checks: Checks,
    work_requests: u64,
    was_called: bool,
    /// Buffers that the data path reuses.
    spare_log: Vec<u8>,
    /// A host whose log made no sense, so that nothing it does can be trusted any more.
    pub scribbler: Option<HostId>,
    spare_sges: Vec<rdmasim_model::Sge>,
    spare_completions: Vec<Completion>,
}

impl Rdma {
    pub fn new(machine: &mut Machine<'_>, launch: &Launch<'_>, options: &RunOptions<'_>) -> Self {
        let scenario = machine.scenario;
        let checks = Checks::new(machine, options.question);
        let mut model = Model::new(scenario.topology(), checks.profile(launch.profile.into()));
        model.set_honest_error_fields(options.honest_error_fields);
        model.set_prompt_writes(machine.inquiry.wants_prompt_writes());
        if machine.scribe.is_some() {
            model.keep_notes();
        }
        for host in scenario.host_ids() {
            log::clear(machine.arena(host));
        }
        Self {
            connections: Connections::new(model.topology().clone()),
            model,
            hosts: scenario.host_ids().map(|_| Host::default()).collect(),
            contexts: BTreeMap::new(),
            channels: BTreeMap::new(),
            cqs: BTreeMap::new(),
            qps: BTreeMap::new(),
            srqs: BTreeMap::new(),
            descriptors: BTreeMap::new(),
            evidence: Dossier::default(),
            checks,
            work_requests: 0,
            was_called: false,
            spare_log: Vec::new(),
            scribbler: None,
            spare_sges: Vec::new(),
            spare_completions: Vec::new(),
        }
    }

    fn host(&mut self, host: HostId) -> &mut Host {
        &mut self.hosts[host.index()]
    }

    fn handles(&self, host: HostId) -> &Handles {
        &self.hosts[host.index()].handles
    }

    /// An operation from `FIRST_VERBS_CALL` up.
    pub fn serve(&mut self, machine: &mut Machine<'_>, call: &mut Call, op: u32) -> Served {
        let Some(&verb) = Verb::ALL.get(op.wrapping_sub(FIRST_VERBS_CALL) as usize) else {
            return Err(Errno::NOSYS.into());
        };
        self.was_called = true;
        let arguments = self.before_verb(call, verb);
        let answer =
            self.fail_verb(machine, call, verb).and_then(|()| self.dispatch(machine, call, verb));
        machine.note_model(&mut self.model);
        if verb != Verb::Sync {
            machine.note_answer(call.host, verb.name(), &answer);
        }
        self.check_verb(machine, (call, verb), arguments, &answer);
        self.take_notices(machine);
        let errno = match answer {
            Ok(result) => {
                if matches!(verb, Verb::CreateQp | Verb::CreateCq | Verb::CreateSrq) {
                    self.evidence.forget_refusals(call.host, verb.name());
                }
                machine.trace(call.host, verb.name(), &[result]);
                return Ok(Outcome::Return(result as i64));
            }
            Err(Denial::Wait(wait)) => return wait.forever(),
            Err(Denial::Unsupported(name)) => return unsupported(name),
            Err(Denial::Quiet(errno)) => errno,
            Err(Denial::Refused(errno, reason)) => {
                machine.reach_error_path(format_args!("refused {}", verb.name()));
                self.evidence.refused(machine, call.host, verb.name(), errno, &reason);
                errno
            }
        };
        machine.trace(call.host, verb.name(), &[failed(errno) as u64]);
        machine.reach_state(call.host, verb.name(), &[failed(errno) as u64]);
        // A thread that retries until a slot is free is polling.
        Ok(Outcome::Idle(failed(errno)))
    }

    fn dispatch(&mut self, machine: &mut Machine<'_>, call: &Call, verb: Verb) -> Answer {
        match verb {
            Verb::DescribeDevice => self.describe_device(call),
            Verb::OpenDevice => self.open_device(machine, call),
            Verb::QueryDevice => self.query_device(call),
            Verb::QueryPort => self.query_port(call),
            Verb::QueryGid => self.query_gid(call),
            Verb::QueryPkey => self.query_pkey(call),
            Verb::ResolveMac => self.resolve_mac(call),
            Verb::AllocPd => self.alloc_pd(call),
            Verb::DeallocPd => self.dealloc_pd(call),
            Verb::RegMr => self.reg_mr(machine, call),
            Verb::ReregMr => self.rereg_mr(machine, call),
            Verb::DeregMr => self.dereg_mr(machine, call),
            Verb::AllocMw => self.alloc_mw(call),
            Verb::DeallocMw => self.dealloc_mw(machine, call),
            Verb::CreateAh => self.create_ah(call),
            Verb::DestroyAh => self.destroy_ah(call),
            Verb::CreateChannel => self.create_channel(machine, call),
            Verb::DestroyChannel => self.destroy_channel(machine, call),
            Verb::CreateCq => self.create_cq(call),
            Verb::ResizeCq => self.resize_cq(call),
            Verb::CreateQp => self.create_qp(call),
            Verb::ModifyQp => self.modify_qp(machine, call),
            Verb::QueryQp => self.query_qp(call),
            Verb::QueryDataInOrder => self.query_data_in_order(call),
            Verb::AttachMulticast => self.change_membership(call, Model::attach_mcast),
            Verb::DetachMulticast => self.change_membership(call, Model::detach_mcast),
            Verb::CreateSrq => self.create_srq(call),
            Verb::ModifySrq => self.modify_srq(call),
            Verb::QuerySrq => self.query_srq(call),
            Verb::DestroyCq | Verb::DestroyQp | Verb::DestroySrq => {
                self.destroy_queue(machine, call, verb)
            }
            Verb::PostSend | Verb::PostRecv | Verb::PostSrqRecv => self.post_slowly(machine, call),
            Verb::PostBatch => self.post_batch(machine, call),
            Verb::Sync => Ok(0),
            Verb::Lacking => {
                self.evidence.lacking(machine, call.host, &denial::feature_named_by(call)?);
                Err(Errno::OPNOTSUPP.into())
            }
            Verb::Unsupported => Err(Denial::Unsupported(denial::feature_named_by(call)?)),
        }
    }

    pub fn next_deadline(&self) -> Option<SimTime> {
        self.model.next_deadline().into_iter().chain(self.connections.next_deadline()).min()
    }

    /// Does all that is due at `machine.now`.
    pub fn advance(&mut self, machine: &mut Machine<'_>) {
        self.model.excuse_delay(machine.delayed_until);
        self.model.advance(&mut machine.env());
        self.check_old_pages(machine);
        self.connections.advance(machine, &mut self.model);
        for host in &machine.processes.written {
            self.hosts[host.index()].was_written = true;
        }
        self.take_notices(machine);
    }

    /// Whether nothing is pending but retries that never end.
    pub fn is_quiescent(&self) -> bool {
        self.connections.next_deadline().is_none() && self.model.is_quiescent()
    }

    pub fn was_called(&self) -> bool {
        self.was_called
    }

    pub fn work_requests(&self) -> u64 {
        self.work_requests
    }

    /// Called once, at the end of a run that did not pass.
    pub fn into_evidence(mut self, machine: &mut Machine<'_>) -> Vec<Evidence> {
        for stuck in self.model.stuck_qps() {
            self.evidence.stuck(machine, &stuck);
            machine.note(stuck.host, || What::Stuck(stuck));
        }
        self.evidence.conclude(machine)
    }
}
