//! Calls that fail, and what faults do to the model.

use rdmasim_model::{Chance, Choice, Entity, HostId, INJECTED, Model, NicId, QpAttrMask, QpState};
use rdmasim_model::{Completion, QpType, Qpn, Setbacks, Side, Status, WorkQueue};
use rustix::io::Errno;

use super::Rdma;
use super::denial::{Answer, Denial};
use super::evidence::errno_name;
use super::wire::{self, Call as Verb};
use crate::supervisor::net::interfaces::Interface;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::virtual_files::Tree;

/// How a seed may fail the call. Nothing that only releases or stops something fails, since a
/// program could do nothing about it.
fn errno_of(verb: Verb, call: &Call) -> Option<Errno> {
    use Verb::*;
    match verb {
        DescribeDevice | OpenDevice | AllocPd | RegMr | ReregMr | AllocMw | CreateCq | ResizeCq
        | CreateQp | CreateSrq | CreateAh | AttachMulticast => Some(Errno::NOMEM),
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

impl Machine<'_> {
    /// `errno` is absent if only a script may fail the call.
    pub(super) fn fail_call(
        &mut self,
        host: HostId,
        name: &str,
        errno: Option<Errno>,
    ) -> Answer<()> {
        let entity = Entity { host, object: 0 };
        let is_occasion =
            errno.is_some() || name.contains("destroy") || name.contains("disconnect");
        if self.offer_call(host, name, is_occasion)
            || errno.is_some() && self.recorder.harm(Choice::CallFailure, entity).is_some()
        {
            let usual = if name.contains("post") { Errno::NOMEM } else { Errno::IO };
            return Err(self.refusal(host, name, errno.unwrap_or(usual)));
        }
        Ok(())
    }

    fn refusal(&mut self, host: HostId, name: &str, errno: Errno) -> Denial {
        self.note_harm(host, format_args!("{name} fails with {}", errno_name(errno)));
        Denial::Refused(errno, INJECTED.into())
    }
}

impl Rdma {
    pub fn model(&mut self) -> &mut Model {
        &mut self.model
    }

    pub fn holds_broken_qp(&self, host: HostId, went_down: impl Fn(HostId) -> bool) -> bool {
        self.model.holds_broken_qp(host, went_down)
    }

    /// Adds what the NICs have dealt with to the error paths.
    pub fn count_setbacks(&self, machine: &mut Machine<'_>) {
        let Setbacks { lost_packets, retransmissions, rnr_naks } = self.model.setbacks();
        let counts = [
            ("lost packet", lost_packets),
            ("retransmission", retransmissions),
            ("RNR NAK", rnr_naks),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        machine.error_paths.extend(counts.map(|(name, count)| (name.to_owned(), count)));
    }

    pub(super) fn fail_verb(
        &mut self,
        machine: &mut Machine<'_>,
        call: &Call,
        verb: Verb,
    ) -> Answer<()> {
        // A list of devices takes one call for each.
        let is_repeat = call.waited || verb == Verb::DescribeDevice && call.args[1] != 0;
        if !machine.faults.is_active || is_repeat {
            return Ok(());
        }
        let errno = errno_of(verb, call);
        machine.fail_call(call.host, verb.name(), errno)?;
        let is_post =
            matches!(verb, Verb::PostSend | Verb::PostRecv | Verb::PostSrqRecv | Verb::PostBatch);
        if is_post && machine.faults.refusing_posts.remove(&call.host) {
            machine.recorder.count_fired(Choice::PostFailure);
            return Err(machine.refusal(call.host, verb.name(), Errno::NOMEM));
        }
        let nic = self.nic_called(call, verb).filter(|_| errno.is_some());
        if nic.is_some_and(|nic| machine.faults.dead_nics.contains(&nic)) {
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

    /// The program has polled this.
    pub(super) fn weigh_completion(&self, machine: &mut Machine<'_>, completion: &Completion) {
        let status = completion.status;
        if status != Status::Success {
            machine.reach_error_path(format_args!("status {} ({status})", status as u32));
        }
        if machine.faults.is_active {
            // UC-1, UD-1: an unreliable send succeeds whether or not it arrives.
            let is_reliable =
                self.qps.get(&completion.qp).is_some_and(|qp| qp.init.qp_type == QpType::Rc);
            match status {
                Status::Success if is_reliable || completion.side == Side::Receive => {
                    machine.faults.note_delivery()
                }
                _ => machine.note_vain_completion(status != Status::Success, self.work_requests),
            }
        }
    }

    /// Has the limits of all the host's queues published again.
    pub fn outdate_queues(&mut self, host: HostId) {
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
        machine: &mut Machine<'_>,
        host: HostId,
        only: Option<Qpn>,
        peer: Option<HostId>,
    ) -> bool {
        let mut any = false;
        for qpn in only.map_or_else(|| self.model.qps_of(host, peer), |qpn| vec![qpn]) {
            any |= self.model.fail_qp(&mut machine.env(), host, qpn);
        }
        self.take_notices(machine);
        any
    }

    pub fn fail_device(&mut self, machine: &mut Machine<'_>, nic: NicId) {
        self.model.fail_device(&mut machine.env(), nic);
        self.take_notices(machine);
    }

    /// Brings rdma_cm and sysfs up to date with the host's ports.
    pub fn ports_changed(&mut self, machine: &mut Machine<'_>, host: HostId) {
        let topology = self.model.topology();
        let mut has_changed = false;
        for (id, &port) in topology.ports().filter(|(id, _)| id.nic.host == host) {
            has_changed |= self.connections.update_port(id, port);
        }
        if has_changed {
            let described = &topology.hosts[host.index()];
            let files = Tree::new(host, described, &Interface::all_of(described));
            machine.changed_files.insert(host, files);
        }
        self.take_notices(machine);
    }
}
