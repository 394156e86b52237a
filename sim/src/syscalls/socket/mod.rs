//! The calls that make, accept and shut sockets, and what all calls on sockets share.

mod ancillary;
pub mod batch;
pub mod interface;
pub mod names;
pub mod options;
pub mod receive;
pub mod send;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::io::let_kernel_change;
use super::{Context, returned, time};
use crate::kernel::{DONE, Kind, OpenFile, Outcome, Served, Target, Wait, failed, unsupported};
use crate::net::{Address, Family, Socket, SocketId, Style};
use crate::sys::GuestMemory;

const DESCRIPTOR_FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

/// A socket as one call uses it.
#[derive(Clone, Copy)]
pub struct OpenSocket<'a> {
    pub file: &'a OpenFile,
    pub id: SocketId,
    /// The call's `MSG_` flags.
    pub flags: i32,
}

impl OpenSocket<'_> {
    fn has(self, flag: i32) -> bool {
        self.flags & flag != 0
    }

    fn may_wait(self) -> bool {
        !self.has(libc::MSG_DONTWAIT) && !self.file.is_nonblocking()
    }
}

pub fn socket(cx: &mut Context<'_, '_>, family: i32, flags: i32, protocol: i32) -> Served {
    let family = Family::from_raw(family).ok_or(Errno::AFNOSUPPORT)?;
    let socket = match (family, flags & !DESCRIPTOR_FLAGS, protocol) {
        (
            Family::Netlink,
            libc::SOCK_RAW | libc::SOCK_DGRAM,
            libc::NETLINK_ROUTE | libc::NETLINK_RDMA,
        ) => Socket::netlink(protocol),
        (Family::Unix, libc::SOCK_STREAM, 0 | libc::PF_UNIX) => Socket::new(family, Style::Stream),
        (Family::Unix, libc::SOCK_DGRAM | libc::SOCK_RAW, 0 | libc::PF_UNIX) => {
            Socket::new(family, Style::Datagram)
        }
        (Family::Unix, libc::SOCK_SEQPACKET, 0 | libc::PF_UNIX) => {
            Socket::new(family, Style::Packets)
        }
        (Family::Netlink | Family::Unix, ..) => return Err(Errno::PROTONOSUPPORT.into()),
        (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Socket::new(family, Style::Stream),
        (_, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Socket::new(family, Style::Datagram),
        (_, libc::SOCK_STREAM | libc::SOCK_DGRAM, _) => return Err(Errno::PROTONOSUPPORT.into()),
        (_, libc::SOCK_RAW, _) => return unsupported("a raw IP socket"),
        _ => return Err(Errno::SOCKTNOSUPPORT.into()),
    };
    let id = cx.net.add(cx.call.host, socket);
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
    serve: impl FnOnce(&mut Context<'_, '_>, OpenSocket<'_>) -> Served,
) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Simulated(_, Kind::Socket(number)) => {
            serve(cx, OpenSocket { file: &file, id: cx.socket_id(number), flags: 0 })
        }
        Target::Real(FileType::Socket) if on_pair == OnPair::Refuse => Err(Errno::INVAL.into()),
        Target::Real(FileType::Socket) => let_kernel_change(cx),
        _ => Err(Errno::NOTSOCK.into()),
    }
}

pub fn listen(cx: &mut Context<'_, '_>, fd: i32, backlog: u32) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, open| {
        cx.net.listen(cx.kernel, open.id, backlog, cx.process().pid)?;
        DONE
    })
}

pub fn shutdown(cx: &mut Context<'_, '_>, fd: i32, how: i32) -> Served {
    with_socket(cx, fd, OnPair::LeaveToKernel, |cx, open| {
        if !(libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how) {
            return Err(Errno::INVAL.into());
        }
        cx.net.shut_down(cx.kernel, open.id, [how != libc::SHUT_WR, how != libc::SHUT_RD])?;
        DONE
    })
}

pub fn accept(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    accept4(cx, fd, address, length, 0)
}

pub fn accept4(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64, flags: i32) -> Served {
    with_socket(cx, fd, OnPair::Refuse, |cx, open| {
        if flags & !DESCRIPTOR_FLAGS != 0 {
            return Err(Errno::INVAL.into());
        }
        let accepted = match cx.net.accept(cx.kernel, open.id) {
            Err(Errno::AGAIN) if cx.net[open.id].read_shut && open.may_wait() => Err(Errno::INVAL),
            Err(Errno::AGAIN) => {
                let what = format!("to accept a connection on {}", own_name(cx, open.id));
                cx.kernel.note_look(cx.call.thread, true);
                return wait(cx, open, libc::SO_RCVTIMEO, what);
            }
            accepted => accepted,
        }?;
        let fd = give_descriptor(cx, accepted, flags)?;
        let socket = &cx.net[accepted];
        if let Some(peer) =
            cx.net.peer_address(accepted).or(socket.remote.as_ref()).filter(|_| address != 0)
        {
            write_sized(cx.memory(), address, length, &peer.encode(socket.family))?;
        }
        returned(fd)
    })
}

/// Writes as much of `value` as the length at `length` allows, and its whole length there.
fn write_sized(memory: GuestMemory, address: u64, length: u64, value: &[u8]) -> Result<(), Errno> {
    let room = usize::try_from(memory.read::<i32>(length)?).or(Err(Errno::INVAL))?;
    memory.write_bytes(address, &value[..room.min(value.len())])?;
    memory.write(length, &(value.len() as u32))
}

/// Blocks as far as the descriptor, the call's flags and the socket's `timeout_option` allow.
fn wait(cx: &Context<'_, '_>, open: OpenSocket<'_>, timeout_option: i32, what: String) -> Served {
    let result = if cx.call.moved > 0 { cx.call.moved as i64 } else { failed(Errno::AGAIN) };
    wait_or_give(cx, open, timeout_option, what, result)
}

fn wait_or_give(
    cx: &Context<'_, '_>,
    open: OpenSocket<'_>,
    timeout_option: i32,
    what: String,
    result: i64,
) -> Served {
    if !open.may_wait() {
        return Ok(Outcome::Idle(result));
    }
    let timeout = cx.net[open.id].setting((libc::SOL_SOCKET, timeout_option));
    let timeout = timeout.and_then(|pair| time::from_pair(pair, time::TIMEVAL).ok());
    let deadline = time::deadline(cx, timeout.filter(|timeout| !timeout.is_zero()));
    Wait::for_change(what).until(deadline, cx.kernel.now(), result)
}

fn own_name(cx: &Context<'_, '_>, id: SocketId) -> String {
    cx.net[id].local.as_ref().map_or("no address".into(), Address::to_string)
}
