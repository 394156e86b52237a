//! `missing-fence`: a request has passed an earlier READ or atomic of its QP (ORD-7, ORD-8), and a
//! CPU reads the bytes that this spoiled. Nobody reads the result of a READ that only flushes.

use rdmasim_model::{HostBytes, HostId, Overtaking, RequestId, WorkQueue};
use rdmasim_replay::Check;

use super::hypothesis::{Case, Hypothesis};
use super::touch::Touch;
use super::verifier::Suspicion;
use crate::checks::context::Context;
use crate::cpu::Trap;
use crate::event::{Dma, Event, Span};
use crate::nic::Outstanding;

const MOST_WATCHED: usize = 16;
const TURNS_TRAPPED: u32 = 256;

#[derive(Clone)]
struct Spoiled {
    host: HostId,
    span: Span,
    /// As a clause about the bytes.
    how: String,
    case: Option<Case>,
    is_only_a_cause: bool,
    is_placed: bool,
    turns_left: u32,
}

#[derive(Clone, Default)]
pub(super) struct Fences(Vec<Spoiled>);

impl Fences {
    pub fn observe(&mut self, event: &Event, cx: &Context<'_, '_>) {
        match event {
            Event::Overtaken { overtaking, result } if self.0.len() < MOST_WATCHED => {
                self.0.extend(spoiled_by(overtaking, result.as_ref(), cx))
            }
            Event::Dma(Dma { span, is_write: true, .. }) => self.note_write(span),
            Event::Deregistered(region) => {
                let span = Span::new(region.process.space(), region.address, region.length);
                self.0.retain(|spoiled| !spoiled.span.overlaps(&span));
            }
            _ => {}
        }
    }

    fn note_write(&mut self, span: &Span) {
        let first_byte = |it: &Spoiled| Span::new(it.span.space, it.span.bytes.start, 1);
        self.0.retain_mut(|spoiled| {
            !(first_byte(spoiled).overlaps(span) && std::mem::replace(&mut spoiled.is_placed, true))
        });
    }

    pub fn begin_turn(&mut self, host: HostId) {
        self.0.retain_mut(|spoiled| {
            spoiled.turns_left -= u32::from(spoiled.is_placed && spoiled.host == host);
            spoiled.turns_left > 0
        });
    }

    pub fn traps(&self) -> impl Iterator<Item = Trap> {
        let placed = self.0.iter().filter(|spoiled| spoiled.is_placed);
        placed.map(|it| Trap { span: it.span.clone(), from_logged: 0, stores_only: false })
    }

    pub fn touch(&mut self, touch: &Touch) -> Option<Suspicion> {
        let is_hit = |it: &Spoiled| it.is_placed && it.span.overlaps(&touch.bytes);
        let Spoiled { span, how, case, is_only_a_cause, .. } =
            self.0.remove(self.0.iter().position(is_hit)?);
        let first = touch.narrowed_to(&span)?;
        let deed = format!("read {:#x}, which held {how}", first.address());
        let suspicion =
            Suspicion { case, is_only_a_cause, ..first.suspect(Check::MissingFence, deed) };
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

fn spoiled_by(
    overtaking: &Overtaking,
    result: Option<&HostBytes>,
    cx: &Context<'_, '_>,
) -> Option<Spoiled> {
    let (place, how, case) = match *overtaking {
        Overtaking::Unfilled { qpn, ref target } => {
            let how = format!(
                "what a request to QP {qpn} had sent before an earlier READ or atomic had filled its source"
            );
            (target.clone(), how, None)
        }
        Overtaking::Changed { request: (qp, sequence), ref remote_bytes, .. } => {
            let byte = Span::new(remote_bytes.space, remote_bytes.bytes.start, 1);
            let touch = Touch::change_of(remote_bytes.host, byte, cx.now);
            let request = RequestId { queue: WorkQueue::Send(qp), sequence };
            let case = Case::of(touch, request, &[Hypothesis::Unprompted]);
            let how = format!(
                "what a READ had found at {:#x} on {} after a later request of its QP had passed it and those bytes had changed",
                remote_bytes.bytes.start,
                cx.host_name(remote_bytes.host),
            );
            (result?.clone(), how, Some(case))
        }
    };
    Some(Spoiled {
        host: place.host,
        span: Span { space: place.space, bytes: place.bytes },
        how,
        case,
        // A READ may race with the peer's own stores (OK-2). If it must not, that is a `data-race`.
        is_only_a_cause: was_changed_by_peer(overtaking, cx.requests()),
        is_placed: false,
        turns_left: TURNS_TRAPPED,
    })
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
                host: HostId(0),
                span: span.clone(),
                how: String::new(),
                case: None,
                is_only_a_cause: false,
                is_placed: false,
                turns_left: TURNS_TRAPPED,
            };
            let mut fences = Fences(vec![spoiled]);
            (0..writes).for_each(|_| fences.note_write(&span));
            fences.touch(&Touch::of(0x1000, is_store)).is_some()
        };
        assert_eq!([0, 1, 2].map(|writes| is_suspected(writes, false)), [false, true, false]);
        assert!(!is_suspected(1, true));
    }
}
