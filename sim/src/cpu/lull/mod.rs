//! A lull is the time since the run last moved on. This measures the *effort* that threads spend in it,
//! has them reviewed as that grows, and lets time run faster for those that only wait.
//!
//! Effort stands for real time, but follows from counts: a short loop round is one unit. A known wait grows
//! by a fixed share for each unit. So it reaches any deadline, or its verdict, at the same cost whatever
//! its laps do, and however many threads wait.

mod outlook;

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::SimTime;
use syscalls::Sysno;

use super::review::{Look, Review};
use super::turn::Ended;
use crate::abi::{NANOS_PER_CLOCK_READ, Pace, op};
use crate::event::{Call, ThreadId};
use crate::kernel::{CALLS_IN_VAIN, Kernel, Rest, RestKind, longest_rest};
use crate::sys::{GuestMemory, Request};
use outlook::{
    FEWEST_STEPS, LEAST_EFFORT_PER_POLL, Outlook, STEPS_PER_EFFORT, USUAL_EFFORT_PER_POLL,
};

/// Unless it follows a call that has done some work.
const EFFORT_PER_TURN: u64 = 1 << 14;
const FIRST_REVIEW: u64 = 1 << 26;
/// A wait's length is counted from when the lull had taken this much, which leaves out any sleep.
const BUSY: u64 = FIRST_REVIEW / 4;
/// A known wait grows e-fold with this much, in turns that each add a 64th.
const EFFORT_PER_GROWTH: u64 = 1 << 24;
const TURNS_PER_GROWTH: u64 = 64;
/// What earns a step, for a thread that computes and for one that looks for news.
const EFFORT_PER_STEP: u64 = 1 << 19;
const EFFORT_PER_LIKELY_STEP: u64 = 1 << 14;
/// Reviews that have not settled a lull by then get only a small share of it.
const EARLY: u64 = 1 << 29;
const EFFORT_PER_LATE_STEP: u64 = 1 << 18;

/// A countdown or a search is waited for if it takes this much for each step that the run may have.
const REACH_PER_STEP: u64 = 1 << 10;

#[derive(Clone, Default)]
pub struct Lull {
    /// How often the run had moved on before it.
    number: u64,
    effort: u64,
    /// What the present turn adds to that, whatever the thread does in it.
    effort_of_turn: u64,
    /// Of all reviews.
    steps: u64,
    busy_since: Option<SimTime>,
    is_stall_suspected: bool,
    /// The effort at which a suspicion has last proved wrong.
    reprieved_at: Option<u64>,
    threads: BTreeMap<ThreadId, Outlook>,
}

impl Lull {
    /// The thread goes on from `call`. Gives the review that it is under, if any. `may_begin` says
    /// whether a new one is of any use.
    pub fn begin_turn(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        may_begin: bool,
    ) -> Option<Box<Review>> {
        if self.number != kernel.progress_count() {
            *self = Self { number: kernel.progress_count(), ..Self::default() };
        }
        let look = look(kernel, call);
        self.effort_of_turn =
            if look.as_ref().is_none_or(|it| it.is_in_vain) { EFFORT_PER_TURN } else { 0 };
        if self.effort < BUSY && !self.is_stall_suspected {
            return None;
        }
        let has_company = || self.threads.values().any(Outlook::is_on_long_review);
        let long_review = (self.threads.get(&call.thread))
            .and_then(|it| it.due_long_review(kernel.calls_in_vain(call.thread), has_company));
        let outlook = self.threads.entry(call.thread).or_default();
        if let Some(look) = &look {
            (outlook.unrested, outlook.has_slept) = (0, outlook.has_slept || look.has_slept);
        }
        if self.effort < FIRST_REVIEW && !self.is_stall_suspected {
            return None;
        }
        let rivals = busy_threads(kernel);
        if let Some(known) = &mut outlook.waits {
            if known.inputs.refresh(call.memory) || look.as_ref().is_some_and(|it| !it.is_in_vain) {
                outlook.doubt_wait(self.effort);
            } else if let Some(effort) = known.wait.effort_per_look {
                let share = (EFFORT_PER_GROWTH / TURNS_PER_GROWTH / rivals)
                    .saturating_sub(outlook.unrested);
                let per_poll = outlook.effort_per_poll.unwrap_or(USUAL_EFFORT_PER_POLL);
                let pace = kernel.arena(call.host).pace();
                pace.idle_left = pace.idle_left.min(share / (effort + per_poll));
            }
        }

        let is_last = self.is_stall_suspected && !outlook.is_confirmed;
        let credit = steps_earned(self.effort).saturating_sub(self.steps);
        let is_due = outlook.is_due(self.effort) && credit >= FEWEST_STEPS;
        if let Some(steps) = long_review.filter(|_| may_begin) {
            outlook.begin_long_review(steps, self.effort, reach(kernel));
        }
        if outlook.review.is_none() && may_begin && (is_last || is_due) {
            let earned = if is_last {
                [2 * FEWEST_STEPS; 2]
            } else {
                [self.effort / EFFORT_PER_STEP / rivals, credit]
            };

            let terms = outlook.terms(earned, self.effort, reach(kernel));
            (outlook.review, outlook.is_on_last_review) =
                (Some(Box::new(Review::new(terms))), is_last);
        }
        let mut review = outlook.review.take()?;
        review.begin_turn(look.as_ref());
        Some(review)
    }

