//! The tables of opcodes and of QP types. Other code asks a row, and names a variant only for
//! what that one alone does.

use super::{NicModel, WcFlags, WcOpcode};

/// A `c_enum` in which each variant also has a row.
macro_rules! c_table {
    (
        $(#[$doc:meta])*
        $name:ident: $row:ident { $($variant:ident = $value:literal $text:literal $fields:tt,)+ }
    ) => {
        c_enum! { $(#[$doc])* $name { $($variant = $value $text,)+ } }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            #[inline]
            const fn row(self) -> $row {
                match self {
                    $(Self::$variant => $row $fields,)+
                }
            }
        }
    };
}

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    Write,
    Read,
    Atomic,
    /// It changes a memory window, and sends no packet.
    Window,
    /// It only completes, behind the requests before it.
    Mark,
}

/// What `imm_data` brings to the responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Nothing,
    Immediate,
    /// An rkey to invalidate.
    Key,
}

/// How a QP's messages travel. Each has the opcodes of those before it (POST-8).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    /// One packet, to the address that its request names.
    Datagram,
    Unreliable,
    /// Acknowledged, and sent again if it is lost.
    Reliable,
}

/// What it does and brings, its completion's opcode, and the least delivery that has it.
struct OpcodeRow(Action, Extra, WcOpcode, Delivery);

/// Which halves of a QP work.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Halves {
    Both,
    /// It only sends, to a QP of this type.
    Initiator(QpType),
    /// It only receives.
    Target,
}

/// Its delivery, the bytes that an mlx5 send slot has before its SGEs (CAP-2), the top bits of its
/// packets' opcodes, and its halves. Captures show XRC and DC as RC.
struct QpTypeRow(Delivery, u32, u8, Halves);

use Action::{Atomic, Mark, Read, Send, Window, Write};
use Delivery::{Datagram, Reliable, Unreliable};
use Extra::{Immediate, Key, Nothing};
use Halves::{Both, Initiator, Target};

c_table! {
    /// `ibv_wr_opcode`. Any other value is refused with EINVAL (POST-7).
    Opcode: OpcodeRow {
        Write = 0 "WRITE" (Write, Nothing, WcOpcode::Write, Unreliable),
        WriteWithImm = 1 "WRITE_WITH_IMM" (Write, Immediate, WcOpcode::Write, Unreliable),
        Send = 2 "SEND" (Send, Nothing, WcOpcode::Send, Datagram),
        SendWithImm = 3 "SEND_WITH_IMM" (Send, Immediate, WcOpcode::Send, Datagram),
        Read = 4 "READ" (Read, Nothing, WcOpcode::Read, Reliable),
        CompareSwap = 5 "ATOMIC_CMP_AND_SWP" (Atomic, Nothing, WcOpcode::CompareSwap, Reliable),
        FetchAdd = 6 "ATOMIC_FETCH_AND_ADD" (Atomic, Nothing, WcOpcode::FetchAdd, Reliable),
        LocalInv = 7 "LOCAL_INV" (Window, Nothing, WcOpcode::LocalInv, Unreliable),
        BindMw = 8 "BIND_MW" (Window, Nothing, WcOpcode::BindMw, Unreliable),
        SendWithInv = 9 "SEND_WITH_INV" (Send, Key, WcOpcode::Send, Reliable),
        Nop = 11 "NOP" (Mark, Nothing, WcOpcode::Nop, Datagram),
        AtomicWrite = 15 "ATOMIC_WRITE" (Write, Nothing, WcOpcode::AtomicWrite, Reliable),
    }
}

c_table! {
    /// `ibv_qp_type`. The two of DC have the kernel's numbers.
    QpType: QpTypeRow {
        Rc = 2 "RC" (Reliable, 192, 0x00, Both),
        Uc = 3 "UC" (Unreliable, 192, 0x20, Both),
        Ud = 4 "UD" (Datagram, 64, 0x60, Both),
        XrcSend = 9 "XRC_SEND" (Reliable, 192, 0x00, Initiator(QpType::XrcRecv)),
        XrcRecv = 10 "XRC_RECV" (Reliable, 0, 0x00, Target),
        Dci = 0x1002 "DCI" (Reliable, 240, 0x00, Initiator(QpType::Dct)),
        Dct = 0x1003 "DCT" (Reliable, 0, 0x00, Target),
    }
}

