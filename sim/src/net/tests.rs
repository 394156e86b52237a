//! TCP between two hosts that run no process.

use rdmasim_model::{Cut, HostId};
use rdmasim_replay::{Recorder, Source};
use rustix::io::Errno;
use std::net::SocketAddr;
use std::time::Duration;

use super::{Family, Network, Phase, Rights, Socket, SocketId, Style};
use crate::kernel::{Due, Kernel, idle_hosts};

const SERVER: HostId = HostId(0);
const CLIENT: HostId = HostId(1);

struct Rig<'a> {
    kernel: Kernel<'a>,
    net: Network,
}

fn with_rig(test: impl FnOnce(&mut Rig<'_>)) {
    let (scenario, mut recorder) = (idle_hosts(2), Recorder::new(Source::Ideal));
    let kernel = Kernel::new(&scenario, &mut recorder, &mut []).unwrap();
    test(&mut Rig { kernel, net: Network::new(&scenario) });
}

impl Rig<'_> {
    fn server_address(&self) -> SocketAddr {
        (self.kernel.scenario().addresses(SERVER)[0], 7471).into()
    }

    fn deliver_all(&mut self) {
        while let Some(Due::Segment(number)) = self.kernel.next_due() {
            self.net.receive_segment(&mut self.kernel, number);
        }
    }

    fn connect(&mut self) -> SocketId {
        let id = self.net.add(CLIENT, Socket::new(Family::Inet, Style::Stream));
        let address = self.server_address();
        assert_eq!(self.net.connect_tcp(&mut self.kernel, id, address), Err(Errno::INPROGRESS));
        self.deliver_all();
        id
    }

    /// The client's end and the server's.
    fn established(&mut self) -> (SocketId, SocketId) {
        let listener = self.net.add(SERVER, Socket::new(Family::Inet, Style::Stream));
        self.net.bind_ip(listener, self.server_address(), self.kernel.now()).unwrap();
        self.net.listen(&mut self.kernel, listener, 1, 1).unwrap();
        let client = self.connect();
        (client, self.net.accept(&mut self.kernel, listener).unwrap())
    }

    fn send(&mut self, from: SocketId, bytes: &[u8]) {
        self.net.send_bytes(&mut self.kernel, from, bytes.to_vec(), Rights::new(), false);
        self.deliver_all();
    }

    fn set(&mut self, id: SocketId, (level, name, value): (i32, i32, i32)) {
        assert!(
            self.net.set_option(&mut self.kernel, id, (level, name), &value.to_ne_bytes()).is_ok()
        );
    }

    fn unread_bytes(&self, id: SocketId) -> Vec<u8> {
        self.net[id].inbox.peek(usize::MAX).0
    }

    fn take_error(&mut self, id: SocketId) -> Option<Errno> {
        self.net.take_error(&mut self.kernel, id).err()
    }
}

#[test]
fn bytes_arrive_in_order_and_reading_them_gives_the_sender_room() {
    with_rig(|rig| {
        let (client, server) = rig.established();
        let room = rig.net[client].room();
        rig.send(client, b"one");
        rig.send(client, b"two");
        assert_eq!(rig.unread_bytes(server), b"onetwo");
        rig.net.consume_bytes(&mut rig.kernel, server, 4);
        assert_eq!(rig.net[client].room(), room - 2);
    });
}

#[test]
fn a_connection_to_a_closed_port_is_refused_once() {
    with_rig(|rig| {
        let client = rig.connect();
        assert_eq!(rig.take_error(client), Some(Errno::CONNREFUSED));
        assert_eq!(rig.take_error(client), None);
    });
}

#[test]
fn a_half_closed_connection_still_carries_the_answer() {
    with_rig(|rig| {
        let (client, server) = rig.established();
        rig.net.shut_down(&mut rig.kernel, client, [false, true]).unwrap();
        rig.send(server, b"answer");
        assert!(rig.net[server].read_shut);
        assert_eq!(rig.unread_bytes(client), b"answer");
    });
}

#[test]
fn closing_with_unread_bytes_resets_the_peer() {
    with_rig(|rig| {
        let (client, server) = rig.established();
        rig.send(client, b"unread");
        rig.net.close_socket(&mut rig.kernel, server);
        rig.deliver_all();
        assert_eq!(rig.net[client].phase, Phase::Closed);
        assert_eq!(rig.take_error(client), Some(Errno::CONNRESET));
    });
}

