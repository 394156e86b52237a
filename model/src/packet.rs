//! What travels between NICs.

use std::time::Duration;

use crate::{
    AtomicMasks, Mtu, Opcode, PortId, Psn, QpId, QpType, Qpn, RequestFault, RequestId, Rkey,
    WorkQueue,
};

/// The bytes of a datagram's receive buffer that are set aside for its GRH (UD-2).
pub(crate) const GRH_BYTES: u32 = 40;

/// A burst: consecutive packets of one message that share a fate, and so travel as one event.
#[derive(Clone)]
pub(crate) struct Packet {
    pub from: PortId,
    pub to: PortId,
    pub src_qpn: Qpn,
    pub dest_qpn: Qpn,
    /// The sender's path MTU.
    pub mtu: Mtu,
    pub psn: Psn,
    /// How many PSNs it takes.
    pub count: u32,
    /// Where in the message `data` belongs.
    pub offset: u32,
    pub data: Vec<u8>,
    pub origin: Origin,
    pub body: Body,
}

/// The request that a packet is or answers. This is not on a real wire.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub qp: QpId,
    pub service: QpType,
    /// The request's position among all those posted to its send queue.
    pub sequence: u64,
    /// Grows whenever the requester goes back, so that it can tell news of an older try.
    pub attempt: u64,
    /// Chance touches only a first transmission, so that a repair always works.
    pub first_try: bool,
    /// The PSN after the request's burst.
    pub until: Psn,
}

impl From<Origin> for RequestId {
    fn from(origin: Origin) -> Self {
        Self { queue: WorkQueue::Send(origin.qp), sequence: origin.sequence }
    }
}

#[derive(Clone)]
pub(crate) enum Body {
    Request(Header),
    Response(Response),
}

/// What a request asks for. Every burst of a message repeats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub opcode: Opcode,
    pub solicited: bool,
    /// Of the whole message.
    pub length: u32,
    /// As the program gave it, or the key to invalidate.
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: Rkey,
    pub compare_add: u64,
    pub swap: u64,
    pub masks: Option<AtomicMasks>,
    pub gateway: Gateway,
    /// How late a READ is served. If not zero, unfenced requests do not wait for this one.
    pub overtaking: Duration,
    /// The offsets between which it was read from a result that had yet to arrive. They are not on a real wire.
    pub unfilled: [u32; 2],
    pub is_roce_v1: bool,
    pub datagram: Option<Datagram>,
}

/// What a request shows to a QP that only receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gateway {
    None,
    Xrc { srqn: u32 },
    Dc(DcConnection),
}

/// DC-3: the connection that a DCI has made for its present requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DcConnection {
    pub key: u64,
    /// The place in its send queue, and the PSN, of the request that made it.
    pub first_request: u64,
    pub first_psn: Psn,
}

/// The headers of a UD packet. Its data starts with room for a GRH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datagram {
    pub qkey: u32,
    pub has_grh: bool,
    pub slid: u16,
    pub sl: u8,
}

#[derive(Clone)]
pub(crate) enum Response {
    /// The burst with the same PSNs, and all before it, were accepted.
    Ack {
        ends_message: bool,
    },
    ReadData,
    AtomicResult(u64),
    /// This PSN was expected, and a later one came.
    SequenceNak,
    /// This PSN needs a receive and none is posted, or a page that the NIC must first get.
    RnrNak {
        timer: u8,
        is_page_fault: bool,
    },
    /// This PSN is at fault, and the responder is now in ERR.
    FatalNak(Box<RequestFault>),
}

impl Packet {
    pub fn end_psn(&self) -> Psn {
        self.psn.plus(self.count)
    }

    pub fn end_offset(&self) -> u32 {
        self.offset + self.data.len() as u32
    }

    /// Drops the first packets of a burst that has more.
    pub fn skip(&mut self, packets: u32) {
        let bytes = packets * self.mtu.bytes();
        self.data.drain(..bytes as usize);
        (self.psn, self.count) = (self.psn.plus(packets), self.count - packets);
        self.offset += bytes;
    }

    /// A response without data, with the PSNs of this request.
    pub fn answer(&self, response: Response) -> Self {
        Self {
            from: self.to,
            to: self.from,
            src_qpn: self.dest_qpn,
            dest_qpn: self.src_qpn,
            offset: 0,
            data: Vec::new(),
            body: Body::Response(response),
            ..*self
        }
    }

    /// The payload of its largest packet.
    pub fn largest_payload(&self) -> u32 {
        let length = match self.body {
            Body::Request(header) if header.datagram.is_some() => header.length,
            _ => self.data.len() as u32,
        };
        length.min(self.mtu.bytes())
    }

    /// How many packets cross the wire. A READ is one, however many PSNs it reserves (RC-2).
    pub fn wire_packets(&self) -> u32 {
        if self.data.is_empty() { 1 } else { self.count }
    }
}

impl Mtu {
    /// RC-2: how many packets a message takes.
    pub(crate) fn packets(self, length: u32) -> u32 {
        length.div_ceil(self.bytes()).max(1)
    }

    /// RC-17: ends that disagree on the path MTU work while a message fits the smaller one.
    pub(crate) fn agrees_with(self, other: Self, length: u32) -> bool {
        self == other || length <= self.min(other).bytes()
    }
}
