//! What the touches during one hazard make a program suspected of.

use rdmasim_model::{Completion, Opcode, UnplacedWrite};
use rdmasim_replay::Check;

use super::hazards::{Hazard, Role};
use super::hypothesis::{Case, Hypothesis};
use super::sighting::Pause;
use super::touch::Touch;
use super::verifier::Suspicion;
use crate::event::Span;

#[derive(Clone)]
pub(super) struct Evidence {
    pub hazard: Hazard,
    pub first: Option<Touch>,
    /// The WRITE as the responder had it at the first touch, if it had it yet.
    pub accepted: Option<UnplacedWrite>,
    /// The farthest touch of the same kind beyond a counter's length from the first. It shows that the
    /// program uses these bytes as data, and does not just glance at a word.
    pub bulk: Option<Touch>,
    /// The longest since the first touch.
    pub pause: Pause,
}

impl Evidence {
    fn case(&self, touch: &Touch, hypotheses: &'static [Hypothesis]) -> Case {
        let Hazard { span, request, release, ends_at, role, .. } = &self.hazard;
        let offset = touch.address() - span.bytes.start;
        let from_there = |span: &Span| Span {
            space: span.space,
            bytes: span.bytes.start + offset..span.bytes.end,
        };
        let (remote, data) = match role {
            &Role::Target { remote: (rkey, address), .. } => {
                (Some((rkey, address.wrapping_add(offset))), (touch.host, from_there(span)))
            }
            Role::Offer { result: (host, result) } => (None, (*host, from_there(result))),
            Role::Result { .. } | Role::Spoiled { .. } => (None, (touch.host, from_there(span))),
            Role::Torn { .. } => (None, (touch.host, span.clone())),
        };
        Case {
            touch: touch.clone(),
            request: *request,
            remote,
            herald: None,
            torn: None,
            printed: None,
            release_turn: release.turn_before(),
            data,
            ends_at: *ends_at,
            hypotheses,
        }
    }

    /// Once the NIC has accessed the bytes.
    pub fn suspicions(&self, sender: &str) -> Vec<Suspicion> {
        let mut found = Vec::from_iter(self.suspect_of_being_told());
        let (Some(bulk), hazard) = (&self.bulk, &self.hazard) else { return found };
        let address = bulk.address();
        if let (Role::Spoiled { check, how }, false) = (&hazard.role, bulk.is_store) {
            let deed = format!("read {address:#x}, which held {how}");
            return vec![
                bulk.suspect(*check, deed).unless(self.case(bulk, Hypothesis::FOR_SPOILED_BYTES)),
            ];
        }
        if let (Role::Torn(result), false) = (&hazard.role, bulk.is_store) {
            let deed = format!(
                "read {address:#x} in a torn READ's result: those bytes are newer than the ones at {:#x}, whose new value would have kept it from reading them",
                result.stale.span.bytes.start
            );
            let case =
                Case { torn: Some(result.clone()), ..self.case(bulk, Hypothesis::FOR_TORN_BYTES) };
            return vec![bulk.suspect(Check::DataRace, deed).unless(case)];
        }
        let mut race = |deed: String, herald, hypotheses| {
            let case = Case { herald, ..self.case(bulk, hypotheses) };
            found.push(bulk.suspect(Check::DataRace, deed).unless(case));
        };
        match hazard.role {
            Role::Target { predecessor, replaces, .. } if bulk.is_store => race(
                format!(
                    "stored to {address:#x} when a WRITE from {sender} could land there at any moment, and the WRITE then replaced what it had stored"
                ),
                replaces.map(|(last, _)| last).or(predecessor),
                Hypothesis::FOR_STORES,
            ),
            Role::Target { predecessor, replaces, .. } => {
                if let Some((last, _)) =
                    replaces.filter(|&(_, turn)| hazard.heard.turn_before() > turn)
                {
                    race(
                        format!(
                            "read {address:#x} after it had sent the message that lets a WRITE from {sender} replace those bytes"
                        ),
                        Some(last),
                        Hypothesis::FOR_LATE_LOADS,
                    );
                }
                race(
                    format!(
                        "read {address:#x} on news that had come ahead of the WRITE from {sender} which fills those bytes, and never looked again"
                    ),
                    predecessor,
                    Hypothesis::FOR_EARLY_LOADS,
                );
            }
            Role::Offer { .. } => race(
                format!(
                    "stored to {address:#x} after it had offered those bytes, while the READ from {sender} that takes them was unfinished"
                ),
                None,
                Hypothesis::FOR_OFFERS,
            ),
            Role::Result { opcode: None, .. } if bulk.is_store && bulk.point >= hazard.heard => {
                race(
                    format!(
                        "stored to {address:#x} while it was posted for a receive, which a SEND from {sender} could fill at any moment"
                    ),
                    None,
                    Hypothesis::FOR_RECEIVES,
                )
            }
            Role::Result { .. } | Role::Spoiled { .. } | Role::Torn { .. } => {}
        }
        found
    }

    /// VIS-2.
    fn suspect_of_being_told(&self) -> Option<Suspicion> {
        let (first, write) = (self.first.as_ref()?, self.accepted.as_ref()?);
        let address = first.address();
        Some(if first.is_store {
            let deed =
                format!("stored to {address:#x} while {write}, so the WRITE lands on that store");
            first
                .suspect(Check::LateWrite, deed)
                .unless(self.case(first, &[Hypothesis::Unprompted]))
        } else {
            let deed = format!("read {address:#x} while {write}, and never looked again");
            first
                .suspect(Check::StaleRead, deed)
                .unless(self.case(first, Hypothesis::FOR_STALE_LOADS))
        })
    }

    /// BUF-4: the program has polled the completion of a result, and has not looked again before.
    pub fn suspect_at(&self, completion: &Completion) -> Option<Suspicion> {
        let (first, Role::Result { opcode, .. }) = (self.first.as_ref()?, &self.hazard.role) else {
            return None;
        };
        // A glance at a word is a poll, unless the program then waits in some other way. And a receive
        // may be cleared before its sender is told of it.
        let counts = match first.is_store {
            true => self.bulk.is_some() && opcode.is_some(),
            false => self.bulk.is_some() || self.pause == Pause::Wait,
        };
        let request = match opcode {
            None => "a receive",
            Some(Opcode::Read) => "a READ",
            Some(_) => "an atomic",
        };
        let deed = format!(
            "{} the {} bytes at {:#x} while they were posted for {request} on QP {}, which then overwrote them",
            if first.is_store { "stored to" } else { "read" },
            self.hazard.span.length(),
            self.hazard.span.bytes.start,
            completion.qp_num,
        );
        let suspicion = counts.then(|| first.suspect(Check::EarlyResult, deed))?;
        let farthest = self.bulk.as_ref().unwrap_or(first);
        Some(if opcode.is_none() && !first.is_store {
            suspicion.unless(self.case(farthest, Hypothesis::FOR_EARLY_RESULTS))
        } else {
            suspicion
        })
    }
}
