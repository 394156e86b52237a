//! A DCT: one responder for each initiator that has connected to it (DC-3).

use std::collections::BTreeMap;

use super::{Ledger, Responder};
use crate::fabric::Route;
use crate::packet::{DcConnection, Header, Packet};
use crate::qp::{Progress, Step};
use crate::{QpId, Qpn, Silence, SimTime};

#[derive(Clone)]
struct Connection {
    first_request: u64,
    initiator: Qpn,
    way_back: Route,
    responder: Responder,
}

#[derive(Clone, Default)]
pub(in crate::qp) struct Connections(BTreeMap<QpId, Connection>);

impl Connection {
    /// Meanwhile the DCT is connected to this initiator, as an RC QP is to its peer.
    fn serve(
        &mut self,
        id: QpId,
        step: &mut Step,
        work: impl FnOnce(&mut Responder, &mut Step) -> Progress,
    ) {
        (step.qp.initiator, step.qp.route) = (Some(id), Some(self.way_back));
        step.qp.attr.dest_qp_num = self.initiator;
        // DC-4: a fault ends only this connection, whose responder refuses all else from now on.
        let _ = work(&mut self.responder, step);
        (step.qp.initiator, step.qp.route, step.qp.attr.dest_qp_num) = (None, None, Qpn(0));
    }
}

impl Connections {
    pub fn on_request(
        &mut self,
        step: &mut Step,
        asked: DcConnection,
        header: Header,
        packet: Packet,
    ) {
        let id = packet.origin.qp;
        let known = self.0.get(&id).map(|connection| connection.first_request);
        if known > Some(asked.first_request) {
            return step.leave_unanswered(packet.origin, Silence::RepeatRefused(step.name()));
        }
        if known != Some(asked.first_request) {
            self.connect(step, asked, &header, &packet);
        }
        if let Some(connection) = self.0.get_mut(&id) {
            connection
                .serve(id, step, |responder, step| responder.on_request(step, header, packet));
        }
    }

    fn connect(&mut self, step: &mut Step, asked: DcConnection, header: &Header, packet: &Packet) {
        let mut responder = Responder::new(step.qp);
        responder.ledger = Ledger::starting_at(asked.first_psn);
        // An initiator that was reset within a message leaves a receive, which the next one takes.
        if let Some(mut old) = self.0.remove(&packet.origin.qp) {
            responder.receive = old.responder.receive.take();
            step.world.timers.cancel(&mut old.responder.alarm);
        }
        let way_back = Route {
            from: packet.to,
            to: Some(packet.from),
            sgid: Default::default(),
            is_roce_v1: header.is_roce_v1,
            attr: step.qp.attr.ah_attr,
        };
        let (first_request, initiator) = (asked.first_request, packet.src_qpn);
        self.0
            .insert(packet.origin.qp, Connection { first_request, initiator, way_back, responder });
    }

    /// Gives the port to a connection that waits for it. False if none does.
    pub fn on_turn(&mut self, step: &mut Step) -> bool {
        let waiting = self.0.iter_mut().find(|(_, connection)| connection.responder.awaits_turn);
        waiting.map(|(&id, connection)| connection.serve(id, step, Responder::on_turn)).is_some()
    }

    pub fn send_replies(&mut self, step: &mut Step, due: SimTime) {
        for (&id, connection) in &mut self.0 {
            connection.serve(id, step, |responder, step| responder.end_reply_delay(step, due));
        }
    }

    /// The DCT has stopped, or is gone.
    pub fn discard(&mut self, step: &mut Step) {
        for (id, mut connection) in std::mem::take(&mut self.0) {
            connection.serve(id, step, |responder, step| {
                responder.discard(step);
                Ok(())
            });
        }
    }
}
