//! A lull is the time since the run last moved on. This measures the *effort* that threads spend in it,
//! has them reviewed as that grows, and lets time run faster for those that only wait.
//!
//! A known wait grows by a fixed share for each unit. So it reaches any deadline, or its verdict, at the
//! same cost whatever its laps do, and however many threads wait. Loops whose laps differ, or that wake each
//! other as a runtime's threads do, are *adrift* once none has shown an end. Then the clock leaps for all.

mod look;
mod outlook;

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::SimTime;

use super::effort::{EFFORT_PER_TURN, LEAST_EFFORT_PER_POLL, USUAL_EFFORT_PER_POLL};
use super::review::Review;
use super::turn::Ended;
use crate::abi::{NANOS_PER_CLOCK_READ, Pace, op};
use crate::event::{Call, ThreadId};
use crate::kernel::{CALLS_IN_VAIN, Kernel, Rest, RestKind, State, longest_rest};
use crate::sys::{GuestMemory, Request};
use look::look;
use outlook::{FIRST_REVIEW, Outlook, Prospect, REVIEW_PERIOD};

/// A wait's length is counted from when the lull had taken this much, which leaves out any sleep.
const BUSY: u64 = FIRST_REVIEW / 4;
/// A known wait grows e-fold with this much, in stretches that each add a 64th.
const EFFORT_PER_GROWTH: u64 = 1 << 24;
const EFFORT_PER_STRETCH: u64 = EFFORT_PER_GROWTH / 64;

/// The clock may leap once each busy thread has had its second review.
const ADRIFT: u64 = REVIEW_PERIOD + FIRST_REVIEW / 4;

/// A countdown or a search is waited for if it takes this much for each step that the run may have.
const REACH_PER_STEP: u64 = 1 << 10;

#[derive(Clone, Default)]
pub struct Lull {
    /// How often the run had moved on before it.
    number: u64,
    effort: u64,
    /// What the present turn adds to that, whatever the thread does in it. Nothing if its call has done work.
    effort_of_turn: u64,
    busy_since: Option<SimTime>,
    is_stall_suspected: bool,
    /// The effort at which a suspicion has last proved wrong.
    reprieved_at: Option<u64>,
    threads: BTreeMap<ThreadId, Outlook>,
    /// The effort in vain that awaits a leap of the clock, and all that leaps have answered.
    unanswered: u64,
    adrift: u64,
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
        let is_idle = look.as_ref().is_none_or(|it| it.is_in_vain || it.has_blocked);
        self.effort_of_turn = if is_idle { EFFORT_PER_TURN } else { 0 };
        // An event loop makes such a call for each timer, and work makes many for each wait.
        if !is_idle {
            self.unanswered = self.unanswered.saturating_sub(EFFORT_PER_TURN / 2);
        }
        if self.effort < BUSY && !self.is_stall_suspected {
            return None;
        }
        let outlook = self.threads.entry(call.thread).or_default();
        look.iter().for_each(|look| outlook.note_look(look));
        if self.effort < FIRST_REVIEW && !self.is_stall_suspected {
            return None;
        }
        let has_found_something = look.as_ref().is_some_and(|it| !it.is_in_vain);
        outlook.waits.take_if(|known| known.inputs.refresh(call.memory) || has_found_something);
        let drifts = self.effort >= ADRIFT && outlook.prospect == Prospect::NoEnd;
        if outlook.waits.as_ref().map_or(drifts, |known| known.wait.looks) {
            let polls = outlook.polls_within(EFFORT_PER_STRETCH / busy_threads(kernel));
            let pace = kernel.arena(call.host).pace();
            pace.idle_left = pace.idle_left.min(polls);
        }

