//! From a burst to its packets, with their opcodes and extended transport headers.

use rdmasim_model::{Burst, Content, Delivery, Extra, Header, Opcode, QpType, Qpn, Status};

use super::frame::Frame;

/// Of the reliable service. The others add their own number.
mod opcode {
    pub const SEND_FIRST: u8 = 0x00;
    pub const SEND_ONLY: u8 = 0x04;
    pub const WRITE_FIRST: u8 = 0x06;
    pub const READ_REQUEST: u8 = 0x0c;
    pub const READ_RESPONSE_FIRST: u8 = 0x0d;
    pub const ACKNOWLEDGE: u8 = 0x11;
    pub const ATOMIC_ACKNOWLEDGE: u8 = 0x12;
    pub const COMPARE_SWAP: u8 = 0x13;
    pub const FETCH_ADD: u8 = 0x14;
    pub const SEND_LAST_WITH_INVALIDATE: u8 = 0x16;
    pub const ATOMIC_WRITE: u8 = 0x1d;
}

pub const DATAGRAM: u8 = QpType::Ud.wire_bits() | opcode::SEND_ONLY;

/// The syndromes of an acknowledgement. The first has no credit count.
const ACK: u8 = 0x1f;
const RNR_NAK: u8 = 0x20;
const NAK: u8 = 0x60;

/// In the order of their opcodes.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    First,
    Middle,
    Last,
    Only,
}

impl Position {
    fn of(is_first: bool, is_last: bool) -> Self {
        match (is_first, is_last) {
            (true, false) => Self::First,
            (false, false) => Self::Middle,
            (false, true) => Self::Last,
            (true, true) => Self::Only,
        }
    }

    fn is_first(self) -> bool {
        matches!(self, Self::First | Self::Only)
    }

    fn is_last(self) -> bool {
        matches!(self, Self::Last | Self::Only)
    }
}

/// `read` is the request that the burst answers with data, as it last arrived.
pub fn packets(burst: &Burst, read: Option<&Burst>) -> impl Iterator<Item = Frame> {
    let mtu = burst.mtu.bytes();
    let count = if burst.service.is_datagram() { 1 } else { burst.payload.div_ceil(mtu).max(1) };
    let message = match (burst.content, read) {
        (Content::Request(ask), _) => 0..ask.length,
        (_, Some(&Burst { content: Content::Request(ask), offset, .. })) => offset..ask.length,
        _ => burst.offset..burst.offset + burst.payload,
    };
    (0..count).map(move |index| {
        let is_bursts_last = index + 1 == count;
        let payload = if is_bursts_last { burst.payload - index * mtu } else { mtu };
        let offset = burst.offset + index * mtu;
        let position = Position::of(offset == message.start, offset + payload >= message.end);
        let ((opcode, extensions), ask) = match burst.content {
            Content::Request(ask) => (request(burst, &ask, position), Some(ask)),
            _ => (response(burst, position), None),
        };
        let ahead =
            if burst.content == Content::Ack { burst.psns.saturating_sub(1) } else { index };
        let is_guessed_at = match burst.service.delivery() {
            Delivery::Reliable => ask
                .is_some_and(|ask| ask.opcode.is_send() && ask.opcode.extra() != Extra::Immediate),
            Delivery::Unreliable => false,
            Delivery::Datagram => payload == 0,
        };
        let mut frame = Frame {
            from: burst.from,
            to: burst.to,
            src_qpn: burst.src_qpn,
            dest_qpn: burst.dest_qpn,
            opcode: burst.service.wire_bits() | opcode,
            psn: burst.psn.plus(ahead),
            is_solicited: ask.is_some_and(|ask| ask.solicited) && position.is_last(),
            wants_ack: ask.is_some() && burst.service.is_reliable() && is_bursts_last,
            extensions,
            payload,
        };
        if is_guessed_at {
            frame.lengthen();
        }
        frame
    })
}

pub fn datagram_header(qkey: u32, source: Qpn) -> Vec<u8> {
    [qkey.to_be_bytes(), source.0.to_be_bytes()].concat()
}

fn request(burst: &Burst, ask: &Header, position: Position) -> (u8, Vec<u8>) {
    let address = ask.remote_addr.wrapping_add(burst.offset.into());
    let target = [&address.to_be_bytes()[..], &ask.rkey.0.to_be_bytes()].concat();
    let range = || [&target[..], &(ask.length - burst.offset).to_be_bytes()].concat();
    let atomic =
        |new: u64, old: u64| [&target[..], &new.to_be_bytes(), &old.to_be_bytes()].concat();
    let (first, mut headers) = match ask.opcode {
        Opcode::Read => return (opcode::READ_REQUEST, range()),
        Opcode::CompareSwap => return (opcode::COMPARE_SWAP, atomic(ask.swap, ask.compare_add)),
        Opcode::FetchAdd => return (opcode::FETCH_ADD, atomic(ask.compare_add, 0)),
        Opcode::AtomicWrite => return (opcode::ATOMIC_WRITE, range()),
        Opcode::SendWithInv if position.is_last() => {
            let opcode = opcode::SEND_LAST_WITH_INVALIDATE + u8::from(position.is_first());
            return (opcode, ask.imm_data.to_be_bytes().to_vec());
        }
        Opcode::Write | Opcode::WriteWithImm => {
            (opcode::WRITE_FIRST, if position.is_first() { range() } else { Vec::new() })
        }
        Opcode::LocalInv | Opcode::BindMw | Opcode::Nop => unreachable!("it sends no packet"),
        Opcode::Send | Opcode::SendWithImm | Opcode::SendWithInv => {
            let header = ask.datagram.map(|datagram| datagram_header(datagram.qkey, burst.src_qpn));
            (opcode::SEND_FIRST, header.unwrap_or_default())
        }
    };
    let has_immediate = position.is_last() && ask.opcode.extra() == Extra::Immediate;
    if has_immediate {
        // Programs give it in the wire's byte order.
        headers.extend(ask.imm_data.to_le_bytes());
    }
    // The last and the only packet each have a second opcode, with an immediate.
    let step = if position == Position::Only { 4 } else { position as u8 };
    (first + step + u8::from(has_immediate), headers)
}

fn response(burst: &Burst, position: Position) -> (u8, Vec<u8>) {
    let header = |syndrome: u8| {
        let messages = burst.request.sequence.saturating_sub((syndrome != ACK).into()) as u32;
        (u32::from(syndrome) << 24 | messages & 0xff_ffff).to_be_bytes().to_vec()
    };
    let syndrome = match burst.content {
        Content::ReadData => {
            let headers = if position == Position::Middle { Vec::new() } else { header(ACK) };
            return (opcode::READ_RESPONSE_FIRST + position as u8, headers);
        }
        Content::AtomicResult(old) => {
            return (opcode::ATOMIC_ACKNOWLEDGE, [&header(ACK)[..], &old.to_be_bytes()].concat());
        }
        Content::Ack | Content::Request(_) => ACK,
        Content::RnrNak { timer, .. } => RNR_NAK | timer & 0x1f,
        Content::SequenceNak => NAK,
        Content::FatalNak(Status::RemoteInvalidRequest) => NAK | 1,
        Content::FatalNak(Status::RemoteAccess) => NAK | 2,
        Content::FatalNak(_) => NAK | 3,
    };
    (opcode::ACKNOWLEDGE, header(syndrome))
}
