//! What the CPU does during one hazard.

use std::ops::Range;

use rdmasim_model::{RequestId, UnplacedWrite, WorkQueue};

use super::clocks::Point;
use super::evidence::Evidence;
use super::hazards::{Hazard, Role};
use super::survey::LARGEST_COUNTER;
use super::touch::Touch;

use crate::cpu::Trap;
use crate::event::Span;

/// How the turn's thread had spent the time before it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Pause {
    #[default]
    None,
    Sleep,
    /// It has polled, or waited for an event.
    Wait,
}

#[derive(Clone)]
pub(super) struct Sighting {
    seen: Evidence,
    /// Where the bytes begin that are still watched.
    unseen: u64,
    /// Whether the first byte is watched for a second look in this turn.
    awaits_look: bool,
    /// Where it has first looked again once the NIC had been there.
    late_look: Option<Point>,
}

impl Sighting {
    pub fn new(hazard: Hazard) -> Self {
        let unseen = hazard.span.bytes.start;
        let seen = Evidence { hazard, first: None, accepted: None, bulk: None, pause: Pause::None };
        Self { seen, unseen, awaits_look: false, late_look: None }
    }

    pub fn hazard(&self) -> &Hazard {
        &self.seen.hazard
    }

    pub fn evidence(&self) -> &Evidence {
        &self.seen
    }

    pub fn is_touched(&self) -> bool {
        self.seen.first.is_some()
    }

    pub fn sites(&self) -> impl Iterator<Item = u64> {
        self.seen.first.iter().chain(&self.seen.bulk).map(|touch| touch.site)
    }

    /// Whether the program has looked again between the NIC's access and `point`.
    pub fn was_looked_at_before(&self, point: Point) -> bool {
        self.late_look.is_some_and(|look| look < point)
    }

    pub fn begin_turn(&mut self, turn: u64, pause: Pause) {
        let is_spoiled = self.seen.hazard.role.is_spoiled();
        self.awaits_look = self.is_touched() && self.late_look.is_none() && !is_spoiled;
        if self.is_touched() && pause > self.seen.pause {
            self.seen.pause = pause;
        }
        // Spoiled bytes last long, and only their first use matters.
        if turn > self.seen.hazard.last_turn || is_spoiled && self.is_touched() {
            self.unseen = self.seen.hazard.span.bytes.end;
        }
    }

    pub fn traps(&self, turn: u64) -> impl Iterator<Item = Trap> {
        let Hazard { span, from, role, .. } = &self.seen.hazard;
        let rest = Span { space: span.space, bytes: self.unseen..span.bytes.end.max(self.unseen) };
        let first =
            self.seen.first.as_ref().filter(|_| self.awaits_look).map(|it| it.bytes.clone());
        let stores_only = matches!(role, Role::Offer { .. })
            || self.seen.first.as_ref().is_some_and(|first| first.is_store);
        let from_logged = from.within(turn).unwrap_or(u32::MAX);
        (first.into_iter().chain((rest.length() > 0).then_some(rest))).map(move |span| Trap {
            span,
            from_logged,
            stores_only,
        })
    }

    /// Gives whether the touch is a second look, so that the program polls these bytes (OK-2).
    pub fn touch(&mut self, touch: &Touch, unplaced: &[UnplacedWrite]) -> bool {
        let is_caught =
            |trap: &Trap| trap.catches(&touch.bytes, touch.changes_memory, touch.point.logged);
        let Some(trap) = self.traps(touch.point.turn).find(is_caught) else { return false };
        let Range { start, end } = self.seen.hazard.span.bytes;
        match &self.seen.first {
            Some(first) if trap.span == first.bytes => {
                self.awaits_look = false;
                self.late_look =
                    (touch.point.turn > self.seen.hazard.last_turn).then_some(touch.point);
                return self.late_look.is_none()
                    && (self.seen.pause != Pause::None || first.site == touch.site);
            }
            Some(_) => {}
            None if touch.may_stray_into(&self.seen.hazard.span) => return false,
            None => {
                self.seen.first = touch.narrowed_to(&trap.span);
                self.unseen = touch.address().max(start) + LARGEST_COUNTER;
                let is_it = |write: &&UnplacedWrite| {
                    RequestId { queue: WorkQueue::Send(write.request.0), sequence: write.request.1 }
                        == self.seen.hazard.request
                };
                let is_target = matches!(self.seen.hazard.role, Role::Target { .. });
                self.seen.accepted = unplaced.iter().find(is_it).filter(|_| is_target).cloned();
            }
        }
        let rest = Span { space: trap.span.space, bytes: self.unseen..end.max(self.unseen) };
        if let (Some(first), Some(bulk)) = (&self.seen.first, touch.narrowed_to(&rest)) {
            // Twice as far each time, which takes few traps to get past any header.
            self.unseen = 2 * bulk.address() - first.address();
            self.seen.bulk =
                (bulk.is_store == first.is_store).then_some(bulk).or(self.seen.bulk.take());
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::{Opcode, Rkey, Status};

    use super::*;

    use crate::checks::rig::{BUFFER, SENDS, completion};

    const EARLIER: RequestId = RequestId { queue: SENDS, sequence: 0 };

    fn touched(hazard: Hazard, offsets: &[u64], is_store: bool) -> Sighting {
        let mut sighting = Sighting::new(hazard);
        for offset in offsets {
            assert!(!sighting.touch(&Touch::of(BUFFER + offset, is_store), &[]));
        }
        sighting
    }

    fn result() -> Hazard {
        Hazard::example(9, Role::Result { owner: EARLIER, opcode: Some(Opcode::Read) })
    }

    #[test]
    fn an_early_result_is_read_in_bulk_or_glanced_at_before_a_wait() {
        let is_suspected = |offsets, pause| {
            let mut sighting = touched(result(), offsets, false);
            sighting.begin_turn(1, pause);
            sighting.seen.suspect_at(&completion(1, Status::Success)).is_some()
        };
        assert!(is_suspected(&[0, 8, 16], Pause::None) && is_suspected(&[0], Pause::Wait));
        assert!(!is_suspected(&[0, 8], Pause::Sleep) && !is_suspected(&[], Pause::Wait));
    }

    #[test]
    fn a_look_after_a_pause_is_polling_and_a_second_pass_is_not() {
        for (pause, polls) in [(Pause::Sleep, true), (Pause::None, false)] {
            let mut sighting = touched(result(), &[0], false);
            sighting.begin_turn(1, pause);
            let mut again = Touch::of(BUFFER, false);
            again.site += 1;
            assert_eq!(sighting.touch(&again, &[]), polls);
        }
    }

    #[test]
    fn a_load_is_late_only_if_the_host_has_spoken_since_the_last_write_there() {
        let suspicions = |heard| {
            let (remote, replaces) = ((Rkey(1), BUFFER), Some((EARLIER, 3)));
            let role = Role::Target { remote, predecessor: None, replaces };
            let hazard = Hazard { heard: Point::after_turn(heard), ..Hazard::example(9, role) };
            touched(hazard, &[0, 32], false).seen.suspicions("host2").len()
        };
        assert_eq!([3, 4].map(suspicions), [1, 2]);
    }
}
