//! The calls that make, connect and name sockets.

pub mod batch;
pub mod interface;
pub mod options;
pub mod transfer;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::io::let_kernel_change;
use super::{Context, returned, time};
use crate::kernel::{DONE, Kind, OpenFile, Outcome, Served, Target, Wait, failed, unsupported};
use crate::net::{Address, Family, Phase, Socket, SocketId, Style};
use crate::sys::GuestMemory;

/// A socket as one call uses it.
#[derive(Clone, Copy)]
pub struct OpenSocket<'a> {
    pub file: &'a OpenFile,
    pub id: SocketId,
    /// The call's `MSG_` flags.
    pub flags: i32,
}

pub fn socket(cx: &mut Context<'_, '_>, family: i32, flags: i32, protocol: i32) -> Served {
    let family = Family::from_raw(family).ok_or(Errno::AFNOSUPPORT)?;
    let style = match (flags & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC), protocol) {
        (libc::SOCK_RAW | libc::SOCK_DGRAM, libc::NETLINK_ROUTE) if family == Family::Netlink => {
            Style::Datagram
        }
        _ if family == Family::Netlink => return Err(Errno::PROTONOSUPPORT.into()),
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Style::Stream,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Style::Datagram,
        (libc::SOCK_STREAM | libc::SOCK_DGRAM, _) => return Err(Errno::PROTONOSUPPORT.into()),
        (other, _) => return unsupported(format!("a socket of type {other}")),
    };
    let id = cx.net.add(cx.call.host, Socket::new(family, style));
    returned(give_descriptor(cx, id, flags)?)
}

fn give_descriptor(cx: &mut Context<'_, '_>, id: SocketId, flags: i32) -> Result<i32, Errno> {
    let opened = cx.kernel.open_simulated(cx.call, Kind::Socket(id.number), flags);
    let (descriptor, fd) = opened.inspect_err(|_| cx.net.close_socket(cx.kernel, id))?;
    cx.net.attach(cx.kernel, id, descriptor);
    Ok(fd)
}

/// What a call does with an end of a socket pair, which is real.
#[derive(Clone, Copy, PartialEq)]
enum OnPair {
    /// It must not be aimed at anything on the real machine.
    Refuse,
    LeaveToKernel,
}

/// Runs `serve` if `fd` is a simulated socket.
fn with_socket(
    cx: &mut Context<'_, '_>,
    fd: i32,
    on_pair: OnPair,
    serve: impl FnOnce(&mut Context<'_, '_>, &OpenFile, SocketId) -> Served,
) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Simulated(_, Kind::Socket(number)) => serve(cx, &file, cx.socket_id(number)),
        Target::Real(FileType::Socket) if on_pair == OnPair::Refuse => Err(Errno::INVAL.into()),
        Target::Real(_) => let_kernel_change(cx),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn bind(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, _, id| {
        let family = cx.net[id].family;
        match Address::read(cx.memory(), address, length, family)? {
            Some(Address::Netlink(0)) => interface::bind_netlink(cx, id),
            address => cx.net.bind(id, address.unwrap_or(family.any_address()))?,
        }
        DONE
    })
}

pub fn listen(cx: &mut Context<'_, '_>, fd: i32) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, _, id| {
        cx.net.listen(cx.kernel, id)?;
        DONE
    })
}

pub fn shutdown(cx: &mut Context<'_, '_>, fd: i32, how: i32) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, _, id| {
        cx.net.shut_down(cx.kernel, id, how != libc::SHUT_WR, how != libc::SHUT_RD)?;
        DONE
    })
}

pub fn getsockname(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, _, id| {
        let Socket { family, local, .. } = &cx.net[id];
        let local = local.clone().unwrap_or(family.any_address());
        write_sized(cx.memory(), address, length, &local.encode(*family))?;
        DONE
    })
}

pub fn getpeername(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, _, id| {
        let socket = &cx.net[id];
        let is_connected =
            socket.style == Style::Datagram || matches!(socket.phase, Phase::Connected(_));
        let remote = socket.remote.as_ref().filter(|_| is_connected).ok_or(Errno::NOTCONN)?;
        write_sized(cx.memory(), address, length, &remote.encode(socket.family))?;
        DONE
    })
}

/// Writes as much of `value` as the length at `length` allows, and its whole length there.
fn write_sized(memory: GuestMemory, address: u64, length: u64, value: &[u8]) -> Result<(), Errno> {
    let room = memory.read::<u32>(length)? as usize;
    memory.write_bytes(address, &value[..room.min(value.len())])?;
    memory.write(length, &(value.len() as u32))
}

