//! The connection manager's messages, as management datagrams between the QPs numbered 1.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use rdmasim_model::cm::{Id, Params, Path, PortSpace};
use rdmasim_model::{CmKind, CmMessage, Nic, Psn, Qpn, Topology};

use super::frame::{DEFAULT_PARTITION, Frame};
use super::transport::{DATAGRAM, datagram_header};

const MANAGEMENT_QP: Qpn = Qpn(1);
const MANAGEMENT_QKEY: u32 = 0x8001_0000;
/// Base version 1, the class of the CM in its version 2, and the method Send.
const CM_SEND: [u8; 4] = [1, 7, 2, 3];
const BODY_BYTES: usize = 232;

mod attribute {
    pub const REQ: u16 = 0x10;
    pub const MRA: u16 = 0x11;
    pub const REJ: u16 = 0x12;
    pub const REP: u16 = 0x13;
    pub const RTU: u16 = 0x14;
    pub const DREQ: u16 = 0x15;
    pub const DREP: u16 = 0x16;
    pub const SIDR_REQ: u16 = 0x17;
    pub const SIDR_REP: u16 = 0x18;
}

/// What earlier messages have told of each id.
#[derive(Default)]
pub struct Peers {
    qpns: BTreeMap<Id, Qpn>,
    services: BTreeMap<Id, u64>,
    sent: u32,
}

/// A message's fields, by their offsets in bytes.
struct Body([u8; BODY_BYTES]);

impl Body {
    fn put(&mut self, offset: usize, bytes: &[u8]) -> &mut Self {
        self.0[offset..].iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
        self
    }

    /// A number of 24 bits, and a byte after it.
    fn put_packed(&mut self, offset: usize, number: u32, byte: u8) -> &mut Self {
        self.put(offset, &(number << 8 | u32::from(byte)).to_be_bytes())
    }

    /// The header that rdma_cm puts before a request's private data.
    fn put_addresses(
        &mut self,
        offset: usize,
        source: &SocketAddr,
        target: &SocketAddr,
    ) -> &mut Self {
        let octets = |address: &SocketAddr| match address.ip() {
            IpAddr::V4(address) => address.to_ipv6_compatible().octets(),
            IpAddr::V6(address) => address.octets(),
        };
        let version = [0, if target.is_ipv4() { 0x40 } else { 0x60 }];
        let header = [&version[..], &source.port().to_be_bytes(), &octets(source), &octets(target)];
        self.put(offset, &header.concat())
    }

    /// The journal has the two depths of `params` as the receiver's event shows them, so swapped.
    fn put_request(&mut self, params: &Params, path: &Path, psn: Psn) -> &mut Self {
        self.put_packed(32, params.qpn.0, params.initiator_depth)
            .put_packed(36, 0, params.responder_resources)
            .put_packed(40, 0, params.flow_control.into())
            .put_packed(44, psn.raw(), params.retry_count)
            .put(48, &DEFAULT_PARTITION)
            .put(50, &[(path.mtu as u8) << 4 | params.rnr_retry_count, u8::from(params.srq) << 3])
            .put(52, &[path.slid.to_be_bytes(), path.dlid.to_be_bytes()].concat())
            .put(56, &[path.sgid.0, path.dgid.0].concat())
            .put(92, &[path.traffic_class, path.hop_limit, 0, (path.packet_lifetime + 1) << 3])
    }

    fn put_reply(&mut self, params: &Params, psn: Psn) -> &mut Self {
        self.put_packed(12, params.qpn.0, 0)
            .put_packed(20, psn.raw(), 0)
            .put(24, &[params.initiator_depth, params.responder_resources])
            .put(26, &[params.flow_control.into()])
            .put(27, &[params.rnr_retry_count << 5 | u8::from(params.srq) << 4])
            .put(36, &params.private_data)
    }
}

