//! Opening and closing devices, and what they say about themselves.

use rdmasim_model::{ContextId, Gid, LinkLayer, Mtu, Nic, NicId, NicModel, Port, PortId, limits};
use rustix::io::Errno;

use super::Nics;
use super::denial::{Answer, invalid};
use super::events::Source;
use super::handles::Object;
use crate::abi::{Identity, wire};
use crate::event::Call;
use crate::kernel::{DescriptorId, Kernel};

/// Programs pick a vector by CPU or thread number, and a ConnectX has plenty.
pub const COMPLETION_VECTORS: u32 = 63;
/// The loopback interface has index 1; a host's ports follow it in order.
const FIRST_INTERFACE_INDEX: u32 = 2;
const GID_TYPE_ROCE_V1: u32 = 1;

#[derive(Clone)]
pub struct Context {
    pub nic: NicId,
    /// Of the guest's object.
    pub address: u64,
    pub async_events: DescriptorId,
}

/// Cut to leave a terminator.
fn c_string(text: &str) -> [[u8; 32]; 2] {
    let mut field = [[0; 32]; 2];
    for (to, from) in field.as_flattened_mut()[..63].iter_mut().zip(text.bytes()) {
        *to = from;
    }
    field
}

fn device_attributes(nic: &Nic) -> wire::DeviceAttr {
    const PORT_ACTIVE_EVENT: u32 = 1 << 10;
    const SYS_IMAGE_GUID: u32 = 1 << 11;
    const RC_RNR_NAK_GEN: u32 = 1 << 12;
    const MEM_WINDOW: u32 = 1 << 17;
    const XRC: u32 = 1 << 20;
    const MEM_MGT_EXTENSIONS: u32 = 1 << 21;
    const MEM_WINDOW_TYPE_2B: u32 = 1 << 24;
    const ATOMIC_HCA: u32 = 1;

    let guid = u64::from_ne_bytes(nic.guid());
    let reads = u32::from(nic.limits.max_rd_atomic);
    let identity = Identity::of(nic.model);
    wire::DeviceAttr {
        fw_ver: c_string(identity.firmware),
        node_guid: guid,
        sys_image_guid: guid,
        max_mr_size: u64::MAX,
        page_size_cap: !0xfff,
        vendor_id: identity.vendor,
        vendor_part_id: identity.part.into(),
        device_cap_flags: PORT_ACTIVE_EVENT
            | SYS_IMAGE_GUID
            | RC_RNR_NAK_GEN
            | MEM_WINDOW
            | MEM_MGT_EXTENSIONS
            | MEM_WINDOW_TYPE_2B
            | if nic.model == NicModel::ConnectX { XRC } else { 0 },
        max_qp: limits::MAX_QP,
        max_qp_wr: nic.limits.max_qp_wr,
        max_sge: nic.limits.max_sge,
        max_sge_rd: nic.limits.max_sge,
        max_cq: limits::MAX_CQ,
        max_cqe: limits::MAX_CQE,
        max_mr: limits::MAX_MR,
        max_pd: limits::MAX_PD,
        max_qp_rd_atom: reads,
        max_res_rd_atom: reads * limits::MAX_QP,
        max_qp_init_rd_atom: reads,
        atomic_cap: ATOMIC_HCA,
        max_mw: limits::MAX_MW,
        max_mcast_grp: limits::MAX_MCAST_GRP,
        max_mcast_qp_attach: limits::MAX_MCAST_QP_ATTACH,
        max_total_mcast_qp_attach: limits::MAX_MCAST_GRP * limits::MAX_MCAST_QP_ATTACH,
        max_ah: limits::MAX_AH,
        max_srq: limits::MAX_SRQ,
        max_srq_wr: limits::MAX_SRQ_WR,
        max_srq_sge: nic.limits.max_srq_sge(),
        max_pkeys: limits::PKEY_TBL_LEN,
        local_ca_ack_delay: 16,
        phys_port_cnt: nic.ports.len() as u8,
        ..wire::DeviceAttr::default()
    }
}

fn port_attributes(nic: &Nic, port: &Port) -> wire::PortAttr {
    const DOWN: u32 = 1;
    const ACTIVE: u32 = 4;
    const DISABLED: u8 = 3;
    const LINK_UP: u8 = 5;
    const CM_SUPPORTED: u32 = 1 << 16;
    const IP_BASED_GIDS: u32 = 1 << 26;
    const GRH_REQUIRED: u8 = 1;
    const FOUR_LANES: u8 = 2;
    const LANES_OF_25_GBITS: u8 = 32;

    let common = wire::PortAttr {
        state: if port.is_active { ACTIVE } else { DOWN },
        max_mtu: Mtu::Bytes4096 as u32,
        active_mtu: port.active_mtu as u32,
        gid_tbl_len: limits::GID_TBL_LEN.into(),
        port_cap_flags: CM_SUPPORTED,
        max_msg_sz: nic.limits.max_msg_size,
        pkey_tbl_len: limits::PKEY_TBL_LEN,
        lid: port.lid,
        max_vl_num: 1,
        active_width: FOUR_LANES,
        active_speed: LANES_OF_25_GBITS,
        phys_state: if port.is_active { LINK_UP } else { DISABLED },
        link_layer: port.link_layer as u8,
        ..wire::PortAttr::default()
    };
    match port.link_layer {
        LinkLayer::InfiniBand => wire::PortAttr { sm_lid: 1, subnet_timeout: 18, ..common },
        LinkLayer::Ethernet => wire::PortAttr {
            port_cap_flags: CM_SUPPORTED | IP_BASED_GIDS,
            flags: GRH_REQUIRED,
            ..common
        },
    }
}

