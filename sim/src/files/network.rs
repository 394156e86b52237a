//! A host's network interfaces in `/sys` and `/proc`.

use std::net::Ipv4Addr;

use super::devices::add_to_class;
use super::tree::{Tree, colon_hex};
use crate::net::{Interface, MEGABITS_PER_SECOND, QUEUE_LENGTH};

const COUNTERS: &str = "Inter-|   Receive                                                |  Transmit\n \
    face |bytes    packets errs drop fifo frame compressed multicast\
    |bytes    packets errs drop fifo colls carrier compressed\n";
const ROUTES: &str =
    "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n";

pub fn describe(tree: &mut Tree, interfaces: &[Interface]) {
    interfaces.iter().for_each(|interface| describe_interface(tree, interface));
    let counters = interfaces.iter().map(|it| format!("{:>6}:{}\n", it.name, " 0".repeat(16)));
    tree.file("/proc/net/dev", COUNTERS.to_owned() + &counters.collect::<String>());
    let routes = interfaces.iter().filter(|it| !it.is_loopback()).map(route);
    tree.file("/proc/net/route", ROUTES.to_owned() + &routes.collect::<String>());
    tree.file("/proc/net/if_inet6", format!("{:032x} 01 80 10 80       lo\n", 1));
    tree.values(
        "/proc/sys/net",
        &[
            ("core/rmem_default", &212_992),
            ("core/rmem_max", &212_992),
            ("core/somaxconn", &crate::net::LONGEST_BACKLOG),
            ("core/wmem_default", &212_992),
            ("core/wmem_max", &212_992),
            ("ipv4/ip_local_port_range", &"32768\t60999"),
            ("ipv4/ip_local_reserved_ports", &""),
            ("ipv4/tcp_keepalive_time", &7200),
            ("ipv4/tcp_rmem", &"4096\t131072\t6291456"),
            ("ipv4/tcp_wmem", &"4096\t16384\t4194304"),
            ("ipv6/bindv6only", &0),
        ],
    );
}

fn route(interface: &Interface) -> String {
    let word = |address: Ipv4Addr| u32::from_ne_bytes(address.octets());
    let (network, mask) = (word(interface.network()), word(interface.netmask()));
    format!("{}\t{network:08X}\t00000000\t0001\t0\t0\t0\t{mask:08X}\t0\t0\t0\n", interface.name)
}

fn describe_interface(tree: &mut Tree, interface: &Interface) {
    let directory = match interface.attachment {
        Some(it) => {
            let directory = add_to_class(tree, it.nic, "net", &interface.name);
            let port = it.port_number - 1;
            tree.values(
                &directory,
                &[
                    ("dev_id", &format!("{port:#x}")),
                    ("dev_port", &port),
                    ("duplex", &"full"),
                    ("operstate", &"up"),
                    ("speed", &MEGABITS_PER_SECOND),
                ],
            );
            directory
        }
        None => {
            let directory = format!("/sys/devices/virtual/net/{}", interface.name);
            tree.link(format!("/sys/class/net/{}", interface.name), &directory);
            tree.values(&directory, &[("operstate", &"unknown")]);
            directory
        }
    };
    let address = interface.hardware_address();
    let settable_flags = interface.flags() & !(libc::IFF_RUNNING | libc::IFF_LOWER_UP) as u32;
    tree.values(
        &directory,
        &[
            ("addr_len", &address.len()),
            ("address", &colon_hex(&address, 1)),
            ("broadcast", &colon_hex(&interface.hardware_broadcast(), 1)),
            ("carrier", &1),
            ("flags", &format!("{settable_flags:#x}")),
            ("ifindex", &interface.index),
            ("iflink", &interface.index),
            ("mtu", &interface.mtu()),
            ("tx_queue_len", &QUEUE_LENGTH),
            ("type", &interface.hardware_type()),
        ],
    );
}
