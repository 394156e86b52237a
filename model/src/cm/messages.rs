//! The messages between connection managers.

use std::net::SocketAddr;

use super::{Cm, Id, Params, Path, PortSpace};
use crate::{CmKind, CmMessage, PortId, QpType};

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
    Mra,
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
    /// The message as a journal knows it.
    pub(super) fn noted(&self, message: &Message) -> Box<CmMessage> {
        let &Message { from, to, sender, receiver, .. } = message;
        let mut endpoints =
            [sender, receiver].into_iter().filter_map(|id| self.endpoints.get(&id?));
        let is_lookup = endpoints.any(|endpoint| endpoint.qp_type.is_datagram());
        let kind = match message.body.clone() {
            Body::Request(Request { space, source, target, path, params, .. }) => {
                CmKind::Request { space, source, target, path, params }
            }
            Body::Reply(params) => CmKind::Reply(params),
            Body::Ready => CmKind::Ready,
            Body::Reject { reason, private_data, .. } => CmKind::Reject { reason, private_data },
            Body::Mra => CmKind::Mra,
            Body::Disconnect => CmKind::Disconnect,
            Body::Disconnected => CmKind::Disconnected,
        };
        Box::new(CmMessage { from, to, sender, receiver, is_lookup, kind })
    }
}
