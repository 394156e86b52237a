//! The calls that make, connect and name sockets.

pub mod batch;
pub mod interface;
mod options;
mod transfer;

use rustix::fs::FileType;
use rustix::io::Errno;
use syscalls::Sysno;

pub use options::ioctl;
pub use transfer::{read, receive, send, write};

use super::io::let_kernel_change;
use super::{returned, time};
use crate::supervisor::net::{Address, Family, Phase, Socket, SocketId, Style};
use crate::supervisor::os::call::{Call, DONE, Outcome, Served, Wait, failed, unsupported};
use crate::supervisor::os::descriptors::{Kind, OpenFile, Target};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::sys::GuestMemory;

/// A socket as one call uses it.
#[derive(Clone, Copy)]
pub struct OpenSocket<'a> {
    pub file: &'a OpenFile,
    pub id: SocketId,
    /// The call's `MSG_` flags.
    pub flags: i32,
}

pub fn open(m: &mut Machine<'_>, call: &Call) -> Served {
    let flags = call.int(1);
    let family = Family::from_raw(call.int(0)).ok_or(Errno::AFNOSUPPORT)?;
    let style = match (flags & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC), call.int(2)) {
        (libc::SOCK_RAW | libc::SOCK_DGRAM, libc::NETLINK_ROUTE) if family == Family::Netlink => {
            Style::Datagram
        }
        _ if family == Family::Netlink => return Err(Errno::PROTONOSUPPORT.into()),
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Style::Stream,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Style::Datagram,
        (libc::SOCK_STREAM | libc::SOCK_DGRAM, _) => return Err(Errno::PROTONOSUPPORT.into()),
        (other, _) => return unsupported(format!("a socket of type {other}")),
    };
    let id = m.network.add(call.host, Socket::new(family, style));
    returned(give_descriptor(m, call, id, flags)?)
}

fn give_descriptor(
    m: &mut Machine<'_>,
    call: &Call,
    id: SocketId,
    flags: i32,
) -> Result<i32, Errno> {
    let (descriptor, fd) =
        m.open_simulated(call, Kind::Socket(id), flags).inspect_err(|_| m.close_socket(id))?;
    m.network[id].descriptor = Some(descriptor);
    m.refresh_readiness(id);
    Ok(fd)
}

pub fn control(m: &mut Machine<'_>, call: &Call, number: Sysno) -> Served {
    let file = m.file(call, call.int(0))?;
    let id = match (file.target, number) {
        (Target::Simulated(_, Kind::Socket(id)), _) => id,
        // A socket pair must not be aimed at anything on the real machine.
        (
            Target::Real(FileType::Socket),
            Sysno::bind | Sysno::connect | Sysno::listen | Sysno::accept | Sysno::accept4,
        ) => {
            return Err(Errno::INVAL.into());
        }
        // The kernel would give away a real process id.
        (Target::Real(FileType::Socket), Sysno::getsockopt)
            if (call.int(1), call.int(2)) == (libc::SOL_SOCKET, libc::SO_PEERCRED) =>
        {
            return unsupported("SO_PEERCRED");
        }
        (Target::Real(_), _) => return let_kernel_change(m, call),
        _ => return Err(Errno::NOTSOCK.into()),
    };
    let [_, address, length, ..] = call.args;
    let socket = &m.network[id];
    let family = socket.family;
    match number {
        Sysno::bind => match Address::read(call.memory, address, length, family)? {
            Some(Address::Netlink(0)) => interface::bind_netlink(m, call, id),
            address => m.network.bind(id, address.unwrap_or(family.any_address()))?,
        },
        Sysno::listen => listen(m, id)?,
        Sysno::connect => return connect(m, call, &file, id),
        Sysno::accept => return accept(m, call, &file, id, 0),
        Sysno::accept4 => return accept(m, call, &file, id, call.int(3)),
        Sysno::shutdown => {
            m.shut_down(id, call.int(1) != libc::SHUT_WR, call.int(1) != libc::SHUT_RD)?
        }
        Sysno::getsockname => {
            let local = socket.local.clone().unwrap_or(family.any_address());
            write_sized(call.memory, address, length, &local.encode(family))?;
        }
        Sysno::getpeername => {
            let is_connected =
                socket.style == Style::Datagram || matches!(socket.phase, Phase::Connected(_));
            let remote = socket.remote.as_ref().filter(|_| is_connected).ok_or(Errno::NOTCONN)?;
            write_sized(call.memory, address, length, &remote.encode(family))?;
        }
        Sysno::getsockopt => return options::get(m, call, &file, id),
        _ => return options::set(m, call, id),
    }
    DONE
}

