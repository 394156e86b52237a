//! Posting a send request.

use std::sync::Arc;
use std::time::Duration;

use super::{Buffer, Operand, Request, Requester};
use crate::memory::SgeList;
use crate::packet::{Gateway, Header};
use crate::qp::{QpContext, Step};
use crate::verbs::require;
use crate::world::World;
use crate::{Address, Cause, Note, QpType, RequestId, SendFlags, SendWr, WorkQueue};
use crate::{Choice, Errno, Opcode, Outcome, Payload, PostLimits, Profile, Psn, QpState};

impl QpContext {
    /// POST-5, FL-3.
    pub fn takes_sends(&self, profile: &Profile) -> bool {
        self.reached_rts || self.state == QpState::Err && !profile.sends_need_rts_once
    }

    pub fn check_takes_sends(&self, profile: &Profile, errno: Errno) -> Outcome {
        let state = self.state;
        require!(
            self.takes_sends(profile),
            errno,
            "the QP is in state {state} and has not reached RTS"
        );
        Ok(())
    }
}

impl Requester {
    pub fn limits(&self, qp: &QpContext, world: &World) -> PostLimits {
        let (profile, model) = (&world.profile, world.fabric.topology.device(qp.nic).model);
        PostLimits {
            free_slots: if qp.takes_sends(profile) { self.free_slots(qp) } else { 0 },
            max_sge: qp.init.caps.max_send_sge,
            max_inline: qp.init.caps.max_inline_data,
            opcodes: qp.service().opcodes(model),
        }
    }

    pub(super) fn free_slots(&self, qp: &QpContext) -> u32 {
        qp.init.caps.max_send_wr.saturating_sub((self.posted - self.retired) as u32)
    }

    /// POST-2 to POST-8: whether a request can be posted behind `ahead` others. All else is
    /// checked later (POST-9).
    pub(in crate::qp) fn admit(
        &self,
        qp: &QpContext,
        world: &World,
        wr: &SendWr,
        ahead: u32,
    ) -> Outcome {
        let (service, opcode, caps) = (qp.service(), wr.opcode, qp.init.caps);
        let (profile, unfit) = (&world.profile, world.profile.unfit_post);
        let is_known = opcode.is_verb_of(world.fabric.topology.device(qp.nic).model);
        require!(is_known, Errno::Invalid, "the device has no opcode {}", opcode as u32);
        qp.check_takes_sends(profile, unfit)?;
        require!(
            self.free_slots(qp) > ahead,
            Errno::NoMemory,
            "send queue is full: depth {}",
            caps.max_send_wr
        );
        let allowed = service.has(opcode) || !profile.refuses_wrong_opcode;
        require!(allowed, Errno::Invalid, "a {service} QP has no {opcode}");
        let (count, limit, what) = match wr.payload {
            Payload::Sges(sges) => (sges.len(), caps.max_send_sge, "SGEs"),
            // Its word is in the request itself, whatever the QP's capacity.
            Payload::Inline(bytes) if opcode == Opcode::AtomicWrite && bytes.len() == 8 => {
                return Ok(());
            }
            Payload::Inline(bytes) => (bytes.len(), caps.max_inline_data, "inline bytes"),
        };
        require!(
            count <= limit as usize,
            unfit,
            "a send has {count} {what}, and the QP takes {limit}"
        );
        Ok(())
    }

    /// POST-10, BUF-3: the request, its SGEs and its inline data are copied.
    pub(in crate::qp) fn post(&mut self, step: &mut Step, wr: &SendWr, fault: Option<Arc<Cause>>) {
        self.posted += 1;
        let request = RequestId { queue: WorkQueue::Send(step.qp.id), sequence: self.posted };
        step.world.notes.add(|| Note::Posted { request, work: wr.into() });
        let stopped = !step.qp.sends();
        let delay = if stopped { Duration::ZERO } else { step.draw_delay(Choice::SourceDelay) };
        self.queue.push_back(Request {
            sequence: self.posted,
            wr_id: wr.wr_id,
            flags: wr.flags,
            header: header_of(wr, step.qp.service()),
            prefix: wr.prefix.to_vec(),
            buffer: match wr.payload {
                Payload::Sges(sges) => Buffer::Sges(SgeList::from_slice(sges)),
                Payload::Inline(bytes) => Buffer::Inline(step.world.buffers.copy_of(bytes)),
            },
            operand: operand_of(step, wr),
            not_before: step.now() + delay,
            psn: Psn::default(),
            end_psn: Psn::default(),
            fault,
        });
        if stopped {
            self.flush(step);
        } else {
            self.ask_for_turn(step);
        }
    }
}

/// The rest of it is filled in when the request starts.
fn header_of(wr: &SendWr, service: QpType) -> Header {
    let xrc = Gateway::Xrc { srqn: wr.remote_srqn };
    Header {
        opcode: wr.opcode,
        solicited: wr.flags.contains(SendFlags::SOLICITED),
        length: 0,
        imm_data: wr.imm_data,
        remote_addr: wr.remote_addr,
        rkey: wr.rkey,
        compare_add: wr.compare_add,
        swap: wr.swap,
        masks: wr.masks,
        gateway: if service == QpType::XrcSend { xrc } else { Gateway::None },
        overtaking: Duration::ZERO,
        unfilled: [0; 2],
        is_roce_v1: false,
        datagram: None,
    }
}

fn operand_of(step: &Step, wr: &SendWr) -> Operand {
    match (wr.destination, wr.bind) {
        (Some(destination), _) if step.qp.service().addresses_requests() => {
            let route = match destination.address {
                // UD-6.
                Address::Handle(_) if !step.world.profile.copies_address_handles => None,
                Address::Handle(ah) => step.world.ahs.find(ah).map(|ah| ah.route),
                Address::Vector(attr) => step.world.fabric.route(step.qp.nic, attr).ok(),
            };
            Operand::Addressed(Box::new((destination, route)))
        }
        (_, Some(bind)) if wr.opcode == Opcode::BindMw => Operand::Bind(Box::new(bind)),
        _ => Operand::None,
    }
}
