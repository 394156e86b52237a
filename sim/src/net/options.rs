//! Socket options. Those that only tune a real stack are kept for the guest to read back.

use std::time::Duration;

use libc::*;
use rdmasim_replay::Account;
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::stream::SEGMENT_BYTES;
use super::{Family, NO_EDGE, Network, Phase, Protocol, Socket, SocketId};
use crate::kernel::Kernel;

/// A level, and a name within it.
pub type OptionName = (i32, i32);

pub enum OptionError {
    Errno(Errno),
    /// The name of what rdmasim lacks.
    Unsupported(&'static str),
}

impl From<Errno> for OptionError {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

enum Form {
    /// With its default.
    Flag(bool),
    /// With its default, its least and its greatest value.
    Number(i32, i32, i32),
    /// A size, which Linux doubles.
    Buffer,
    /// A structure of this many bytes, zeros at first.
    Fixed(usize),
    /// Bytes of any length, with their default.
    Text(&'static [u8]),
    /// A flag that rdmasim has only if it is off.
    Lacking(&'static str),
}

const BUFFER_BYTES: i32 = 212_992;

#[rustfmt::skip]
fn form((level, name): OptionName) -> Option<Form> {
    const ANCILLARY: Form = Form::Lacking("a socket option that asks for ancillary data");
    const SO_TXREHASH: i32 = 74;
    let any = |default| Form::Number(default, i32::MIN, i32::MAX);
    Some(match (level, name) {
        (SOL_SOCKET, SO_DEBUG | SO_REUSEADDR | SO_REUSEPORT | SO_DONTROUTE | SO_BROADCAST | SO_KEEPALIVE
            | SO_OOBINLINE | SO_NO_CHECK | SO_BSDCOMPAT | SO_PASSSEC | SO_RXQ_OVFL | SO_LOCK_FILTER
            | SO_SELECT_ERR_QUEUE | SO_PREFER_BUSY_POLL) => Form::Flag(false),
        (SOL_SOCKET, SO_PRIORITY | SO_MARK | SO_BUSY_POLL | SO_BUSY_POLL_BUDGET | SO_INCOMING_CPU
            | SO_INCOMING_NAPI_ID | SO_BINDTOIFINDEX | SO_TXREHASH) => any(0),
        (SOL_SOCKET, SO_MAX_PACING_RATE) => any(-1),
        (SOL_SOCKET, SO_RCVLOWAT) => any(1),
        (SOL_SOCKET, SO_SNDBUF | SO_RCVBUF) => Form::Buffer,
        (SOL_SOCKET, SO_LINGER) => Form::Fixed(8),
        (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO) => Form::Fixed(16),
        (SOL_SOCKET, SO_BINDTODEVICE) | (SOL_IP, IP_OPTIONS | IP_MULTICAST_IF) => Form::Text(b""),
        (SOL_SOCKET, SO_TIMESTAMP | SO_TIMESTAMPNS | SO_TIMESTAMPING | SO_PASSCRED)
        | (SOL_IP, IP_PKTINFO | IP_RECVTOS | IP_RECVTTL | IP_RECVORIGDSTADDR)
        | (SOL_IPV6, IPV6_RECVPKTINFO | IPV6_RECVTCLASS | IPV6_RECVHOPLIMIT) => ANCILLARY,
        (SOL_SOCKET, SO_ATTACH_FILTER | SO_ATTACH_BPF) => Form::Lacking("a socket filter"),
        (SOL_IP, IP_ADD_MEMBERSHIP | MCAST_JOIN_GROUP)
        | (SOL_IPV6, IPV6_ADD_MEMBERSHIP | MCAST_JOIN_GROUP) => Form::Lacking("IP multicast"),

        (SOL_IP, IP_RECVERR | IP_FREEBIND | IP_TRANSPARENT | IP_BIND_ADDRESS_NO_PORT) => Form::Flag(false),
        (SOL_IP, IP_MULTICAST_LOOP | IP_MULTICAST_ALL) => Form::Flag(true),
        (SOL_IP, IP_TOS | IP_MINTTL | IP_UNICAST_IF) => any(0),
        (SOL_IP, IP_TTL) | (SOL_IPV6, IPV6_UNICAST_HOPS) => Form::Number(64, -1, 255),
        (SOL_IP, IP_MULTICAST_TTL) | (SOL_IPV6, IPV6_MULTICAST_HOPS) => Form::Number(1, -1, 255),
        (SOL_IP, IP_MTU_DISCOVER) | (SOL_IPV6, IPV6_MTU_DISCOVER) => Form::Number(1, 0, 5),
        (SOL_IPV6, IPV6_V6ONLY | IPV6_RECVERR | IPV6_DONTFRAG | IPV6_FREEBIND | IPV6_FLOWINFO_SEND) => Form::Flag(false),
        (SOL_IPV6, IPV6_MULTICAST_LOOP | IPV6_MULTICAST_ALL | IPV6_AUTOFLOWLABEL) => Form::Flag(true),
        (SOL_IPV6, IPV6_TCLASS | IPV6_MULTICAST_IF | IPV6_UNICAST_IF | IPV6_ADDR_PREFERENCES) => any(0),

        (SOL_TCP, TCP_NODELAY | TCP_CORK | TCP_THIN_LINEAR_TIMEOUTS | TCP_FASTOPEN_CONNECT) => Form::Flag(false),
        (SOL_TCP, TCP_QUICKACK) => Form::Flag(true),
        (SOL_TCP, TCP_MAXSEG) => Form::Number(SEGMENT_BYTES as i32, 0, 32_767),
        (SOL_TCP, TCP_KEEPIDLE) => Form::Number(7200, 1, 32_767),
        (SOL_TCP, TCP_KEEPINTVL) => Form::Number(75, 1, 32_767),
        (SOL_TCP, TCP_KEEPCNT) => Form::Number(9, 1, 127),
        (SOL_TCP, TCP_SYNCNT) => Form::Number(6, 1, 127),
        (SOL_TCP, TCP_LINGER2) => any(60),
        (SOL_TCP, TCP_USER_TIMEOUT | TCP_FASTOPEN) => Form::Number(0, 0, i32::MAX),
        (SOL_TCP, TCP_DEFER_ACCEPT | TCP_WINDOW_CLAMP | TCP_NOTSENT_LOWAT | TCP_SAVE_SYN) => any(0),
        (SOL_TCP, TCP_CONGESTION) => Form::Text(b"cubic\0\0\0\0\0\0\0\0\0\0\0"),

        (SOL_NETLINK, NETLINK_ADD_MEMBERSHIP | NETLINK_DROP_MEMBERSHIP) => any(0),
        (SOL_NETLINK, NETLINK_PKTINFO | NETLINK_BROADCAST_ERROR | NETLINK_NO_ENOBUFS | NETLINK_CAP_ACK
            | NETLINK_EXT_ACK | NETLINK_GET_STRICT_CHK) => Form::Flag(false),
        _ => return None,
    })
}

impl Socket {
    pub(super) fn has(&self, option: OptionName) -> bool {
        self.options.get(&option).is_some_and(|value| value.iter().any(|&byte| byte != 0))
    }

    /// What the guest has set, if anything.
    pub fn setting<T: FromBytes>(&self, option: OptionName) -> Option<T> {
        T::read_from_bytes(self.options.get(&option)?).ok()
    }

    /// How many bytes of a stream a read waits for.
    pub fn low_water_mark(&self) -> usize {
        self.setting::<i32>((SOL_SOCKET, SO_RCVLOWAT)).unwrap_or(1).max(1) as usize
    }

    /// What the guest has set, or else the default.
    fn number(&self, option: OptionName) -> u64 {
        let default = if let Some(Form::Number(default, ..)) = form(option) { default } else { 0 };
        self.setting::<i32>(option).unwrap_or(default) as u64
    }

    /// How long what it sends may go unacknowledged, if the guest has said so.
    pub(super) fn user_timeout(&self) -> Option<Duration> {
        let option = (SOL_TCP, TCP_USER_TIMEOUT);
        self.has(option).then(|| Duration::from_millis(self.number(option)))
    }

    /// How long it waits for the answer to a SYN that it has sent so often before, and whether it then gives up.
    pub(super) fn pause_after_syn(&self, retries: u32) -> (Duration, bool) {
        let pause = |retries: u32| Duration::from_secs((1 << retries.min(7)).min(120));
        let waited: Duration = (0..retries).map(pause).sum();
        match self.user_timeout().map(|it| it.saturating_sub(waited)) {
            Some(left) if left <= pause(retries) => (left, true),
            _ => (pause(retries), u64::from(retries) >= self.number((SOL_TCP, TCP_SYNCNT))),
        }
    }

    /// How long its keepalives may go unanswered, if it sends any.
    pub(super) fn keepalive_timeout(&self) -> Option<Duration> {
        let [idle, interval, count] =
            [TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT].map(|name| self.number((SOL_TCP, name)));
        let after = |probes: u64| Duration::from_secs(idle + interval * probes);
        self.has((SOL_SOCKET, SO_KEEPALIVE))
            .then(|| self.user_timeout().map_or(after(count), |it| it.max(after(1))))
    }

    /// The size that the guest has given to `SO_SNDBUF` or `SO_RCVBUF`. Linux tunes any other.
    pub(super) fn fixed_buffer(&self, name: i32) -> Option<u64> {
        self.setting::<i32>((SOL_SOCKET, name)).map(|bytes| bytes as u64)
    }

    pub(super) fn aborts_on_close(&self) -> bool {
        matches!(self.setting::<[i32; 2]>((SOL_SOCKET, SO_LINGER)), Some([on, 0]) if on != 0)
    }

    fn has_level(&self, level: i32) -> bool {
        match (level, self.protocol()) {
            (SOL_SOCKET, _) | (SOL_NETLINK, Protocol::Netlink(_)) => true,
            (SOL_IP, Protocol::Tcp | Protocol::Udp) => true,
            (SOL_TCP, Protocol::Tcp) | (SOL_UDP, Protocol::Udp) => true,
            _ => level == SOL_IPV6 && self.family == Family::Inet6,
        }
    }

    /// `getsockopt`, for all but `SO_ERROR`.
    pub fn option(
        &self,
        option @ (level, _): OptionName,
        account: &Account,
    ) -> Result<Vec<u8>, Errno> {
        let number = match option {
            _ if !self.has_level(level) => {
                let is_plain = matches!(self.family, Family::Unix | Family::Inet);
                return Err(if is_plain { Errno::OPNOTSUPP } else { Errno::NOPROTOOPT });
            }
            _ if self.options.contains_key(&option) => return Ok(self.options[&option].clone()),
            (SOL_SOCKET, SO_TYPE) => self.style as i32,
            (SOL_SOCKET, SO_DOMAIN) => self.family as i32,
            (SOL_SOCKET, SO_ACCEPTCONN) => (self.phase == Phase::Listening).into(),
            (SOL_SOCKET, SO_SNDLOWAT) => 1,
            (SOL_SOCKET, SO_PROTOCOL) => match self.protocol() {
                Protocol::Tcp => IPPROTO_TCP,
                Protocol::Udp => IPPROTO_UDP,
                Protocol::Unix => 0,
                Protocol::Netlink(number) => number,
            },
            (SOL_SOCKET, SO_PEERCRED) => return Ok(credentials(self.peer_pid, account)),
            (SOL_IP, IP_MTU) | (SOL_IPV6, IPV6_MTU) => {
                let remote = self.remote.as_ref().and_then(super::Address::ip);
                if remote.ok_or(Errno::NOTCONN)?.ip().is_loopback() { 65_535 } else { 1500 }
            }
            (SOL_TCP, TCP_INFO) => return Ok(self.tcp_info()),
            _ => match form(option).ok_or(Errno::NOPROTOOPT)? {
                Form::Flag(default) => default.into(),
                Form::Number(default, ..) => default,
                Form::Buffer => BUFFER_BYTES,
                Form::Fixed(length) => return Ok(vec![0; length]),
                Form::Text(default) => return Ok(default.to_vec()),
                Form::Lacking(_) => 0,
            },
        };
        Ok(number.as_bytes().to_vec())
    }

    /// `struct tcp_info`, of a connection that has never lost a segment.
    fn tcp_info(&self) -> Vec<u8> {
        const BYTES: usize = 232;
        let segment = SEGMENT_BYTES as u32;
        let mut info = [0u32; BYTES / 4];
        info[0] = self.state();
        // The timeout, both segment sizes, the path's MTU, the round trip and the congestion window.
        for (word, value) in
            [(2, 200_000), (4, segment), (5, segment), (15, 1500), (17, 32), (20, 10)]
        {
            info[word] = value;
        }
        info.as_bytes().to_vec()
    }
}

/// Whether Linux has a congestion control of this name.
fn is_an_algorithm(name: &[u8]) -> bool {
    const ALL: &str = "bbr bic cdg cubic dctcp highspeed htcp hybla illinois lp nv reno scalable vegas veno westwood yeah";
    ALL.split(' ').any(|it| name.split(|&byte| byte == 0).next() == Some(it.as_bytes()))
}

/// `struct ucred`. Every guest is of the same user.
pub fn credentials(pid: Option<i32>, &Account { user, group, .. }: &Account) -> Vec<u8> {
    pid.map_or([0, !0, !0], |pid| [pid as u32, user, group]).as_bytes().to_vec()
}

impl Network {
    pub fn set_option(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        option: OptionName,
        value: &[u8],
    ) -> Result<(), OptionError> {
        let socket = self.socket_mut(id);
        let option = match option {
            (level, _) if !socket.has_level(level) && socket.family == Family::Unix => {
                return Err(Errno::OPNOTSUPP.into());
            }
            (level, _) if !socket.has_level(level) => return Err(Errno::NOPROTOOPT.into()),
            (SOL_SOCKET, SO_ZEROCOPY) => return Err(Errno::OPNOTSUPP.into()),
            (SOL_SOCKET, SO_SNDBUFFORCE) => (SOL_SOCKET, SO_SNDBUF),
            (SOL_SOCKET, SO_RCVBUFFORCE) => (SOL_SOCKET, SO_RCVBUF),
            option => option,
        };
        let number = || match *value {
            [a, b, c, d, ..] => Ok(i32::from_ne_bytes([a, b, c, d])),
            [byte, ..] if option.0 == SOL_IP => Ok(byte.into()),
            _ => Err(Errno::INVAL),
        };
        let kept = |number: i32| number.as_bytes().to_vec();
        let value = match form(option).ok_or(Errno::NOPROTOOPT)? {
            Form::Flag(_) => kept((number()? != 0).into()),
            Form::Number(_, least, most) if (least..=most).contains(&number()?) => kept(number()?),
            Form::Number(..) => return Err(Errno::INVAL.into()),
            Form::Buffer => kept(number()?.saturating_mul(2).max(4608)),
            Form::Fixed(length) => value.get(..length).ok_or(Errno::INVAL)?.to_vec(),
            Form::Text(_) if option == (SOL_TCP, TCP_CONGESTION) && !is_an_algorithm(value) => {
                return Err(Errno::NOENT.into());
            }
            Form::Text(_) => value.to_vec(),
            Form::Lacking(_) if value.iter().all(|&byte| byte == 0) => return Ok(()),
            Form::Lacking(what) => return Err(OptionError::Unsupported(what)),
        };
        socket.options.insert(option, value);
        if option == (SOL_TCP, TCP_DEFER_ACCEPT) && socket.has(option) {
            kernel.ignore_wish(id.host, "TCP_DEFER_ACCEPT");
        }
        if matches!(
            (option, self[id].has(option)),
            ((SOL_TCP, TCP_CORK), false) | ((SOL_TCP, TCP_NODELAY), true)
        ) {
            self.uncork(kernel, id);
        }
        self.miss_keepalives(kernel, id);
        self.refresh(kernel, id, NO_EDGE);
        Ok(())
    }
}
