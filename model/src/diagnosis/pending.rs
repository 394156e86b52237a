//! Work that has not finished.

use std::fmt;
use std::ops::Range;

use super::{QpName, Silence};
use crate::placement::{Load, WriteInfo};
use crate::timers::{Event, QpTimer};
use crate::{HostId, Model, NicId, Opcode, QpId, Qpn, Rkey, SpaceId};

/// A WRITE that its responder has acknowledged and not fully placed. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnplacedWrite {
    pub requester_host: HostId,
    pub requester_qpn: Qpn,
    /// Its QP, and its position among that QP's requests.
    pub request: (QpId, u64),
    /// What the request calls `addr`.
    pub rkey: Rkey,
    pub remote_addr: u64,
    pub nic: NicId,
    pub qpn: Qpn,
    pub space: SpaceId,
    pub addr: u64,
    pub length: u32,
    pub unplaced_bytes: u32,
    /// The addresses from the first unplaced byte to the last.
    pub unplaced: Range<u64>,
    /// The requester has polled a completion that covers it.
    pub retired: bool,
    requester: QpName,
}

/// A QP whose work cannot finish. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StuckQp {
    pub host: HostId,
    pub qpn: Qpn,
    pub stall: Stall,
}

/// What holds up a QP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stall {
    /// RC-11.
    EndlessRnr(Opcode, QpName),
    /// RC-6.
    NoTimeout(Opcode, Silence),
    /// RC-7: it will fail, but has not yet.
    Retrying(Opcode, Silence),
    /// RC-14.
    NoFetchDepth(Opcode),
    /// QP-15.
    HeldInSqd(Opcode),
    /// CAP-4.
    FullOfUnsignaled { depth: u32 },
}

impl Model {
    /// Cheap when there are none.
    pub fn unplaced_writes(&self, host: HostId) -> Vec<UnplacedWrite> {
        let mut found: Vec<(WriteInfo, UnplacedWrite)> = Vec::new();
        let nics =
            self.world.hosts.get(host.index()).into_iter().flat_map(|state| &state.placements);
        for (placement, index) in nics.zip(0..=u8::MAX) {
            for item in placement.items() {
                let (&Load::Bytes(_, Some(info)), Some(span)) = (&item.load, item.effect.span())
                else {
                    continue;
                };
                let range = span.target.addr..span.end();
                if let Some((_, write)) = found.iter_mut().rfind(|(other, _)| *other == info) {
                    write.unplaced_bytes += span.length;
                    write.unplaced =
                        write.unplaced.start.min(range.start)..write.unplaced.end.max(range.end);
                } else {
                    let nic = NicId { host, index };
                    found.push((info, self.unplaced_write(info, nic, span.target.space, range)));
                }
            }
        }
        found.into_iter().map(|(_, write)| write).collect()
    }

    fn unplaced_write(
        &self,
        info: WriteInfo,
        nic: NicId,
        space: SpaceId,
        unplaced: Range<u64>,
    ) -> UnplacedWrite {
        // A requester that has gone away has most likely seen its completions.
        let requester = self.qps.find(info.requester);
        UnplacedWrite {
            requester_host: info.requester_host,
            requester_qpn: info.requester_qpn,
            request: (info.requester, info.sequence),
            rkey: info.rkey,
            remote_addr: info.remote_addr,
            nic,
            qpn: info.responder_qpn,
            space,
            addr: info.addr,
            length: info.length,
            unplaced_bytes: (unplaced.end - unplaced.start) as u32,
            unplaced,
            retired: requester.is_none_or(|qp| qp.requester.has_retired(info.sequence)),
            requester: self.world.fabric.qp_name(info.requester_host, info.requester_qpn),
        }
    }

    /// For stall reports; looks at every QP.
    pub fn stuck_qps(&self) -> Vec<StuckQp> {
        let stuck = self.qps.iter().filter_map(|(_, qp)| {
            let stall = qp.requester.stall(&qp.context, &self.world)?;
            let (host, qpn) = (qp.context.nic.host, qp.context.qpn);
            Some(StuckQp { host, qpn, stall })
        });
        stuck.collect()
    }

    /// Nothing is pending, except RNR retries that go on until a receive is posted.
    pub fn is_quiescent(&self) -> bool {
        let mut events = self.world.timers.pending();
        events.all(
            |event| matches!(*event, Event::Qp(qp, QpTimer::RnrRetry) if self.retries_in_vain(qp)),
        )
    }

    fn retries_in_vain(&self, id: QpId) -> bool {
        let qp = self.qps.find(id).filter(|qp| qp.context.retries_rnr_for_ever());
        let peer = qp.and_then(|qp| {
            self.qp_numbered(qp.context.route?.to?.nic.host, qp.context.attr.dest_qp_num)
        });
        let peer = peer.and_then(|peer| self.qps.find(peer));
        peer.is_some_and(|peer| peer.context.receives() && !peer.responder.has_receive(&self.world))
    }
}

impl fmt::Display for UnplacedWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { length, addr, requester, unplaced_bytes, .. } = self;
        let progress = if self.retired { "had completed there" } else { "was acknowledged" };
        write!(f, "a WRITE of {length} bytes to {addr:#x} from {requester} {progress}, but ")?;
        if unplaced_bytes == length {
            return write!(f, "none of it was in memory yet");
        }
        let offset = self.unplaced.start - addr;
        write!(f, "{unplaced_bytes} bytes from offset {offset} were not in memory yet")
    }
}

impl fmt::Display for StuckQp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QP {} ", self.qpn)?;
        match &self.stall {
            Stall::EndlessRnr(opcode, peer) => {
                write!(
                    f,
                    "retries a {opcode} for ever (rnr_retry 7): peer {peer} has no receive posted"
                )
            }
            Stall::NoTimeout(opcode, silence) => {
                write!(
                    f,
                    "waits for ever (timeout 0) for the acknowledgement of a {opcode}: {silence}"
                )
            }
            Stall::Retrying(opcode, silence) => write!(f, "is retrying a {opcode}: {silence}"),
            Stall::NoFetchDepth(opcode) => write!(f, "cannot start a {opcode}: max_rd_atomic is 0"),
            Stall::HeldInSqd(opcode) => write!(f, "holds a {opcode} back in state SQD"),
            Stall::FullOfUnsignaled { depth } => write!(
                f,
                "has a send queue (depth {depth}) full of unsignaled requests, which only a later \
                 completion could retire"
            ),
        }
    }
}