        let is_last = self.is_stall_suspected && !outlook.is_confirmed;
        if outlook.review.is_none() && may_begin && (is_last || outlook.is_due(self.effort)) {
            self.begin_review(kernel, call, is_last);
        }
        let review = &mut self.threads.get_mut(&call.thread)?.review;
        let looks_ahead = review.as_mut()?.begin_turn(look.as_ref(), kernel.now());
        if looks_ahead == 0 {
            return review.take();
        }
        let pace = kernel.arena(call.host).pace();
        pace.idle_left = pace.idle_left.min(looks_ahead);
        None
    }

    fn begin_review(&mut self, kernel: &Kernel<'_>, call: &Call, is_last: bool) {
        let of_process =
            self.threads.iter().filter(|(id, _)| kernel.thread(**id).process == call.process);
        let sighted = Vec::from_iter(of_process.filter_map(|(_, it)| it.countdown));
        let outlook = self.threads.entry(call.thread).or_default();
        outlook.begin_review(self.effort, busy_threads(kernel), reach(kernel), sighted);
        outlook.is_on_last_review = is_last;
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
        let Pace { idled, idle_left, now, .. } = *kernel.arena(host).pace();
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
            outlook.waits = None;
        }
        if let (None, Some(jumping)) = (&review, &mut outlook.review) {
            jumping.pass_freely(rounds, looks, idle_left == 0 && looks > 0);
        }
        let leaps = review.as_ref().is_some_and(|it| it.wants_leap());
        // As in the guest library, no time passes between two reads with no loop round between them.
        let is_between_reads = rounds == 0 && review.as_ref().is_some_and(|it| it.is_at_a_clock());
        match review.as_mut().and_then(|it| it.take_report()) {
            Some(report) => {
                outlook.learn(report, self.effort, busy_threads(kernel));
            }
            None => outlook.review = review.or(outlook.review.take()),
        }
        outlook.note_turn(
            effort,
            self.effort,
            rest.is_some_and(|it| it.kind == RestKind::Computing),
        );
        let works = outlook.works(self.effort) && self.effort <= reach(kernel);
        if works || outlook.counts_down(self.effort) {
            kernel.set_calls_in_vain(id, kernel.calls_in_vain(id).min(CALLS_IN_VAIN / 2));
        }
        if works {
            kernel.keep_polls_cheap(id);
        }
        if self.effort >= ADRIFT && self.effort_of_turn > 0 && !is_between_reads {
            self.unanswered += effort;
        }
        let is_in_vain = kernel.calls_in_vain(id) >= CALLS_IN_VAIN
            || outlook.is_endless(self.effort, self.adrift)
            || kernel.has_outlasted_sleeps() && !outlook.counts_down(self.effort)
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
        let shared_effort =
            if leaps { EFFORT_PER_STRETCH } else { outlook.unrested * busy_threads(kernel) };
        let (looks, sleeps) =
            (outlook.waits.as_ref()).map_or((true, false), |it| (it.wait.looks, it.wait.sleeps));
        let is_stretched = match rest {
            // Another thread may count its sleeps, to tell the time by.
            None => !is_between_reads && (!sleeps || self.does_host_only_wait(kernel, id)),
            Some(rest) => !looks && !matches!(rest.kind, RestKind::Preempted(_)),
        };
        if !is_stretched {
            return;
        }
        let length = self.growth(kernel.now(), shared_effort);
        match rest {
            None => kernel.prolong_next_wait(id, length),
            Some(rest) => {
                *rest = Rest { kind: RestKind::Waiting, length: rest.length.max(length) };
                self.threads.entry(id).and_modify(|it| it.unrested = 0);
            }
        }
    }

    /// How far the clock is to leap, if that is due and no thread is amid its work.
    #[inline]
    pub fn take_leap(&mut self, kernel: &Kernel<'_>) -> Option<Duration> {
        if self.unanswered < EFFORT_PER_STRETCH || kernel.next_time()? <= kernel.now() {
            return None;
        }
        let objects = |id| {
            let is_blocked = matches!(kernel.thread(id).state, State::Blocked(..));
            self.threads.get(&id).is_some_and(|it| it.objects_to_leap(self.effort, is_blocked))
        };
        let is_adrift =
            self.number == kernel.progress_count() && !kernel.live_threads().any(objects);
        let effort = Some(std::mem::take(&mut self.unanswered)).filter(|_| is_adrift)?;
        self.adrift += effort;
        Some(self.growth(kernel.now(), effort))
    }

    /// The most effort for a turn of the thread, if it is known to wait and rests only when its fuel is spent.
    pub fn longest_turn(&self, id: ThreadId) -> Option<u64> {
        let known = self.threads.get(&id)?.waits.as_ref()?;
        (!known.wait.looks).then_some(EFFORT_PER_STRETCH)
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
            && self.threads.get(&id).is_some_and(|it| it.is_endless(self.effort, self.adrift))
    }

    /// Whether a review has seen the thread's loop near its end.
    pub fn counts_down(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(|it| it.counts_down(self.effort))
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
                || self.is_endless(kernel, id)
                || self.threads.get(&id).is_some_and(|it| it.waits.is_some())
        };
        let threads =
            Vec::from_iter(threads.filter(|&id| is_busy(id) || !kernel.has_outlasted_sleeps()));
        // A helper that each lap wakes would otherwise bring on last reviews in each lap. And a thread
        // that counts may just have handed its loop to another.
        if self.reprieved_at.is_some_and(|at| self.effort - at < FIRST_REVIEW)
            || kernel.live_threads().any(|id| self.counts_down(id))
        {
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
            // A review may end amid a lap, and the report is to show the sleep.
            let is_polling =
                kernel.thread(id).call().is_some_and(|it| it.request == Request::Library(op::IDLE));
            if id == kernel.turn().thread && is_polling && outlook.is_a_sleeper() {
                return false;
            }
            if let (Some(known), Some(call)) = (&mut outlook.waits, kernel.thread(id).call())
                && known.inputs.refresh(call.memory)
            {
                outlook.waits = None;
            }
            outlook.waits.is_some()
                || outlook.is_endless(self.effort, self.adrift)
                || kernel.calls_in_vain(id) >= CALLS_IN_VAIN
        })
    }

    /// Whether the thread's loop may yet end by itself, though it has long found nothing.
    pub fn may_end(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(|it| it.prospect == Prospect::Searches)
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

fn reach(kernel: &Kernel<'_>) -> u64 {
    kernel.most_steps().saturating_mul(REACH_PER_STEP)
}

/// The running thread, and those that will have a turn even if nothing happens.
fn busy_threads(kernel: &Kernel<'_>) -> u64 {
    kernel.live_threads().filter(|&id| kernel.thread(id).has_turn_coming()).count() as u64 + 1
}
