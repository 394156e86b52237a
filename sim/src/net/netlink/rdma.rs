//! `NETLINK_RDMA`: the devices and ports that `rdma dev` and `rdma link` list.

use rdmasim_model::{LinkLayer, Nic};
use rustix::io::Errno;
use zerocopy::FromBytes;

use super::message::{NetlinkBody, attribute};
use super::{Answer, Tables};
use crate::abi::Identity;
use crate::net::interfaces::{Attachment, Interface};

/// A message's kind is its client, `RDMA_NL_NLDEV`, and then one of that client's commands.
const DEVICE_CLIENT: u16 = 5 << 10;
const GET_DEVICE: u16 = DEVICE_CLIENT + 1;
const GET_PORT: u16 = DEVICE_CLIENT + 5;
const GET_SYSTEM: u16 = DEVICE_CLIENT + 6;

// `RDMA_NLDEV_ATTR_` values.
const DEVICE_INDEX: u16 = 1;
const DEVICE_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const FIRMWARE: u16 = 5;
const NODE_GUID: u16 = 6;
const IMAGE_GUID: u16 = 7;
const SUBNET_PREFIX: u16 = 8;
const LID: u16 = 9;
const MANAGER_LID: u16 = 10;
const LID_MASK_COUNT: u16 = 11;
const PORT_STATE: u16 = 12;
const PHYSICAL_STATE: u16 = 13;
const NODE_TYPE: u16 = 14;
const INTERFACE_INDEX: u16 = 50;
const INTERFACE_NAME: u16 = 51;
const SHARED_NAMESPACES: u16 = 66;
const PROTOCOL: u16 = 67;
const COPIES_ON_FORK: u16 = 93;

/// Libraries read sysfs when another command is refused, as they must on an older kernel.
pub fn answer(
    tables: Tables<'_>,
    kind: u16,
    is_dump: bool,
    request: &[u8],
) -> Result<Answer, Errno> {
    let number = |name| attribute(request, 0, name).and_then(|it| u32::read_from_bytes(it).ok());
    let [device_index, port_index] =
        [DEVICE_INDEX, PORT_INDEX].map(|name| number(name).map(|it| it as usize));
    let mut devices = tables.nics.iter().enumerate();
    let wanted =
        devices.clone().find(|&(index, _)| Some(index) == device_index).ok_or(Errno::INVAL);
    let entries: Vec<NetlinkBody> = match kind {
        GET_DEVICE if is_dump => devices.by_ref().map(device).collect(),
        GET_DEVICE => vec![device(wanted?)],
        GET_PORT => {
            let wanted = wanted?;
            let attached = tables.interfaces.iter().filter_map(|it| Some((it, it.attachment?)));
            let is_wanted = |it: &Attachment| {
                it.nic == wanted.0 && (is_dump || Some(it.port_number) == port_index)
            };
            attached
                .filter(|(_, it)| is_wanted(it))
                .map(|(interface, it)| port(wanted, interface, it))
                .collect()
        }
        GET_SYSTEM => {
            vec![NetlinkBody::new(&[]).with(SHARED_NAMESPACES, &1u8).with(COPIES_ON_FORK, &1u8)]
        }
        _ => return Err(Errno::OPNOTSUPP),
    };
    if entries.is_empty() && !is_dump {
        return Err(Errno::INVAL);
    }
    Ok((kind, entries.into_iter().map(|body| body.0).collect()))
}

fn named((index, nic): (usize, &Nic)) -> NetlinkBody {
    NetlinkBody::new(&[]).with(DEVICE_INDEX, &(index as u32)).with_text(DEVICE_NAME, &nic.name)
}

fn device(it @ (_, nic): (usize, &Nic)) -> NetlinkBody {
    const CHANNEL_ADAPTER: u8 = 1;
    let guid = u64::from_be_bytes(nic.guid());
    let is_roce = nic.ports.iter().all(|port| port.link_layer == LinkLayer::Ethernet);
    named(it)
        .with(PORT_INDEX, &(nic.ports.len() as u32))
        .with_text(FIRMWARE, Identity::of(nic.model).firmware)
        .with(NODE_GUID, &guid)
        .with(IMAGE_GUID, &guid)
        .with(NODE_TYPE, &CHANNEL_ADAPTER)
        .with_text(PROTOCOL, if is_roce { "roce" } else { "ib" })
}

fn port(
    device: (usize, &Nic),
    interface: &Interface,
    Attachment { port, port_number, .. }: Attachment,
) -> NetlinkBody {
    // ACTIVE and LINK_UP, or DOWN and DISABLED.
    let [state, physical_state]: [u8; 2] = if port.is_active { [4, 5] } else { [1, 3] };
    let body = named(device)
        .with(PORT_INDEX, &(port_number as u32))
        .with(PORT_STATE, &state)
        .with(PHYSICAL_STATE, &physical_state);
    match port.link_layer {
        LinkLayer::Ethernet => {
            body.with(INTERFACE_INDEX, &interface.index).with_text(INTERFACE_NAME, &interface.name)
        }
        LinkLayer::InfiniBand => body
            .with(
                SUBNET_PREFIX,
                &((u128::from_be_bytes(port.gid(0).unwrap_or_default().0) >> 64) as u64),
            )
            .with(LID, &u32::from(port.lid))
            .with(MANAGER_LID, &1u32)
            .with(LID_MASK_COUNT, &0u8),
    }
}
