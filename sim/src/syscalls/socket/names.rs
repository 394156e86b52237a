//! The calls that give a socket an address or a peer, and that ask for them.

use std::net::SocketAddr;

use rustix::io::Errno;

use super::{OnPair, OpenSocket, interface, wait, wait_or_give, with_socket, write_sized};
use crate::kernel::{DONE, Served, failed};
use crate::net::{Address, Phase, Protocol, UnixName};
use crate::syscalls::Context;
use crate::syscalls::files::sockets;

pub fn bind(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, OpenSocket { id, .. }| {
        let family = cx.net[id].family;
        match Address::read(cx.memory(), address, length, family)?.unwrap_or(family.any_address()) {
            Address::Ip(address) => cx.net.bind_ip(id, address, cx.kernel.now())?,
            Address::Netlink(0) => interface::bind_netlink(cx, id),
            Address::Netlink(port) => cx.net.bind_netlink(id, port)?,
            // Linux looks at the path before it looks at the socket.
            Address::Unix(text) if is_path(&text) && cx.net[id].local.is_some() => {
                let is_free = sockets::find(cx, &text) == Err(Errno::NOENT);
                return Err(if is_free { Errno::INVAL } else { Errno::ADDRINUSE }.into());
            }
            Address::Unix(text) => {
                let file = is_path(&text).then(|| sockets::create(cx, &text)).transpose()?;
                cx.net.bind_unix(id, UnixName { text, file })?
            }
        }
        DONE
    })
}

fn is_path(name: &[u8]) -> bool {
    name.first().is_some_and(|&first| first != 0)
}

/// The name that `connect` or `sendto` was given, with the file that it leads to.
pub(super) fn look_up(
    cx: &mut Context<'_, '_>,
    address: Option<Address>,
) -> Result<Option<UnixName>, Errno> {
    match address {
        Some(Address::Unix(text)) if text.is_empty() => Err(Errno::INVAL),
        Some(Address::Unix(text)) => {
            let file = is_path(&text).then(|| sockets::find(cx, &text)).transpose()?;
            Ok(Some(UnixName { text, file }))
        }
        _ => Ok(None),
    }
}

pub fn connect(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, open @ OpenSocket { id, .. }| {
        let destination = Address::read(cx.memory(), address, length, cx.net[id].family)?;
        match (cx.net[id].protocol(), destination.as_ref().and_then(Address::ip)) {
            (Protocol::Tcp, Some(destination)) => return connect_tcp(cx, open, destination),
            (Protocol::Tcp, None) => cx.net.disconnect_tcp(cx.kernel, id),
            (Protocol::Udp, destination) => cx.net.connect_udp(id, destination)?,
            (Protocol::Netlink(_), _) => interface::bind_netlink(cx, id),
            (Protocol::Unix, _) => {
                let name = look_up(cx, destination)?;
                match cx.net.connect_unix(cx.kernel, id, name.as_ref(), cx.process().pid) {
                    Err(Errno::AGAIN) => {
                        let what = "for room in a listener's backlog".into();
                        return wait(cx, open, libc::SO_SNDTIMEO, what);
                    }
                    result => result?,
                }
            }
        }
        DONE
    })
}

fn connect_tcp(cx: &mut Context<'_, '_>, open: OpenSocket<'_>, destination: SocketAddr) -> Served {
    // Another thread has shut the socket, and so ended the attempt.
    if cx.call.waited && cx.net[open.id].phase == Phase::Closed && cx.net[open.id].remote.is_none()
    {
        return Err(cx
            .net
            .take_error(cx.kernel, open.id)
            .err()
            .unwrap_or(Errno::CONNABORTED)
            .into());
    }
    let unfinished = match cx.net.connect_tcp(cx.kernel, open.id, destination) {
        Err(Errno::INPROGRESS) if !open.may_wait() => return Err(Errno::INPROGRESS.into()),
        Err(Errno::ALREADY) if !cx.call.waited => Errno::ALREADY,
        Err(Errno::INPROGRESS | Errno::ALREADY) => Errno::INPROGRESS,
        result => return result.map_or_else(|errno| Err(errno.into()), |()| DONE),
    };
    let what = format!("to connect to {destination}");
    wait_or_give(cx, open, libc::SO_SNDTIMEO, what, failed(unfinished))
}

pub fn getsockname(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, open| {
        let socket = &cx.net[open.id];
        let local = socket.local.clone().unwrap_or(socket.family.any_address());
        write_sized(cx.memory(), address, length, &local.encode(socket.family))?;
        DONE
    })
}

pub fn getpeername(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, open| {
        let remote = cx.net.peer_address(open.id).ok_or(Errno::NOTCONN)?;
        write_sized(cx.memory(), address, length, &remote.encode(cx.net[open.id].family))?;
        DONE
    })
}