impl Opcode {
    /// This opcode's bit in [`super::PostLimits::opcodes`].
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }

    pub fn action(self) -> Action {
        self.row().0
    }

    pub fn extra(self) -> Extra {
        self.row().1
    }

    /// What the requester's completion says.
    pub fn completes_as(self) -> WcOpcode {
        self.row().2
    }

    pub fn is_send(self) -> bool {
        self.action() == Send
    }

    pub fn is_write(self) -> bool {
        self.action() == Write
    }

    pub fn is_read(self) -> bool {
        self.action() == Read
    }

    pub fn is_atomic(self) -> bool {
        self.action() == Atomic
    }

    /// Whether the peer answers with data: a READ or an atomic.
    pub fn fetches(self) -> bool {
        self.is_read() || self.is_atomic()
    }

    /// Whether it sends data: a SEND or a WRITE.
    pub fn carries_data(self) -> bool {
        self.is_send() || self.is_write()
    }

    /// Whether it moves bytes in either direction, unlike a bind or an invalidation.
    pub fn has_buffer(self) -> bool {
        self.carries_data() || self.fetches()
    }

    /// POST-7: whether `ibv_post_send` knows it on this model. Only a direct queue has a NOP.
    pub(crate) fn is_verb_of(self, model: NicModel) -> bool {
        match self {
            Self::Nop => false,
            Self::AtomicWrite => model == NicModel::Generic,
            _ => true,
        }
    }

    /// Whether it uses up one of the responder's receives.
    pub fn takes_receive(self) -> bool {
        self.is_send() || self.extra() != Nothing
    }

    /// What the completion of that receive says.
    pub fn is_received_as(self) -> (WcOpcode, WcFlags) {
        let flags = match self.extra() {
            Nothing => WcFlags::empty(),
            Immediate => WcFlags::WITH_IMM,
            Key => WcFlags::WITH_INV,
        };
        (if self.is_write() { WcOpcode::RecvWriteWithImm } else { WcOpcode::Recv }, flags)
    }
}

impl QpType {
    pub fn delivery(self) -> Delivery {
        self.row().0
    }

    pub(crate) fn slot_header_bytes(self) -> u32 {
        self.row().1
    }

    /// What it adds to the opcode of each packet.
    pub const fn wire_bits(self) -> u8 {
        self.row().2
    }

    pub fn is_reliable(self) -> bool {
        self.delivery() == Reliable
    }

    pub fn is_datagram(self) -> bool {
        self.delivery() == Datagram
    }

    pub fn can_send(self) -> bool {
        self.row().3 != Target
    }

    pub fn can_receive(self) -> bool {
        !matches!(self.row().3, Initiator(_))
    }

    /// Whether only a ConnectX has it (XRC-1, DC-1).
    pub fn is_one_sided(self) -> bool {
        self.row().3 != Both
    }

    /// The type of QP that takes its packets.
    pub(crate) fn target(self) -> Self {
        if let Initiator(target) = self.row().3 { target } else { self }
    }

    /// Whether each request names its peer.
    pub fn addresses_requests(self) -> bool {
        self.is_datagram() || self == Self::Dci
    }

    /// POST-8.
    pub fn has(self, opcode: Opcode) -> bool {
        opcode.row().3 <= self.delivery()
    }

    /// The [`Opcode::bit`] of each opcode that it has.
    pub(crate) fn opcodes(self, model: NicModel) -> u32 {
        let known = Opcode::ALL.iter().filter(|opcode| opcode.is_verb_of(model));
        known.filter(|&&opcode| self.has(opcode)).map(|opcode| opcode.bit()).sum()
    }
}
