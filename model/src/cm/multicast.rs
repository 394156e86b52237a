//! Joining and leaving multicast groups. The caller attaches the QP.

use std::net::{IpAddr, Ipv6Addr};

use super::addresses::{ROCE_HOP_LIMIT, as_gid};
use super::endpoint::Phase;
use super::events::News;
use super::timers::{LOOKUP_TIME, Timer, draw_deadline};
use super::{Channel, Cm, EventKind, Id, Membership, Params, PortSpace};
use crate::verbs::require;
use crate::{AhAttr, Env, Errno, Gid, GlobalRoute, LinkLayer, Outcome, Qpn};

#[derive(Clone)]
pub(super) struct Member {
    pub id: Id,
    pub context: u64,
    pub events_fetched: u32,
    address: AhAttr,
}

impl Cm {
    /// On InfiniBand, an unspecified `group` asks for a new one.
    pub fn join(
        &mut self,
        env: &mut Env,
        id: Id,
        group: IpAddr,
        context: u64,
    ) -> Outcome<Membership> {
        let endpoint = self.endpoint(id)?;
        endpoint.expect(matches!(endpoint.phase, Phase::Bound | Phase::AddressResolved))?;
        require!(endpoint.is_datagram(), Errno::Invalid, "only a datagram id can join a group");
        let Some(port_id) = endpoint.route.port else {
            return Err(Errno::Invalid.because("the id has no device yet"));
        };
        let membership = Membership(self.members_made);
        let port = self.port(port_id);
        let (dgid, dlid, hop_limit) = match port.link_layer {
            LinkLayer::Ethernet => {
                require!(!group.is_unspecified(), Errno::Invalid, "RoCE cannot make up a group");
                (as_gid(group), 0, ROCE_HOP_LIMIT)
            }
            LinkLayer::InfiniBand => {
                let gid = infiniband_group(group, endpoint.space, membership);
                (gid, 0xc000 | u16::from_be_bytes([gid.0[14], gid.0[15]]) & 0x1fff, 0)
            }
        };
        let sgid_index = port.gid_index(endpoint.route.sgid);
        let grh = Some(GlobalRoute { dgid, sgid_index, hop_limit, ..GlobalRoute::default() });
        let address = AhAttr { grh, dlid, port_num: port_id.number, ..AhAttr::default() };
        self.members_made += 1;
        self.members.insert(membership, Member { id, context, events_fetched: 0, address });
        self.timers.add_by(draw_deadline(env, id, LOOKUP_TIME), Timer::Joined(membership));
        Ok(membership)
    }

    /// Gives how many of its events were fetched.
    pub fn leave(&mut self, channel: Channel, membership: Membership) -> Outcome<u32> {
        let Some(&Member { id, events_fetched, .. }) = self.members.get(&membership) else {
            return Err(Errno::NoEntry.because("the group was not joined"));
        };
        let on_channel = self.live(id).channel == Some(channel);
        require!(on_channel, Errno::Invalid, "the id belongs to another event channel");
        self.members.remove(&membership);
        self.drop_events_of_member(id, membership);
        Ok(events_fetched)
    }

    pub(super) fn end_join(&mut self, membership: Membership) {
        let Some(&Member { id, address, .. }) = self.members.get(&membership) else { return };
        let qkey = self.live(id).terms.qkey;
        let params = Params { qpn: Qpn::MULTICAST, qkey, ..Params::default() };
        let news = News { params, address, ..News::of(EventKind::MulticastJoin) };
        self.tell_about(id, id, Some(membership), news);
    }
}

/// The GID of an IP group, after RFC 4391. GIDs that the subnet made up stand for themselves.
fn infiniband_group(group: IpAddr, space: PortSpace, membership: Membership) -> Gid {
    const MADE_UP: u128 = 0xff12_a01b;
    // The UDP port space keeps its groups apart from those of IPoIB.
    let owner = if space == PortSpace::Udp { 0x01 } else { 0x1b };
    let (signature, low) = match group {
        _ if group.is_unspecified() => (MADE_UP, u128::from(membership.0) + 1),
        IpAddr::V6(ip) if ip.to_bits() >> 96 == MADE_UP => return as_gid(group),
        IpAddr::V4(ip) => (0xff12_4000 | owner, u128::from(ip.to_bits() & 0x0fff_ffff)),
        IpAddr::V6(ip) => (0xff12_6000 | owner, ip.to_bits() & ((1 << 80) - 1)),
    };
    Gid(Ipv6Addr::from_bits(signature << 96 | 0xffff << 80 | low).octets())
}
