//! Two hosts, each with one channel, and the steps that tests share.

mod addresses;
mod datagrams;
mod groups;
mod handshake;
mod harsh;
mod refusals;
mod reports;
mod routes;
mod teardown;
mod terms;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::EventKind::*;
use super::*;
use crate::{Chance, Choice, Entity, Env, Host, Memory, Model, Port, ProfileName, QpAttr};
use crate::{QpAttrMask, QpState, SimTime, SpaceId, Unmapped};

const SERVER: HostId = HostId(0);
const CLIENT: HostId = HostId(1);
const SERVICE: &str = "198.18.0.1:7471";
const LISTENER_CONTEXT: u64 = 11;
const ACCEPTED_CONTEXT: u64 = 22;

/// Every draw has this value, and this harsh fault always strikes, until a test changes them.
struct Constant(u32, Option<Choice>);

impl Chance for Constant {
    fn draw(&mut self, _: Choice, _: Entity, bound: u32) -> u32 {
        self.0.min(bound - 1)
    }

    fn harm(&mut self, choice: Choice, _: Entity) -> Option<Duration> {
        (self.1 == Some(choice)).then_some(Duration::ZERO)
    }
}

struct NoMemory;

impl Memory for NoMemory {
    fn read(&mut self, _: SpaceId, _: u64, _: &mut [u8]) -> Result<(), Unmapped> {
        Err(Unmapped)
    }

    fn write(&mut self, _: SpaceId, _: u64, _: &[u8]) -> Result<(), Unmapped> {
        Err(Unmapped)
    }
}

struct Cluster {
    cm: Cm,
    model: Model,
    now: SimTime,
    chance: Constant,
    channels: [Channel; 2],
}

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn errno<T: std::fmt::Debug>(outcome: Outcome<T>) -> Errno {
    outcome.unwrap_err().errno
}

fn with_qpn(qpn: u32) -> Params {
    Params { qpn: Qpn(qpn), ..Params::default() }
}

fn topology(port: impl Fn(Ipv4Addr, u16) -> Port) -> Topology {
    let host = |n: u8| Host::with_port(format!("host{n}"), port([198, 18, 0, n].into(), n.into()));
    Topology { hosts: vec![host(1), host(2)], ..Topology::default() }
}

fn roce() -> Topology {
    topology(|address, _| Port::roce(address))
}

impl Cluster {
    fn new() -> Self {
        Self::on(roce())
    }

    fn on(topology: Topology) -> Self {
        let mut cm = Cm::new(topology.clone());
        let channels = [SERVER, CLIENT].map(|host| cm.open_channel(host));
        let model = Model::new(topology, ProfileName::Portable.into());
        Self { cm, model, now: SimTime::ZERO, chance: Constant(0, None), channels }
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut Cm, &mut Env) -> T) -> T {
        call(
            &mut self.cm,
            &mut Env { now: self.now, chance: &mut self.chance, memory: &mut NoMemory },
        )
    }

    fn step(&mut self, deadline: SimTime) {
        self.now = deadline;
        let env = &mut Env { now: deadline, chance: &mut self.chance, memory: &mut NoMemory };
        self.cm.advance(env, &mut self.model);
    }

    fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(deadline) = self.cm.next_deadline().filter(|&deadline| deadline <= end) {
            self.step(deadline);
        }
        self.now = end;
    }

    /// Lets time run until the host has an event, or nothing is left to come.
    fn next_event(&mut self, host: HostId) -> Option<Event> {
        loop {
            if let Some(event) = self.cm.get_event(self.channels[host.index()]) {
                return Some(event);
            }
            self.step(self.cm.next_deadline()?);
        }
    }

    #[track_caller]
    fn expect(&mut self, host: HostId, kind: EventKind, status: i32) -> Event {
        let event = self.next_event(host).expect("no event came");
        assert_eq!((event.kind, event.status), (kind, status), "{event:?}");
        event
    }

    fn id(&mut self, host: HostId, space: PortSpace) -> Id {
        self.cm.create_id(self.channels[host.index()], space, None, LISTENER_CONTEXT).unwrap()
    }

    fn listen_on(&mut self, space: PortSpace, local: &str, backlog: u32) -> Id {
        let id = self.id(SERVER, space);
        self.cm.bind(id, address(local)).unwrap();
        self.cm.listen(id, backlog).unwrap();
        id
    }

    fn listen(&mut self) -> Id {
        self.listen_on(PortSpace::Tcp, "0.0.0.0:7471", 0)
    }

    fn resolve(&mut self, id: Id, target: &str) -> Outcome {
        self.call(|cm, env| {
            cm.resolve_address(env, id, None, address(target), Duration::from_secs(2))
        })
    }

    fn resolve_route(&mut self, id: Id) -> Outcome {
        self.call(|cm, env| cm.resolve_route(env, id, Duration::from_secs(2)))
    }

    fn route(&mut self, id: Id, target: &str) {
        self.resolve(id, target).unwrap();
        self.expect(id.host, AddrResolved, 0);
        self.resolve_route(id).unwrap();
        self.expect(id.host, RouteResolved, 0);
    }

    fn routed(&mut self, space: PortSpace) -> Id {
        let id = self.id(CLIENT, space);
        self.route(id, SERVICE);
        id
    }

    fn connect(&mut self, id: Id, params: Params) -> Outcome {
        self.call(|cm, env| cm.connect(env, id, params))
    }

    /// A new client asks the service.
    fn request(&mut self, params: Params) -> Id {
        let id = self.routed(PortSpace::Tcp);
        self.connect(id, params).unwrap();
        id
    }

    fn accept(&mut self, id: Id, params: Params) -> Outcome {
        self.call(|cm, env| cm.accept(env, id, params, ACCEPTED_CONTEXT))
    }

    /// The active and the passive id, with the passive one yet to accept.
    fn requested(&mut self) -> (Id, Id) {
        self.listen();
        let active = self.request(with_qpn(1));
        (active, self.expect(SERVER, ConnectRequest, 0).id)
    }

    /// The same, with the active one yet to establish.
    fn accepted(&mut self) -> (Id, Id) {
        let (active, passive) = self.requested();
        self.accept(passive, with_qpn(2)).unwrap();
        self.expect(CLIENT, ConnectResponse, 0);
        (active, passive)
    }

    fn establish(&mut self, id: Id) {
        self.call(|cm, env| cm.establish(env, id)).unwrap();
    }

    fn connected(&mut self) -> (Id, Id) {
        let (active, passive) = self.accepted();
        self.establish(active);
        self.expect(SERVER, Established, 0);
        (active, passive)
    }

    fn disconnect(&mut self, id: Id) -> Outcome {
        self.call(|cm, env| cm.disconnect(env, id))
    }

    fn destroy(&mut self, id: Id) -> u32 {
        self.call(|cm, env| cm.destroy_id(env, id)).unwrap()
    }

    fn attributes(&self, id: Id, state: QpState) -> Outcome<(QpAttr, QpAttrMask)> {
        self.cm.qp_attributes(id, state as u32)
    }

    fn attr(&self, id: Id, state: QpState) -> QpAttr {
        self.attributes(id, state).unwrap().0
    }
}
