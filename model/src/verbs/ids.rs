//! Handles of objects, and the numbers that name things on the wire.

use std::fmt;

macro_rules! handles {
    ($($name:ident $noun:literal,)+) => {$(
        #[doc = concat!("The handle of a ", $noun, ": unique in the model, and never 0.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl crate::table::Handle for $name {
            const NOUN: &str = $noun;

            fn from_raw(raw: u32) -> Self {
                Self(raw)
            }

            fn raw(self) -> u32 {
                self.0
            }
        }
    )+};
}

handles! {
    ContextId "device context",
    PdId "protection domain",
    MrId "memory region",
    MwId "memory window",
    ChannelId "completion channel",
    CqId "completion queue",
    QpId "queue pair",
    SrqId "shared receive queue",
    AhId "address handle",
}

macro_rules! wire_numbers {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }
    )+};
}

wire_numbers! {
    /// A QP number, unique on its host.
    Qpn,
    /// The key by which a work request names local memory.
    Lkey,
    /// The key by which a peer names memory.
    Rkey,
}

impl SrqId {
    /// What XRC requests call it. No other live SRQ has these bits.
    pub fn number(self) -> u32 {
        self.0 & 0xff_ffff
    }
}

impl Qpn {
    /// The destination of datagrams sent to a multicast group.
    pub const MULTICAST: Self = Self(0xff_ffff);
}

/// A host, by its position in the scenario.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct HostId(pub u16);

impl HostId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// A NIC, by its position on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NicId {
    pub host: HostId,
    pub index: u8,
}

/// A port of a NIC. The first has number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortId {
    pub nic: NicId,
    pub number: u8,
}

/// A packet sequence number: 24 bits that wrap (RC-1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    const MASK: u32 = 0xff_ffff;

    /// Keeps the low 24 bits (QP-12).
    pub const fn new(raw: u32) -> Self {
        Self(raw & Self::MASK)
    }

    pub const fn raw(self) -> u32 {
        self.0
    }

    pub const fn plus(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }

    /// How many packets lie from `earlier` up to this one, going forward.
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & Self::MASK
    }

    /// Whether this lies in the half of the range behind `other` (RC-3).
    pub const fn is_before(self, other: Self) -> bool {
        matches!(other.since(self), 1..=0x80_0000)
    }
}

impl fmt::Display for Psn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}