/// Writes as much of `value` as the length at `length` allows, and its whole length there.
fn write_sized(memory: GuestMemory, address: u64, length: u64, value: &[u8]) -> Result<(), Errno> {
    let room = memory.read::<u32>(length)? as usize;
    memory.write_bytes(address, &value[..room.min(value.len())])?;
    memory.write(length, &(value.len() as u32))
}

/// Blocks as far as the descriptor, the call's flags and the socket's `timeout_option` allow.
fn wait(
    m: &Machine<'_>,
    call: &Call,
    OpenSocket { file, id, flags }: OpenSocket<'_>,
    timeout_option: i32,
    what: String,
) -> Served {
    let result = if call.moved > 0 { call.moved as i64 } else { failed(Errno::AGAIN) };
    if flags & libc::MSG_DONTWAIT != 0 || file.is_nonblocking() {
        return Ok(Outcome::Idle(result));
    }
    let deadline = time::deadline(call, options::timeout(&m.network[id], timeout_option));
    Wait::for_change(what).until(deadline, m.now, result)
}

/// The socket's error, which is reported only once.
fn take_error(m: &mut Machine<'_>, file: &OpenFile, id: SocketId) -> Result<(), Errno> {
    let Some(error) = m.network[id].error.take() else { return Ok(()) };
    // This clears POLLERR.
    let _ = rustix::net::sockopt::socket_error(&file.fd);
    Err(error)
}

fn name(address: Option<&Address>) -> String {
    address.map_or("no address".into(), Address::to_string)
}

fn listen(m: &mut Machine<'_>, id: SocketId) -> Result<(), Errno> {
    match (m.network[id].style, m.network[id].phase) {
        (Style::Datagram, _) => return Err(Errno::OPNOTSUPP),
        (_, Phase::Fresh | Phase::Listening) => m.network.bind_if_unbound(id)?,
        _ => return Err(Errno::INVAL),
    }
    m.network[id].phase = Phase::Listening;
    m.refresh_readiness(id);
    Ok(())
}

fn accept(m: &mut Machine<'_>, call: &Call, file: &OpenFile, id: SocketId, flags: i32) -> Served {
    let listener = &mut m.network[id];
    if listener.phase != Phase::Listening {
        return Err(Errno::INVAL.into());
    }
    let Some(accepted) = listener.backlog.pop_front() else {
        let what = format!("to accept a connection on {}", name(listener.local.as_ref()));
        m.note_look(call.thread, true);
        return wait(m, call, OpenSocket { file, id, flags: 0 }, libc::SO_RCVTIMEO, what);
    };
    m.refresh_readiness(id);
    let fd = give_descriptor(m, call, accepted, flags)?;
    let socket = &m.network[accepted];
    let peer =
        socket.remote.as_ref().map(|remote| remote.encode(socket.family)).unwrap_or_default();
    if call.args[1] != 0 {
        write_sized(call.memory, call.args[1], call.args[2], &peer)?;
    }
    returned(fd)
}

fn connect(m: &mut Machine<'_>, call: &Call, file: &OpenFile, id: SocketId) -> Served {
    let Socket { family, style, phase, .. } = m.network[id];
    let destination = Address::read(call.memory, call.args[1], call.args[2], family)?;
    match (destination, phase) {
        (None, _) if style == Style::Datagram => m.stop_aiming_datagrams(id),
        (None, _) => return unsupported("connect to AF_UNSPEC on a stream socket"),
        (Some(destination), _) if style == Style::Datagram => m.aim_datagrams(id, destination)?,
        (Some(_), Phase::Connected(_)) if call.waited => {}
        (Some(_), Phase::Connected(_) | Phase::Listening) => return Err(Errno::ISCONN.into()),
        (Some(_), Phase::Connecting) if file.is_nonblocking() => {
            return Ok(Outcome::Idle(failed(Errno::ALREADY)));
        }
        (Some(destination), Phase::Connecting) => {
            return Wait::for_change(format!("to connect to {destination}")).forever();
        }
        (Some(_), Phase::Broken) if m.network[id].error.is_some() => take_error(m, file, id)?,
        (Some(destination), Phase::Fresh | Phase::Broken) => {
            if phase == Phase::Broken {
                reopen(m, call, file, id)?;
            }
            m.start_connecting(id, destination.clone())?;
            match m.network[id].phase {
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
fn reopen(m: &mut Machine<'_>, call: &Call, file: &OpenFile, id: SocketId) -> Result<(), Errno> {
    let flags = libc::O_CLOEXEC | if file.is_nonblocking() { libc::O_NONBLOCK } else { 0 };
    let descriptor = m.replace_simulated(call, call.int(0), Kind::Socket(id), flags)?;
    let socket = &mut m.network[id];
    (socket.descriptor, socket.read_shut, socket.write_shut) = (Some(descriptor), false, false);
    Ok(())
}
