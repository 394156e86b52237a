//! The ways in which a suspected access may yet be correct. Each takes one [rerun](super::rerun).

use Hypothesis::*;
use rdmasim_model::{HostId, RequestId, Rkey, SimTime};

use super::touch::Touch;
use crate::event::{Span, TornResult};
use crate::nic::{Alteration, Withheld};

/// What a rerun asks. A yes clears the program, and so does any doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hypothesis {
    /// Does it read the byte although no WRITE to it has ever been posted? It is then a counter or
    /// a status, whose old values are expected.
    Sampled,
    /// Does it touch the byte although the request is never posted?
    Unprompted,
    /// Does it touch the byte although the [`Case::herald`] is never posted?
    Unheralded,
    /// Does it look more than once, or never, if the request is never posted?
    Polled,
    /// Does it look again once the WRITE is placed, although no further WRITE is posted?
    Retried,
    /// Does it post fewer requests if all WRITEs are placed promptly? It then notices stale data,
    /// and asks for it again.
    Noticed,
    /// Does the request wait for the access? The thread is stopped just before that.
    Ordered,
    /// Does the request come although the host never sends what seems to have led to it? Then no
    /// handshake guards these bytes, and the program must expect races.
    Unguarded,
    /// Does nobody read the bytes that the race decides?
    Unread,
    /// Does it read them although the first of the torn READ's old parts is new? It then accepts any mix.
    Unchecked,
    /// Are the bytes of a changed source read at their target, but only once they have been written there again?
    Resent,
    /// Does it only print the result that it has read early, and read it again in good time?
    /// It is asked twice, as [`super::dumps`] says.
    Dumped,
    /// Does it go on otherwise if the torn READ's result is all old, or all new? It has then noticed the tear.
    Mended { to_new: bool },
    /// Does the program notice if those bytes are garbled with this mask? It then validates them.
    Validated(u8),
}

const VALIDATED: [Hypothesis; 2] = [Validated(0xff), Validated(0x5a)];

impl Hypothesis {
    /// It was told of the WRITE, which is not yet placed.
    pub const FOR_STALE_LOADS: &[Self] = &[Sampled, Unprompted, Noticed, Retried];
    /// It was told of the WRITE before that was posted.
    pub const FOR_EARLY_LOADS: &[Self] =
        &[Unheralded, Polled, Retried, Ordered, VALIDATED[0], VALIDATED[1]];
    /// It has given the bytes back, and reads them all the same.
    pub const FOR_LATE_LOADS: &[Self] =
        &[Unheralded, Polled, Unguarded, Ordered, VALIDATED[0], VALIDATED[1]];
    pub const FOR_STORES: &[Self] = &[Unheralded, Polled, Ordered, Unread];
    pub const FOR_SPOILED_BYTES: &[Self] = &[Unprompted, Noticed, VALIDATED[0], VALIDATED[1]];
    pub const FOR_TORN_BYTES: &[Self] =
        &[Unchecked, Mended { to_new: false }, Mended { to_new: true }, VALIDATED[0], VALIDATED[1]];
    pub const FOR_EARLY_RESULTS: &[Self] = &[Dumped, Dumped];
    pub const FOR_RECEIVES: &[Self] = &[Ordered, Unread];
    pub const FOR_OFFERS: &[Self] = &[Unguarded, Ordered, Unread, VALIDATED[0], VALIDATED[1]];

    /// Whether a rerun can ask it at all.
    pub fn fits(self, case: &Case) -> bool {
        match self {
            Sampled | Retried => case.remote.is_some(),
            Unheralded => case.herald.is_some(),
            _ => true,
        }
    }

    /// How the NICs of its rerun differ from the first run's.
    pub fn alteration(self, case: &Case) -> Option<Alteration> {
        Some(Alteration::Withhold(match self {
            Sampled => Withheld::AllWrites(case.remote?),
            Unprompted | Polled => Withheld::Request(case.request),
            Unheralded => Withheld::Request(case.herald?),
            Retried => Withheld::WritesAfter(case.request, case.remote?),
            Noticed => return Some(Alteration::PromptWrites),
            Ordered
            | Unguarded
            | Unread
            | Unchecked
            | Resent
            | Dumped
            | Mended { .. }
            | Validated(_) => {
                return None;
            }
        }))
    }
}

/// An access, and the request that it races with.
#[derive(Clone)]
pub(super) struct Case {
    pub touch: Touch,
    pub request: RequestId,
    /// What WRITEs call the byte.
    pub remote: Option<(Rkey, u64)>,
    /// The earlier request that seems to have led to the access.
    pub herald: Option<RequestId>,
    pub torn: Option<Box<TornResult>>,
    /// What the thread prints just after the access, once a rerun has shown that.
    pub printed: Option<Vec<u8>>,
    /// The turn in which the host sent what seems to have led to the request.
    pub release_turn: u64,
    /// The bytes that the race decides.
    pub data: (HostId, Span),
    /// When the request has accessed the byte.
    pub ends_at: SimTime,
    pub hypotheses: &'static [Hypothesis],
}

impl Case {
    /// One that is about the touched bytes themselves.
    pub fn of(touch: Touch, request: RequestId, hypotheses: &'static [Hypothesis]) -> Self {
        let (data, ends_at) = ((touch.host, touch.bytes.clone()), touch.at);
        Self {
            touch,
            request,
            remote: None,
            herald: None,
            torn: None,
            printed: None,
            release_turn: 0,
            data,
            ends_at,
            hypotheses,
        }
    }
}