/// Blocks as far as the descriptor, the call's flags and the socket's `timeout_option` allow.
fn wait(
    cx: &Context<'_, '_>,
    OpenSocket { file, id, flags }: OpenSocket<'_>,
    timeout_option: i32,
    what: String,
) -> Served {
    let result = if cx.call.moved > 0 { cx.call.moved as i64 } else { failed(Errno::AGAIN) };
    if flags & libc::MSG_DONTWAIT != 0 || file.is_nonblocking() {
        return Ok(Outcome::Idle(result));
    }
    let deadline = time::deadline(cx, options::timeout(&cx.net[id], timeout_option));
    Wait::for_change(what).until(deadline, cx.kernel.now(), result)
}

/// The socket's error, which is reported only once.
fn take_error(cx: &mut Context<'_, '_>, file: &OpenFile, id: SocketId) -> Result<(), Errno> {
    let Some(error) = cx.net.take_error(id) else { return Ok(()) };
    // This clears POLLERR.
    let _ = rustix::net::sockopt::socket_error(&file.fd);
    Err(error)
}

fn name(address: Option<&Address>) -> String {
    address.map_or("no address".into(), Address::to_string)
}

pub fn accept(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    accept4(cx, fd, address, length, 0)
}

pub fn accept4(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64, flags: i32) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, file, id| {
        if cx.net[id].phase != Phase::Listening {
            return Err(Errno::INVAL.into());
        }
        let Some(accepted) = cx.net.accept(cx.kernel, id) else {
            let what = format!("to accept a connection on {}", name(cx.net[id].local.as_ref()));
            cx.kernel.note_look(cx.call.thread, true);
            return wait(cx, OpenSocket { file, id, flags: 0 }, libc::SO_RCVTIMEO, what);
        };
        let fd = give_descriptor(cx, accepted, flags)?;
        let socket = &cx.net[accepted];
        let peer =
            socket.remote.as_ref().map(|remote| remote.encode(socket.family)).unwrap_or_default();
        if address != 0 {
            write_sized(cx.memory(), address, length, &peer)?;
        }
        returned(fd)
    })
}

pub fn connect(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, file, id| {
        let destination = Address::read(cx.memory(), address, length, cx.net[id].family)?;
        connect_to(cx, file, id, destination)
    })
}

fn connect_to(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    id: SocketId,
    destination: Option<Address>,
) -> Served {
    let Socket { style, phase, .. } = cx.net[id];
    match (destination, phase) {
        (None, _) if style == Style::Datagram => cx.net.stop_aiming_datagrams(id),
        (None, _) => return unsupported("connect to AF_UNSPEC on a stream socket"),
        (Some(destination), _) if style == Style::Datagram => {
            cx.net.aim_datagrams(id, destination)?
        }
        (Some(_), Phase::Connected(_)) if cx.call.waited => {}
        (Some(_), Phase::Connected(_) | Phase::Listening) => return Err(Errno::ISCONN.into()),
        (Some(_), Phase::Connecting) if file.is_nonblocking() => {
            return Ok(Outcome::Idle(failed(Errno::ALREADY)));
        }
        (Some(destination), Phase::Connecting) => {
            return Wait::for_change(format!("to connect to {destination}")).forever();
        }
        (Some(_), Phase::Broken) if cx.net[id].error.is_some() => take_error(cx, file, id)?,
        (Some(destination), Phase::Fresh | Phase::Broken) => {
            if phase == Phase::Broken {
                reopen(cx, file, id)?;
            }
            cx.net.start_connecting(cx.kernel, id, destination.clone())?;
            match cx.net[id].phase {
                Phase::Connecting if file.is_nonblocking() => return Err(Errno::INPROGRESS.into()),
                Phase::Connecting => {
                    return Wait::for_change(format!("to connect to {destination}")).forever();
                }
                _ => {}
            }
        }
    }
    DONE
}

/// Linux lets a program retry a refused socket. Its descriptor has hung up for good, so it gets another.
fn reopen(cx: &mut Context<'_, '_>, file: &OpenFile, id: SocketId) -> Result<(), Errno> {
    let flags = libc::O_CLOEXEC | if file.is_nonblocking() { libc::O_NONBLOCK } else { 0 };
    let descriptor =
        cx.kernel.replace_simulated(cx.call, file.number, Kind::Socket(id.number), flags)?;
    cx.net.reopen(id, descriptor);
    Ok(())
}
