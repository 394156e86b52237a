//! The bridge between the guests' verbs calls and the model.

mod alteration;
mod announce;
mod cm;
mod convert;
mod denial;
mod destruction;
mod device;
mod direct;
mod domains;
mod events;
mod faults;
mod handles;
mod log;
mod memory;
mod notices;
mod outstanding;
mod pinned;
mod posts;
mod publish;
mod queues;
mod subscriptions;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};

use cm::Connections;
use denial::{Answer, Denial};
use device::Context;
use direct::Rings;
use events::{Channel, Source};
use handles::Handles;
use pinned::PinnedRegions;
use publish::Shared;
use queues::{Cq, Qp, Srq};
use rdmasim_model::{
    ChannelId, Completion, ContextId, CqId, Deadline, HostId, Model, NicId, QpId, SimTime, SrqId,
};
use rustix::io::Errno;
use traffic::Traffic;

use crate::abi::wire;
use crate::abi::{FIRST_VERBS_CALL, Verb};
use crate::event::{Call, Event};
use crate::kernel::{DescriptorId, Kernel, Outcome, Served, failed, unsupported};
pub use alteration::{Alteration, OrderRule, Withheld};
pub use announce::POSTS;
pub use cm::open_cm;
pub use events::Backlog;
pub use faults::{CallFaults, Exposure};
pub use log::{leave_room_in_log, log_length};
pub use outstanding::Outstanding;

#[derive(Clone, Default)]
struct Host {
    handles: Handles,
    shared: Shared,
    rings: Rings,
    /// Whether a NIC has written its memory since one of its threads last ran.
    was_written: bool,
    /// Its CQs that have a channel.
    notifying: BTreeSet<CqId>,
    refuses_next_post: bool,
}

/// The model, and what ties each of its objects to a guest.
///
/// Whatever a guest could notice must be followed by `Kernel::wake_pollers` (a completion) or
/// `Kernel::wake_waiters` (descriptors do that themselves). DMA writes wake their host already.
/// So [`Self::take_notices`] follows every change to the model.
#[derive(Clone)]
pub struct Nics {
    model: Model,
    connections: Connections,
    hosts: Vec<Host>,
    contexts: BTreeMap<ContextId, Context>,
    channels: BTreeMap<ChannelId, Channel>,
    cqs: BTreeMap<CqId, Cq>,
    qps: BTreeMap<QpId, Qp>,
    srqs: BTreeMap<SrqId, Srq>,
    descriptors: BTreeMap<DescriptorId, Source>,
    outstanding: Outstanding,
    pinned: PinnedRegions,
    alterations: Vec<Alteration>,
    dead: Vec<NicId>,
    /// How many have been made.
    xrc_domains: u32,
    removed: Vec<NicId>,
    work_requests: u64,
    was_called: bool,
    traffic: Traffic,
    /// A host whose log made no sense, so that nothing it does can be trusted any more.
    corrupt_log_host: Option<HostId>,
    /// Buffers that the data path reuses.
    spare_log: Vec<u8>,
    spare_sges: Vec<rdmasim_model::Sge>,
    spare_completions: Vec<Completion>,
}

