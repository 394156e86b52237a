//! The commands that librdmacm writes to `/dev/infiniband/rdma_cm`, and the kernel's responses.
//! A `response` is the address at which the caller wants one.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::wire::{AhAttr, KernelPath};

macro_rules! structs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),+ }
    )+};
}

/// Room for a `sockaddr_in6`, which may hold a `sockaddr_in`.
pub type SockAddr = [u8; 28];
pub type PrivateData = [u8; 256];

structs! {
    Header { command: u32, bytes_in: u16, bytes_out: u16 }

    CreateId { context: u64, response: u64, space: u16, qp_type: u8, _reserved: [u8; 5] }
    /// DESTROY_ID, QUERY_ROUTE, INIT_QP_ATTR, LEAVE_MCAST and MIGRATE_ID.
    Question { response: u64, id: u32, argument: u32 }
    /// RESOLVE_ROUTE, LISTEN, DISCONNECT and NOTIFY.
    Order { id: u32, argument: u32 }
    Bind { response: u64, address: SockAddr, id: u32 }
    Resolve { source: SockAddr, target: SockAddr, id: u32, timeout_ms: u32 }
    Connect { params: ConnectionParams, id: u32 }
    Accept { context: u64, params: ConnectionParams, id: u32, _reserved: u32 }
    Reject { id: u32, length: u8, reason: u8, _reserved: [u8; 2], private_data: PrivateData }
    SetOption { value: u64, id: u32, level: u32, name: u32, length: u32 }
    Join { response: u64, context: u64, address: SockAddr, id: u32 }

    ConnectionParams {
        qpn: u32,
        qkey: u32,
        private_data: PrivateData,
        length: u8,
        srq: u8,
        responder_resources: u8,
        initiator_depth: u8,
        flow_control: u8,
        retry_count: u8,
        rnr_retry_count: u8,
        valid: u8,
    }
    DatagramParams {
        qpn: u32,
        qkey: u32,
        address: AhAttr,
        private_data: PrivateData,
        length: u8,
        _reserved: [u8; 7],
    }
    /// `params` holds either kind. What follows them is for a vendor's extensions, and is zero.
    Event { context: u64, id: u32, kind: u32, status: i32, params: [u8; 304], _rest: [u32; 3] }

    /// It stops before the device's index, so librdmacm finds the device by its GUID.
    Route {
        node_guid: [u8; 8],
        paths: [KernelPath; 2],
        source: SockAddr,
        target: SockAddr,
        path_count: u32,
        port: u8,
        _reserved: [u8; 3],
    }
}

const _: () = assert!(size_of::<Event>() == 336 && size_of::<Route>() == 200);

macro_rules! commands {
    ($($variant:ident = $number:literal $name:literal,)+) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Command { $($variant,)+ }

        impl Command {
            pub fn from_raw(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)+
                    _ => None,
                }
            }

            /// The function of librdmacm that a program knows it by.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

commands! {
    CreateId = 0 "rdma_create_id",
    DestroyId = 1 "rdma_destroy_id",
    Bind = 2 "rdma_bind_addr",
    ResolveAddress = 3 "rdma_resolve_addr",
    ResolveRoute = 4 "rdma_resolve_route",
    QueryRoute = 5 "query of a route",
    Connect = 6 "rdma_connect",
    Listen = 7 "rdma_listen",
    Accept = 8 "rdma_accept",
    Reject = 9 "rdma_reject",
    Disconnect = 10 "rdma_disconnect",
    InitQpAttr = 11 "query of a connection's QP attributes",
    GetEvent = 12 "rdma_get_cm_event",
    SetOption = 14 "rdma_set_option",
    Notify = 15 "rdma_notify",
    Join = 16 "rdma_join_multicast",
    Leave = 17 "rdma_leave_multicast",
    MigrateId = 18 "rdma_migrate_id",
    Query = 19 "query of a part of a route",
    BindAnyFamily = 20 "probe for AF_IB",
    ResolveAnyFamily = 21 "rdma_resolve_addr",
    JoinAnyFamily = 22 "rdma_join_multicast",
    ResolveService = 23 "rdma_resolve_addrinfo",
    WriteEvent = 24 "rdma_write_cm_event",
}
