//! The calls that make a connection, or look up a datagram service.

use std::net::SocketAddr;

use super::endpoint::Phase;
use super::events::News;
use super::messages::{Body, Request};
use super::{Cm, EventKind, Id, Params, status};
use crate::verbs::require;
use crate::{Env, Errno, Outcome};

/// How many bytes of private data each message has (CM-6).
const REQUEST_DATA: usize = 56;
const REPLY_DATA: usize = 196;
const REJECT_DATA: usize = 148;
const LOOKUP_DATA: usize = 180;
const LOOKUP_REPLY_DATA: usize = 136;

/// CM-10.
const MOST_RETRIES: u8 = 7;

/// CM-6: the receiver is never told the sender's length.
fn padded(mut data: Vec<u8>, room: usize) -> Outcome<Vec<u8>> {
    let length = data.len();
    require!(length <= room, Errno::Invalid, "{length} bytes of private data, where {room} fit");
    data.resize(room, 0);
    Ok(data)
}

impl Params {
    /// As the peer's event shows them (CM-9).
    fn seen_by_peer(self, room: usize) -> Outcome<Self> {
        Ok(Self {
            private_data: padded(self.private_data, room)?,
            responder_resources: self.initiator_depth,
            initiator_depth: self.responder_resources,
            retry_count: self.retry_count.min(MOST_RETRIES),
            rnr_retry_count: self.rnr_retry_count.min(MOST_RETRIES),
            ..self
        })
    }
}

impl Body {
    /// A refusal with no private data, in the form that an id of this kind expects.
    pub(super) fn refusal(is_datagram: bool, reason: i32, cause: String) -> Self {
        let room = if is_datagram { LOOKUP_REPLY_DATA } else { REJECT_DATA };
        Self::Reject { reason, private_data: vec![0; room], cause }
    }
}

impl Cm {
    pub fn connect(&mut self, env: &mut Env, id: Id, params: Params) -> Outcome {
        let endpoint = self.endpoint_mut(id)?;
        let route = endpoint.route;
        let (Phase::RouteResolved, Some(source), Some(target), Some(path)) =
            (endpoint.phase, route.local, route.remote, route.path)
        else {
            return endpoint.expect(false);
        };
        let params = if endpoint.is_datagram() {
            Params { private_data: padded(params.private_data, LOOKUP_DATA)?, ..Params::default() }
        } else {
            params.seen_by_peer(REQUEST_DATA)?
        };
        endpoint.terms.responder_resources = params.initiator_depth;
        endpoint.terms.retry_count = params.retry_count;
        let [source, target] = [source, target]
            .map(|address| SocketAddr::new(address.ip().to_canonical(), address.port()));
        let (space, qp_type) = (endpoint.space, endpoint.qp_type);
        let request = Request { space, qp_type, source, target, path, params };
        self.request(env, id, Body::Request(request));
        Ok(())
    }

    /// From now on the id gets events, which carry `context`. An accept that fails for its
    /// parameters rejects the request.
    pub fn accept(&mut self, env: &mut Env, id: Id, params: Params, context: u64) -> Outcome {
        let endpoint = self.endpoint_mut(id)?;
        if let (Phase::Closed, Some(why)) = (endpoint.phase, &endpoint.silence) {
            return Err(Errno::Invalid.because(format!("the request is gone: {why}")));
        }
        endpoint.expect(endpoint.phase == Phase::RequestReceived)?;
        let is_datagram = endpoint.is_datagram();
        let room = if is_datagram { LOOKUP_REPLY_DATA } else { REPLY_DATA };
        let mut params =
            Params { retry_count: 0, ..params }.seen_by_peer(room).inspect_err(|refusal| {
                self.refuse(env, id, &format!("failed in rdma_accept: {refusal}"));
            })?;
        let endpoint = self.live(id);
        endpoint.context = Some(context);
        if is_datagram {
            params.qkey = endpoint.terms.qkey;
            self.send(env, id, Body::Reply(params));
            self.set_phase(id, Phase::Closed);
        } else {
            endpoint.terms.responder_resources = params.initiator_depth;
            endpoint.terms.initiator_depth = params.responder_resources;
            self.send_until_answered(env, id, Phase::ReplySent, Body::Reply(params));
        }
        Ok(())
    }

    /// CM-3, CM-5: the active side's QP is ready, so the handshake's last message may go.
    pub fn establish(&mut self, env: &mut Env, id: Id) -> Outcome {
        let endpoint = self.endpoint(id)?;
        endpoint.expect(endpoint.phase == Phase::ReplyReceived)?;
        self.set_phase(id, Phase::Established);
        self.send(env, id, Body::Ready);
        Ok(())
    }

    /// `rdma_notify` with COMM_EST: data has come, so the last message need not be waited for.
    pub fn notify_established(&mut self, id: Id) -> Outcome {
        let endpoint = self.endpoint(id)?;
        require!(endpoint.phase != Phase::Established, Errno::IsConnected, "the id is connected");
        endpoint.expect(endpoint.phase == Phase::ReplySent)?;
        self.set_phase(id, Phase::Established);
        self.tell(id, News::of(EventKind::Established));
        Ok(())
    }

    /// A `reason` of 0 stands for the usual one.
    pub fn reject(&mut self, env: &mut Env, id: Id, private_data: Vec<u8>, reason: u8) -> Outcome {
        let endpoint = self.endpoint(id)?;
        // Whoever looks up a datagram service has nothing to reject.
        let is_asking = endpoint.is_datagram() && endpoint.phase == Phase::RequestSent;
        endpoint.expect(endpoint.phase.is_connecting() && !is_asking)?;
        let (reason, room) = match reason.into() {
            _ if endpoint.is_datagram() => (status::LOOKUP_REJECTED, LOOKUP_REPLY_DATA),
            0 => (status::CONSUMER_REJECT, REJECT_DATA),
            reason @ (status::CONSUMER_REJECT | status::VENDOR_OPTION) => (reason, REJECT_DATA),
            other => return Err(Errno::Invalid.because(format!("{other} is no reason to reject"))),
        };
        let private_data = padded(private_data, room)?;
        let cause = format!("{} called rdma_reject", self.host_name(id.host));
        self.send(env, id, Body::Reject { reason, private_data, cause });
        self.set_phase(id, Phase::Closed);
        Ok(())
    }

    /// Ends a handshake that the program did not finish. `deed` follows the host's name.
    pub(super) fn refuse(&mut self, env: &mut Env, id: Id, deed: &str) {
        let cause = format!("{} {deed}", self.host_name(id.host));
        let endpoint = self.live(id);
        let reason = match endpoint.phase {
            _ if endpoint.is_datagram() => status::LOOKUP_REJECTED,
            Phase::RequestSent => status::GAVE_UP,
            _ => status::CONSUMER_REJECT,
        };
        let body = Body::refusal(endpoint.is_datagram(), reason, cause);
        self.send(env, id, body);
        self.set_phase(id, Phase::Closed);
    }
}
