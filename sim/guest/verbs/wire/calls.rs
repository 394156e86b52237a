//! The control path: one supervisor call for each verb, answered with a number or a negative errno.
//!
//! The supervisor names each object by a handle, which is never 0 and never used twice on a host.
//! A call that destroys one also gives the address of its context.

use super::{QpCap, SrqAttr};

macro_rules! calls {
    ($($(#[$meta:meta])* $call:ident $name:literal,)*) => {
        /// A call's number counts from `FIRST_VERBS_CALL`. Each line gives arguments and result.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Call { $($(#[$meta])* $call,)* }

        impl Call {
            pub const ALL: &[Self] = &[$(Self::$call,)*];

            /// What the program called.
            pub fn name(self) -> &'static str {
                match self { $(Self::$call => $name,)* }
            }
        }
    };
}

calls! {
    /// `(*mut DeviceInfo, index) -> the number of devices`
    DescribeDevice "ibv_get_device_list",
    /// `(index, *mut ContextInfo, its address) -> context`; it lives until every copy of `cmd_fd` is closed.
    OpenDevice "ibv_open_device",
    /// `(context, *mut DeviceAttr)`
    QueryDevice "ibv_query_device",
    /// `(context, port, *mut PortAttr)`
    QueryPort "ibv_query_port",
    /// `(context, port, index, *mut GidEntry)`; an empty entry has a GID of zeros.
    QueryGid "ibv_query_gid",
    /// `(context, port, index) -> P_Key`
    QueryPkey "ibv_query_pkey",
    /// `(context, *const AhAttr, *mut [u8; 6])`
    ResolveMac "ibv_resolve_eth_l2_from_gid",
    /// `(context) -> pd`
    AllocPd "ibv_alloc_pd",
    /// `(pd)`
    DeallocPd "ibv_dealloc_pd",
    /// `(pd, *mut MrSetup) -> mr`
    RegMr "ibv_reg_mr",
    /// `(mr, flags, pd, *mut MrSetup)`
    ReregMr "ibv_rereg_mr",
    /// `(mr)`
    DeregMr "ibv_dereg_mr",
    /// `(pd, type, *mut rkey) -> mw`
    AllocMw "ibv_alloc_mw",
    /// `(mw)`
    DeallocMw "ibv_dealloc_mw",
    /// `(pd, *mut KeySetup) -> key`
    CreateKey "DEVX CREATE_MKEY",
    /// `(key)`
    DestroyKey "DEVX DESTROY_MKEY",
    /// `(context, *mut fd) -> channel`; a read of the descriptor gives the address of a CQ.
    CreateChannel "ibv_create_comp_channel",
    /// `(channel)`
    DestroyChannel "ibv_destroy_comp_channel",
    /// `(context, *mut CqSetup) -> cq`
    CreateCq "ibv_create_cq",
    /// `(cq, depth) -> granted depth`
    ResizeCq "ibv_resize_cq",
    /// `(cq)`; waits until its events are acknowledged.
    DestroyCq "ibv_destroy_cq",
    /// `(pd, *mut QpSetup) -> qp`
    CreateQp "ibv_create_qp",
    /// `(qp, *const QpAttr, mask)`
    ModifyQp "ibv_modify_qp",
    /// `(qp, *mut QpAttr)`
    QueryQp "ibv_query_qp",
    /// `(qp, opcode) -> 1 or 0`
    QueryDataInOrder "ibv_query_qp_data_in_order",
    /// `(qp)`; waits until its events are acknowledged.
    DestroyQp "ibv_destroy_qp",
    /// `(pd, *mut SrqSetup) -> srq`
    CreateSrq "ibv_create_srq",
    /// `(srq, *const SrqAttr, mask)`
    ModifySrq "ibv_modify_srq",
    /// `(srq, *mut SrqAttr)`
    QuerySrq "ibv_query_srq",
    /// `(srq)`; waits until its events are acknowledged.
    DestroySrq "ibv_destroy_srq",
    /// `(pd, *const AhAttr) -> ah`
    CreateAh "ibv_create_ah",
    /// `(ah)`
    DestroyAh "ibv_destroy_ah",
    /// `(qp, *const Gid, lid)`
    AttachMulticast "ibv_attach_mcast",
    /// `(qp, *const Gid, lid)`
    DetachMulticast "ibv_detach_mcast",
    /// `(context, device, inode, O_CREAT and O_EXCL) -> xrcd`; with inode 0, always a new domain.
    OpenXrcd "ibv_open_xrcd",
    /// `(xrcd)`
    CloseXrcd "ibv_close_xrcd",
    /// `(pd, advice, flags, *const Sge, count)`
    AdviseMr "ibv_advise_mr",
    /// `(context, length) -> dm`; the bytes themselves are the guest's.
    AllocDm "ibv_alloc_dm",
    /// `(dm)`
    FreeDm "ibv_free_dm",
    /// `(context, *mut DeviceTime)`
    ReadClock "ibv_query_rt_values_ex",
    /// `(cq, qp or srq, *const RingSetup, page of registers)`
    MapRing "mlx5dv_init_obj",
    /// `(channel, cq or qp, cookie)`; a read of the channel then gives the cookie.
    Subscribe "mlx5dv_devx_subscribe_devx_event",
    /// `(record, size, place in its list, *mut HIDE_*)`: a record that the limits do not cover.
    PostSend "ibv_post_send",
    /// As `PostSend`.
    PostRecv "ibv_post_recv",
    /// As `PostSend`.
    PostSrqRecv "ibv_post_srq_recv",
    /// `(records, size, 0, *mut HIDE_*)`: all of them are posted, or none (POST-11).
    PostBatch "ibv_wr_complete",
    /// `()`: the log is full or a window is used up. Like any call, this mends both.
    Sync "ibv_poll_cq",
    /// `(name, length, LACKED_*) -> -EOPNOTSUPP`: a feature that the simulated device does not have.
    Lacking "a call that the device lacks",
    /// `(name, length)`: ends the run with no verdict.
    Unsupported "an unsupported call",
}

/// No simulated device has the feature.
pub const LACKED_BY_ALL: u64 = 0;
/// A ConnectX has it.
pub const LACKED_BY_GENERIC: u64 = 1;
/// The program only asked whether the device is a ConnectX.
pub const LACKED_IN_PROBE: u64 = 2;
/// The call succeeds without it.
pub const LACKED_UNNOTICED: u64 = 3;

pub const DEVICE_MEMORY_BYTES: u64 = 128 << 10;

pub const MOST_KEY_ENTRIES: u32 = 1 << 16;

pub const RING_SEND: u32 = 0;
/// A QP's own receives.
pub const RING_RECEIVE: u32 = 1;
/// An SRQ in which each entry names the next.
pub const RING_LINKED: u32 = 2;
/// An SRQ that is used in order.
pub const RING_CYCLIC: u32 = 3;
pub const RING_COMPLETIONS: u32 = 4;

plain! {
    /// A queue in a ConnectX's format, in the guest's own memory.
    pub struct RingSetup {
        pub address: u64,
        /// Of its doorbell record, which is two words.
        pub doorbell: u64,
        /// A `RING_*`.
        pub kind: u32,
        /// A power of two, like the next.
        pub entries: u32,
        pub entry_bytes: u32,
        pub _padding: u32,
    }

    /// In nanoseconds, as the clock of a NIC runs at 1 GHz.
    pub struct DeviceTime {
        pub ticks: u64,
        /// The time of day when it read 0.
        pub epoch: u64,
    }

    pub struct DeviceInfo {
        /// Padded with zeros, of which there is at least one.
        pub name: [[u8; 32]; 2],
        /// In network byte order.
        pub guid: u64,
        pub is_connectx: u64,
    }

    pub struct ContextInfo {
        pub cmd_fd: i32,
        pub async_fd: i32,
        pub completion_vectors: u32,
    }

    /// The supervisor fills in the keys.
    pub struct MrSetup {
        pub address: u64,
        pub length: u64,
        pub iova: u64,
        pub access: u32,
        pub lkey: u32,
        pub rkey: u32,
        pub _padding: u32,
    }

    /// An indirect key. The supervisor fills in all of `key` but its low byte.
    pub struct KeySetup {
        pub start: u64,
        pub length: u64,
        /// The address of its entries, each of which is a ConnectX's data segment.
        pub list: u64,
        pub entries: u32,
        /// With 0, each entry gives its own length.
        pub entry_length: u32,
        pub access: u32,
        pub key: u32,
    }

    /// The supervisor fills in the granted depth and the window.
    pub struct CqSetup {
        /// As in [`QpSetup`].
        pub address: u64,
        pub depth: u32,
        /// 0 for none.
        pub channel: u32,
        pub vector: u32,
        pub ignores_overrun: u32,
        /// The offset of its `Window`.
        pub window: u32,
        pub _padding: u32,
    }

    /// The supervisor fills in the granted capacities, and the fields after them.
    pub struct QpSetup {
        /// The guest's object, by which events name it. With 0, only a subscriber gets them.
        pub address: u64,
        /// Of a DCT.
        pub dc_key: u64,
        pub qp_type: u32,
        pub send_cq: u32,
        pub recv_cq: u32,
        /// 0 for none.
        pub srq: u32,
        pub signals_all: u32,
        pub cap: QpCap,
        pub number: u32,
        /// The offset of the send queue's `Limits`.
        pub send_limits: u32,
        /// The offset of the receive queue's `Limits`.
        pub recv_limits: u32,
        /// Of an XRC_RECV QP.
        pub xrcd: u32,
        /// What its completions carry in a ConnectX's format.
        pub user_index: u32,
        pub _padding: u32,
    }

    /// The supervisor fills in the granted capacities, the limits and the number.
    pub struct SrqSetup {
        /// The guest's object, by which events name it.
        pub address: u64,
        pub attr: SrqAttr,
        /// The offset of its `Limits`.
        pub limits: u32,
        /// 0, like the next, unless it is for XRC.
        pub xrcd: u32,
        pub cq: u32,
        /// What XRC requests call it.
        pub number: u32,
        pub _padding: u32,
    }

    /// `struct ibv_async_event`, and what a read of `async_fd` gives.
    pub struct AsyncEvent {
        /// The address of a CQ, QP or SRQ, or a port number.
        pub element: u64,
        pub event_type: u32,
        pub _padding: u32,
    }
}
