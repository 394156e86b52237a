//! Between the kernel's structs and the model's types.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rdmasim_model::cm::{Event, Params, Path, Route};
use rdmasim_model::{QpAttr, QpAttrMask, Qpn, Topology, limits};
use zerocopy::IntoBytes;

use super::abi;
use crate::abi::wire::{KernelPath, KernelQpAttr};
use crate::net::{Address, Family};
use crate::nic::denial::{Answer, invalid};

/// Nothing for `AF_UNSPEC`.
pub fn optional_address(bytes: abi::SockAddr) -> Answer<Option<SocketAddr>> {
    let [f0, f1, p0, p1, a, b, c, d, long @ .., _, _, _, _] = bytes;
    let ip: IpAddr = match u16::from_ne_bytes([f0, f1]).into() {
        libc::AF_UNSPEC => return Ok(None),
        libc::AF_INET => [a, b, c, d].into(),
        libc::AF_INET6 => long.into(),
        family => return Err(invalid(format!("address family {family} is not of IP"))),
    };
    Ok(Some((ip, u16::from_be_bytes([p0, p1])).into()))
}

pub fn address(bytes: abi::SockAddr) -> Answer<SocketAddr> {
    optional_address(bytes)?.ok_or_else(|| invalid("the address has no family"))
}

fn sockaddr(address: Option<SocketAddr>) -> abi::SockAddr {
    let family = |address: SocketAddr| if address.is_ipv4() { Family::Inet } else { Family::Inet6 };
    padded(&address.map(|address| Address::Ip(address).encode(family(address))).unwrap_or_default())
}

fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut field = [0; N];
    field[..bytes.len()].copy_from_slice(bytes);
    field
}

impl From<abi::ConnectionParams> for Params {
    fn from(params: abi::ConnectionParams) -> Self {
        Self {
            private_data: params.private_data[..params.length.into()].to_vec(),
            qpn: Qpn(params.qpn & 0xff_ffff),
            // The kernel takes one only from an id with an AF_IB address.
            qkey: 0,
            srq: params.srq != 0,
            responder_resources: params.responder_resources,
            initiator_depth: params.initiator_depth,
            flow_control: params.flow_control & 1 != 0,
            retry_count: params.retry_count,
            rnr_retry_count: params.rnr_retry_count,
        }
    }
}

impl From<&Event> for abi::Event {
    fn from(event: &Event) -> Self {
        let Params { qpn: Qpn(qpn), qkey, .. } = event.params;
        let private_data = padded(&event.params.private_data);
        let length = event.params.private_data.len() as u8;
        let params = match event.datagram {
            Some(address) => {
                let (address, _reserved) = (address.into(), [0; 7]);
                padded(
                    abi::DatagramParams { qpn, qkey, address, private_data, length, _reserved }
                        .as_bytes(),
                )
            }
            None => padded(
                abi::ConnectionParams {
                    qpn,
                    qkey: 0,
                    private_data,
                    length,
                    srq: event.params.srq.into(),
                    responder_resources: event.params.responder_resources,
                    initiator_depth: event.params.initiator_depth,
                    flow_control: event.params.flow_control.into(),
                    retry_count: event.params.retry_count,
                    rnr_retry_count: event.params.rnr_retry_count,
                    valid: 0,
                }
                .as_bytes(),
            ),
        };
        let &Event { context, status, .. } = event;
        Self {
            context,
            id: event.id.number,
            kind: event.kind as u32,
            status,
            params,
            _rest: [0; 3],
        }
    }
}

pub fn route(route: &Route, topology: &Topology) -> abi::Route {
    let ends = KernelPath {
        dgid: route.dgid.0,
        sgid: route.sgid.0,
        pkey: limits::DEFAULT_PKEY.to_be(),
        ..KernelPath::default()
    };
    // A bound id's peer has its family, though no address yet.
    let nobody = route.local.map(|local| match local {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    });
    let nic = route.port.and_then(|port| topology.nic(port.nic));
    abi::Route {
        node_guid: nic.map(|nic| nic.guid()).unwrap_or_default(),
        paths: [route.path.map_or(ends, |path| path_record(&path, ends)), KernelPath::default()],
        source: sockaddr(route.local),
        target: sockaddr(route.remote.or(nobody)),
        path_count: route.path.is_some().into(),
        port: route.port.map_or(0, |port| port.number),
        _reserved: [0; 3],
    }
}

fn path_record(path: &Path, ends: KernelPath) -> KernelPath {
    const EXACTLY: u8 = 2;
    KernelPath {
        dlid: path.dlid.to_be(),
        slid: path.slid.to_be(),
        reversible: 1,
        mtu: path.mtu as u32,
        hop_limit: path.hop_limit,
        traffic_class: path.traffic_class,
        numb_path: 1,
        mtu_selector: EXACTLY,
        rate_selector: EXACTLY,
        packet_life_time_selector: EXACTLY,
        packet_life_time: path.packet_lifetime,
        ..ends
    }
}

impl From<(QpAttr, QpAttrMask)> for KernelQpAttr {
    fn from((attr, mask): (QpAttr, QpAttrMask)) -> Self {
        Self {
            qp_attr_mask: mask.bits(),
            qp_state: attr.qp_state,
            path_mtu: attr.path_mtu,
            qkey: attr.qkey,
            rq_psn: attr.rq_psn.raw(),
            sq_psn: attr.sq_psn.raw(),
            dest_qp_num: attr.dest_qp_num.0,
            qp_access_flags: attr.qp_access_flags.bits(),
            ah_attr: attr.ah_attr.into(),
            pkey_index: attr.pkey_index,
            max_rd_atomic: attr.max_rd_atomic,
            max_dest_rd_atomic: attr.max_dest_rd_atomic,
            min_rnr_timer: attr.min_rnr_timer,
            port_num: attr.port_num,
            timeout: attr.timeout,
            retry_cnt: attr.retry_cnt,
            rnr_retry: attr.rnr_retry,
            ..Self::default()
        }
    }
}
