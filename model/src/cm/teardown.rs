//! Disconnecting and destroying (CM-11 to CM-15).

use super::endpoint::{Endpoint, Phase};
use super::events::News;
use super::messages::Body;
use super::timers::{Timer, exponential};
use super::{Cm, EventKind, Id};
use crate::{Env, INJECTED, NicId, Outcome};

impl Cm {
    /// It does nothing to an id whose handshake is unfinished, or that has disconnected before.
    pub fn disconnect(&mut self, env: &mut Env, id: Id) -> Outcome {
        let endpoint = self.endpoint(id)?;
        endpoint.expect(endpoint.phase.has_connection())?;
        if endpoint.phase == Phase::DisconnectReceived {
            self.send(env, id, Body::Disconnected);
            self.enter_time_wait(env, id);
        } else {
            self.hang_up(env, id);
        }
        Ok(())
    }

    pub(super) fn hang_up(&mut self, env: &mut Env, id: Id) {
        if self.live(id).phase == Phase::Established {
            self.send_until_answered(env, id, Phase::DisconnectSent, Body::Disconnect);
        }
    }

    /// Gives how many of its events were fetched, which the caller waits to have acknowledged.
    pub fn destroy_id(&mut self, env: &mut Env, id: Id) -> Outcome<u32> {
        let fetched = self.endpoint(id)?.events_fetched;
        self.destroy(env, id);
        Ok(fetched)
    }

    pub(super) fn destroy(&mut self, env: &mut Env, id: Id) {
        let endpoint = self.live(id);
        match endpoint.phase {
            Phase::RequestSent if endpoint.is_datagram() => {}
            Phase::RequestReceived if endpoint.channel.is_none() => {
                self.refuse(
                    env,
                    id,
                    "destroyed its listener, or exited, with the request unfetched",
                );
            }
            phase if phase.is_connecting() => {
                self.refuse(env, id, "destroyed its id, or exited, while connecting");
            }
            Phase::Established => self.send(env, id, Body::Disconnect),
            Phase::DisconnectReceived => self.send(env, id, Body::Disconnected),
            _ => {}
        }
        self.set_phase(id, Phase::Closed);
        for unannounced in self.drop_events(id) {
            self.destroy(env, unannounced);
        }
        self.members.retain(|_, member| member.id != id);
        if let Some(endpoint) = self.endpoints.remove(&id) {
            self.ports.release(id, &endpoint);
        }
    }

    /// CM-18: each id that has the NIC is told, and can then only be destroyed.
    pub fn remove_device(&mut self, nic: NicId) {
        let has_nic = |endpoint: &Endpoint| endpoint.route.port.is_some_and(|port| port.nic == nic);
        let ids =
            self.endpoints.iter().filter_map(|(&id, endpoint)| has_nic(endpoint).then_some(id));
        for id in Vec::from_iter(ids) {
            self.set_phase(id, Phase::Closed);
            self.tell(id, News::failure(EventKind::DeviceRemoval, 0, INJECTED.into()));
        }
    }

    /// CM-13.
    pub(super) fn enter_time_wait(&mut self, env: &mut Env, id: Id) {
        self.set_phase(id, Phase::TimeWait);
        let lifetime = self.live(id).route.path.map_or(0, |path| path.packet_lifetime);
        self.set_timer(id, env.now + exponential(lifetime + 1), Timer::TimeWaitOver(id));
    }
}
