//! Calls that fail, and what faults do to the model.

use rdmasim_model::{
    Choice, Cut, Departure, HostId, INJECTED, Jam, NicId, PortId, QpAttrMask, QpState, Qpn,
    SimTime, WorkQueue,
};
use rustix::io::Errno;

use super::Nics;
use super::announce::POSTS;
use super::denial::{Answer, Denial};
use crate::abi::{Verb, wire};
use crate::event::{Call, Event};
use crate::kernel::Kernel;
use crate::sys::errno_name;

/// Decides which verbs and rdma_cm calls fail.
pub trait CallFaults {
    /// Otherwise it is never asked.
    fn is_active(&self) -> bool;

    fn fails(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        call: &str,
        exposure: Exposure,
    ) -> bool;
}

/// What a seed may do at a call. A script may fail any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// It may fail the call with this, or strike the host.
    Failure(Errno),
    /// It may only strike the host.
    Teardown,
    None,
}

/// Fails the call if `faults` wants that: with `usual`, unless the exposure names an error.
pub(super) fn offer_call(
    kernel: &mut Kernel<'_>,
    faults: &mut dyn CallFaults,
    (host, call): (HostId, &str),
    exposure: Exposure,
    usual: Errno,
) -> Answer<()> {
    match (faults.fails(kernel, host, call, exposure), exposure) {
        (false, _) => Ok(()),
        (true, Exposure::Failure(errno)) => Err(injected_refusal(kernel, host, call, errno)),
        (true, _) => Err(injected_refusal(kernel, host, call, usual)),
    }
}

fn injected_refusal(kernel: &mut Kernel<'_>, host: HostId, call: &str, errno: Errno) -> Denial {
    kernel.emit(Event::Harmed { host, what: format!("{call} fails with {}", errno_name(errno)) });
    Denial::Refused(errno, INJECTED.into())
}

fn exposure_of(verb: Verb, call: &Call) -> Exposure {
    use Verb::*;
    match verb {
        DestroyCq | DestroyQp | DestroySrq | DestroyAh | DestroyChannel => Exposure::Teardown,
        _ => errno_of(verb, call).map_or(Exposure::None, Exposure::Failure),
    }
}

/// How a seed may fail the call. Nothing that only releases or stops something fails, since a
/// program could do nothing about it.
fn errno_of(verb: Verb, call: &Call) -> Option<Errno> {
    use Verb::*;
    match verb {
        DescribeDevice | OpenDevice | AllocPd | RegMr | ReregMr | AllocMw | CreateCq | ResizeCq
        | CreateQp | CreateSrq | CreateAh | AttachMulticast | OpenXrcd | AllocDm | CreateKey => {
            Some(Errno::NOMEM)
        }
        CreateChannel => Some(Errno::MFILE),
        QueryDevice | QueryPort | QueryGid | QueryPkey | QueryQp | QuerySrq | ModifySrq => {
            Some(Errno::IO)
        }
        ModifyQp => {
            let attr: wire::QpAttr = call.memory.read(call.args[1]).ok()?;
            let mask = QpAttrMask::from_bits_retain(call.args[2] as u32);
            match QpState::from_raw(attr.qp_state).filter(|_| mask.contains(QpAttrMask::STATE)) {
                Some(QpState::Err | QpState::Reset) => None,
                // The kernel looks up the peer's MAC address here.
                Some(QpState::Rtr) => Some(Errno::TIMEDOUT),
                _ => Some(Errno::IO),
            }
        }
        _ => None,
    }
}

impl Nics {
    pub(super) fn fail_verb(
        &mut self,
        kernel: &mut Kernel<'_>,
        faults: &mut dyn CallFaults,
        call: &Call,
        verb: Verb,
    ) -> Answer<()> {
        // A list of devices takes one call for each.
        let is_repeat = call.waited || verb == Verb::DescribeDevice && call.args[1] != 0;
        if !faults.is_active() || is_repeat {
            return Ok(());
        }
        let (exposure, is_post) = (exposure_of(verb, call), POSTS.contains(&verb));
        let usual = if is_post { Errno::NOMEM } else { Errno::IO };
        offer_call(kernel, faults, (call.host, verb.name()), exposure, usual)?;
        if is_post && std::mem::take(&mut self.host(call.host).refuses_next_post) {
            kernel.recorder().count_fired(Choice::PostFailure);
            return Err(injected_refusal(kernel, call.host, verb.name(), usual));
        }
        let nic = self.nic_called(call, verb).filter(|_| matches!(exposure, Exposure::Failure(_)));
        if nic.is_some_and(|nic| self.dead.contains(&nic)) {
            return Err(Denial::Refused(Errno::IO, format!("the NIC has failed: {INJECTED}")));
        }
        Ok(())
    }

