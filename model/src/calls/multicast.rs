//! Multicast groups.

use crate::fabric::Member;
use crate::verbs::require;
use crate::{Errno, Gid, LinkLayer, Model, Outcome, QpId, limits};

/// InfiniBand's multicast LIDs.
const MULTICAST_LIDS: std::ops::Range<u16> = 0xc000..0xffff;

impl Model {
    /// UD-7. Attaching twice is the same as once.
    pub fn attach_mcast(&mut self, id: QpId, gid: Gid, lid: u16) -> Outcome {
        let qp = &mut self.qps.get_mut(id)?.context;
        require!(
            qp.service().is_datagram(),
            Errno::Invalid,
            "only a UD QP can join a multicast group"
        );
        require!(gid.is_multicast(), Errno::Invalid, "{gid} is no multicast GID");
        let fabric = &mut self.world.fabric;
        let port = fabric.port_of(qp.nic, qp.attr.port_num.max(1))?;
        let needs_lid = fabric.port(port).link_layer == LinkLayer::InfiniBand;
        require!(
            !needs_lid || MULTICAST_LIDS.contains(&lid),
            Errno::Invalid,
            "{lid:#x} is no multicast LID"
        );
        let room = fabric.groups.len() < limits::MAX_MCAST_GRP as usize
            || fabric.groups.contains_key(&gid);
        require!(room, Errno::NoMemory, "there are too many multicast groups");
        let members = fabric.groups.entry(gid).or_default();
        if members.iter().all(|member| member.qp != id) {
            let on_this_nic = members.iter().filter(|member| member.port.nic == qp.nic).count();
            require!(
                on_this_nic < limits::MAX_MCAST_QP_ATTACH as usize,
                Errno::NoMemory,
                "the group has too many QPs"
            );
            members.push(Member { qp: id, qpn: qp.qpn, port, lid });
            qp.multicast_groups += 1;
        }
        Ok(())
    }

    pub fn detach_mcast(&mut self, id: QpId, gid: Gid, lid: u16) -> Outcome {
        let qp = &mut self.qps.get_mut(id)?.context;
        let groups = &mut self.world.fabric.groups;
        let members = groups
            .get_mut(&gid)
            .filter(|members| members.iter().any(|member| (member.qp, member.lid) == (id, lid)));
        let Some(members) = members else {
            return Err(
                Errno::Invalid.because(format!("the QP is not attached to {gid}, LID {lid:#x}"))
            );
        };
        members.retain(|member| member.qp != id);
        if members.is_empty() {
            groups.remove(&gid);
        }
        qp.multicast_groups -= 1;
        Ok(())
    }

    pub(super) fn leave_all_groups(&mut self, id: QpId) -> Outcome {
        if std::mem::take(&mut self.qps.get_mut(id)?.context.multicast_groups) > 0 {
            self.world.fabric.groups.retain(|_, members| {
                members.retain(|member| member.qp != id);
                !members.is_empty()
            });
        }
        Ok(())
    }
}
