//! What each message does on arrival.

use super::endpoint::{Endpoint, Phase};
use super::events::News;
use super::messages::{Body, Message, Request};
use super::{Cm, EventKind, Id, Params, Route, status};
use crate::{Env, HostId, NicId, Qpn};

/// The reason and the cause of a reject that is due.
type Rejection = (i32, String);

impl Cm {
    pub(super) fn receive(&mut self, env: &mut Env, message: Message) {
        let known = message.receiver.or_else(|| self.passive_ids.get(&message.sender?).copied());
        let Some((id, phase)) = known.and_then(|id| Some((id, self.endpoints.get(&id)?.phase)))
        else {
            return self.receive_without_id(env, &message);
        };
        match (message.body.clone(), phase) {
            (Body::Request(_), Phase::RequestReceived) => {
                let deed = match self.live(id).channel {
                    None => "has not fetched the CONNECT_REQUEST",
                    Some(_) => "has neither accepted nor rejected the request",
                };
                self.ask_for_time(env, id, deed);
            }
            (Body::Reply(params), Phase::RequestSent) => {
                if let Err((reason, cause)) = self.take_reply(env, id, &message, params) {
                    self.bounce(env.now, &message, Body::refusal(false, reason, cause));
                }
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
            (Body::Mra, Phase::RequestSent | Phase::ReplySent) => self.extend_timeout(env.now, id),
            (Body::Reject { reason, private_data, cause }, _)
                if phase.is_connecting()
                    || matches!(phase, Phase::Established | Phase::DisconnectSent) =>
            {
                self.take_reject(id, reason, private_data, cause)
            }
            (Body::Disconnect, Phase::ReplySent | Phase::Established | Phase::DisconnectSent) => {
                self.set_phase(id, Phase::DisconnectReceived);
                self.tell(id, News::of(EventKind::Disconnected));
            }
            (Body::Disconnect, Phase::DisconnectReceived) => {
                let host = self.host_name(id.host);
                let why = format!("{host} has neither called rdma_disconnect nor destroyed its id");
                self.note_silence(message.sender, why);
            }
            (Body::Disconnect, Phase::TimeWait) => self.send(env, id, Body::Disconnected),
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
                    let body = Body::refusal(request.qp_type.is_datagram(), reason, cause);
                    self.bounce(env.now, message, body);
                }
            }
            (Body::Disconnect, _) => self.bounce(env.now, message, Body::Disconnected),
            _ => {}
        }
    }

    fn take_request(
        &mut self,
        env: &mut Env,
        peer: Id,
        request: &Request,
    ) -> Result<(), Rejection> {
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
        remote_qp.map_or(Ok(()), |key| self.check_unconnected(env, key))?;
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

    /// CM-7: an earlier connection to the same QP is taken to be left over from before a restart.
    fn check_unconnected(
        &mut self,
        env: &mut Env,
        remote_qp @ (host, _, qpn): (HostId, NicId, Qpn),
    ) -> Result<(), Rejection> {
        let Some(&earlier) = self.remote_qps.get(&remote_qp) else { return Ok(()) };
        self.hang_up(env, earlier);
        let cause = format!("{} still has a connection to QP {qpn}", self.host_name(host));
        Err((status::STALE_CONNECTION, cause))
    }

    fn listener_for(&self, request: &Request) -> Result<Id, Rejection> {
        let &Request { space, qp_type, target, path, .. } = request;
        let host = path.to.nic.host;
        let name = self.host_name(host);
        let (absent, refused) = match qp_type.is_datagram() {
            true => (status::NO_SERVICE, status::LOOKUP_REJECTED),
            false => (status::NO_LISTENER, status::CONSUMER_REJECT),
        };
        let Some(listener) = self.listener(host, space, target) else {
            let mut cause =
                format!("nothing on {name} listens on {target} in the {space} port space");
            if let Some((space, address)) = self.listeners(host).next() {
                cause += &format!("; there is a listener on {address} in the {space} port space");
            }
            // The kernel looks at the address only once it has found the port on that device.
            let is_served = self.serves_port(path.to.nic, space, target.port());
            return Err((if is_served { refused } else { absent }, cause));
        };
        match self.endpoints[&listener].qp_type {
            wanted if wanted == qp_type => Ok(listener),
            wanted => Err((refused, format!("{name} listens for {wanted} QPs, not {qp_type}"))),
        }
    }

    fn take_reply(
        &mut self,
        env: &mut Env,
        id: Id,
        reply: &Message,
        params: Params,
    ) -> Result<(), Rejection> {
        let endpoint = self.live(id);
        if endpoint.is_datagram() {
            let path = endpoint.route.path;
            let address = path.map(|path| self.address_vector(&path)).unwrap_or_default();
            self.set_phase(id, Phase::Closed);
            self.tell(id, News { params, address, ..News::of(EventKind::Established) });
            return Ok(());
        }
        let remote_qp = (id.host, reply.from.nic, params.qpn);
        self.check_unconnected(env, remote_qp)?;
        self.remote_qps.insert(remote_qp, id);
        let endpoint = self.live(id);
        endpoint.peer = reply.sender;
        endpoint.send_psn = reply.sender.map(Id::receive_psn).unwrap_or_default();
        endpoint.terms = Params { retry_count: endpoint.terms.retry_count, ..params.clone() };
        self.set_phase(id, Phase::ReplyReceived);
        self.tell(id, News { params, ..News::of(EventKind::ConnectResponse) });
        Ok(())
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
            self.send(env, id, Body::Mra);
        }
    }
}
