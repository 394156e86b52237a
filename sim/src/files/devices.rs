//! A host's RDMA devices in `/sys` and `/dev`.

use rdmasim_model::{Host, LinkLayer, Nic, Port, limits};

use super::processors::{cpu_list, cpu_mask};
use super::tree::{Device, Node, Tree, colon_hex};
use crate::abi::Identity;
use crate::net::{Interface, MEGABITS_PER_SECOND, pci_address};

pub fn pci_directory(nic: usize) -> String {
    format!("/sys/devices/pci0000:00/{}", pci_address(nic))
}

/// Lists `directory`, which is two levels below that of a NIC, in its class.
pub fn add_to_class(tree: &mut Tree, nic: usize, class: &str, name: &str) -> String {
    let directory = format!("{}/{class}/{name}", pci_directory(nic));
    tree.link(format!("/sys/class/{class}/{name}"), &directory);
    tree.link(format!("{directory}/subsystem"), &format!("/sys/class/{class}"));
    tree.add(format!("{directory}/device"), Node::Link(format!("../../../{}", pci_address(nic))));
    directory
}

fn add_device_file(tree: &mut Tree, directory: &str, name: &str, device: Device, abi: u32) {
    let (major, minor) = device.number();
    tree.values(directory, &[("dev", &format!("{major}:{minor}")), ("abi_version", &abi)]);
    tree.add(format!("/dev/infiniband/{name}"), Node::Device(device));
}

pub fn describe(tree: &mut Tree, host: &Host, interfaces: &[Interface]) {
    const MANAGER: &str = "/sys/devices/virtual/misc/rdma_cm";
    add_device_file(tree, MANAGER, "rdma_cm", Device::ConnectionManager, 4);
    tree.link("/sys/class/misc/rdma_cm".into(), MANAGER);
    tree.values("/sys/class/infiniband_verbs", &[("abi_version", &6)]);
    for (index, nic) in host.nics.iter().enumerate() {
        describe_function(tree, index, nic);
        let name = format!("uverbs{index}");
        let verbs = add_to_class(tree, index, "infiniband_verbs", &name);
        add_device_file(tree, &verbs, &name, Device::Verbs { nic: index as u32 }, 1);
        tree.values(&verbs, &[("ibdev", &nic.name)]);

        let directory = add_to_class(tree, index, "infiniband", &nic.name);
        let (guid, identity) = (colon_hex(&nic.guid(), 2), Identity::of(nic.model));
        tree.values(
            &directory,
            &[
                ("board_id", &identity.board),
                ("fw_ver", &identity.firmware),
                ("hca_type", &identity.hca_type),
                ("hw_rev", &"0x0"),
                ("node_desc", &format!("{} {}", host.name, nic.name)),
                ("node_guid", &guid),
                ("node_type", &"1: CA"),
                ("sys_image_guid", &guid),
            ],
        );
        for interface in interfaces {
            if let Some(it) = interface.attachment.filter(|it| it.nic == index) {
                let directory = format!("{directory}/ports/{}", it.port_number);
                describe_port(tree, &directory, &it.port, &interface.name);
            }
        }
    }
}

/// The NIC's driver has let go of it. Its PCI function and its network interfaces stay.
pub fn remove(tree: &mut Tree, index: usize, nic: &Nic) {
    let (function, verbs) = (pci_directory(index), format!("uverbs{index}"));
    tree.remove(&[
        format!("{function}/infiniband"),
        format!("{function}/infiniband_verbs"),
        format!("/sys/class/infiniband/{}", nic.name),
        format!("/sys/class/infiniband_verbs/{verbs}"),
        format!("/dev/infiniband/{verbs}"),
    ]);
}

fn describe_function(tree: &mut Tree, index: usize, nic: &Nic) {
    let Identity { pci_vendor: vendor, part: device, driver, .. } = Identity::of(nic.model);
    let (directory, driver) = (pci_directory(index), format!("/sys/bus/pci/drivers/{driver}"));
    let is_infiniband = nic.ports.iter().any(|port| port.link_layer == LinkLayer::InfiniBand);
    let subclass: u8 = if is_infiniband { 7 } else { 0 };
    let alias = format!(
        "pci:v{vendor:08X}d{device:08X}sv{vendor:08X}sd{device:08X}bc02sc{subclass:02X}i00"
    );
    for (prefix, name, id) in ["", "subsystem_"]
        .into_iter()
        .flat_map(|prefix| [(prefix, "vendor", vendor), (prefix, "device", device)])
    {
        tree.file(format!("{directory}/{prefix}{name}"), format!("{id:#06x}\n"));
    }
    tree.values(
        &directory,
        &[
            ("class", &format!("0x02{subclass:02x}00")),
            ("current_link_speed", &"16.0 GT/s PCIe"),
            ("current_link_width", &16),
            ("irq", &0),
            ("local_cpulist", &cpu_list()),
            ("local_cpus", &cpu_mask()),
            ("max_link_speed", &"16.0 GT/s PCIe"),
            ("max_link_width", &16),
            ("modalias", &alias),
            ("numa_node", &0),
            ("revision", &"0x00"),
        ],
    );
    let mut header = [0; 64];
    header[..4].copy_from_slice([vendor.to_le_bytes(), device.to_le_bytes()].as_flattened());
    header[10..12].copy_from_slice(&[subclass, 2]);
    tree.file(format!("{directory}/config"), header);
    tree.file(format!("{directory}/resource"), "");
    tree.link(format!("/sys/bus/pci/devices/{}", pci_address(index)), &directory);
    tree.link(format!("{driver}/{}", pci_address(index)), &directory);
    tree.link(format!("{directory}/driver"), &driver);
    tree.link(format!("{directory}/subsystem"), "/sys/bus/pci");
}

fn describe_port(tree: &mut Tree, directory: &str, port: &Port, interface: &str) {
    let is_roce = port.link_layer == LinkLayer::Ethernet;
    tree.values(
        directory,
        &[
            ("lid", &format!("{:#x}", port.lid)),
            ("lid_mask_count", &0),
            ("link_layer", &if is_roce { "Ethernet" } else { "InfiniBand" }),
            ("phys_state", &if port.is_active { "5: LinkUp" } else { "3: Disabled" }),
            ("pkeys/0", &format!("{:#06x}", limits::DEFAULT_PKEY)),
            ("rate", &format!("{} Gb/sec (4X EDR)", MEGABITS_PER_SECOND / 1000)),
            ("sm_lid", &if is_roce { "0x0" } else { "0x1" }),
            ("sm_sl", &0),
            ("state", &if port.is_active { "4: ACTIVE" } else { "1: DOWN" }),
        ],
    );
    for index in 0..limits::GID_TBL_LEN {
        let gid = port.gid(index);
        let mut add = |name: &str, value: &str| {
            tree.file(format!("{directory}/{name}/{index}"), format!("{value}\n"));
        };
        add("gids", &colon_hex(&gid.unwrap_or_default().0, 2));
        match gid {
            Some(_) if is_roce => {
                add(
                    "gid_attrs/types",
                    if port.is_roce_v1(index) { "IB/RoCE v1" } else { "RoCE v2" },
                );
                add("gid_attrs/ndevs", interface);
            }
            Some(_) => add("gid_attrs/types", "IB/RoCE v1"),
            None => {}
        }
    }
}
