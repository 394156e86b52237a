//! Asking about network interfaces, by ioctl on any socket or through netlink.

use std::net::Ipv4Addr;

use rustix::io::Errno;
use zerocopy::IntoBytes;

use crate::abi::Identity;
use crate::kernel::{DONE, Served, unsupported};
use crate::net::{
    Address, Family, Interface, MEGABITS_PER_SECOND, QUEUE_LENGTH, SocketId, netlink, pci_address,
};
use crate::sys::GuestMemory;
use crate::syscalls::Context;

/// `struct ifreq` is a name and then a value.
const NAME_LENGTH: usize = 16;
const REQUEST_LENGTH: usize = 40;

/// Gives a netlink socket its process's id, or another if that is taken.
pub fn bind_netlink(cx: &mut Context<'_, '_>, id: SocketId) {
    let mut ports =
        [cx.kernel.process(cx.call.process).pid].into_iter().chain((i32::MIN..-4096).rev());
    while cx.net[id].local.is_none()
        && let Some(port) = ports.next()
    {
        let _ = cx.net.bind_netlink(id, port as u32);
    }
}

pub fn ask_netlink(
    cx: &mut Context<'_, '_>,
    id: SocketId,
    protocol: i32,
    request: &[u8],
) -> Result<(), Errno> {
    bind_netlink(cx, id);
    let Some(Address::Netlink(port)) = cx.net[id].local else { return Err(Errno::INVAL) };
    let answers = netlink::answer(cx.files.netlink_tables(cx.call.host, protocol), port, request);
    cx.net.answer_netlink(cx.kernel, id, answers);
    Ok(())
}

pub fn is_about_interfaces(request: u64) -> bool {
    (libc::SIOCADDRT..=0x89ff).contains(&request)
}

fn socket_address(ip: Ipv4Addr) -> Vec<u8> {
    Address::Ip((ip, 0).into()).encode(Family::Inet)
}

fn padded(bytes: impl Into<Vec<u8>>, length: usize) -> Vec<u8> {
    let mut bytes = bytes.into();
    bytes.resize(length, 0);
    bytes
}

pub fn ioctl(cx: &mut Context<'_, '_>, request: u64, argument: u64) -> Served {
    let memory = cx.memory();
    let interfaces = cx.files.interfaces(cx.call.host);
    if request == libc::SIOCGIFCONF {
        return list(memory, argument, interfaces);
    }
    let value_at = argument.wrapping_add(NAME_LENGTH as u64);
    if request == libc::SIOCGIFNAME {
        let index: u32 = memory.read(value_at)?;
        let interface = interfaces.iter().find(|it| it.index == index).ok_or(Errno::NODEV)?;
        memory.write_bytes(argument, &padded(&*interface.name, NAME_LENGTH))?;
        return DONE;
    }
    let name: [u8; NAME_LENGTH] = memory.read(argument)?;
    let named = interfaces.iter().find(|it| it.is_called(&name)).ok_or(Errno::NODEV);
    let number = |value: u32| value.to_ne_bytes().to_vec();
    let value = match request {
        libc::SIOCGIFINDEX => number(named?.index),
        libc::SIOCGIFFLAGS => (named?.flags() as u16).to_ne_bytes().to_vec(),
        libc::SIOCGIFMTU => number(named?.mtu()),
        libc::SIOCGIFMETRIC => named.map(|_| number(0))?,
        libc::SIOCGIFTXQLEN => named.map(|_| number(QUEUE_LENGTH))?,
        libc::SIOCGIFMAP => named.map(|_| vec![0; REQUEST_LENGTH - NAME_LENGTH])?,
        libc::SIOCGIFADDR | libc::SIOCGIFDSTADDR => socket_address(named?.address),
        libc::SIOCGIFNETMASK => socket_address(named?.netmask()),
        libc::SIOCGIFBRDADDR => socket_address(named?.broadcast().unwrap_or(Ipv4Addr::UNSPECIFIED)),
        libc::SIOCGIFHWADDR => {
            padded([named?.hardware_type().as_bytes(), &named?.hardware_address()].concat(), 16)
        }
        libc::SIOCETHTOOL => return ethtool(memory, memory.read(value_at)?, named?),
        _ => return unsupported(format!("the network interface ioctl {request:#x}")),
    };
    memory.write_bytes(value_at, &value)?;
    DONE
}

fn list(memory: GuestMemory, argument: u64, interfaces: &[Interface]) -> Served {
    let [room, buffer]: [u64; 2] = memory.read(argument)?;
    let most =
        if buffer == 0 { usize::MAX } else { (room as i32).max(0) as usize / REQUEST_LENGTH };
    let entry = |it: &Interface| {
        padded(
            [padded(&*it.name, NAME_LENGTH), socket_address(it.address)].concat(),
            REQUEST_LENGTH,
        )
    };
    let entries: Vec<u8> = interfaces.iter().take(most).flat_map(entry).collect();
    memory.write_if_wanted(buffer, &entries[..])?;
    memory.write(argument, &(entries.len() as u32))?;
    DONE
}

/// Drivers differ in the commands that they know, so programs expect EOPNOTSUPP for any.
fn ethtool(memory: GuestMemory, argument: u64, interface: &Interface) -> Served {
    const GET_SETTINGS: u32 = 0x1;
    const GET_DRIVER: u32 = 0x3;
    const GET_LINK: u32 = 0xa;
    const GET_LINK_SETTINGS: u32 = 0x4c;
    const FULL_DUPLEX: u8 = 1;
    const MASK_WORDS: i8 = 3;
    let attachment = interface.attachment.ok_or(Errno::OPNOTSUPP)?;
    let speed = MEGABITS_PER_SECOND.to_le_bytes();
    // What follows the command's number in its structure.
    let answer = match memory.read::<u32>(argument)? {
        GET_LINK => 1u32.to_ne_bytes().to_vec(),
        GET_DRIVER => {
            let Identity { driver, firmware, .. } = Identity::of(attachment.model);
            let texts = [driver, "", firmware, &pci_address(attachment.nic)];
            padded(texts.map(|text| padded(text, 32)).concat(), 192)
        }
        GET_SETTINGS => {
            padded([&[0; 8], &speed[..2], &[FULL_DUPLEX], &[0; 13], &speed[2..]].concat(), 40)
        }
        // The caller first learns, as a negative number, how long the masks are.
        GET_LINK_SETTINGS => match memory.read::<i8>(argument.wrapping_add(15))? {
            MASK_WORDS => padded(
                [&speed[..], &[FULL_DUPLEX], &[0; 6], MASK_WORDS.as_bytes()].concat(),
                44 + 12 * MASK_WORDS as usize,
            ),
            _ => padded([&[0; 11], (-MASK_WORDS).as_bytes()].concat(), 44),
        },
        _ => return Err(Errno::OPNOTSUPP.into()),
    };
    memory.write_bytes(argument.wrapping_add(4), &answer)?;
    DONE
}