#[test]
fn a_short_cut_holds_bytes_back_and_a_long_one_times_out() {
    let cut = Cut::Partition { host: SERVER, peer: None, both_ways: true };
    with_rig(|rig| {
        let (client, server) = rig.established();
        let healed = rig.kernel.now() + Duration::from_secs(1);
        rig.net.cut(&mut rig.kernel, cut, healed);
        rig.send(client, b"late");
        assert_eq!(rig.unread_bytes(server), b"");
        rig.net.mend(cut, healed);
        rig.net.release_segments(&mut rig.kernel);
        assert_eq!(rig.unread_bytes(server), b"late");

        rig.net.cut(&mut rig.kernel, cut, healed + Duration::from_secs(1000));
        rig.send(client, b"lost");
        assert_eq!(rig.take_error(client), Some(Errno::TIMEDOUT));
    });
}

#[test]
fn keepalives_and_a_user_timeout_end_a_connection_that_is_cut_for_longer() {
    use libc::{
        SO_KEEPALIVE, SOL_SOCKET, SOL_TCP, TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL,
        TCP_USER_TIMEOUT,
    };
    let keepalives = [
        (SOL_TCP, TCP_KEEPIDLE, 2),
        (SOL_TCP, TCP_KEEPINTVL, 1),
        (SOL_TCP, TCP_KEEPCNT, 3),
        (SOL_SOCKET, SO_KEEPALIVE, 1),
    ];
    let user_timeout = [(SOL_TCP, TCP_USER_TIMEOUT, 2000)];
    let cut = Cut::Partition { host: SERVER, peer: None, both_ways: true };
    for (options, sent, lasts, ends_after) in [
        (&keepalives[..], "", 6, Some(5)),
        (&keepalives, "", 4, None),
        (&keepalives, "late", 6, None),
        (&[], "", 1000, None),
        (&user_timeout, "lost", 3, Some(2)),
        (&user_timeout, "late", 1, None),
    ] {
        with_rig(|rig| {
            let (client, server) = rig.established();
            options.iter().for_each(|&option| rig.set(client, option));
            let began = rig.kernel.now();
            let healed = began + Duration::from_secs(lasts);
            rig.net.cut(&mut rig.kernel, cut, healed);
            rig.send(client, sent.as_bytes());
            let ended =
                rig.take_error(client).map(|error| (error, (rig.kernel.now() - began).as_secs()));
            assert_eq!(ended, ends_after.map(|seconds| (Errno::TIMEDOUT, seconds)));
            rig.net.mend(cut, healed);
            rig.net.release_segments(&mut rig.kernel);
            assert_eq!(
                rig.unread_bytes(server),
                if ended.is_none() { sent } else { "" }.as_bytes()
            );
        });
    }
}

#[test]
fn fixed_buffers_bound_how_far_a_sender_runs_ahead() {
    with_rig(|rig| {
        let (client, server) = rig.established();
        assert_eq!(rig.net.room_in_stream(&mut rig.kernel, client), Ok(4 << 20));
        rig.set(client, (libc::SOL_SOCKET, libc::SO_SNDBUF, 16 << 10));
        assert_eq!(rig.net.room_in_stream(&mut rig.kernel, client), Ok(288 << 10));
        rig.set(server, (libc::SOL_SOCKET, libc::SO_RCVBUF, 16 << 10));
        assert_eq!(rig.net.room_in_stream(&mut rig.kernel, client), Ok(192 << 10));
    });
}

#[test]
fn the_second_end_of_a_connection_closes_it_only_after_a_round_trip() {
    with_rig(|rig| {
        let (client, server) = rig.established();
        rig.net.shut_down(&mut rig.kernel, client, [false, true]).unwrap();
        rig.deliver_all();
        rig.net.shut_down(&mut rig.kernel, server, [false, true]).unwrap();
        assert!(rig.net.peer_address(server).is_some());
        rig.deliver_all();
        assert_eq!([client, server].map(|id| rig.net.peer_address(id)), [None; 2]);
    });
}
