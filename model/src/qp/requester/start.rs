//! When a request may start, and what the NIC checks when it does.

use super::{Buffer, Fetch, Operand, Request, Requester};
use crate::fabric::Route;
use crate::memory::total_length;
use crate::packet::Datagram;
use crate::qp::{QpContext, Step};
use crate::{
    Action, AhAttr, Cause, Choice, LinkLayer, Opcode, QpState, Rkey, SendFlags, WindowFault, limits,
};

/// UD-3: a qkey with this bit stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

/// UD-7: RoCE has no service level, and a ConnectX reports the kind of packet in its place.
fn reported_service_level(link_layer: LinkLayer, path: &AhAttr) -> u8 {
    const UDP_IN_IPV6: u8 = 0b1001;
    const UDP_IN_IPV4: u8 = 0b1010;
    match link_layer {
        LinkLayer::InfiniBand => path.sl,
        _ if path.grh.is_some_and(|grh| grh.dgid.to_ipv4().is_some()) => UDP_IN_IPV4,
        _ => UDP_IN_IPV6,
    }
}

impl Requester {
    /// QP-13, RC-14, ORD-6.
    pub(super) fn may_start(&self, qp: &QpContext, request: &Request) -> bool {
        let opcode = request.header.opcode;
        let fenced = request.flags.contains(SendFlags::FENCE);
        let too_deep = qp.service().is_reliable()
            && opcode.fetches()
            && self.fetches.len() >= qp.attr.max_rd_atomic.into();
        qp.state == QpState::Rts
            && !too_deep
            && !self.fetches.iter().any(|fetch| fenced || fetch.holds_up(opcode))
    }

    /// Gives the request at the cursor its PSNs (RC-2), or its fault.
    pub(super) fn start_next(&mut self, step: &mut Step) {
        let request = &mut self.queue[self.cursor];
        let packets = match request.prepare(step) {
            Ok(packets) => packets,
            Err(cause) => return request.fault = Some(cause.into()),
        };
        (request.psn, request.end_psn) = (self.next_psn, self.next_psn.plus(packets));
        self.next_psn = request.end_psn;
        self.started += 1;
        if request.header.opcode.fetches() {
            request.header.overtaking = step.draw_delay(Choice::Overtaking);
            self.fetches.push_back(Fetch {
                psn: request.psn,
                opcode: request.header.opcode,
                may_be_passed: !request.header.overtaking.is_zero(),
            });
        }
    }
}

impl Fetch {
    /// ORD-2, ORD-3: an order that only a fence promises is kept too, until chance says otherwise.
    fn holds_up(&self, later: Opcode) -> bool {
        let ordered_by_responder = later.is_read() || later.is_atomic() && self.opcode.is_atomic();
        !self.may_be_passed && !ordered_by_responder
    }
}

impl Request {
    /// Gives how many packets it takes. What needs none is done here.
    fn prepare(&mut self, step: &mut Step) -> Result<u32, Cause> {
        let (opcode, service) = (self.header.opcode, step.qp.service());
        if !service.has(opcode) {
            return Err(Cause::WrongOpcode(opcode, service));
        }
        if opcode.action() == Action::Window {
            self.change_window(step).map_err(|fault| Cause::Window(opcode, fault))?;
            return Ok(0);
        }
        let length = self.length(step)?;
        if service.is_datagram() {
            return self.address_datagram(step, length);
        }
        if length > limits::MAX_MSG_SZ.into() {
            return Err(Cause::TooLong { length });
        }
        self.header.length = length as u32;
        Ok(step.qp.path_mtu().packets(self.header.length))
    }

    /// ERR-5, ATM-4.
    fn length(&mut self, step: &Step) -> Result<u64, Cause> {
        let opcode = self.header.opcode;
        let sges = match &mut self.buffer {
            Buffer::Inline(_) if opcode.fetches() => return Err(Cause::InlineFetch(opcode)),
            Buffer::Inline(bytes) => return Ok(bytes.len() as u64),
            Buffer::Sges(sges) => sges,
        };
        if opcode.is_atomic() && step.world.profile.ignores_atomic_length {
            sges.retain(|sge| sge.length > 0);
            sges.truncate(1);
            sges.iter_mut().for_each(|sge| sge.length = 8);
        }
        match total_length(sges) {
            length if opcode.is_atomic() && length != 8 => Err(Cause::AtomicLength { length }),
            length => Ok(length),
        }
    }

    /// UD-3, UD-4, UD-6.
    fn address_datagram(&mut self, step: &Step, length: u64) -> Result<u32, Cause> {
        let Operand::Datagram(operand) = &mut self.operand else {
            return Err(Cause::BadAddressHandle);
        };
        let (target, copied) = &mut **operand;
        let ah = step.world.ahs.find(target.ah).filter(|ah| ah.pd == step.qp.pd);
        let route = copied.or(ah.map(|ah| ah.route)).ok_or(Cause::BadAddressHandle)?;
        let from = step.qp.port();
        *copied = Some(Route { from, ..route });

        let port = step.world.fabric.port(from);
        let active_mtu = port.active_mtu;
        if length > active_mtu.bytes().into() {
            let fails = step.world.profile.oversize_datagram_fails;
            return if fails { Err(Cause::DatagramTooLong { length, active_mtu }) } else { Ok(0) };
        }
        self.header.length = length as u32;
        self.header.datagram = Some(Datagram {
            qkey: if target.remote_qkey & OWN_QKEY == 0 {
                target.remote_qkey
            } else {
                step.qp.attr.qkey
            },
            has_grh: route.attr.grh.is_some(),
            slid: port.lid,
            sl: reported_service_level(port.link_layer, &route.attr),
        });
        Ok(1)
    }

    /// MW-1, MW-5.
    fn change_window(&self, step: &mut Step) -> Result<(), WindowFault> {
        let (qp, world) = (&*step.qp, &mut *step.world);
        let released = match (&self.operand, self.header.opcode) {
            (Operand::Bind(bind), _) => world.keys.bind(&world.profile, (qp.pd, qp.id), bind)?,
            (_, Opcode::LocalInv) => world.keys.invalidate(qp.pd, Rkey(self.header.imm_data))?,
            _ => return Err(WindowFault::NoWindow),
        };
        if let Some(mr) = released {
            world.settle_region(step.env, qp.nic, mr);
        }
        Ok(())
    }
}
