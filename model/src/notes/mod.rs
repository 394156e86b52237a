//! What the model does, step by step, for a run's journal. It is noted only on request.

mod wire;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use wire::{Burst, CmKind, CmMessage, Content};
pub use work::Work;

use crate::memory::pieces;
use crate::packet::{Body, Packet};
use crate::placement::{Effect, Kind};
use crate::{Access, AsyncEvent, Cause, Completion, CqId, Lkey, Model, MrInfo, MrRange, NicId};
use crate::{QpAttr, QpId, QpInit, QpState, Qpn, RequestId, Sge, Silence, SimTime};

/// More messages than one QP ever has waiting for placement.
const SENDERS_KEPT: u64 = 1024;

/// One step. A `request` is the sender's, even where the step happens at its target.
#[derive(Clone, Debug)]
pub enum Note {
    Registered {
        keys: MrInfo,
        range: MrRange,
        access: Access,
    },
    Deregistered(Lkey),
    CqCreated {
        cq: CqId,
        depth: u32,
    },
    QpCreated {
        qp: QpId,
        qpn: Qpn,
        nic: NicId,
        init: QpInit,
    },
    /// A `cause` is given for ERR and SQE.
    QpChanged {
        qp: QpId,
        state: QpState,
        attr: QpAttr,
        cause: Option<Arc<Cause>>,
    },
    QpDestroyed(QpId),
    Posted {
        request: RequestId,
        work: Work,
    },
    SourceRead {
        request: RequestId,
        offset: u32,
        length: u32,
    },
    Sent(Burst),
    Arrived(Burst),
    /// The request's last burst, or its answer, is dropped: for this reason, or else by chance.
    Lost {
        request: RequestId,
        why: Option<Silence>,
    },
    /// The UC or UD responder `qp` cannot take the burst that arrived last, and tells nobody.
    Discarded {
        request: RequestId,
        qp: QpId,
        why: String,
    },
    /// The responder `qp` has taken the burst that arrived last.
    Accepted {
        request: RequestId,
        qp: QpId,
    },
    /// The message has filled this receive.
    Matched {
        request: RequestId,
        qp: QpId,
        receive: RequestId,
    },
    /// Bytes reach the memory of `qp`'s host: the target's, or the requester's for a result.
    Placed {
        request: RequestId,
        qp: QpId,
        addr: u64,
        length: u32,
    },
    /// The completion can be polled.
    Completed {
        request: RequestId,
        cq: CqId,
        completion: Completion,
    },
    Polled {
        request: RequestId,
        cq: CqId,
        completion: Completion,
        /// DV-3: it lies in a ring, where no poll can be seen.
        is_assumed: bool,
    },
    Armed {
        cq: CqId,
        solicited_only: bool,
    },
    /// An event is put on the CQ's channel.
    Notified(CqId),
    EventFetched(CqId),
    Raised(AsyncEvent),
    CmSent {
        message: Box<CmMessage>,
        is_lost: bool,
    },
    CmArrived(Box<CmMessage>),
}

#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// With its time, unless that is the time of the caller's call.
    kept: Option<Vec<(Option<SimTime>, Note)>>,
    /// Set while the model catches up with what is due.
    pub time: Option<SimTime>,
    /// Whose message a responder places, by its sequence number. An atomic's is not known there.
    senders: BTreeMap<(QpId, Option<u64>), RequestId>,
}

impl Notes {
    #[inline]
    pub fn add(&mut self, note: impl FnOnce() -> Note) {
        if let Some(kept) = &mut self.kept {
            kept.push((self.time, note()));
        }
    }

    #[inline]
    pub fn arrival(&mut self, packet: &Packet, receiver: Option<&QpId>) {
        self.add(|| Note::Arrived(packet.into()));
        if let (Some(_), Some(&qp), Body::Request(header)) = (&self.kept, receiver, &packet.body) {
            let sequence = Some(packet.origin.sequence % SENDERS_KEPT);
            let key = (qp, sequence.filter(|_| !header.opcode.is_atomic()));
            self.senders.insert(key, packet.origin.into());
        }
    }

    /// Acceptance is known only afterwards, and is noted ahead of what it led to.
    #[inline]
    pub fn acceptance(&mut self, qp: QpId, request: RequestId) {
        let Some(kept) = &mut self.kept else { return };
        let is_its_work = |(_, note): &&(_, Note)| match note {
            Note::Placed { request: placed, .. } => *placed == request,
            Note::Matched { .. } | Note::Completed { .. } | Note::Notified(_) => true,
            _ => false,
        };
        let index = kept.len() - kept.iter().rev().take_while(is_its_work).count();
        kept.insert(index, (self.time, Note::Accepted { request, qp }));
    }

    /// The answer to a READ or an atomic has been scattered.
    #[inline]
    pub fn result(&mut self, packet: &Packet, sges: &[Sge], length: usize) {
        if self.kept.is_none() {
            return;
        }
        let (request, qp) = (packet.origin.into(), packet.origin.qp);
        for piece in pieces(sges, packet.offset.into(), length) {
            let (addr, length) = (piece.addr, piece.bytes.len() as u32);
            self.add(|| Note::Placed { request, qp, addr, length });
        }
    }

    #[inline]
    pub fn placement(&mut self, effect: &Effect) {
        let (Some(_), Some(span)) = (&self.kept, effect.span()) else { return };
        let sequence = match effect.kind {
            Kind::Data(_, sequence) => Some(sequence % SENDERS_KEPT),
            _ => None,
        };
        if let Some(&request) = self.senders.get(&(effect.qp, sequence)) {
            let (addr, length) = (span.target.addr, span.length);
            self.add(|| Note::Placed { request, qp: effect.qp, addr, length });
        }
    }
}

impl Model {
    pub fn keep_notes(&mut self) {
        self.world.notes.kept.get_or_insert_default();
    }

    /// Those since the last time. One without a time happened during the call that was last made.
    pub fn take_notes(&mut self) -> Vec<(Option<SimTime>, Note)> {
        self.world.notes.kept.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
