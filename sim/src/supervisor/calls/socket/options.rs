//! Socket options. Those that only tune a real stack are kept for the guest to read back.

use std::time::Duration;

use rustix::io::Errno;
use zerocopy::FromBytes;

use super::take_error;
use crate::supervisor::calls::time;
use crate::supervisor::net::{Phase, Socket, SocketId, Style};
use crate::supervisor::os::call::{Call, DONE, Served, unsupported};
use crate::supervisor::os::descriptors::OpenFile;
use crate::supervisor::os::machine::Machine;

const LARGEST_VALUE: u32 = 256;

pub fn set(m: &mut Machine<'_>, call: &Call, id: SocketId) -> Served {
    let option = (call.int(1), call.int(2));
    match option {
        (libc::IPPROTO_IP, libc::IP_ADD_MEMBERSHIP)
        | (libc::IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP) => {
            return unsupported("IP multicast");
        }
        (libc::SOL_SOCKET, libc::SO_TIMESTAMP | libc::SO_TIMESTAMPNS | libc::SO_TIMESTAMPING)
        | (libc::IPPROTO_IP, libc::IP_PKTINFO)
        | (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO) => {
            return unsupported("a socket option that asks for ancillary data");
        }
        (libc::SOL_SOCKET, libc::SO_RCVLOWAT) => return unsupported("SO_RCVLOWAT"),
        (libc::SOL_SOCKET, libc::SO_ZEROCOPY) => return Err(Errno::OPNOTSUPP.into()),
        _ => {}
    }
    let value =
        call.memory.read_array(call.args[3], (call.args[4] as u32).min(LARGEST_VALUE) as usize)?;
    m.network[id].options.insert(option, value);
    DONE
}

pub fn get(m: &mut Machine<'_>, call: &Call, file: &OpenFile, id: SocketId) -> Served {
    let option = (call.int(1), call.int(2));
    let value = match (option, m.network[id].options.get(&option)) {
        ((libc::SOL_SOCKET, libc::SO_ERROR), _) => {
            take_error(m, file, id).err().map_or(0, Errno::raw_os_error).to_ne_bytes().to_vec()
        }
        (_, Some(value)) => value.clone(),
        ((libc::SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO), _) => vec![0; 16],
        ((libc::SOL_SOCKET, libc::SO_LINGER), _) => vec![0; 8],
        ((libc::SOL_SOCKET, libc::SO_PEERCRED), _) => return unsupported("SO_PEERCRED"),
        ((libc::IPPROTO_TCP, libc::TCP_INFO), _) => return Err(Errno::NOPROTOOPT.into()),
        _ => default_value(&m.network[id], option).to_ne_bytes().to_vec(),
    };
    let length = (call.memory.read::<u32>(call.args[4])? as usize).min(value.len());
    call.memory.write_bytes(call.args[3], &value[..length])?;
    call.memory.write(call.args[4], &(length as u32))?;
    DONE
}

fn default_value(socket: &Socket, option: (i32, i32)) -> i32 {
    match option {
        (libc::SOL_SOCKET, libc::SO_TYPE) if socket.style == Style::Stream => libc::SOCK_STREAM,
        (libc::SOL_SOCKET, libc::SO_TYPE) => libc::SOCK_DGRAM,
        (libc::SOL_SOCKET, libc::SO_DOMAIN) => socket.family as i32,
        (libc::SOL_SOCKET, libc::SO_ACCEPTCONN) => (socket.phase == Phase::Listening).into(),
        (libc::SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF) => 212_992,
        (libc::IPPROTO_TCP, libc::TCP_MAXSEG) => 1448,
        (libc::IPPROTO_IP, libc::IP_TTL) => 64,
        _ => 0,
    }
}

/// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
pub fn timeout(socket: &Socket, option: i32) -> Option<Duration> {
    let pair =
        <[i64; 2]>::read_from_bytes(socket.options.get(&(libc::SOL_SOCKET, option))?).ok()?;
    time::from_pair(pair, time::TIMEVAL).ok().filter(|timeout| !timeout.is_zero())
}

pub fn ioctl(m: &mut Machine<'_>, call: &Call, id: SocketId, request: u64) -> Served {
    let socket = &m.network[id];
    let count = match request {
        libc::FIONREAD => {
            socket.datagrams.front().map_or(socket.bytes.len(), |(_, bytes)| bytes.len())
        }
        libc::TIOCOUTQ => 0,
        _ => return Err(Errno::NOTTY.into()),
    };
    call.memory.write(call.args[2], &(count as i32))?;
    DONE
}
