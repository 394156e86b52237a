//! What the checks on calls need to know from inside a NIC.

use std::time::Duration;

use crate::placement::Kind;
use crate::{Completion, HostBytes, HostId, KeyFault, Model, Outcome, QpId, RequestId};

/// Something that a program may never hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// CQ-3: the first completion that a CQ had no room for.
    Overrun { depth: u32, completion: Completion },
    /// ERR-23: a message went to the part of a receive SGE that lies inside its region.
    Overhang { request: RequestId, fault: KeyFault },
    /// RC-11: the QP has spent one more second in RNR waits, and so `total`. `timer` is the peer's
    /// `min_rnr_timer`.
    RnrWaited { request: RequestId, total: Duration, timer: Duration },
}

/// What an atomic does to its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    /// Its QP, and its position among that QP's requests.
    pub request: (QpId, u64),
    pub loaded: u64,
    pub stored: u64,
}

impl Model {
    /// ATM-2: the words that an atomic has loaded and has yet to store.
    pub fn open_atomics(&self, host: HostId) -> impl Iterator<Item = (HostBytes, Update)> {
        let nics = self.world.hosts[host.index()].placements.iter();
        nics.flat_map(|nic| nic.items()).filter_map(move |item| match item.effect.kind {
            Kind::Atomic(span, update) => {
                Some((HostBytes::new(host, span.target, span.length as usize), update?))
            }
            _ => None,
        })
    }

    /// The NIC is done with the QP's send requests up to this [`Completion::sequence`].
    pub fn finished_sends(&self, qp: QpId) -> Outcome<u64> {
        Ok(self.qps.get(qp)?.requester.finished())
    }
}
