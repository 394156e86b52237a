//! A queue pair: a requester, a responder, and the state that governs both.

mod capacity;
mod requester;
mod responder;
mod step;
mod transition;

use std::sync::Arc;

pub(crate) use capacity::{grant_qp, grant_ring, grant_srq_sges};
use requester::Requester;
pub(crate) use responder::Departed;
use responder::Responder;
use step::Step;

use crate::fabric::{Role, Route};
use crate::junk::Junk;
use crate::notes::Note;
use crate::packet::{Body, Origin, Packet};
use crate::timers::QpTimer;
use crate::world::World;
use crate::{AsyncEventKind, Cause, ContextId, Env, HostId, Mtu, NicId, Notice, Outcome, PdId};
use crate::{PortId, QpAttr, QpAttrMask, QpId, QpInfo, QpInit, QpState, QpType, Qpn, RecvWr};
use crate::{SendWr, Side, Silence, WorkQueue};

pub(crate) struct Qp {
    pub context: QpContext,
    pub requester: Requester,
    pub responder: Responder,
}

/// What the two halves share.
pub(crate) struct QpContext {
    pub id: QpId,
    pub qpn: Qpn,
    pub owner: ContextId,
    pub pd: PdId,
    pub nic: NicId,
    pub init: QpInit,
    pub attr: QpAttr,
    /// Of a connected QP, from RTR on.
    pub route: Option<Route>,
    pub multicast_groups: u32,
    state: QpState,
    reached_rts: bool,
    /// In ERR and SQE, the cause that flushed requests carry.
    flush: Option<Arc<Cause>>,
    junk: Option<Junk>,
}

/// What stops a QP. Whoever returns it has already reported it, by a completion or an event.
struct Failure {
    side: Side,
    cause: Arc<Cause>,
}

type Progress = Result<(), Failure>;

impl QpContext {
    pub fn service(&self) -> QpType {
        self.init.qp_type
    }

    pub fn port(&self) -> PortId {
        let (nic, number) = (self.nic, self.attr.port_num);
        PortId { nic, number }
    }

    /// A UD QP has none. Its messages are single packets of any size up to the largest MTU.
    pub fn path_mtu(&self) -> Mtu {
        Mtu::from_raw(self.attr.path_mtu).unwrap_or(Mtu::Bytes4096)
    }

    pub fn state(&self) -> QpState {
        self.state
    }

    /// The host that it is connected to.
    pub fn peer(&self) -> Option<HostId> {
        Some(self.route?.to?.nic.host)
    }

    /// Whether an error has stopped it, and not its program.
    pub fn has_failed(&self) -> bool {
        matches!(self.flush.as_deref(), Some(Cause::Flushed(cause)) if **cause != Cause::Modified)
    }

    /// QP-13.
    pub fn receives(&self) -> bool {
        use QpState::{Rtr, Rts, Sqd, Sqe};
        matches!(self.state, Rtr | Rts | Sqd | Sqe)
    }

    /// QP-13, QP-15: SQD still finishes what it has started.
    fn sends(&self) -> bool {
        matches!(self.state, QpState::Rts | QpState::Sqd)
    }

    fn change_to(&self, state: QpState) -> Note {
        let cause = self.flush.clone().filter(|_| matches!(state, QpState::Err | QpState::Sqe));
        Note::QpChanged { qp: self.id, state, attr: self.attr, cause }
    }

    /// RC-11.
    pub fn retries_rnr_for_ever(&self) -> bool {
        self.attr.rnr_retry == 7
    }
}

impl Qp {
    /// `init` holds the capacities that were granted.
    pub fn new(
        id: QpId,
        qpn: Qpn,
        (owner, nic): (ContextId, NicId),
        pd: PdId,
        init: QpInit,
    ) -> Self {
        let context = QpContext {
            id,
            qpn,
            owner,
            pd,
            nic,
            init,
            attr: QpAttr::default(),
            route: None,
            multicast_groups: 0,
            state: QpState::Reset,
            reached_rts: false,
            flush: None,
            junk: None,
        };
        Self { requester: Requester::default(), responder: Responder::new(&context), context }
    }

    pub fn info(&self) -> QpInfo {
        let QpContext { id, qpn, pd, init, state, .. } = self.context;
        let attr = QpAttr {
            qp_state: state as u32,
            cur_qp_state: state as u32,
            sq_draining: state == QpState::Sqd && !self.requester.is_drained(),
            ..self.context.attr
        };
        QpInfo { id, qpn, pd, state, init, attr }
    }

    pub fn modify(
        &mut self,
        world: &mut World,
        env: &mut Env,
        attr: &QpAttr,
        mask: QpAttrMask,
    ) -> Outcome {
        let change =
            transition::check(&self.context, self.requester.is_drained(), world, attr, mask)?;
        if change.state == QpState::Err {
            // FL-4: what only chance keeps from completing still succeeds.
            self.drive(world, env, |requester, _, step| requester.take_all_late_responses(step));
        }
        (self.context.attr, self.context.route) = (change.attr, change.route);
        match change.state {
            QpState::Err => self.stop(world, env, QpState::Err, Cause::Modified.into()),
            state => self.set_state(world, env, state),
        }
        Ok(())
    }

