//! What a device says about itself.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

/// Which device a NIC is: its ids, its GID table and its features. How much freedom it takes is
/// the profile's matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum NicModel {
    /// Of no real vendor, so that programs use plain verbs.
    #[default]
    Generic,
    ConnectX,
}

/// The limits in which NICs may differ (CAP-9).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NicLimits {
    pub max_inline: u32,
    pub max_sge: u32,
    pub max_rd_atomic: u8,
    pub max_qp_wr: u32,
    pub max_msg_size: u32,
}

/// Those of a ConnectX.
impl Default for NicLimits {
    fn default() -> Self {
        Self {
            max_inline: 828,
            max_sge: 30,
            max_rd_atomic: 16,
            max_qp_wr: 32_768,
            max_msg_size: 1 << 30,
        }
    }
}

impl NicLimits {
    /// A slot of an SRQ has no header, so it takes one SGE more than a QP's.
    pub fn max_srq_sge(&self) -> u32 {
        self.max_sge + 1
    }
}

/// The limits of every device, after a ConnectX. Names are those of `ibv_device_attr`.
pub mod limits {
    pub const MAX_QP: u32 = 131_072;
    pub const MAX_CQ: u32 = 131_072;
    pub const MAX_CQE: u32 = 4_194_303;
    pub const MAX_MR: u32 = 1_000_000;
    pub const MAX_MW: u32 = 1_000_000;
    pub const MAX_PD: u32 = 131_072;
    pub const MAX_AH: u32 = 1_000_000;
    pub const MAX_SRQ: u32 = 131_072;
    pub const MAX_SRQ_WR: u32 = 32_767;
    pub const MAX_MCAST_GRP: u32 = 8_192;
    pub const MAX_MCAST_QP_ATTACH: u32 = 240;
    pub const PAGE_BYTES: u64 = 4096;
    /// The one entry is [`DEFAULT_PKEY`].
    pub const PKEY_TBL_LEN: u16 = 1;
    pub const DEFAULT_PKEY: u16 = 0xffff;
    /// Most entries are empty.
    pub const GID_TBL_LEN: u8 = 8;
}

c_enum! {
    /// `ibv_mtu`
    Mtu {
        Bytes256 = 1 "256",
        Bytes512 = 2 "512",
        Bytes1024 = 3 "1024",
        Bytes2048 = 4 "2048",
        Bytes4096 = 5 "4096",
    }
}

impl Mtu {
    pub const fn bytes(self) -> u32 {
        128 << self as u32
    }
}

c_enum! {
    /// `ibv_port_attr.link_layer`. Ethernet carries RoCE v2.
    LinkLayer {
        InfiniBand = 1 "InfiniBand",
        Ethernet = 2 "Ethernet",
    }
}

/// A port's or a multicast group's global address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    pub fn from_ipv4(address: Ipv4Addr) -> Self {
        Self(address.to_ipv6_mapped().octets())
    }

    pub fn to_ipv4(self) -> Option<Ipv4Addr> {
        Ipv6Addr::from(self.0).to_ipv4_mapped()
    }

    pub fn is_link_local(self) -> bool {
        Ipv6Addr::from(self.0).is_unicast_link_local()
    }

    pub fn is_multicast(self) -> bool {
        self.0[0] == 0xff || self.to_ipv4().is_some_and(|address| address.is_multicast())
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).fmt(f)
    }
}
