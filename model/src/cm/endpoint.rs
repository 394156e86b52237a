//! The state of one id.

use std::net::SocketAddr;

use super::{Channel, Id, Params, PortSpace, Route};
use crate::verbs::require;
use crate::{Errno, HostId, NicId, Outcome, Psn, QpType, Qpn, SimTime, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Bound,
    Listening,
    ResolvingAddress,
    AddressResolved,
    ResolvingRoute,
    RouteResolved,
    RequestSent,
    RequestReceived,
    ReplySent,
    ReplyReceived,
    Established,
    DisconnectSent,
    DisconnectReceived,
    TimeWait,
    Closed,
}

impl Phase {
    /// Whether the id has ever sent or received a request.
    pub fn has_connection(self) -> bool {
        !matches!(
            self,
            Self::Idle
                | Self::Bound
                | Self::Listening
                | Self::ResolvingAddress
                | Self::AddressResolved
                | Self::ResolvingRoute
                | Self::RouteResolved
        )
    }

    pub fn is_connecting(self) -> bool {
        matches!(
            self,
            Self::RequestSent | Self::RequestReceived | Self::ReplySent | Self::ReplyReceived
        )
    }

    /// It follows "the id".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Idle => "has no address yet",
            Self::Bound => "is bound, and has resolved no address",
            Self::Listening => "is listening",
            Self::ResolvingAddress => "is still resolving its address",
            Self::AddressResolved => "has resolved its address, and no route",
            Self::ResolvingRoute => "is still resolving its route",
            Self::RouteResolved => "has resolved its route, and has not connected",
            Self::RequestSent => "waits for the answer to its request",
            Self::RequestReceived => "has a request that is neither accepted nor rejected",
            Self::ReplySent => "has accepted, and waits for ESTABLISHED",
            Self::ReplyReceived => "has its response, and has not called rdma_establish",
            Self::Established => "is connected",
            Self::DisconnectSent => "has disconnected, and waits for its peer to do so",
            Self::DisconnectReceived => "was disconnected by its peer",
            Self::TimeWait => "is disconnected",
            Self::Closed => "has lost or finished its connection",
        }
    }
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub space: PortSpace,
    pub qp_type: QpType,
    pub phase: Phase,
    /// A passive id has none until its CONNECT_REQUEST is fetched.
    pub channel: Option<Channel>,
    /// A passive id has none, and so gets no events, until it accepts (CM-2).
    pub context: Option<u64>,
    pub events_fetched: u32,
    pub route: Route,
    /// Whether it holds the port of its local address. A passive id does not.
    pub holds_port: bool,
    /// How many more requests a listener takes before one is fetched.
    pub backlog: u32,

    pub reuses_address: bool,
    pub one_family: Option<bool>,
    pub type_of_service: u8,
    pub ack_timeout: Option<u8>,

    pub peer: Option<Id>,
    /// What this side's QP is to be given. `qpn` is the peer's.
    pub terms: Params,
    pub send_psn: Psn,
    /// The retry, resolution or time-wait that belongs to the phase.
    pub timer: Option<Ticket>,
    /// When its last message leaves. No later one passes it.
    pub lane: SimTime,
    /// Why its last message got no answer, if that is known.
    pub silence: Option<String>,
}

impl Endpoint {
    pub fn new(space: PortSpace, qp_type: QpType) -> Self {
        const UDP_QKEY: u32 = 0x0123_4567;
        const IPOIB_QKEY: u32 = 0x0b1b;
        let qkey = if space == PortSpace::Ipoib { IPOIB_QKEY } else { UDP_QKEY };
        Self {
            space,
            qp_type,
            phase: Phase::Idle,
            channel: None,
            context: None,
            events_fetched: 0,
            route: Route::default(),
            holds_port: false,
            backlog: 0,
            reuses_address: false,
            one_family: None,
            type_of_service: 0,
            ack_timeout: None,
            peer: None,
            terms: Params { qkey, ..Params::default() },
            send_psn: Psn::default(),
            timer: None,
            lane: SimTime::ZERO,
            silence: None,
        }
    }

    pub fn is_datagram(&self) -> bool {
        self.qp_type.is_datagram()
    }

    /// CM-1: refuses a call that is out of turn.
    pub fn expect(&self, in_turn: bool) -> Outcome {
        require!(in_turn, Errno::Invalid, "the id {}", self.phase.describe());
        Ok(())
    }

    /// Whether, bound to `address`, it leaves the other address family alone.
    pub fn keeps_to_family(&self, address: SocketAddr) -> bool {
        self.one_family.unwrap_or(address.is_ipv4())
    }

    /// The key under which an id on `host` is found by its peer's QP.
    pub fn remote_qp(&self, host: HostId) -> Option<(HostId, NicId, Qpn)> {
        let path = self.route.path.filter(|_| !self.is_datagram())?;
        Some((host, path.to.nic, self.terms.qpn))
    }
}

impl Id {
    /// The PSN that the id's QP expects first. Ids differ, so that mixing them up fails.
    pub fn receive_psn(self) -> Psn {
        let place = u32::from(self.host.0) << 16 ^ self.number;
        Psn::new(place.wrapping_add(1).wrapping_mul(0x9e37_79b9) >> 8)
    }
}