    fn nic_called(&mut self, call: &Call, verb: Verb) -> Option<NicId> {
        match verb {
            Verb::DescribeDevice => None,
            Verb::OpenDevice => Some(NicId { host: call.host, index: call.args[0] as u8 }),
            _ => {
                let context = self.host(call.host).handles.entry(call.args[0])?.context;
                Some(self.contexts.get(&context)?.nic)
            }
        }
    }

    /// The limits of all its queues are published again, so that the post is a call.
    pub fn refuse_next_post(&mut self, host: HostId) {
        self.host(host).refuses_next_post = true;
        let shared = &mut self.hosts[host.index()].shared;
        for (&id, _) in self.qps.iter().filter(|(_, qp)| qp.owner.host == host) {
            shared.outdate_limits(WorkQueue::Send(id));
            shared.outdate_limits(WorkQueue::Receive(id));
        }
        for (&id, _) in self.srqs.iter().filter(|(_, srq)| srq.owner.host == host) {
            shared.outdate_limits(WorkQueue::Shared(id));
        }
    }

    /// Fails one QP, or else those that are connected to `peer`. Gives false if none was running.
    pub fn fail_qps(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        only: Option<Qpn>,
        peer: Option<HostId>,
    ) -> bool {
        let mut any = false;
        for qpn in only.map_or_else(|| self.model.qps_of(host, peer), |qpn| vec![qpn]) {
            any |= self.model.fail_qp(&mut kernel.env(), host, qpn);
        }
        self.take_notices(kernel);
        any
    }

    pub fn fail_device(&mut self, kernel: &mut Kernel<'_>, nic: NicId) {
        self.dead.push(nic);
        self.model.fail_device(&mut kernel.env(), nic);
        self.take_notices(kernel);
    }

    /// By their indexes.
    pub fn removed_devices(&self, host: HostId) -> impl Iterator<Item = usize> {
        self.removed.iter().filter(move |nic| nic.host == host).map(|nic| nic.index.into())
    }

    /// It fails for good, and is no longer listed.
    pub fn remove_device(&mut self, kernel: &mut Kernel<'_>, nic: NicId) {
        self.removed.push(nic);
        self.fail_device(kernel, nic);
        self.connections.remove_device(kernel, nic);
    }

    pub fn jam(&mut self, jam: Jam, until: SimTime) {
        self.model.jam(jam, until);
    }

    /// Undoes one [`Self::fail_device`].
    pub fn revive_device(&mut self, nic: NicId) {
        if let Some(index) = self.dead.iter().position(|&dead| dead == nic) {
            self.dead.remove(index);
        }
    }

    pub fn reboot(&mut self, host: HostId) {
        self.host(host).refuses_next_post = false;
        self.model.reboot(host);
    }

    pub fn cut(&mut self, cut: Cut) {
        self.model.cut(cut);
    }

    pub fn mend(&mut self, cut: Cut) {
        self.model.mend(cut);
    }

    pub fn move_gid(&mut self, port: PortId) {
        self.model.move_gid(port);
    }

    /// Has the model note each message that leaves a port, or each packet.
    pub fn watch_departures(&mut self, counts_packets: bool) {
        self.model.watch_departures(counts_packets);
    }

    pub fn take_departures(&mut self) -> Vec<Departure> {
        self.model.take_departures()
    }

    /// Brings rdma_cm up to date with the host's ports. Gives whether any has changed.
    pub fn update_ports(&mut self, kernel: &mut Kernel<'_>, host: HostId) -> bool {
        let mut has_changed = false;
        for (id, &port) in self.model.topology().ports().filter(|(id, _)| id.nic.host == host) {
            has_changed |= self.connections.update_port(id, port);
        }
        self.take_notices(kernel);
        has_changed
    }
}
