//! What the two halves of a QP share: its numbers, attributes and state.

use std::sync::Arc;

use crate::chance::Junk;
use crate::fabric::Route;
use crate::world::World;
use crate::{Admission, QpName, QpState, QpType, Qpn};
use crate::{Cause, ContextId, HostId, Mtu, NicId, Note, PdId, PortId, QpAttr, QpId, QpInit};

#[derive(Clone)]
pub(crate) struct QpContext {
    pub id: QpId,
    pub qpn: Qpn,
    pub owner: ContextId,
    pub pd: PdId,
    pub nic: NicId,
    pub init: QpInit,
    pub attr: QpAttr,
    /// Of a connected QP, from RTR on. Of a DCI, that of its present connection.
    pub route: Option<Route>,
    pub admission: Option<Admission>,
    /// Of a DCT, the initiator that it is serving.
    pub initiator: Option<QpId>,
    pub multicast_groups: u32,
    pub(super) state: QpState,
    pub(super) reached_rts: bool,
    /// In ERR and SQE, the cause that flushed requests carry.
    pub(super) flush: Option<Arc<Cause>>,
    pub(super) junk: Option<Junk>,
}

impl QpContext {
    /// `init` holds the capacities that were granted.
    pub fn new(id: QpId, qpn: Qpn, owner: ContextId, nic: NicId, pd: PdId, init: QpInit) -> Self {
        Self {
            id,
            qpn,
            owner,
            pd,
            nic,
            init,
            attr: QpAttr::default(),
            route: None,
            admission: None,
            initiator: None,
            multicast_groups: 0,
            state: QpState::Reset,
            reached_rts: false,
            flush: None,
            junk: None,
        }
    }

    pub fn service(&self) -> QpType {
        self.init.qp_type
    }

    pub fn port(&self) -> PortId {
        let (nic, number) = (self.nic, self.attr.port_num);
        PortId { nic, number }
    }

    /// A UD QP has none. Its messages are single packets of any size up to the largest MTU.
    pub fn path_mtu(&self) -> Mtu {
        Mtu::from_raw(self.attr.path_mtu).unwrap_or(Mtu::Bytes4096)
    }

    pub fn state(&self) -> QpState {
        self.state
    }

    /// The host that it is connected to.
    pub fn peer(&self) -> Option<HostId> {
        Some(self.route?.to?.nic.host)
    }

    /// The QP that it is connected to.
    pub(super) fn peer_name(&self, world: &World) -> QpName {
        world.fabric.qp_name(self.peer().unwrap_or(self.nic.host), self.attr.dest_qp_num)
    }

    /// Whether an error has stopped it, and not its program.
    pub fn has_failed(&self) -> bool {
        self.flush.as_ref().is_some_and(|cause| !cause.is_the_programs_wish())
    }

    /// QP-13.
    pub fn receives(&self) -> bool {
        use QpState::{Rtr, Rts, Sqd, Sqe};
        matches!(self.state, Rtr | Rts | Sqd | Sqe)
    }

    /// QP-13, QP-15: SQD still finishes what it has started.
    pub(super) fn sends(&self) -> bool {
        matches!(self.state, QpState::Rts | QpState::Sqd)
    }

    pub(super) fn change_to(&self, state: QpState) -> Note {
        let cause = self.flush.clone().filter(|_| matches!(state, QpState::Err | QpState::Sqe));
        Note::QpChanged { qp: self.id, state, attr: self.attr, cause }
    }

    /// RC-11.
    pub fn retries_rnr_for_ever(&self) -> bool {
        self.attr.rnr_retry == 7
    }
}
