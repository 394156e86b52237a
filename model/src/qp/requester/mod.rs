//! The send queue: requests from their post to their completion.

mod addressing;
mod overtaking;
mod post;
mod recovery;
mod response;
mod split;
mod start;
mod transmit;

use std::collections::VecDeque;
use std::sync::Arc;

use recovery::Recovery;

use super::{Failure, Progress, QpContext, Step};
use crate::fabric::Route;
use crate::memory::SgeList;
use crate::packet::{DcConnection, Header, Packet};
use crate::timers::Alarm;
use crate::world::World;
use crate::{AsyncEventKind, Bind, Cause, Opcode, Psn, QpState, SendFlags, Side, SimTime, Stall};
use crate::{Destination, RequestId, Sge, WorkQueue};

#[derive(Clone)]
struct Request {
    sequence: u64,
    wr_id: u64,
    flags: SendFlags,
    header: Header,
    prefix: Vec<u8>,
    buffer: Buffer,
    operand: Operand,
    not_before: SimTime,
    /// Once it has started, its first PSN and the one after its last.
    psn: Psn,
    end_psn: Psn,
    /// A local fault, which is reported once all earlier requests have completed.
    fault: Option<Arc<Cause>>,
}

#[derive(Clone)]
enum Buffer {
    Sges(SgeList),
    Inline(Vec<u8>),
}

/// What only some requests have.
#[derive(Clone)]
enum Operand {
    None,
    Bind(Box<Bind>),
    /// With the route, once the address handle has been read.
    Addressed(Box<(Destination, Option<Route>)>),
}

/// A READ or an atomic that has started and not completed.
#[derive(Clone)]
struct Fetch {
    psn: Psn,
    opcode: Opcode,
    may_be_passed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Requester {
    /// The requests that have not completed, oldest first.
    queue: VecDeque<Request>,
    /// How many of them have started, and so have their PSNs.
    started: usize,
    /// Which of them sends next, and with what PSN.
    cursor: usize,
    send_psn: Psn,
    /// The first PSN that is not acknowledged, that was never sent, and that no request has.
    acked_psn: Psn,
    unsent_psn: Psn,
    next_psn: Psn,
    fetches: VecDeque<Fetch>,
    /// Of a DCI.
    connection: Option<DcConnection>,
    /// A message that arrives behind the next.
    overtaken: Option<Box<Packet>>,
    posted: u64,
    retired: u64,
    /// The last request that gave a completion.
    last_reported: u64,
    recovery: Recovery,
    lane: SimTime,
    awaits_turn: bool,
    start_alarm: Alarm,
    late_responses: VecDeque<(SimTime, Packet)>,
    response_alarm: Alarm,
}

impl Requester {
    /// CAP-4: polling a completion frees its slot and those of all earlier requests.
    pub fn retire(&mut self, sequence: u64) {
        self.retired = self.retired.max(sequence);
    }

    pub fn has_retired(&self, sequence: u64) -> bool {
        self.retired >= sequence
    }

    pub fn finished(&self) -> u64 {
        self.posted - self.queue.len() as u64
    }

    pub fn is_drained(&self) -> bool {
        self.started == 0
    }

    pub fn stall(&self, qp: &QpContext, world: &World) -> Option<Stall> {
        let Some(head) = self.queue.front() else {
            let depth = qp.init.caps.max_send_wr;
            let full = depth > 0 && self.free_slots(qp) == 0 && self.last_reported <= self.retired;
            return full.then_some(Stall::FullOfUnsignaled { depth });
        };
        let opcode = head.header.opcode;
        if !self.is_drained() {
            self.recovery.stall(qp, world, opcode)
        } else if qp.state == QpState::Sqd {
            Some(Stall::HeldInSqd(opcode))
        } else {
            (opcode.fetches() && qp.attr.max_rd_atomic == 0).then_some(Stall::NoFetchDepth(opcode))
        }
    }

    /// The QP has entered RTS.
    pub(super) fn start(&mut self, step: &mut Step, from: QpState) {
        if from != QpState::Sqd {
            let psn = if from == QpState::Rtr { step.qp.attr.sq_psn } else { self.next_psn };
            (self.send_psn, self.acked_psn, self.unsent_psn, self.next_psn) = (psn, psn, psn, psn);
        }
        self.ask_for_turn(step);
    }

    /// Completes what has finished, and goes on sending.
    pub(super) fn proceed(&mut self, step: &mut Step) -> Progress {
        self.complete_finished(step)?;
        self.ask_for_turn(step);
        Ok(())
    }

    /// ORD-5, CAP-6: requests complete in posting order, and silently unless signaled.
    fn complete_finished(&mut self, step: &mut Step) -> Progress {
        while let Some(head) = self.queue.front() {
            if self.is_drained() || self.acked_psn.is_before(head.end_psn) {
                return head.fault.clone().map_or(Ok(()), |cause| self.fail_head(step, cause));
            }
            let Header { opcode, length, .. } = head.header;
            if head.flags.contains(SendFlags::SIGNALED) || step.qp.init.sq_sig_all {
                let completion = step.success(head.wr_id, opcode.completes_as(), length);
                step.complete(completion, head.id(step.qp), false);
                self.last_reported = head.sequence;
            }
            if opcode.fetches() {
                self.fetches.pop_front();
            }
            if let Some(Request { buffer: Buffer::Inline(bytes), .. }) = self.queue.pop_front() {
                step.world.buffers.recycle(bytes);
            }
            self.started -= 1;
            self.cursor = self.cursor.saturating_sub(1);
            self.report_if_drained(step);
        }
        Ok(())
    }

    /// FL-1: the request at fault carries the real status.
    fn fail_head(&mut self, step: &mut Step, cause: Arc<Cause>) -> Progress {
        if let Some(head) = self.queue.pop_front() {
            let completion =
                step.failure(head.wr_id, head.header.opcode.completes_as(), cause.clone());
            step.complete(completion, head.id(step.qp), false);
        }
        Err(Failure { side: Side::Send, cause })
    }

    /// QP-15, AE-4.
    pub(super) fn report_if_drained(&self, step: &mut Step) {
        if step.qp.state == QpState::Sqd && self.is_drained() && step.qp.attr.en_sqd_async_notify {
            step.raise(AsyncEventKind::SqDrained, None);
        }
    }

    /// FL-1, FL-2: every unfinished request gives a completion, signaled or not.
    pub(super) fn flush(&mut self, step: &mut Step) {
        self.halt(step);
        self.last_reported = self.posted;
        let queue = WorkQueue::Send(step.qp.id);
        step.flush(self.queue.drain(..).map(|request| {
            let slot = RequestId { queue, sequence: request.sequence };
            (request.wr_id, request.header.opcode.completes_as(), slot)
        }));
    }

    /// FL-6.
    pub(super) fn discard(&mut self, step: &mut Step) {
        self.halt(step);
        self.queue.clear();
        self.retired = self.posted;
    }

    fn halt(&mut self, step: &mut Step) {
        (self.started, self.cursor, self.connection) = (0, 0, None);
        self.fetches.clear();
        self.late_responses.clear();
        self.recovery.abandon(step);
        step.world.timers.cancel(&mut self.start_alarm);
        step.world.timers.cancel(&mut self.response_alarm);
    }
}

impl Request {
    fn sges(&self) -> &[Sge] {
        match &self.buffer {
            Buffer::Sges(sges) => sges,
            Buffer::Inline(_) => &[],
        }
    }

    fn id(&self, qp: &QpContext) -> RequestId {
        RequestId { queue: WorkQueue::Send(qp.id), sequence: self.sequence }
    }
}