impl Nics {
    pub(super) fn describe_device(&self, call: &Call) -> Answer {
        let nics = &self.model.topology().hosts[call.host.index()].nics;
        if let Some(nic) = nics.get(call.args[1] as usize) {
            let id = NicId { host: call.host, index: call.args[1] as u8 };
            let guid = if self.removed.contains(&id) { 0 } else { u64::from_ne_bytes(nic.guid()) };
            let (name, is_connectx) =
                (c_string(&nic.name), (nic.model == NicModel::ConnectX).into());
            call.memory.write(call.args[0], &wire::DeviceInfo { name, guid, is_connectx })?;
        }
        Ok(nics.len() as u64)
    }

    pub(super) fn open_device(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let index = u8::try_from(call.args[0]).or(Err(Errno::NODEV))?;
        let nic = NicId { host: call.host, index };
        let id = self.model.open_device(nic)?;
        let (_, cmd_fd) = self.open_descriptor(kernel, call, Source::Commands(id))?;
        let (async_events, async_fd) =
            self.open_descriptor(kernel, call, Source::AsyncEvents(id))?;
        self.contexts.insert(id, Context { nic, address: call.args[2], async_events });
        let info = wire::ContextInfo { cmd_fd, async_fd, completion_vectors: COMPLETION_VECTORS };
        call.memory.write(call.args[1], &info)?;
        Ok(self.host(call.host).handles.add(id, Object::Context(id)))
    }

    /// Destroys all that the context owns.
    pub(super) fn close_device(&mut self, kernel: &mut Kernel<'_>, id: ContextId) {
        let Some(context) = self.contexts.remove(&id) else { return };
        let host = context.nic.host;
        // It fails only for a context that is not open.
        let _ = self.model.close_device(&mut kernel.env(), id);
        kernel.trace(host, "ibv_close_device", &[]);
        self.descriptors.remove(&context.async_events);
        self.end_channels(kernel, id);
        for entry in self.host(host).handles.extract(|entry| entry.context == id) {
            self.forget(kernel, entry.object);
        }
        self.take_notices(kernel);
    }

    /// The NIC of the object that is the call's first argument.
    pub(super) fn nic_of(&self, call: &Call) -> Answer<NicId> {
        let context = self.handles(call.host).context_of(call.args[0])?;
        Ok(self.contexts.get(&context).ok_or(Errno::NODEV)?.nic)
    }

    /// The port that the call's first two arguments name.
    fn port_of(&self, call: &Call) -> Answer<(PortId, &Port)> {
        let number = u8::try_from(call.args[1]).or(Err(Errno::INVAL))?;
        let id = PortId { nic: self.nic_of(call)?, number };
        Ok((id, self.model.topology().port(id).ok_or(Errno::INVAL)?))
    }

    pub(super) fn query_device(&self, call: &Call) -> Answer {
        let nic = self.model.topology().nic(self.nic_of(call)?).ok_or(Errno::NODEV)?;
        call.memory.write(call.args[1], &device_attributes(nic))?;
        Ok(0)
    }

    pub(super) fn query_port(&self, call: &Call) -> Answer {
        let (id, port) = self.port_of(call)?;
        let nic = self.model.topology().nic(id.nic).ok_or(Errno::NODEV)?;
        call.memory.write(call.args[2], &port_attributes(nic, port))?;
        Ok(0)
    }

    pub(super) fn query_gid(&self, call: &Call) -> Answer {
        let (id, port) = self.port_of(call)?;
        let index = call.args[2];
        if index >= limits::GID_TBL_LEN.into() {
            return Err(Errno::INVAL.into());
        }
        let mut entry = wire::GidEntry {
            gid_index: index as u32,
            port_num: id.number.into(),
            ..wire::GidEntry::default()
        };
        if let Some(gid) = port.gid(index as u8) {
            entry.gid = gid.0;
            if port.link_layer == LinkLayer::Ethernet {
                let nics = &self.model.topology().hosts[call.host.index()].nics;
                let earlier_nics = &nics[..id.nic.index.into()];
                let earlier: usize = earlier_nics.iter().map(|nic| nic.ports.len()).sum();
                entry.gid_type = if port.is_roce_v1(index as u8) {
                    GID_TYPE_ROCE_V1
                } else {
                    wire::GID_TYPE_ROCE_V2
                };
                entry.ndev_ifindex = FIRST_INTERFACE_INDEX + earlier as u32 + entry.port_num - 1;
            }
        }
        call.memory.write(call.args[3], &entry)?;
        Ok(0)
    }

    pub(super) fn query_pkey(&self, call: &Call) -> Answer {
        self.port_of(call)?;
        if call.args[2] >= limits::PKEY_TBL_LEN.into() {
            return Err(Errno::NOENT.into());
        }
        Ok(limits::DEFAULT_PKEY.into())
    }

    pub(super) fn resolve_mac(&self, call: &Call) -> Answer {
        let nic = self.nic_of(call)?;
        let attr: wire::AhAttr = call.memory.read(call.args[1])?;
        let topology = self.model.topology();
        let is_ethernet = |port: &&Port| port.link_layer == LinkLayer::Ethernet;
        let source = topology.port(PortId { nic, number: attr.port_num }).filter(is_ethernet);
        source.ok_or_else(|| invalid(format!("there is no Ethernet port {}", attr.port_num)))?;
        let mut ports = topology.ports().map(|(_, port)| port).filter(is_ethernet);
        let target = ports.find(|port| port.gids().any(|gid| gid == Gid(attr.grh.dgid)));
        call.memory.write(call.args[2], &target.ok_or(Errno::HOSTUNREACH)?.mac())?;
        Ok(0)
    }
}