    /// Every change of state goes through here.
    pub fn set_state(&mut self, world: &mut World, env: &mut Env, state: QpState) {
        if state != self.context.state {
            world.notes.add(|| self.context.change_to(state));
        }
        let (requester, responder) = (&mut self.requester, &mut self.responder);
        let step = &mut Step { qp: &mut self.context, world, env };
        match (std::mem::replace(&mut step.qp.state, state), state) {
            (old, new) if old == new => return,
            (_, QpState::Reset) => {
                requester.discard(step);
                responder.discard(step);
                step.forget_past();
                step.world.strays.outlive(step.qp.nic.host, step.qp.qpn);
            }
            (_, QpState::Rtr) => responder.start(step),
            (old, QpState::Rts) => {
                (step.qp.reached_rts, step.qp.flush, step.qp.junk) = (true, None, None);
                requester.start(step, old);
            }
            (_, QpState::Sqd) => requester.report_if_drained(step),
            (_, QpState::Sqe) => requester.flush(step),
            (_, QpState::Err) => {
                requester.flush(step);
                responder.stop(step);
            }
            (_, QpState::Init) => {}
        }
        let id = step.qp.id;
        world.notify(Notice::PostLimits(WorkQueue::Send(id)));
        world.notify(Notice::PostLimits(WorkQueue::Receive(id)));
    }

    /// POST-11: all of them or none.
    pub fn post_sends(&mut self, world: &mut World, env: &mut Env, wrs: &[SendWr]) -> Outcome {
        for (wr, ahead) in wrs.iter().zip(0..) {
            self.requester.admit(&self.context, &world.profile, wr, ahead)?;
        }
        let step = &mut Step { qp: &mut self.context, world, env };
        for wr in wrs {
            self.requester.post(step, wr);
        }
        Ok(())
    }

    pub fn post_receive(&mut self, world: &mut World, env: &mut Env, wr: &RecvWr) -> Outcome {
        self.responder.post(&mut Step { qp: &mut self.context, world, env }, wr)
    }

    pub fn on_packet(&mut self, world: &mut World, env: &mut Env, packet: Packet) {
        self.drive(world, env, |requester, responder, step| match packet.body {
            Body::Request(header) => responder.on_request(step, header, packet),
            Body::Response(_) => requester.on_response(step, packet),
        });
    }

    pub fn on_turn(&mut self, world: &mut World, env: &mut Env, role: Role) {
        self.drive(world, env, |requester, responder, step| match role {
            Role::Requester => requester.on_turn(step),
            Role::Responder => responder.on_turn(step),
        });
    }

    pub fn on_timer(&mut self, world: &mut World, env: &mut Env, timer: QpTimer) {
        self.drive(world, env, |requester, responder, step| match timer {
            QpTimer::Start => requester.proceed(step),
            QpTimer::RnrRetry => requester.end_rnr_wait(step),
            QpTimer::Retransmit => requester.retry(step),
            QpTimer::LateResponse => requester.take_due_responses(step),
            QpTimer::Respond => responder.send_replies(step),
            QpTimer::Backlog => responder.work_off_backlog(step),
        });
    }

    pub fn on_silence(
        &mut self,
        world: &mut World,
        env: &mut Env,
        origin: Origin,
        silence: Silence,
    ) {
        let step = &mut Step { qp: &mut self.context, world, env };
        self.requester.miss(step, origin, Some(silence));
    }

    /// CQ-3, AE-3: stops for a cause that no request can carry. False if nothing was running.
    pub fn fail(&mut self, world: &mut World, env: &mut Env, cause: Cause) -> bool {
        let was_running = !matches!(self.context.state, QpState::Reset | QpState::Err);
        if was_running {
            let cause = Arc::new(cause);
            let step = &mut Step { qp: &mut self.context, world, env };
            step.raise(AsyncEventKind::QpFatal, Some(cause.clone()));
            self.stop(world, env, QpState::Err, cause);
        }
        was_running
    }

    /// Runs one half. QP-14: a send error stops only the sending of UC and UD.
    fn drive(
        &mut self,
        world: &mut World,
        env: &mut Env,
        work: impl FnOnce(&mut Requester, &mut Responder, &mut Step) -> Progress,
    ) {
        let step = &mut Step { qp: &mut self.context, world, env };
        if let Err(Failure { side, cause }) = work(&mut self.requester, &mut self.responder, step) {
            let state = match (side, self.context.service()) {
                (Side::Send, QpType::Uc | QpType::Ud) => QpState::Sqe,
                _ => QpState::Err,
            };
            self.stop(world, env, state, cause);
        }
    }

    pub fn stop(&mut self, world: &mut World, env: &mut Env, state: QpState, cause: Arc<Cause>) {
        if self.context.state != QpState::Err {
            self.context.flush = Some(Cause::Flushed(cause).into());
            self.set_state(world, env, state);
        }
    }
}
