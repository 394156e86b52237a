//! Loops that make a call in vain in each round, such as `sched_yield` or a read that finds nothing.
//!
//! Each such call costs a hand-over and stands for only a few microseconds. But a loop that has once
//! put up with so many will most likely do so again, so its next wait takes twice their time first.
//! The calls are made only if nothing has come by then, so a loop that counts them still gives up.

use std::collections::BTreeMap;
use std::mem;

use rdmasim_model::SimTime;

use super::polling::{LARGEST_IDLE_BUDGET, POLLS_PER_CALL, time_of_polls};
use crate::abi::{FIRST_ROUNDS, Pace};
use crate::event::Call;
use crate::sys::Request;

const MOST_CALLS_PER_ROUND: usize = 4;
/// A turn of more rounds may be getting somewhere, however many calls fail.
const MOST_IDLE_ROUNDS: u64 = 64;
/// In a long wait, each call takes this fraction of the time so far.
const GROWTH: u32 = 8;

/// What a turn has left of its rounds, and its empty polls.
type Effort = [u64; 2];

/// Stands for a call's place in the program, which is not known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    effort: Effort,
    request: Request,
    descriptor: Option<i32>,
}

#[derive(Clone, Default)]
pub struct CallHistory {
    /// The most calls that each loop has made in a row.
    records: BTreeMap<Shape, u64>,
    /// The latest first.
    recent: [Option<Shape>; MOST_CALLS_PER_ROUND],
    effort: Effort,
    was_in_vain: bool,
    /// Calls in a row that have repeated a recent one, and when the first was made.
    run: u64,
    since: SimTime,
    /// The end of its present sleep, if that stands for calls.
    ahead_until: Option<SimTime>,
}

impl CallHistory {
    /// The turn began at `now`. Gives whether it did just as the turn before it.
    pub fn note_turn(&mut self, pace: &Pace, now: SimTime) -> bool {
        let effort = [pace.rounds_left, pace.idled];
        let goes_on = mem::take(&mut self.was_in_vain) && pace.progressed == 0;
        let is_same = mem::replace(&mut self.effort, effort) == effort && goes_on;
        let is_recent = self.recent.iter().flatten().any(|shape| shape.effort == effort);
        // No news has woken it and yet its wait has ended, so it may have overslept.
        if self.ahead_until.take().is_some_and(|until| until <= now) && !(goes_on && is_recent) {
            self.recent[0].and_then(|shape| self.records.remove(&shape));
        }
        if !goes_on {
            self.run = 0;
        }
        is_same
    }

    /// The turn has ended in empty polls, which may be part of the same loop.
    pub fn note_polls(&mut self) {
        self.was_in_vain = true;
    }

    /// The turn has ended in a call in vain. Gives when the thread goes on unless news comes, which
    /// is `usual` if nothing is foreseen. It sleeps through at most `most` polls.
    pub fn note_call(&mut self, call: &Call, usual: SimTime, most: u64, is_alone: bool) -> SimTime {
        let shape =
            Shape { effort: self.effort, request: call.request, descriptor: call.descriptor() };
        let is_repeated = self.recent.contains(&Some(shape));
        self.recent.rotate_right(1);
        (self.recent[0], self.was_in_vain) = (Some(shape), true);
        let now = call.started;
        if !is_repeated {
            self.run = 0;
            return usual;
        } else if self.run == 0 {
            self.since = now;
        }
        self.run += 1;
        let record = self.records.entry(shape).or_default();
        let foreseen = most.min(*record * POLLS_PER_CALL);
        *record = self.run.max(*record);
        // Or a wait that is only a little longer than the record would make all its calls.
        let until = self.since + time_of_polls(most.min(2 * foreseen));
        if now < until {
            self.ahead_until = Some(until);
            return until;
        } else if self.run * POLLS_PER_CALL < foreseen {
            return now;
        }
        // A program may count its sleeps, to tell the time by.
        let only_waits = !call.waited && shape.effort[0] + MOST_IDLE_ROUNDS >= FIRST_ROUNDS;
        let grows = foreseen == most && only_waits && is_alone;
        let length = ((now - self.since) / GROWTH).min(time_of_polls(LARGEST_IDLE_BUDGET));
        if grows { usual.max(now + length) } else { usual }
    }

    /// Whether the call that it now goes on from has found nothing.
    pub fn was_in_vain(&self) -> bool {
        self.was_in_vain
    }

    /// Something has happened on the thread's host, which ends its sleep.
    pub fn notify(&mut self) {
        self.ahead_until = None;
    }

    pub fn is_ahead(&self) -> bool {
        self.ahead_until.is_some()
    }
}