    /// The thread's turn has ended after so many rounds: in `rest`, which may grow, or else in a call.
    pub fn end_turn(
        &mut self,
        kernel: &mut Kernel<'_>,
        (id, memory): (ThreadId, GuestMemory),
        Ended { rounds, stopped_at, mut review, .. }: Ended,
        rest: &mut Option<Rest>,
    ) {
        let host = kernel.thread(id).host;
        let Pace { idled, now, .. } = *kernel.arena(host).pace();
        // Guests can write to their counts, so those hold only within reason.
        let looks = idled.min(1 << 30);
        let reads = (now.saturating_sub(kernel.clock(host).now) / NANOS_PER_CLOCK_READ).min(looks);
        let effort_of_looks = match self.threads.get(&id).and_then(|it| it.effort_per_poll) {
            Some(measured) => looks.saturating_mul(measured),
            None => (looks - reads) * USUAL_EFFORT_PER_POLL + reads * LEAST_EFFORT_PER_POLL,
        };
        let effort = rounds.saturating_add(effort_of_looks).min(1 << 30) + self.effort_of_turn;
        self.effort += effort;
        if self.effort >= BUSY {
            self.busy_since.get_or_insert(kernel.now());
        }
        let Some(outlook) = self.threads.get_mut(&id) else { return };
        if let (Some(known), Some(address)) = (&outlook.waits, stopped_at)
            && !known.wait.addresses.contains(&address)
        {
            outlook.doubt_wait(self.effort);
        }
        let leaps = review.as_ref().is_some_and(|it| it.wants_leap());
        // As in the guest library, no time passes between two reads with no loop round between them.
        let is_between_reads = rounds == 0 && review.as_ref().is_some_and(|it| it.is_at_a_clock());
        match review.as_mut().and_then(|it| it.take_report()) {
            Some(report) => {
                // An early overdraft must not keep the other threads from their first reviews.
                let most = if self.effort < EARLY {
                    self.effort / EFFORT_PER_LIKELY_STEP
                } else {
                    u64::MAX
                };
                self.steps = (self.steps + report.steps).min(most);
                outlook.learn(report, self.effort, busy_threads(kernel));
            }
            None => outlook.review = review,
        }
        outlook.note_turn(effort);
        if outlook.grace > 0 {
            kernel.set_calls_in_vain(id, kernel.calls_in_vain(id).min(CALLS_IN_VAIN / 2));
        }
        let is_in_vain = kernel.calls_in_vain(id) >= CALLS_IN_VAIN
            || outlook.is_endless(self.effort)
            || kernel.has_outlasted_sleeps() && outlook.grace == 0
            || rest.is_some_and(|it| it.kind == RestKind::Parked);
        if self.is_stall_suspected && !is_in_vain {
            (self.is_stall_suspected, self.reprieved_at) = (false, Some(self.effort));
        }
        if let Some(known) = &mut outlook.waits {
            // What it has changed itself is no news.
            known.inputs.refresh(memory);
        } else if !leaps {
            return;
        }
        let shared_effort = if leaps {
            EFFORT_PER_GROWTH / TURNS_PER_GROWTH
        } else {
            outlook.unrested * busy_threads(kernel)
        };
        let (looks, sleeps) = (outlook.waits.as_ref())
            .map_or((true, false), |it| (it.wait.effort_per_look.is_some(), it.wait.sleeps));
        let length = self.growth(kernel.now(), shared_effort);
        match rest {
            None if is_between_reads => {}
            // Another thread may count its sleeps, to tell the time by.
            None if sleeps && !self.does_host_only_wait(kernel, id) => {}
            None => kernel.prolong_next_wait(id, length),
            Some(Rest { kind: RestKind::Preempted(_), .. }) => {}
            Some(_) if looks => {}
            Some(rest) => {
                *rest = Rest { kind: RestKind::Waiting, length: rest.length.max(length) };
                self.threads.entry(id).and_modify(|it| it.unrested = 0);
            }
        }
    }

    /// The most effort for a turn of the thread, if it is known to wait and rests only when its fuel is spent.
    pub fn longest_turn(&self, id: ThreadId) -> Option<u64> {
        let known = self.threads.get(&id)?.waits.as_ref()?;
        known.wait.effort_per_look.is_none().then_some(EFFORT_PER_GROWTH / TURNS_PER_GROWTH)
    }

