//! The messages between connection managers, and what each does on arrival.

use std::net::SocketAddr;

use super::endpoint::{Endpoint, Phase};
use super::events::News;
use super::{Cm, EventKind, Id, Params, Path, PortSpace, Route, status};
use crate::{Env, PortId, QpType};

#[derive(Clone)]
pub(super) struct Message {
    pub from: PortId,
    pub to: PortId,
    /// Absent if the host answers for an id that it does not have.
    pub sender: Option<Id>,
    /// Absent until the passive side has answered.
    pub receiver: Option<Id>,
    pub body: Body,
}

#[derive(Clone)]
pub(super) enum Body {
    /// REQ, or SIDR_REQ.
    Request(Request),
    /// REP, or a SIDR_REP that grants.
    Reply(Params),
    /// RTU.
    Ready,
    /// REJ, or a SIDR_REP that refuses.
    Reject { reason: i32, private_data: Vec<u8>, cause: String },
    /// MRA: the answer to a repeated message that the program has yet to deal with.
    Patience,
    /// DREQ.
    Disconnect,
    /// DREP.
    Disconnected,
}

#[derive(Clone)]
pub(super) struct Request {
    pub space: PortSpace,
    pub qp_type: QpType,
    pub source: SocketAddr,
    pub target: SocketAddr,
    pub path: Path,
    pub params: Params,
}

impl Cm {
    pub(super) fn receive(&mut self, env: &mut Env, message: Message) {
        let known = message.receiver.or_else(|| self.passive_ids.get(&message.sender?).copied());
        let Some((id, phase)) = known.and_then(|id| Some((id, self.endpoints.get(&id)?.phase)))
        else {
            return self.receive_without_id(env, &message);
        };
        match (message.body, phase) {
            (Body::Request(_), Phase::RequestReceived) => {
                let deed = match self.live(id).channel {
                    None => "has not fetched the CONNECT_REQUEST",
                    Some(_) => "has neither accepted nor rejected the request",
                };
                self.ask_for_time(env, id, deed);
            }
            (Body::Reply(params), Phase::RequestSent) => {
                self.take_reply(id, message.sender, params)
            }
            (Body::Reply(_), Phase::ReplyReceived) => {
                self.ask_for_time(
                    env,
                    id,
                    "has not fetched its event, or not called rdma_establish",
                );
            }
            (Body::Reply(_), Phase::Established) => self.send(env, id, Body::Ready),
            (Body::Ready, Phase::ReplySent) => {
                self.set_phase(id, Phase::Established);
                self.tell(id, News::of(EventKind::Established));
            }
            (Body::Patience, Phase::RequestSent | Phase::ReplySent) => self.be_patient(env.now, id),
            (
                Body::Reject { reason, private_data, cause },
                Phase::RequestSent
                | Phase::RequestReceived
                | Phase::ReplySent
                | Phase::ReplyReceived
                | Phase::Established
                | Phase::DisconnectSent,
            ) => self.take_reject(id, reason, private_data, cause),
            (Body::Disconnect, Phase::ReplySent | Phase::Established | Phase::DisconnectSent) => {
                self.set_phase(id, Phase::DisconnectReceived);
                self.tell(id, News::of(EventKind::Disconnected));
            }
            (Body::Disconnect, Phase::DisconnectReceived) => {
                let host = self.host_name(id.host);
                let why = format!("{host} has neither called rdma_disconnect nor destroyed its id");
                self.note_silence(message.sender, why);
            }
            (Body::Disconnect, Phase::TimeWait | Phase::Closed) => {
                self.send(env, id, Body::Disconnected)
            }
            (Body::Disconnected, Phase::DisconnectSent) => {
                self.enter_time_wait(env, id);
                self.tell(id, News::of(EventKind::Disconnected));
            }
            (Body::Disconnected, Phase::DisconnectReceived) => self.enter_time_wait(env, id),
            _ => {}
        }
    }

    fn receive_without_id(&mut self, env: &mut Env, message: &Message) {
        match (&message.body, message.sender) {
            (Body::Request(request), Some(peer)) => {
                if let Err((reason, cause)) = self.take_request(env, peer, request) {
                    let body = Body::refusal(request.qp_type == QpType::Ud, reason, cause);
                    self.bounce(env.now, message, body);
                }
            }
            (Body::Disconnect, _) => self.bounce(env.now, message, Body::Disconnected),
            _ => {}
        }
    }