impl Nics {
    pub fn new(kernel: &mut Kernel<'_>, alterations: Vec<Alteration>) -> Self {
        let scenario = kernel.scenario();
        let mut model = alteration::altered_model(scenario, &alterations);
        if kernel.keeps_details() {
            model.keep_notes();
        }
        for host in scenario.host_ids() {
            log::clear(kernel.arena(host).bytes());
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
            outstanding: Outstanding::default(),
            pinned: PinnedRegions::default(),
            alterations,
            dead: Vec::new(),
            xrc_domains: 0,
            removed: Vec::new(),
            work_requests: 0,
            was_called: false,
            traffic: Traffic::new(kernel.recorder().quiet_sends()),
            spare_log: Vec::new(),
            corrupt_log_host: None,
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
    pub fn serve(
        &mut self,
        kernel: &mut Kernel<'_>,
        faults: &mut dyn CallFaults,
        call: &Call,
        op: u32,
    ) -> Served {
        let Some(&verb) = Verb::ALL.get(op.wrapping_sub(FIRST_VERBS_CALL) as usize) else {
            return Err(Errno::NOSYS.into());
        };
        self.was_called = true;
        let arguments = self.arguments_of(call, verb);
        let most_objects = self.handles(call.host).most_live();
        let answer = self
            .fail_verb(kernel, faults, call, verb)
            .and_then(|()| self.dispatch(kernel, call, verb));
        if self.handles(call.host).most_live() > most_objects {
            kernel.note_growth(call.host);
        }
        self.emit_notes(kernel);
        self.announce(kernel, (call, verb), arguments, &answer);
        self.take_notices(kernel);
        let errno = match answer {
            Ok(result) => {
                kernel.trace(call.host, verb.name(), &[result]);
                return Ok(Outcome::Return(result as i64));
            }
            Err(Denial::Wait(wait)) => return wait.forever(),
            Err(Denial::Unsupported(name)) => return unsupported(name),
            Err(Denial::Refused(..)) if self.hides_refusals(call.host, kernel.now()) => {
                return Ok(Outcome::Return(0));
            }
            Err(Denial::Quiet(errno) | Denial::Refused(errno, _)) => errno,
        };
        kernel.trace(call.host, verb.name(), &[failed(errno) as u64]);

        // A thread that retries until a slot is free is polling.
        Ok(Outcome::Idle(failed(errno)))
    }

    fn dispatch(&mut self, kernel: &mut Kernel<'_>, call: &Call, verb: Verb) -> Answer {
        self.check_destruction(call, verb)?;
        match verb {
            Verb::DescribeDevice => self.describe_device(call),
            Verb::OpenDevice => self.open_device(kernel, call),
            Verb::QueryDevice => self.query_device(call),
            Verb::QueryPort => self.query_port(call),
            Verb::QueryGid => self.query_gid(call),
            Verb::QueryPkey => self.query_pkey(call),
            Verb::ResolveMac => self.resolve_mac(call),
            Verb::AllocPd => self.alloc_pd(call),
            Verb::DeallocPd => self.dealloc_pd(call),
            Verb::RegMr => self.reg_mr(kernel, call),
            Verb::ReregMr => self.rereg_mr(kernel, call),
            Verb::DeregMr => self.dereg_mr(kernel, call),
            Verb::AllocMw => self.alloc_mw(call),
            Verb::DeallocMw => self.dealloc_mw(kernel, call),
            Verb::CreateKey => self.create_key(kernel, call),
            Verb::DestroyKey => self.destroy_key(kernel, call),
            Verb::CreateAh => self.create_ah(call),
            Verb::DestroyAh => self.destroy_ah(call),
            Verb::CreateChannel => self.create_channel(kernel, call),
            Verb::DestroyChannel => self.destroy_channel(kernel, call),
            Verb::CreateCq => self.create_cq(call),
            Verb::ResizeCq => self.resize_cq(call),
            Verb::CreateQp => self.create_qp(call),
            Verb::ModifyQp => self.modify_qp(kernel, call),
            Verb::QueryQp => self.query_qp(call),
            Verb::QueryDataInOrder => self.query_data_in_order(call),
            Verb::AttachMulticast => self.change_membership(call, Model::attach_mcast),
            Verb::DetachMulticast => self.change_membership(call, Model::detach_mcast),
            Verb::CreateSrq => self.create_srq(call),
            Verb::ModifySrq => self.modify_srq(call),
            Verb::QuerySrq => self.query_srq(call),
            Verb::DestroyCq | Verb::DestroyQp | Verb::DestroySrq => {
                self.destroy_queue(kernel, call, verb)
            }
            Verb::OpenXrcd => self.open_xrcd(call),
            Verb::CloseXrcd | Verb::FreeDm => self.release(call),
            Verb::AdviseMr => self.advise_mr(kernel, call),
            Verb::AllocDm => self.alloc_dm(call),
            Verb::ReadClock => self.read_clock(kernel, call),
            Verb::MapRing => self.map_ring(kernel, call),
            Verb::Subscribe => self.subscribe(call),
            Verb::PostSend | Verb::PostRecv | Verb::PostSrqRecv => self.post_slowly(kernel, call),
            Verb::PostBatch => self.post_batch(kernel, call),
            Verb::Sync => Ok(0),
            Verb::Lacking => {
                let (host, feature) = (call.host, denial::feature_named_by(call)?);
                kernel.emit(match call.args[2] {
                    wire::LACKED_UNNOTICED => Event::WishIgnored { host, feature },
                    lack => Event::FeatureLacking { host, feature, lack: lack.into() },
                });
                Err(Errno::OPNOTSUPP.into())
            }
            Verb::Unsupported => Err(Denial::Unsupported(denial::feature_named_by(call)?)),
        }
    }

    pub fn next_deadline(&self) -> Option<SimTime> {
        self.model.next_deadline().into_iter().chain(self.connections.next_deadline()).min()
    }

    /// Does all that is due at the present time.
    pub fn advance(&mut self, kernel: &mut Kernel<'_>) {
        self.model.excuse_delay(kernel.delayed_until());
        self.model.advance(&mut kernel.env());
        self.catch_up(kernel);
    }

    /// As [`Self::next_deadline`], with the time at which [`Self::end_delay`] could bring it about.
    pub fn next_event(&self) -> Option<Deadline> {
        let events = self.model.next_event().into_iter().chain(self.connections.next_event());
        events.min_by_key(|event| event.at)
    }

    /// Does now what is next due, as only a delay holds it.
    pub fn end_delay(&mut self, kernel: &mut Kernel<'_>) {
        self.model.excuse_delay(kernel.delayed_until());
        if self.model.next_event() == self.next_event() {
            self.model.end_delay(&mut kernel.env());
        } else {
            self.connections.end_delay(kernel, &mut self.model);
        }
        self.catch_up(kernel);
    }

    /// Follows whatever the model has done by itself.
    fn catch_up(&mut self, kernel: &mut Kernel<'_>) {
        self.announce_old_pages(kernel);
        self.connections.advance(kernel, &mut self.model);
        for host in kernel.written_hosts() {
            self.hosts[host.index()].was_written = true;
        }
        self.take_notices(kernel);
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

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn outstanding(&self) -> &Outstanding {
        &self.outstanding
    }

    pub fn corrupt_log_host(&self) -> Option<HostId> {
        self.corrupt_log_host
    }

    #[inline]
    fn emit_notes(&mut self, kernel: &mut Kernel<'_>) {
        for (at, note) in self.model.take_notes() {
            kernel.emit(Event::Model(at, Box::new(note)));
        }
    }

    /// From now on each step of the model is an event, even in a run that keeps no journal.
    pub fn keep_notes(&mut self) {
        self.model.keep_notes();
    }
}