    /// How much longer a known wait gets for this effort.
    fn growth(&self, now: SimTime, effort: u64) -> Duration {
        let waited = self.busy_since.map_or(Duration::ZERO, |since| now - since);
        let share = effort.min(EFFORT_PER_GROWTH / 4);
        let nanos = waited.as_nanos() * u128::from(share) / u128::from(EFFORT_PER_GROWTH);
        Duration::from_nanos(nanos as u64).min(longest_rest(waited))
    }

    fn does_host_only_wait(&self, kernel: &Kernel<'_>, id: ThreadId) -> bool {
        kernel.host(kernel.thread(id).host).threads.iter().all(|&id| {
            kernel.thread(id).waits_with_no_timeout()
                || kernel.calls_in_vain(id) >= CALLS_IN_VAIN
                || self.threads.get(&id).is_some_and(|it| it.waits.is_some())
        })
    }

    /// Whether reviews have shown, for long enough, that the thread's loop cannot end by itself.
    pub fn is_endless(&self, kernel: &Kernel<'_>, id: ThreadId) -> bool {
        self.number == kernel.progress_count()
            && self.threads.get(&id).is_some_and(|it| it.is_endless(self.effort))
    }

    /// Whether a review has seen the thread's loop near its end.
    pub fn counts_down(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(|it| it.grace > 0)
    }

    /// All threads seem to wait for ever. Gives true once each of `threads` has had a last review since,
    /// in which it may see what another has left for it.
    pub fn confirm_stall(
        &mut self,
        kernel: &Kernel<'_>,
        threads: impl Iterator<Item = ThreadId>,
    ) -> bool {
        let is_busy = |id| {
            kernel.calls_in_vain(id) >= CALLS_IN_VAIN
                || self.threads.get(&id).is_some_and(|it| it.waits.is_some())
        };
        let threads =
            Vec::from_iter(threads.filter(|&id| is_busy(id) || !kernel.has_outlasted_sleeps()));
        // A helper that each lap wakes would otherwise bring on last reviews in each lap.
        if self.reprieved_at.is_some_and(|at| self.effort - at < FIRST_REVIEW) {
            return threads.is_empty();
        }
        if !std::mem::replace(&mut self.is_stall_suspected, true) {
            for outlook in self.threads.values_mut() {
                (outlook.review, outlook.is_confirmed) = (None, false);
            }
        }
        threads.into_iter().all(|id| {
            let Some(outlook) = self.threads.get_mut(&id).filter(|it| it.is_confirmed) else {
                return false;
            };
            if let (Some(known), Some(call)) = (&mut outlook.waits, kernel.thread(id).call())
                && known.inputs.refresh(call.memory)
            {
                outlook.doubt_wait(self.effort);
            }
            outlook.waits.is_some() || kernel.calls_in_vain(id) >= CALLS_IN_VAIN
        })
    }

    /// Whether the thread's loop may yet end by itself, though it has long found nothing.
    pub fn may_end(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(|it| it.may_end == Some(true))
    }

    /// Whether it has taken all the effort that such a loop is given.
    pub fn is_past_reach(&self, kernel: &Kernel<'_>) -> bool {
        self.effort > reach(kernel)
    }

    /// The thread runs another program now.
    pub fn forget(&mut self, id: ThreadId) {
        self.threads.remove(&id);
    }
}

fn steps_earned(effort: u64) -> u64 {
    let early = effort.min(EARLY);
    early / EFFORT_PER_LIKELY_STEP + (effort - early) / EFFORT_PER_LATE_STEP
}

fn reach(kernel: &Kernel<'_>) -> u64 {
    kernel.most_steps().saturating_mul(REACH_PER_STEP)
}

/// The call that a thread goes on from, unless it has only stopped between two instructions.
fn look(kernel: &Kernel<'_>, call: &Call) -> Option<Look> {
    let effort = match call.request {
        Request::Library(op::STEPPED) => return None,
        Request::Library(op::IDLE) => LEAST_EFFORT_PER_POLL,
        _ => EFFORT_PER_TURN,
    };
    let is_output = matches!(call.request, Request::System(Sysno::write | Sysno::writev));
    let is_in_vain = is_output || kernel.has_called_in_vain(call.thread);
    Some(Look { effort, is_in_vain, has_slept: call.waited })
}

/// The running thread, and those that will have a turn even if nothing happens.
fn busy_threads(kernel: &Kernel<'_>) -> u64 {
    kernel.live_threads().filter(|&id| kernel.thread(id).has_turn_coming()).count() as u64 + 1
}

/// For a loop with so many instructions in a round.
pub fn effort_per_round(steps: u64) -> u64 {
    (steps / STEPS_PER_EFFORT).max(1)
}
