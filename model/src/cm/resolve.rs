//! Resolving an address and a route (CM-1).

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use super::addresses::{ROCE_HOP_LIMIT, as_gid, is_wildcard};
use super::endpoint::Phase;
use super::events::News;
use super::timers::{LOOKUP_TIME, Timer, draw_deadline};
use super::{Cm, EventKind, Id, Path, Route, status};
use crate::faults::INJECTED;
use crate::verbs::require;
use crate::{Choice, Env, Errno, LinkLayer, Outcome, Port, PortId};

/// It makes an ACK timeout of 17.
const PACKET_LIFETIME: u8 = 16;

/// How a resolution ends.
#[derive(Clone)]
pub(super) struct Resolution {
    phase: Phase,
    route: Route,
    news: News,
}

impl Cm {
    /// `source` counts only if the id is not yet bound.
    pub fn resolve_address(
        &mut self,
        env: &mut Env,
        id: Id,
        source: Option<SocketAddr>,
        target: SocketAddr,
        timeout: Duration,
    ) -> Outcome {
        let endpoint = self.endpoint(id)?;
        endpoint.expect(matches!(endpoint.phase, Phase::Idle | Phase::Bound))?;
        let any: IpAddr = if target.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let source = endpoint.route.local.or(source).unwrap_or((any, 0).into());
        let same_family = source.is_ipv4() == target.is_ipv4();
        require!(same_family, Errno::Invalid, "{source} and {target} are of different families");
        if endpoint.phase == Phase::Idle {
            self.bind(id, source)?;
        }
        let bound = self.live(id).route;
        let reached = match env.chance.harm(Choice::ResolveFailure, id.entity()) {
            Some(_) => Err(News::failure(EventKind::AddrError, status::TIMED_OUT, INJECTED.into())),
            None => self.reach(id, bound, target),
        };
        let resolution = match reached {
            // The kernel looks for a route within the call, and for the neighbour only after it.
            Err(News { status: status::NETWORK_UNREACHABLE, cause, .. }) => {
                return Err(Errno::NetworkUnreachable.because(cause.unwrap_or_default()));
            }
            Ok(route) => Resolution {
                phase: Phase::AddressResolved,
                route,
                news: News::of(EventKind::AddrResolved),
            },
            Err(news) => Resolution { phase: Phase::Bound, route: bound, news },
        };
        let wait = if resolution.news.status == status::TIMED_OUT { timeout } else { LOOKUP_TIME };
        self.begin_resolution(env, id, Phase::ResolvingAddress, wait, resolution);
        Ok(())
    }

    pub fn resolve_route(&mut self, env: &mut Env, id: Id, timeout: Duration) -> Outcome {
        let endpoint = self.endpoint(id)?;
        require!(!timeout.is_zero(), Errno::Invalid, "the timeout is 0");
        endpoint.expect(endpoint.phase == Phase::AddressResolved)?;
        let fails = env.chance.harm(Choice::ResolveFailure, id.entity()).is_some();
        let route = Route { path: self.find_path(id).filter(|_| !fails), ..endpoint.route };
        let (phase, news) = if fails {
            let news = News::failure(EventKind::RouteError, status::TIMED_OUT, INJECTED.into());
            (Phase::AddressResolved, news)
        } else if route.path.is_some() {
            (Phase::RouteResolved, News::of(EventKind::RouteResolved))
        } else {
            let cause = "a multicast address has no route to one port".into();
            let news = News::failure(EventKind::RouteError, status::HOST_UNREACHABLE, cause);
            (Phase::AddressResolved, news)
        };
        let resolution = Resolution { phase, route, news };
        self.begin_resolution(env, id, Phase::ResolvingRoute, LOOKUP_TIME, resolution);
        Ok(())
    }

    fn begin_resolution(
        &mut self,
        env: &mut Env,
        id: Id,
        phase: Phase,
        wait: Duration,
        resolution: Resolution,
    ) {
        self.set_phase(id, phase);
        let at = draw_deadline(env, id, wait);
        self.live(id).timer = Some(self.timers.add_by(at, Timer::Resolved(id, resolution)));
    }

