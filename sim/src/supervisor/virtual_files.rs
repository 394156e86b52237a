//! The files that describe a simulated host.

use rdmasim_model::HostId;
use rdmasim_replay::Scenario;

pub const CPUS: u32 = 4;
pub const MEMORY_BYTES: u64 = 64 << 30;

pub enum Node {
    Text(String),
    Random,
    /// Stands in for the real libibverbs under any of its names.
    GuestLibrary,
    Missing,
    Unsupported(&'static str),
}

/// Nothing if the path is left to the real machine.
pub fn look_up(scenario: &Scenario, host: HostId, path: &[u8]) -> Option<Node> {
    let path = str::from_utf8(path).ok()?;
    let text = |text: &str| Node::Text(text.to_owned());
    Some(match path {
        "/dev/random" | "/dev/urandom" => Node::Random,
        "/etc/hosts" => Node::Text(hosts(scenario)),
        "/etc/hostname" | "/proc/sys/kernel/hostname" => {
            Node::Text(format!("{}\n", scenario.host(host).name))
        }
        "/etc/nsswitch.conf" => {
            text("passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n")
        }
        "/etc/resolv.conf" | "/etc/host.conf" | "/etc/gai.conf" => text(""),
        "/sys/devices/system/cpu/online"
        | "/sys/devices/system/cpu/possible"
        | "/sys/devices/system/cpu/present" => Node::Text(format!("0-{}\n", CPUS - 1)),
        "/dev/infiniband/rdma_cm" => Node::Unsupported("rdma_cm"),
        _ if path.starts_with("/dev/infiniband") => Node::Missing,
        _ if path.rsplit('/').next()?.starts_with("libibverbs.so") => Node::GuestLibrary,
        _ => return None,
    })
}

fn hosts(scenario: &Scenario) -> String {
    let line =
        |host: HostId| format!("{} {}\n", scenario.addresses(host)[0], scenario.host(host).name);
    scenario.host_ids().map(line).chain(["127.0.0.1 localhost\n".to_owned()]).collect()
}
