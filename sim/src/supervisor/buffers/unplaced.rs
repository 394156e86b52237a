//! `stale-read` and `late-write`: news has reached a host, and its CPU touches the target of a WRITE
//! that has completed at its requester but is not yet in memory (VIS-2).
//!
//! A store is lost for certain. A load may be polling (OK-2), so it counts only if the program
//! finishes with that memory and has not looked again since the bytes arrived.

use rdmasim_model::{Qpn, UnplacedWrite};
use rdmasim_replay::Check;

use super::{Mistake, Span, Touch};

const MOST_WATCHED: usize = 4;
const MOST_POLLED_SPANS: usize = 256;
/// Shorter WRITEs carry flags, counters and credits, whose old values programs expect to see.
const SHORTEST_DATA: u32 = 32;

struct Watch {
    /// As a clause.
    description: String,
    qpn: Qpn,
    is_data: bool,
    whole: Span,
    missing: Span,
    /// With the number of messages that the host had had by then.
    stale: Option<(Touch, u64)>,
    /// Whether the stale byte has since arrived.
    was_placed: bool,
}

impl Watch {
    fn trapped(&self) -> Option<&Span> {
        match (&self.stale, self.was_placed) {
            (None, _) => Some(&self.missing),
            (Some(_), false) => None,
            (Some(_), true) => Some(&self.whole),
        }
    }
}

#[derive(Default)]
pub(super) struct Unplaced {
    watches: Vec<Watch>,
    /// Memory that the program is known to poll.
    polled: Vec<Span>,
}

impl Unplaced {
    pub fn add(&mut self, write: &UnplacedWrite) {
        let whole =
            Span { space: write.space, bytes: write.addr..write.addr + u64::from(write.length) };
        // The program is about to look at newer bytes, so an older suspicion cannot be settled.
        self.watches.retain(|watch| !watch.was_placed || !watch.whole.overlaps(&whole));
        let mut taken = self.watches.iter().map(|watch| &watch.whole).chain(&self.polled);
        if self.watches.len() < MOST_WATCHED
            && self.polled.len() < MOST_POLLED_SPANS
            && !taken.any(|span| span.overlaps(&whole))
        {
            let missing = Span { space: write.space, bytes: write.unplaced.clone() };
            let is_data = write.length >= SHORTEST_DATA;
            self.watches.push(Watch {
                description: write.to_string(),
                qpn: write.qpn,
                is_data,
                whole,
                missing,
                stale: None,
                was_placed: false,
            });
        }
    }

    pub fn note_write(&mut self, span: &Span) {
        self.watches.retain(|watch| watch.stale.is_some() || !watch.missing.overlaps(span));
        for watch in &mut self.watches {
            watch.was_placed |=
                watch.stale.as_ref().is_some_and(|(touch, _)| touch.span.overlaps(span));
        }
    }

    /// A look may have gone unseen.
    pub fn lose_track(&mut self) {
        self.watches.retain(|watch| watch.stale.is_some() && !watch.was_placed);
    }

    pub fn trapped(&self) -> impl Iterator<Item = &Span> {
        self.watches.iter().filter_map(Watch::trapped)
    }

    pub fn touch(&mut self, touch: Touch, messages: u64) -> Option<Mistake> {
        let is_hit = |watch: &Watch| watch.trapped().is_some_and(|span| span.overlaps(&touch.span));
        let mut watch = self.watches.remove(self.watches.iter().position(is_hit)?);
        match watch.stale {
            None if touch.is_store => {
                let (who, address) = (&touch.who, touch.span.bytes.start);
                let text = format!(
                    "{who} stored to {address:#x} while {}, so the WRITE lands on that store",
                    watch.description
                );
                return Some(Mistake { check: Check::LateWrite, text, touch: Some(touch) });
            }
            None if touch.may_stray_into(&watch.whole) => {}
            None if watch.is_data => {
                watch.stale = Some((touch, messages));
                self.watches.push(watch);
            }
            // It looked again with no message to prompt it.
            Some((_, before)) if before != messages => {}
            _ => self.polled.push(watch.whole),
        }
        None
    }

    /// The program has finished with the WRITEs whose target and QP `is_over` picks.
    pub fn conclude(&mut self, is_over: impl Fn(&Span, Qpn) -> bool) -> Option<Mistake> {
        let ended: Vec<Watch> =
            self.watches.extract_if(.., |watch| is_over(&watch.whole, watch.qpn)).collect();
        let (description, (touch, _)) =
            ended.into_iter().find_map(|watch| Some((watch.description, watch.stale?)))?;
        let (who, address) = (&touch.who, touch.span.bytes.start);
        let text = format!("{who} read {address:#x} while {description}, and never looked again");
        Some(Mistake { check: Check::StaleRead, text, touch: Some(touch) })
    }
}
