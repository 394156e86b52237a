//! What a host is called, how it finds others, and the real machine's settings that it must not see.

use rdmasim_model::HostId;

use super::program::REMOTE_SHELLS;
use super::tree::{Node, Tree};
use crate::kernel::Kernel;

const SOURCES: &str =
    "passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n";

const HIDDEN: [&str; 12] = [
    // Its `tun` leads into the real machine's network.
    "/dev/net",
    "/etc/gai.conf",
    "/etc/host.conf",
    "/etc/infiniband",
    "/etc/libibverbs.d",
    "/etc/localtime",
    "/etc/rdma",
    "/etc/timezone",
    "/run/ibacm.port",
    "/run/ibacm.sock",
    "/var/run/ibacm.port",
    "/var/run/ibacm.sock",
];

pub fn describe(tree: &mut Tree, host: HostId, name: &str) {
    tree.live("/etc/hosts", hosts);
    tree.file("/etc/nsswitch.conf", SOURCES);
    tree.file("/etc/resolv.conf", "");
    for hidden in HIDDEN {
        tree.add(hidden, Node::Missing);
    }
    for name in REMOTE_SHELLS {
        tree.add(format!("/usr/bin/{name}"), Node::RemoteShell);
    }
    // Libraries compare these ids, or only a part of them, to tell whether a peer is local.
    let number = u32::from(host.0) + 1;
    let boot_id = format!("{number:08x}-7264-4d61-8000-{number:012x}");
    let machine_id = boot_id.replace('-', "");
    tree.values("/etc", &[("hostname", &name), ("machine-id", &machine_id)]);
    tree.file("/etc/hostid", number.to_ne_bytes());
    tree.values("/var/lib/dbus", &[("machine-id", &machine_id)]);
    tree.values("/proc/sys/kernel", &[("hostname", &name), ("random/boot_id", &boot_id)]);
}

fn hosts(kernel: &mut Kernel<'_>, _: HostId) -> String {
    let line =
        |host| format!("{} {}\n", kernel.scenario().addresses(host)[0], kernel.host_name(host));
    kernel.scenario().host_ids().map(line).chain(["127.0.0.1 localhost\n".to_owned()]).collect()
}
