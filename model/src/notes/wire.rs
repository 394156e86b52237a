//! Packets, as a journal knows them: all of their headers, and none of their payload.

use std::net::SocketAddr;

use crate::cm::{Id, Params, Path, PortSpace};
use crate::packet::{Body, GRH_BYTES, Header, Packet, Response};
use crate::{Mtu, PortId, Psn, QpType, Qpn, RequestId, Status};

/// Consecutive packets of one message that share a fate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    pub from: PortId,
    pub to: PortId,
    pub src_qpn: Qpn,
    pub dest_qpn: Qpn,
    pub service: QpType,
    /// The sender's path MTU: the payload of each packet but a message's last.
    pub mtu: Mtu,
    pub psn: Psn,
    /// How many PSNs it takes or answers. With no payload it is one packet all the same.
    pub psns: u32,
    /// Where in the message its payload belongs.
    pub offset: u32,
    pub payload: u32,
    /// The request that it carries or answers.
    pub request: RequestId,
    pub is_first_try: bool,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Request(Header),
    /// Of all PSNs up to the burst's last.
    Ack,
    ReadData,
    AtomicResult(u64),
    SequenceNak,
    RnrNak {
        timer: u8,
        is_page_fault: bool,
    },
    /// With the status that the requester gets.
    FatalNak(Status),
}

/// A message between connection managers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CmMessage {
    pub from: PortId,
    pub to: PortId,
    /// Absent if the host answers for an id that it does not have.
    pub sender: Option<Id>,
    /// Absent until the passive side has answered.
    pub receiver: Option<Id>,
    /// Whether the ids are for datagrams, which makes it a SIDR message.
    pub is_lookup: bool,
    pub kind: CmKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CmKind {
    Request {
        space: PortSpace,
        source: SocketAddr,
        target: SocketAddr,
        path: Path,
        params: Params,
    },
    Reply(Params),
    Ready,
    Reject {
        reason: i32,
        private_data: Vec<u8>,
    },
    /// MRA.
    Mra,
    Disconnect,
    Disconnected,
}

impl From<&Packet> for Burst {
    fn from(packet: &Packet) -> Self {
        let &Packet { from, to, src_qpn, dest_qpn, mtu, psn, count, offset, origin, .. } = packet;
        let content = match &packet.body {
            Body::Request(header) => Content::Request(*header),
            Body::Response(Response::Ack { .. }) => Content::Ack,
            Body::Response(Response::ReadData) => Content::ReadData,
            Body::Response(Response::AtomicResult(old)) => Content::AtomicResult(*old),
            Body::Response(Response::SequenceNak) => Content::SequenceNak,
            &Body::Response(Response::RnrNak { timer, is_page_fault }) => {
                Content::RnrNak { timer, is_page_fault }
            }
            Body::Response(Response::FatalNak(fault)) => {
                Content::FatalNak(fault.requester_status())
            }
        };
        let grh = if origin.service.is_datagram() { GRH_BYTES } else { 0 };
        Self {
            from,
            to,
            src_qpn,
            dest_qpn,
            service: origin.service,
            mtu,
            psn,
            psns: count,
            offset,
            payload: (packet.data.len() as u32).saturating_sub(grh),
            request: origin.into(),
            is_first_try: origin.first_try,
            content,
        }
    }
}