    /// Fails with the reason and the cause of the reject that is due.
    fn take_request(
        &mut self,
        env: &mut Env,
        peer: Id,
        request: &Request,
    ) -> Result<(), (i32, String)> {
        let path = request.path.reversed();
        let host = path.from.nic.host;
        let mut endpoint = Endpoint::new(request.space, request.qp_type);
        endpoint.phase = Phase::RequestReceived;
        endpoint.peer = Some(peer);
        endpoint.send_psn = peer.receive_psn();
        endpoint.terms = Params { qkey: endpoint.terms.qkey, ..request.params.clone() };
        endpoint.route = Route {
            local: Some(request.target),
            remote: Some(request.source),
            port: Some(path.from),
            sgid: path.sgid,
            dgid: path.dgid,
            path: Some(path),
        };

        let remote_qp = endpoint.remote_qp(host);
        if let Some(&earlier) = remote_qp.and_then(|key| self.remote_qps.get(&key)) {
            // The earlier connection is taken to be left over from before a restart.
            self.hang_up(env, earlier);
            let (name, qpn) = (self.host_name(host), request.params.qpn);
            return Err((
                status::STALE_CONNECTION,
                format!("{name} still has a connection to QP {qpn}"),
            ));
        }
        let listener = self.listener_for(request)?;
        if self.live(listener).backlog == 0 {
            let why = format!("the backlog of {}'s listener is full", self.host_name(host));
            self.note_silence(Some(peer), why);
            return Ok(());
        }
        self.live(listener).backlog -= 1;
        let id = self.add(host, endpoint);
        self.passive_ids.insert(peer, id);
        self.remote_qps.extend(remote_qp.map(|key| (key, id)));
        let news = News { params: request.params.clone(), ..News::of(EventKind::ConnectRequest) };
        self.tell_about(listener, id, None, news);
        Ok(())
    }

    fn listener_for(&self, request: &Request) -> Result<Id, (i32, String)> {
        let &Request { space, qp_type, target, path, .. } = request;
        let host = path.to.nic.host;
        let name = self.host_name(host);
        let (absent, refused) = match qp_type {
            QpType::Ud => (status::NO_SERVICE, status::LOOKUP_REJECTED),
            _ => (status::NO_LISTENER, status::CONSUMER_REJECT),
        };
        let Some(listener) = self.listener(host, space, target) else {
            let mut cause =
                format!("nothing on {name} listens on {target} in the {space} port space");
            if let Some((space, address)) = self.listeners(host).next() {
                cause += &format!("; there is a listener on {address} in the {space} port space");
            }
            return Err((absent, cause));
        };
        match self.endpoints[&listener].qp_type {
            wanted if wanted == qp_type => Ok(listener),
            wanted => Err((refused, format!("{name} listens for {wanted} QPs, not {qp_type}"))),
        }
    }

    fn take_reply(&mut self, id: Id, peer: Option<Id>, params: Params) {
        let endpoint = self.live(id);
        if endpoint.is_datagram() {
            let path = endpoint.route.path;
            let address = path.map(|path| self.address_vector(&path)).unwrap_or_default();
            self.set_phase(id, Phase::Closed);
            return self.tell(id, News { params, address, ..News::of(EventKind::Established) });
        }
        endpoint.peer = peer;
        endpoint.send_psn = peer.map(Id::receive_psn).unwrap_or_default();
        endpoint.terms = Params { retry_count: endpoint.terms.retry_count, ..params.clone() };
        self.set_phase(id, Phase::ReplyReceived);
        self.tell(id, News { params, ..News::of(EventKind::ConnectResponse) });
    }

    /// CM-7, CM-17.
    fn take_reject(&mut self, id: Id, reason: i32, private_data: Vec<u8>, cause: String) {
        let endpoint = self.live(id);
        let kind =
            if endpoint.is_datagram() { EventKind::Unreachable } else { EventKind::Rejected };
        endpoint.silence = Some(cause.clone());
        self.set_phase(id, Phase::Closed);
        let params = Params { private_data, ..Params::default() };
        self.tell(id, News { params, ..News::failure(kind, reason, cause) });
    }

    fn ask_for_time(&mut self, env: &mut Env, id: Id, deed: &str) {
        let why = format!("{} {deed}", self.host_name(id.host));
        let endpoint = self.live(id);
        let (peer, is_datagram) = (endpoint.peer, endpoint.is_datagram());
        self.note_silence(peer, why);
        if !is_datagram {
            self.send(env, id, Body::Patience);
        }
    }
}
