//! When a request may start, and what the NIC checks when it does.

use std::time::Duration;

use super::{Buffer, Fetch, Operand, Request, Requester};
use crate::memory::{Pages, total_length};
use crate::qp::{QpContext, Step};
use crate::timers::QpTimer;
use crate::{Action, Cause, Choice, Opcode, QpState, QpType, Rkey, SendFlags, WindowFault};

/// ODP-2: how long the driver takes to get a request's pages.
const PAGE_FAULT_TIME: Duration = Duration::from_micros(200);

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

    /// Whether the request at the cursor has its pages (ODP-2) and its connection. Sets the alarm
    /// if only time is lacking.
    pub(super) fn is_ready(&mut self, step: &mut Step) -> Result<bool, Cause> {
        let request = &mut self.queue[self.cursor];
        let opcode = request.header.opcode;
        if step.world.keys.pages_on_demand() && (opcode.carries_data() || opcode.fetches()) {
            let pages =
                step.world.keys.fault_in_list(step.env, step.qp.pd, request.sges(), u32::MAX);
            if pages.map_err(|fault| Cause::LocalKey(opcode, fault))? == Pages::Faulted {
                request.not_before = step.now() + PAGE_FAULT_TIME;
                step.set_alarm(&mut self.start_alarm, request.not_before, QpTimer::Start);
                return Ok(false);
            }
        }
        if step.qp.service() == QpType::Dci && (opcode.carries_data() || opcode.fetches()) {
            return self.connect(step);
        }
        Ok(true)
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
        if opcode.action() == Action::Mark {
            return Ok(0);
        }
        let length = self.prefix.len() as u64 + self.length(step)?;
        if service.is_datagram() {
            return self.address_datagram(step, length);
        }
        let limit = step.world.fabric.topology.device(step.qp.nic).limits.max_msg_size;
        if length > limit.into() {
            return Err(Cause::TooLong { length, limit });
        }
        self.header.length = length as u32;
        Ok(step.qp.path_mtu().packets(self.header.length))
    }

    /// ERR-5, ATM-4.
    fn length(&mut self, step: &Step) -> Result<u64, Cause> {
        let opcode = self.header.opcode;
        let wanted = self.header.masks.map_or(8, |masks| masks.bytes.into());
        let is_word = opcode.is_atomic() || opcode == Opcode::AtomicWrite;
        let checked = |length| match length {
            _ if is_word && length != u64::from(wanted) => {
                Err(Cause::AtomicLength { length, wanted })
            }
            _ => Ok(length),
        };
        let sges = match &mut self.buffer {
            Buffer::Inline(_) if opcode.fetches() => return Err(Cause::InlineFetch(opcode)),
            Buffer::Inline(bytes) => return checked(bytes.len() as u64),
            Buffer::Sges(sges) => sges,
        };
        if opcode.is_atomic() && step.world.profile.ignores_atomic_length {
            sges.retain(|sge| sge.length > 0);
            sges.truncate(1);
            sges.iter_mut().for_each(|sge| sge.length = wanted);
        }
        checked(total_length(sges))
    }

    /// MW-1, MW-5.
    fn change_window(&self, step: &mut Step) -> Result<(), WindowFault> {
        let (qp, world) = (&*step.qp, &mut *step.world);
        let released = match (&self.operand, self.header.opcode) {
            (Operand::Bind(bind), _) => world.keys.bind(&world.profile, (qp.pd, qp.id), bind)?,
            (_, Opcode::LocalInv) => {
                world.keys.invalidate((qp.pd, qp.id), Rkey(self.header.imm_data))?
            }
            _ => return Err(WindowFault::NoWindow),
        };
        if let Some(mr) = released {
            world.settle_region(step.env, qp.nic, mr);
        }
        Ok(())
    }
}
