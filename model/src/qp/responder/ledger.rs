//! What a responder has accepted, which it needs to answer a repeat.

use std::collections::{BTreeMap, VecDeque};

use crate::packet::{Gateway, Header, Origin, Packet, Response};
use crate::{Psn, QpId, Qpn, RequestId, SimTime};

#[derive(Clone, Default)]
pub(super) struct Ledger {
    pub expected: Psn,
    /// When the last reply arrives.
    pub lane: SimTime,
    /// How many PSNs were accepted, and of which request the last.
    accepted: u64,
    last_request: Option<RequestId>,
    atomic_results: VecDeque<(Psn, u64)>,
}

impl Ledger {
    pub fn starting_at(expected: Psn) -> Self {
        Self { expected, ..Self::default() }
    }

    pub fn accept(&mut self, origin: Origin, psns: u32) {
        self.expected = self.expected.plus(psns);
        self.accepted += u64::from(psns);
        self.last_request = Some(origin.into());
    }

    pub fn has_accepted(&self, psn: Psn) -> bool {
        psn.is_before(self.expected) && u64::from(self.expected.since(psn)) <= self.accepted
    }

    pub fn save_atomic_result(&mut self, psn: Psn, old: u64) {
        // No requester can have more in flight, whatever its NIC.
        if self.atomic_results.len() == u8::MAX.into() {
            self.atomic_results.pop_front();
        }
        self.atomic_results.push_back((psn, old));
    }

    /// RC-12, RC-13: the answer to a repeat of anything but a READ. Nothing is done again.
    pub fn answer_again(&self, header: &Header, packet: &Packet) -> Option<Response> {
        if header.opcode.is_atomic() {
            let saved = self.atomic_results.iter().rfind(|(psn, _)| *psn == packet.psn);
            return saved.map(|&(_, old)| Response::AtomicResult(old));
        }
        let ends_message = packet.end_offset() == header.length;
        let all_accepted = !self.expected.is_before(packet.end_psn());
        (!header.opcode.is_read() && all_accepted).then_some(Response::Ack { ends_message })
    }
}

/// A QP, and for a DCT one of its initiators.
type Owner = (Qpn, Option<QpId>);

/// The ledgers of a host's QPs that have stopped. They still acknowledge what they had accepted,
/// so that losing the last ACK before a peer exits fails nothing.
#[derive(Clone, Default)]
pub(crate) struct Departed {
    ledgers: BTreeMap<Owner, Ledger>,
    oldest_first: VecDeque<Owner>,
    /// Those that a harsh fault keeps from it.
    silenced: Vec<Qpn>,
}

impl Departed {
    const KEPT: usize = 16_384;

    pub(super) fn remember(&mut self, owner: Owner, ledger: Ledger) {
        if ledger.accepted > 0 && self.ledgers.insert(owner, ledger).is_none() {
            self.oldest_first.push_back(owner);
        }
        if self.oldest_first.len() > Self::KEPT
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.ledgers.remove(&oldest);
        }
    }

    pub fn silence(&mut self, qpn: Qpn) {
        self.silenced.push(qpn);
    }

    /// The answer to a packet, and the time before which it must not arrive.
    pub fn answer(&self, header: &Header, packet: &Packet) -> Option<(Response, SimTime)> {
        let initiator = matches!(header.gateway, Gateway::Dc(_)).then_some(packet.origin.qp);
        let ledger = self.ledgers.get(&(packet.dest_qpn, initiator))?;
        // A requester that was reset may use the same PSNs for later requests.
        let (last, request) = (ledger.last_request?, RequestId::from(packet.origin));
        let known = !packet.origin.first_try
            && !self.silenced.contains(&packet.dest_qpn)
            && request.queue == last.queue
            && request.sequence <= last.sequence
            && ledger.has_accepted(packet.psn);
        let response = ledger.answer_again(header, packet).filter(|_| known)?;
        Some((response, ledger.lane))
    }
}
