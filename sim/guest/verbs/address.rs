//! Address handles, and the way back to the sender of a datagram.

use core::cell::Cell;

use super::abi::{Ah, Context, Pd};
use super::libc::{EINVAL, EPROTONOSUPPORT};
use super::supervisor::{Errno, call, create, destroy, input, or_null, output, zero_or_minus_one};
use super::wire::{AhAttr, Call, GID_TYPE_ROCE_V2, Gid, GlobalRoute, WC_GRH, Wc};

/// The first 40 bytes of a received datagram: an IPv6 header, or 20 bytes and an IPv4 one (UD-2).
type RoutingHeader = [u8; 40];

const NEXT_HEADER_UDP: u8 = 17;
const NEXT_HEADER_IB: u8 = 0x1b;

#[repr(C)]
pub struct Address {
    base: Ah,
    /// A post does not read the program's copy.
    pub handle: u32,
    pub attr: AhAttr,
    /// In a ConnectX's format, once the program has asked for that.
    pub vector: Cell<[u8; 48]>,
}

impl Ah {
    pub fn address(&self) -> &Address {
        // SAFETY: every address handle that a program has came from `ibv_create_ah`.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
}

struct Arrival {
    /// With the sender as its destination.
    route: GlobalRoute,
    receiver: Gid,
    is_roce_v2: bool,
}

fn bytes<const N: usize>(header: &RoutingHeader, start: usize) -> [u8; N] {
    core::array::from_fn(|index| header[start + index])
}

/// Undefined bytes before an IPv4 header may look like IPv6, so its checksum then decides.
fn is_ipv4(header: &RoutingHeader) -> bool {
    if header[0] >> 4 != 6 {
        return header[20] >> 4 == 4;
    }
    let words = (20..40).step_by(2).map(|start| u16::from_be_bytes(bytes(header, start)));
    header[20] & 0xf == 5 && words.map(u32::from).sum::<u32>() % 0xffff == 0
}

fn parse(header: &RoutingHeader) -> Result<Arrival, Errno> {
    let class_and_flow = u32::from_be_bytes(bytes(header, 0));
    let mut route = GlobalRoute { flow_label: class_and_flow & 0xf_ffff, ..GlobalRoute::default() };
    let (receiver, is_multicast, is_roce_v2);
    if is_ipv4(header) {
        let mapped = |start| core::net::Ipv4Addr::from(bytes(header, start)).to_ipv6_mapped();
        (route.traffic_class, route.hop_limit) = (header[21], header[28]);
        (route.dgid, receiver) = (mapped(32).octets(), mapped(36).octets());
        (is_multicast, is_roce_v2) = (header[36] >> 4 == 0xe, true);
    } else if header[0] >> 4 == 6 && matches!(header[6], NEXT_HEADER_UDP | NEXT_HEADER_IB) {
        (route.traffic_class, route.hop_limit) = ((class_and_flow >> 20) as u8, header[7]);
        (route.dgid, receiver) = (bytes(header, 8), bytes(header, 24));
        (is_multicast, is_roce_v2) = (header[24] == 0xff, header[6] == NEXT_HEADER_UDP);
    } else {
        return Err(EPROTONOSUPPORT);
    }
    if is_multicast { Err(EINVAL) } else { Ok(Arrival { route, receiver, is_roce_v2 }) }
}

fn route_back(context: &Context, port: u8, header: &RoutingHeader) -> Result<GlobalRoute, Errno> {
    let arrival = parse(header)?;
    for index in 0..context.gid_table_length(port)? {
        let entry = context.gid_entry(port.into(), index)?;
        if entry.gid == arrival.receiver
            && (entry.gid_type == GID_TYPE_ROCE_V2) == arrival.is_roce_v2
        {
            return Ok(GlobalRoute { sgid_index: index as u8, ..arrival.route });
        }
    }
    Err(EINVAL)
}

fn address_of_sender(
    context: &Context,
    port_num: u8,
    wc: &Wc,
    header: Option<&RoutingHeader>,
) -> Result<AhAttr, Errno> {
    let (dlid, sl, src_path_bits) = (wc.slid, wc.sl, wc.dlid_path_bits);
    let mut attr = AhAttr { dlid, sl, src_path_bits, port_num, ..AhAttr::default() };
    if wc.wc_flags & WC_GRH != 0 {
        attr.grh = route_back(context, port_num, header.ok_or(EINVAL)?)?;
        attr.is_global = 1;
    }
    Ok(attr)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_ah(pd: &Pd, attr: *const AhAttr) -> *mut Ah {
    let address = create(|_| {
        let handle = call(Call::CreateAh, [pd.handle.into(), input(attr)])? as u32;
        // SAFETY: the supervisor has just read it.
        let (attr, vector) = (unsafe { *attr }, Cell::new([0; _]));
        Ok(Address {
            base: Ah { context: pd.context, pd, handle, _behind: Default::default() },
            handle,
            attr,
            vector,
        })
    });
    address.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_destroy_ah(ah: *mut Ah) -> i32 {
    // SAFETY: by the verbs contract it came from `ibv_create_ah`.
    unsafe { destroy(Call::DestroyAh, (*ah).handle, ah) }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_init_ah_from_wc(
    context: &Context,
    port: u8,
    wc: &Wc,
    header: Option<&RoutingHeader>,
    out: &mut AhAttr,
) -> i32 {
    zero_or_minus_one(address_of_sender(context, port, wc, header).map(|attr| *out = attr))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_ah_from_wc(
    pd: &Pd,
    wc: &Wc,
    header: Option<&RoutingHeader>,
    port: u8,
) -> *mut Ah {
    let attr = address_of_sender(pd.context(), port, wc, header);
    or_null(attr.map(|attr| ibv_create_ah(pd, &attr)))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_resolve_eth_l2_from_gid(
    context: &Context,
    attr: *const AhAttr,
    mac: *mut [u8; 6],
    vlan: Option<&mut u16>,
) -> i32 {
    const NO_VLAN: u16 = 0xffff;
    if let Err(errno) = call(Call::ResolveMac, [context.handle(), input(attr), output(mac)]) {
        return -errno;
    }
    if let Some(vlan) = vlan {
        *vlan = NO_VLAN;
    }
    0
}
