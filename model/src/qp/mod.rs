//! A queue pair: a requester, a responder, and the state that governs both.

mod capacity;
mod context;
mod requester;
mod responder;
mod step;
mod transition;

use std::sync::Arc;

pub(crate) use capacity::{check_limit, grant_qp, grant_ring, grant_srq_sges};
pub(crate) use context::QpContext;
use requester::Requester;
pub(crate) use responder::Departed;
use responder::{Connections, Responder};
use step::Step;

use crate::fabric::Role;
use crate::packet::{Body, Gateway, Header, Origin, Packet};
use crate::timers::QpTimer;
use crate::world::World;
use crate::{AsyncEventKind, Cause, Env, Notice, Outcome, QpAttr, QpAttrMask, QpInfo, QpState};
use crate::{QpType, RecvWr, SendWr, Side, Silence, SimTime, WorkQueue};

#[derive(Clone)]
pub(crate) struct Qp {
    pub context: QpContext,
    pub requester: Requester,
    pub responder: Responder,
    /// Only a DCT has any.
    connections: Connections,
}

/// What stops a QP. Whoever returns it has already reported it, by a completion or an event.
struct Failure {
    side: Side,
    cause: Arc<Cause>,
}

type Progress = Result<(), Failure>;

impl Qp {
    pub fn new(context: QpContext) -> Self {
        let (requester, connections) = Default::default();
        Self { requester, responder: Responder::new(&context), connections, context }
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
                self.connections.discard(step);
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
                self.connections.discard(step);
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
            self.requester.admit(&self.context, world, wr, ahead)?;
        }
        let step = &mut Step { qp: &mut self.context, world, env };
        for wr in wrs {
            self.requester.post(step, wr, None);
        }
        Ok(())
    }

    /// DV-1: what is in a direct queue is not refused. A request with a defect fails in its turn.
    pub fn push_send(
        &mut self,
        world: &mut World,
        env: &mut Env,
        wr: &SendWr,
        defect: Option<String>,
    ) {
        self.drive(world, env, |requester, _, step| {
            requester.post(step, wr, defect.map(|defect| Cause::Malformed(defect).into()));
            requester.proceed(step)
        });
    }

    pub fn push_receive(&mut self, world: &mut World, env: &mut Env, wr: &RecvWr) {
        self.responder.push(&mut Step { qp: &mut self.context, world, env }, wr);
    }

    pub fn post_receive(&mut self, world: &mut World, env: &mut Env, wr: &RecvWr) -> Outcome {
        self.responder.post(&mut Step { qp: &mut self.context, world, env }, wr)
    }

    pub fn on_packet(&mut self, world: &mut World, env: &mut Env, packet: Packet) {
        if let Body::Request(header @ Header { gateway: Gateway::Dc(asked), .. }) = packet.body
            && self.context.service() == QpType::Dct
        {
            let step = &mut Step { qp: &mut self.context, world, env };
            return self.connections.on_request(step, asked, header, packet);
        }
        self.drive(world, env, |requester, responder, step| match packet.body {
            Body::Request(header) => responder.on_request(step, header, packet),
            Body::Response(_) => requester.on_response(step, packet),
        });
    }

    pub fn on_turn(&mut self, world: &mut World, env: &mut Env, role: Role) {
        if self.connections.on_turn(&mut Step { qp: &mut self.context, world, env }) {
            return;
        }
        self.drive(world, env, |requester, responder, step| match role {
            Role::Requester => requester.on_turn(step),
            Role::Responder => responder.on_turn(step),
        });
    }

    pub fn on_timer(&mut self, world: &mut World, env: &mut Env, timer: QpTimer, due: SimTime) {
        self.connections.send_replies(&mut Step { qp: &mut self.context, world, env }, due);
        self.drive(world, env, |requester, responder, step| match timer {
            QpTimer::Start => requester.end_source_delay(step, due),
            QpTimer::RnrRetry | QpTimer::PageRetry => requester.end_rnr_wait(step),
            QpTimer::Retransmit => requester.retry(step),
            QpTimer::LateResponse => requester.take_responses_until(step, due),
            QpTimer::Respond => responder.end_reply_delay(step, due),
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
            let state = match side {
                Side::Send if !self.context.service().is_reliable() => QpState::Sqe,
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
