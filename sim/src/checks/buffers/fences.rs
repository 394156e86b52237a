//! `missing-fence`: a request has passed an earlier READ or atomic of its QP (ORD-7, ORD-8), and a
//! CPU reads the bytes that this spoiled. Nobody reads the result of a READ that only flushes.

use rdmasim_model::{HostBytes, Overtaking, WorkQueue};
use rdmasim_replay::Check;

use super::Buffers;
use super::rerun::{Hypothesis, SuspectAccess};
use super::touch::Touch;
use super::verifier::Suspicion;
use crate::checks::context::Context;
use crate::event::Span;
use crate::nic::Outstanding;

pub(super) const MOST_WATCHED: usize = 1;
const TURNS_TRAPPED: u32 = 32;

#[derive(Clone)]
struct Spoiled {
    span: Span,
    /// As a clause about the bytes.
    how: String,
    case: Option<SuspectAccess>,
    is_only_a_cause: bool,
    is_placed: bool,
    turns_left: u32,
}

#[derive(Clone, Default)]
pub(super) struct Fences(Option<Spoiled>);

impl Fences {
    pub fn note_write(&mut self, span: &Span) {
        let first_byte = |it: &Spoiled| Span::new(it.span.space, it.span.bytes.start, 1);
        self.0.take_if(|spoiled| {
            first_byte(spoiled).overlaps(span) && std::mem::replace(&mut spoiled.is_placed, true)
        });
    }

    pub fn forget_span(&mut self, span: &Span) {
        self.0.take_if(|spoiled| spoiled.span.overlaps(span));
    }

    pub fn begin_turn(&mut self) {
        self.0.take_if(|spoiled| {
            spoiled.turns_left -= u32::from(spoiled.is_placed);
            spoiled.turns_left == 0
        });
    }

    pub fn trapped(&self) -> Option<&Span> {
        self.0.as_ref().filter(|spoiled| spoiled.is_placed).map(|spoiled| &spoiled.span)
    }

    pub fn touch(&mut self, touch: &Touch) -> Option<Suspicion> {
        let Spoiled { span, how, case, is_only_a_cause, .. } =
            self.0.take_if(|spoiled| spoiled.is_placed && spoiled.span.overlaps(&touch.byte))?;
        let deed = format!("read {:#x}, which held {how}", touch.byte.bytes.start);
        let suspicion =
            Suspicion { case, is_only_a_cause, ..touch.suspect(Check::MissingFence, deed) };
        (!touch.is_store && !touch.may_stray_into(&span)).then_some(suspicion)
    }
}

/// Whether a READ found what no WRITE or atomic of its own QP had put there.
fn was_changed_by_peer(overtaking: &Overtaking, requests: &Outstanding) -> bool {
    let &Overtaking::Changed { request: (qp, _), remote: (_, address), .. } = overtaking else {
        return false;
    };
    !requests.of(WorkQueue::Send(qp)).any(|request| {
        request.opcode.is_some_and(|opcode| opcode.is_write() || opcode.is_atomic())
            && address.wrapping_sub(request.remote_address) < request.length
    })
}

impl Buffers<'_> {
    pub(super) fn watch_overtaking(
        &mut self,
        overtaking: &Overtaking,
        result: Option<&HostBytes>,
        cx: &Context<'_, '_>,
    ) {
        // A READ may race with the peer's own stores (OK-2).
        let is_only_a_cause = was_changed_by_peer(overtaking, cx.requests());
        let (place, how, case) = match *overtaking {
            Overtaking::Unfilled { qpn, ref target } => {
                let how = format!(
                    "what a request to QP {qpn} had sent before an earlier READ or atomic had filled its source"
                );
                (target.clone(), how, None)
            }
            Overtaking::Changed { request, qpn, ref remote_bytes, remote, .. } => {
                let Some(result) = result.cloned() else { return };
                let byte = Span::new(remote_bytes.space, remote_bytes.bytes.start, 1);
                let (host, again, hypotheses) =
                    (remote_bytes.host, byte.clone(), &[Hypothesis::Unprompted]);
                let case = SuspectAccess {
                    host,
                    qpn,
                    request,
                    byte,
                    remote,
                    again,
                    at: cx.now,
                    hypotheses,
                };
                let how = format!(
                    "what a READ had found at {:#x} on {} after a later request of its QP had passed it and those bytes had changed",
                    remote_bytes.bytes.start,
                    cx.host_name(host),
                );
                (result, how, Some(case))
            }
        };
        let watcher = &mut self.watchers[place.host.index()];
        if watcher.watches_writes && watcher.fences.0.is_none() {
            let span = Span { space: place.space, bytes: place.bytes };
            let spoiled = Spoiled {
                span,
                how,
                case,
                is_only_a_cause,
                is_placed: false,
                turns_left: TURNS_TRAPPED,
            };
            watcher.fences.0 = Some(spoiled);
        }
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::SpaceId;

    use super::*;

    #[test]
    fn only_a_load_of_the_spoiled_bytes_themselves_counts() {
        let span = Span::new(SpaceId(0), 0x1000, 64);
        let is_suspected = |writes, is_store| {
            let spoiled = Spoiled {
                span: span.clone(),
                how: String::new(),
                case: None,
                is_only_a_cause: false,
                is_placed: false,
                turns_left: TURNS_TRAPPED,
            };
            let mut fences = Fences(Some(spoiled));
            (0..writes).for_each(|_| fences.note_write(&span));
            fences.touch(&Touch::of(&span, is_store)).is_some()
        };
        assert_eq!([0, 1, 2].map(|writes| is_suspected(writes, false)), [false, true, false]);
        assert!(!is_suspected(1, true));
    }
}
