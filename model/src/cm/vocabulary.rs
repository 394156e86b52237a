//! What the connection manager's calls take and give. Numeric values are those of the C ABI.

use std::net::SocketAddr;

use crate::verbs::c_enum;
use crate::{AhAttr, Gid, HostId, Mtu, PortId, Qpn};

/// An event channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel(pub(super) u32);

/// An `rdma_cm_id`. Each host numbers its own, and never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub host: HostId,
    pub number: u32,
}

/// An id's membership of a multicast group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Membership(pub u32);

c_enum! {
    /// `rdma_port_space`
    PortSpace {
        Ipoib = 0x0002 "IPOIB",
        Tcp = 0x0106 "TCP",
        Udp = 0x0111 "UDP",
        Ib = 0x013f "IB",
    }
}

c_enum! {
    /// `rdma_cm_event_type`. librdmacm itself makes CONNECT_ERROR and MULTICAST_ERROR, and turns
    /// the CONNECT_RESPONSE of an id that has a QP into ESTABLISHED.
    EventKind {
        AddrResolved = 0 "ADDR_RESOLVED",
        AddrError = 1 "ADDR_ERROR",
        RouteResolved = 2 "ROUTE_RESOLVED",
        RouteError = 3 "ROUTE_ERROR",
        ConnectRequest = 4 "CONNECT_REQUEST",
        ConnectResponse = 5 "CONNECT_RESPONSE",
        Unreachable = 7 "UNREACHABLE",
        Rejected = 8 "REJECTED",
        Established = 9 "ESTABLISHED",
        Disconnected = 10 "DISCONNECTED",
        DeviceRemoval = 11 "DEVICE_REMOVAL",
        MulticastJoin = 12 "MULTICAST_JOIN",
        TimewaitExit = 15 "TIMEWAIT_EXIT",
    }
}

/// The statuses of events: a reason from the wire (CM-7, CM-17), or a negated error number.
pub mod status {
    pub const NO_SERVICE: i32 = 1;
    pub const LOOKUP_REJECTED: i32 = 2;
    pub const GAVE_UP: i32 = 4;
    pub const NO_LISTENER: i32 = 8;
    pub const STALE_CONNECTION: i32 = 10;
    pub const CONSUMER_REJECT: i32 = 28;
    pub const VENDOR_OPTION: i32 = 35;
    pub const NETWORK_UNREACHABLE: i32 = -101;
    pub const TIMED_OUT: i32 = -110;
    pub const HOST_UNREACHABLE: i32 = -113;
}

/// `rdma_conn_param` and `rdma_ud_param`, less the address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Params {
    pub private_data: Vec<u8>,
    pub qpn: Qpn,
    pub qkey: u32,
    pub srq: bool,
    pub responder_resources: u8,
    pub initiator_depth: u8,
    pub flow_control: bool,
    pub retry_count: u8,
    pub rnr_retry_count: u8,
}

/// `rdma_cm_event`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventKind,
    /// Of a CONNECT_REQUEST, the new id.
    pub id: Id,
    /// What the caller attached to the id, the listener or the membership.
    pub context: u64,
    pub status: i32,
    pub params: Params,
    /// Present if the id is for datagrams: how to reach the peer or the group, once that is known.
    pub datagram: Option<AhAttr>,
    /// What went wrong, in plain words.
    pub cause: Option<String>,
}

/// `rdma_set_option`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    TypeOfService(u8),
    ReuseAddress(bool),
    OneFamily(bool),
    AckTimeout(u8),
}

/// The way from one port to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub from: PortId,
    pub to: PortId,
    pub sgid: Gid,
    pub dgid: Gid,
    pub slid: u16,
    pub dlid: u16,
    pub mtu: Mtu,
    pub hop_limit: u8,
    pub traffic_class: u8,
    /// As a power of two times 4.096 µs.
    pub packet_lifetime: u8,
}

/// As much of an id's route as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub local: Option<SocketAddr>,
    pub remote: Option<SocketAddr>,
    /// An id that is bound to a wildcard has none.
    pub port: Option<PortId>,
    pub sgid: Gid,
    pub dgid: Gid,
    pub path: Option<Path>,
}