impl Peers {
    pub fn frame(&mut self, message: &CmMessage, topology: &Topology) -> Frame {
        let (attribute, Body(body)) = self.encode(message, topology);
        self.sent += 1;
        let transaction = u64::from(self.sent).to_be_bytes();
        let header = [&CM_SEND[..], &[0; 4], &transaction, &attribute.to_be_bytes(), &[0; 6]];
        Frame {
            from: message.from,
            to: message.to,
            src_qpn: MANAGEMENT_QP,
            dest_qpn: MANAGEMENT_QP,
            opcode: DATAGRAM,
            psn: Psn::new(self.sent),
            is_solicited: false,
            wants_ack: false,
            extensions: [
                &datagram_header(MANAGEMENT_QKEY, MANAGEMENT_QP),
                &header.concat(),
                &body[..],
            ]
            .concat(),
            payload: 0,
        }
    }

    fn encode(&mut self, message: &CmMessage, topology: &Topology) -> (u16, Body) {
        let &CmMessage { sender, receiver, is_lookup, .. } = message;
        let guid = topology.nic(message.from.nic).map_or([0; 8], Nic::guid);
        let psn = sender.map(Id::receive_psn).unwrap_or_default();
        let service = receiver.and_then(|id| self.services.get(&id)).copied().unwrap_or_default();
        let mut body = Body([0; BODY_BYTES]);
        body.put(0, &[sender, receiver].map(communication_id).concat());
        if let (CmKind::Request { params, .. } | CmKind::Reply(params), Some(id)) =
            (&message.kind, sender)
        {
            self.qpns.insert(id, params.qpn);
        }
        let lookup_reply = |body: &mut Body, status: u8, data: &[u8]| {
            body.put(0, &communication_id(receiver)).put(4, &[status, 0, 0, 0]);
            body.put(12, &service.to_be_bytes()).put(96, data);
            attribute::SIDR_REP
        };
        let attribute = match &message.kind {
            CmKind::Request { space, source, target, path, params } => {
                let service = service_id(*space, target);
                self.services.extend(sender.map(|id| (id, service)));
                body.put(8, &service.to_be_bytes());
                if is_lookup {
                    body.put(4, &DEFAULT_PARTITION).put_addresses(16, source, target);
                    body.put(52, &params.private_data);
                    attribute::SIDR_REQ
                } else {
                    body.put(16, &guid).put_request(params, path, psn);
                    body.put_addresses(140, source, target).put(176, &params.private_data);
                    attribute::REQ
                }
            }
            CmKind::Reply(params) if is_lookup => {
                body.put_packed(8, params.qpn.0, 0).put(20, &params.qkey.to_be_bytes());
                lookup_reply(&mut body, 0, &params.private_data)
            }
            CmKind::Reject { reason, private_data } if is_lookup => {
                lookup_reply(&mut body, *reason as u8, private_data)
            }
            CmKind::Reply(params) => {
                body.put_reply(params, psn).put(28, &guid);
                attribute::REP
            }
            CmKind::Reject { reason, private_data } => {
                body.put(10, &(*reason as u16).to_be_bytes()).put(84, private_data);
                attribute::REJ
            }
            CmKind::Disconnect => {
                let qpn = receiver.and_then(|id| self.qpns.get(&id));
                body.put_packed(8, qpn.map_or(0, |qpn| qpn.0), 0);
                attribute::DREQ
            }
            CmKind::Ready => attribute::RTU,
            CmKind::Mra => attribute::MRA,
            CmKind::Disconnected => attribute::DREP,
        };
        (attribute, body)
    }
}

/// Never 0, which stands for none.
fn communication_id(id: Option<Id>) -> [u8; 4] {
    id.map_or(0, |id| (u32::from(id.host.0) + 1) << 20 ^ id.number).to_be_bytes()
}

fn service_id(space: PortSpace, target: &SocketAddr) -> u64 {
    (space as u64) << 16 | u64::from(target.port())
}
