//! A host's sockets in `/proc/net`, where `ss` and `netstat` look for a port.

use std::net::{IpAddr, SocketAddr};

use rdmasim_model::HostId;

use super::tree::{Content, Node, Tree};
use crate::net::{Address, Family, Network, Protocol};

const HEAD: &str = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n";

pub fn describe(tree: &mut Tree) {
    for (name, protocol) in [("tcp", Protocol::Tcp), ("udp", Protocol::Udp)] {
        for (suffix, family) in [("", Family::Inet), ("6", Family::Inet6)] {
            tree.add(
                format!("/proc/net/{name}{suffix}"),
                Node::File(Content::Sockets(protocol, family)),
            );
        }
    }
}

pub fn text(net: &Network, host: HostId, kind: (Protocol, Family), user: u32) -> String {
    let ip = |address: &Option<Address>| address.as_ref().and_then(Address::ip);
    let listed =
        net.sockets_of(host).filter(|(_, it)| (it.protocol(), it.family) == kind && it.is_listed());
    let lines = listed.enumerate().map(|(index, (id, socket))| {
        let [local, remote] = [&socket.local, &socket.remote].map(|it| in_hex(ip(it), kind.1));
        let (state, unread) = (socket.state(), socket.inbox.bytes());
        format!(
            "{index:>4}: {local} {remote} {state:02X} 00000000:{unread:08X} 00:00000000 00000000 {user:>5}        0 {} 1 0 100 0 0 10 0\n",
            id.number
        )
    });
    HEAD.to_owned() + &lines.collect::<String>()
}

/// Each word of the address is in the processor's order.
fn in_hex(address: Option<SocketAddr>, family: Family) -> String {
    let bytes = match (address.map(|it| it.ip()), family) {
        (Some(IpAddr::V4(ip)), Family::Inet) => ip.octets().to_vec(),
        (Some(IpAddr::V4(ip)), _) => ip.to_ipv6_mapped().octets().to_vec(),
        (Some(IpAddr::V6(ip)), _) => ip.octets().to_vec(),
        (None, Family::Inet) => vec![0; 4],
        (None, _) => vec![0; 16],
    };
    let words = bytes.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
    format!("{}:{:04X}", words.collect::<String>(), address.map_or(0, |it| it.port()))
}