    pub(super) fn end_resolution(&mut self, id: Id, resolution: Resolution) {
        self.live(id).route = resolution.route;
        self.set_phase(id, resolution.phase);
        self.tell(id, resolution.news);
    }

    /// The route of a bound id once it is aimed at `target`.
    fn reach(&self, id: Id, bound: Route, target: SocketAddr) -> Result<Route, News> {
        let (ip, host) = (target.ip(), self.host_name(id.host));
        let fail = |status, cause| Err(News::failure(EventKind::AddrError, status, cause));
        let far = self.port_with(ip).map(|port| self.port(port));
        let Some(near) = bound.port.or_else(|| self.nearest_port(id, ip, far)) else {
            return fail(status::NETWORK_UNREACHABLE, format!("{host} has no RDMA device"));
        };
        let port = self.port(near);
        let mut local = bound.local.unwrap_or(target);
        if is_wildcard(local.ip()) {
            local.set_ip(if is_wildcard(ip) { ip } else { port.address_like(ip) });
        }
        let dgid = match far {
            Some(far) if far.link_layer == port.link_layer => far.gid_for(ip),
            Some(far) => {
                let (ours, theirs) = (port.link_layer, far.link_layer);
                let cause = format!("{ip} is on {theirs}, and {host}'s port is on {ours}");
                return fail(status::HOST_UNREACHABLE, cause);
            }
            None if is_wildcard(ip) => port.gid_for(ip),
            None if ip.to_canonical().is_multicast() => as_gid(ip),
            None if as_gid(ip).to_ipv4().is_some_and(|ip| port.routes_to(ip)) => {
                return fail(status::TIMED_OUT, format!("no simulated host has the address {ip}"));
            }
            None => {
                let cause = format!("{ip} is outside the simulated network");
                return fail(status::NETWORK_UNREACHABLE, cause);
            }
        };
        let (local, remote, sgid) = (Some(local), Some(target), port.gid_for(ip));
        Ok(Route { local, remote, port: Some(near), sgid, dgid, path: None })
    }

    /// The first port of the id's host among those that suit the destination best.
    fn nearest_port(&self, id: Id, ip: IpAddr, far: Option<&Port>) -> Option<PortId> {
        let nearest = self.ports_of(id.host).min_by_key(|(_, port)| {
            let reaches = far.map(|far| far.link_layer == port.link_layer);
            Reverse((reaches, far.map(|_| common_bits(port, ip))))
        });
        nearest.map(|(port, _)| port)
    }

    fn find_path(&self, id: Id) -> Option<Path> {
        let endpoint = self.endpoints.get(&id)?;
        let Route { remote, port, sgid, dgid, .. } = endpoint.route;
        let (ip, from) = (remote?.ip(), port?);
        let to = if is_wildcard(ip) { from } else { self.port_with(ip)? };
        let (near, far) = (self.port(from), self.port(to));
        // Only InfiniBand has a subnet manager that knows both ends.
        let (mtu, hop_limit, traffic_class) = match near.link_layer {
            LinkLayer::InfiniBand => (near.active_mtu.min(far.active_mtu), 0, 0),
            LinkLayer::Ethernet => (near.active_mtu, ROCE_HOP_LIMIT, endpoint.type_of_service),
        };
        let packet_lifetime =
            endpoint.ack_timeout.map_or(PACKET_LIFETIME, |timeout| timeout.clamp(1, 31) - 1);
        let (slid, dlid) = (near.lid, far.lid);
        Some(Path {
            from,
            to,
            sgid,
            dgid,
            slid,
            dlid,
            mtu,
            hop_limit,
            traffic_class,
            packet_lifetime,
        })
    }
}

fn common_bits(port: &Port, ip: IpAddr) -> u32 {
    match ip.to_canonical() {
        IpAddr::V4(ip) => (ip.to_bits() ^ port.address.to_bits()).leading_zeros(),
        IpAddr::V6(_) => 0,
    }
}
