//! `stale-read` and `late-write`: a CPU touches the target of a WRITE that its NIC has accepted and
//! that is not yet in memory (VIS-2).
//!
//! Most such loads are polling (OK-2). Those that plainly look again are cleared here, which
//! saves their reruns.

use std::collections::VecDeque;

use rdmasim_model::{QpId, UnplacedWrite};
use rdmasim_replay::Check;

use super::rerun::{Hypothesis, SuspectAccess};
use super::results::LARGEST_COUNTER;
use super::touch::Touch;
use super::verifier::{Suspicion, Verifier};
use crate::event::Span;

const MOST_TARGETS: usize = 8;
const MOST_FOLLOWED: usize = 3;
pub(super) const MOST_WATCHED: usize = MOST_TARGETS + MOST_FOLLOWED;
const MOST_REMEMBERED: usize = 64;
/// A poller looks again within so many turns of the placement.
const TURNS_FOLLOWED: u32 = 8;
/// The widest load, which may begin before the bytes that it covers.
const VECTOR: u64 = 64;

/// A stale load, until it is seen whether the program looks again.
#[derive(Clone)]
struct Followed {
    case: SuspectAccess,
    site: u64,
    touch: u64,
    placements: u32,
    turns_left: u32,
}

#[derive(Clone, Default)]
pub(super) struct Unplaced {
    targets: Vec<(Span, UnplacedWrite)>,
    followed: Vec<Followed>,
    /// The latest WRITEs whose first touch has been seen.
    touched: VecDeque<(QpId, u64)>,
    /// Bytes that the program is known to poll, and the instructions that did.
    polled: VecDeque<Span>,
    polling_sites: VecDeque<u64>,
    /// Words that have been written. One that is written again may be a count of credits.
    counters: VecDeque<Span>,
}

fn remember<T: PartialEq>(latest: &mut VecDeque<T>, item: T) {
    if !latest.contains(&item) {
        latest.truncate(MOST_REMEMBERED - 1);
        latest.push_front(item);
    }
}

impl Unplaced {
    /// Of many, it takes the oldest and the newest: a reader begins with one or the other.
    pub fn choose_targets(&mut self, writes: &[UnplacedWrite]) {
        self.targets.clear();
        let candidates = writes.iter().filter_map(|write| {
            let missing = Span { space: write.space, bytes: write.unplaced.clone() };
            let is_known = self.touched.contains(&write.request)
                || self.polled.iter().any(|byte| byte.overlaps(&missing));
            (!is_known).then(|| (missing, write.clone()))
        });
        self.targets.extend(candidates.clone().take(MOST_TARGETS / 2));
        let last_taken = self.targets.last().map(|(_, write)| write.request);
        let newest = candidates.rev().take_while(|(_, write)| Some(write.request) != last_taken);
        self.targets.extend(newest.take(MOST_TARGETS / 2));
    }

    pub fn note_write(&mut self, span: &Span) {
        if span.length() <= LARGEST_COUNTER {
            remember(&mut self.counters, span.clone());
        }
        self.targets.retain(|(missing, _)| !missing.overlaps(span));
        for followed in &mut self.followed {
            followed.placements += u32::from(followed.case.byte.overlaps(span));
        }
    }

    pub fn begin_turn(&mut self) {
        self.followed.retain_mut(|followed| {
            followed.turns_left -= u32::from(followed.placements > 0);
            followed.turns_left > 0
        });
    }

    pub fn targets(&self) -> impl Iterator<Item = &Span> {
        self.targets.iter().map(|(missing, _)| missing)
    }

    /// Where a second look would clear a stale load.
    pub fn awaited_looks(&self) -> impl Iterator<Item = &Span> {
        let placed = self.followed.iter().filter(|followed| followed.placements > 0);
        placed.map(|followed| &followed.case.again)
    }

    pub fn touch(&mut self, touch: &Touch, verifier: &mut Verifier) {
        let hit = self.targets.extract_if(.., |(missing, _)| missing.overlaps(&touch.byte));
        let hit: Vec<UnplacedWrite> = hit.map(|(_, write)| write).collect();
        let is_looked_at = |followed: &mut Followed| {
            followed.placements > 0 && followed.case.again.overlaps(&touch.byte)
        };
        for Followed { case, site, placements, .. } in self.followed.extract_if(.., is_looked_at) {
            // If a later WRITE has come too, this may be the next round and no second look.
            if placements == 1 && hit.is_empty() && !touch.is_store {
                verifier.withdraw(touch.host, site);
                remember(&mut self.polling_sites, site);
                remember(&mut self.polled, case.byte);
            }
        }
        hit.iter().for_each(|write| remember(&mut self.touched, write.request));
        if let Some(write) = hit.iter().max_by_key(|write| write.request) {
            verifier.raise(self.suspect(touch, write));
        }
    }

    fn suspect(&mut self, touch: &Touch, write: &UnplacedWrite) -> Option<Suspicion> {
        let whole = Span::new(write.space, write.addr, write.length.into());
        let is_counter = !touch.is_store && self.counters.contains(&whole);
        if is_counter || self.polling_sites.contains(&touch.site) || touch.may_stray_into(&whole) {
            return None;
        }
        let address = touch.byte.bytes.start;
        let again = write.unplaced.start.saturating_sub(VECTOR - 1).max(write.addr);
        let mut case = SuspectAccess {
            host: touch.host,
            qpn: write.qpn,
            request: write.request,
            byte: touch.byte.clone(),
            remote: (write.rkey, write.remote_addr.wrapping_add(address - write.addr)),
            again: Span { space: write.space, bytes: again..write.unplaced.end },
            at: touch.at,
            hypotheses: &[Hypothesis::Unprompted],
        };
        let suspicion = if touch.is_store {
            let deed =
                format!("stored to {address:#x} while {write}, so the WRITE lands on that store");
            touch.suspect(Check::LateWrite, deed)
        } else {
            case.hypotheses = &Hypothesis::FOR_LOADS;
            self.follow(touch, case.clone());
            let deed = format!("read {address:#x} while {write}, and never looked again");
            touch.suspect(Check::StaleRead, deed)
        };
        Some(Suspicion { case: Some(case), ..suspicion })
    }

    fn follow(&mut self, touch: &Touch, case: SuspectAccess) {
        self.followed.retain(|followed| followed.site != touch.site);
        self.followed.truncate(MOST_FOLLOWED - 1);
        let (site, touch) = (touch.site, touch.number);
        let followed = Followed { case, site, touch, placements: 0, turns_left: TURNS_FOLLOWED };
        self.followed.insert(0, followed);
    }

    /// A program that has finished with a WRITE before it was placed has not looked again.
    pub fn conclude(&mut self, is_over: impl Fn(&SuspectAccess) -> bool, verifier: &mut Verifier) {
        for followed in self.followed.extract_if(.., |followed| is_over(&followed.case)) {
            if followed.placements == 0 {
                verifier.rule_out_retry(followed.touch);
            }
        }
    }
}
