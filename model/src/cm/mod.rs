//! The connection manager: what the kernel does for librdmacm on every host of a cluster.
//!
//! It never touches a QP. It says which attributes a QP needs, and the caller applies them.

mod addresses;
mod bind;
mod connect;
mod endpoint;
mod events;
mod messages;
mod multicast;
mod qp_attributes;
mod receive;
mod resolve;
mod send;
mod teardown;
#[cfg(test)]
mod tests;
mod timers;
mod vocabulary;

use std::collections::BTreeMap;

use bind::PortSpaces;
use endpoint::{Endpoint, Phase};
use events::Queue;
use multicast::Member;
use timers::Timer;
pub use vocabulary::*;

use crate::verbs::require;
use crate::{Agenda, Errno, HostId, NicId, Outcome, Port, PortId, QpType, Qpn, Topology};

#[derive(Clone)]
pub struct Cm {
    topology: Topology,
    endpoints: BTreeMap<Id, Endpoint>,
    /// By host.
    ids_made: Vec<u32>,
    channels: BTreeMap<Channel, Queue>,
    channels_made: u32,
    /// Channels that have got an event since the caller last asked.
    stirred: Vec<(HostId, Channel)>,
    ports: PortSpaces,
    members: BTreeMap<Membership, Member>,
    members_made: u32,
    /// The passive id of each live connection, by its active id.
    passive_ids: BTreeMap<Id, Id>,
    /// Both ids of each live connection, by their own host and their peer's QP.
    remote_qps: BTreeMap<(HostId, NicId, Qpn), Id>,
    timers: Agenda<Timer>,
}

impl Cm {
    pub fn new(topology: Topology) -> Self {
        Self {
            ids_made: vec![0; topology.hosts.len()],
            topology,
            endpoints: BTreeMap::new(),
            channels: BTreeMap::new(),
            channels_made: 0,
            stirred: Vec::new(),
            ports: PortSpaces::default(),
            members: BTreeMap::new(),
            members_made: 0,
            passive_ids: BTreeMap::new(),
            remote_qps: BTreeMap::new(),
            timers: Agenda::default(),
        }
    }

    /// `qp_type` counts only in the IB port space. Events carry `context` back.
    pub fn create_id(
        &mut self,
        channel: Channel,
        space: PortSpace,
        qp_type: Option<QpType>,
        context: u64,
    ) -> Outcome<Id> {
        let qp_type = match space {
            PortSpace::Tcp => QpType::Rc,
            PortSpace::Udp | PortSpace::Ipoib => QpType::Ud,
            PortSpace::Ib => qp_type
                .ok_or_else(|| Errno::Unsupported.because("the device has no such type of QP"))?,
        };
        let host = self.queue(channel)?.host;
        let endpoint = Endpoint::new(space, qp_type);
        Ok(self.add(host, Endpoint { channel: Some(channel), context: Some(context), ..endpoint }))
    }

    /// The id with this number, which only its own channel may name. Other calls take the result.
    pub fn find_id(&self, channel: Channel, number: u32) -> Outcome<Id> {
        let id = Id { host: self.queue(channel)?.host, number };
        let on_channel = self.endpoint(id)?.channel == Some(channel);
        require!(on_channel, Errno::Invalid, "the id belongs to another event channel");
        Ok(id)
    }

    pub fn set_option(&mut self, id: Id, setting: Setting) -> Outcome {
        let endpoint = self.endpoint_mut(id)?;
        let phase = endpoint.phase;
        match setting {
            Setting::TypeOfService(tos) => endpoint.type_of_service = tos,
            Setting::ReuseAddress(reuse) => {
                endpoint.expect(phase == Phase::Idle || reuse && phase != Phase::Listening)?;
                endpoint.reuses_address = reuse;
            }
            Setting::OneFamily(only) => {
                endpoint.expect(matches!(phase, Phase::Idle | Phase::Bound))?;
                endpoint.one_family = Some(only);
            }
            Setting::AckTimeout(timeout) => {
                let is_reliable = endpoint.qp_type.is_reliable();
                require!(is_reliable, Errno::Invalid, "only an RC id has an ACK timeout");
                endpoint.ack_timeout = Some(timeout);
            }
        }
        Ok(())
    }

    pub fn route(&self, id: Id) -> Outcome<Route> {
        Ok(self.endpoint(id)?.route)
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Takes in the state of a port after a fault, and gives the one before.
    pub fn update_port(&mut self, id: PortId, port: Port) -> Port {
        std::mem::replace(self.topology.port_mut(id), port)
    }

    /// Whether a connect request is all that can come on the channel.
    pub fn only_listens(&self, channel: Channel) -> bool {
        let mut ids = self.endpoints.values().filter(|id| id.channel == Some(channel)).peekable();
        ids.peek().is_some() && ids.all(|id| id.phase == Phase::Listening)
    }

    pub fn has_listener(&self, host: HostId) -> bool {
        self.listeners(host).next().is_some()
    }

    fn add(&mut self, host: HostId, endpoint: Endpoint) -> Id {
        let made = &mut self.ids_made[host.index()];
        let id = Id { host, number: *made };
        *made += 1;
        self.endpoints.insert(id, endpoint);
        id
    }

    fn endpoint(&self, id: Id) -> Outcome<&Endpoint> {
        self.endpoints.get(&id).ok_or_else(no_such_id)
    }

    fn endpoint_mut(&mut self, id: Id) -> Outcome<&mut Endpoint> {
        self.endpoints.get_mut(&id).ok_or_else(no_such_id)
    }

    /// The endpoint of an id that is known to exist.
    fn live(&mut self, id: Id) -> &mut Endpoint {
        self.endpoints.get_mut(&id).expect("the id was just looked up")
    }

    fn host_name(&self, host: HostId) -> &str {
        &self.topology.hosts[host.index()].name
    }

    /// Every change of phase comes here. It ends the timer of the phase before.
    fn set_phase(&mut self, id: Id, phase: Phase) {
        let endpoint = self.live(id);
        endpoint.phase = phase;
        let (timer, peer) = (endpoint.timer.take(), endpoint.peer);
        let remote_qp = endpoint.remote_qp(id.host);
        self.timers.cancel(timer);
        if matches!(phase, Phase::TimeWait | Phase::Closed) {
            remove_if_held(&mut self.passive_ids, peer, id);
            remove_if_held(&mut self.remote_qps, remote_qp, id);
        }
    }
}

fn remove_if_held<K: Ord>(index: &mut BTreeMap<K, Id>, key: Option<K>, holder: Id) {
    if let Some(key) = key.filter(|key| index.get(key) == Some(&holder)) {
        index.remove(&key);
    }
}

fn no_such_id() -> crate::Refusal {
    Errno::NoEntry.because("the id does not exist, or was destroyed")
}
