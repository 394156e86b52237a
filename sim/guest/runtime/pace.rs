//! Yielding on the data path, which makes no call of its own.

use super::{call, watch};
use crate::protocol::{
    ARENA_ADDRESS, FIRST_IDLE_BUDGET, FIRST_PAUSES, FIRST_ROUNDS, FREE_COPY_BYTES,
    NANOS_PER_CLOCK_READ, Pace, YIELDING, op, stop,
};

/// By this empty poll in a row, a thread is most likely in the loop in which it waits.
const MARKED_POLL: u64 = 8;
/// A loop in a JIT compiler's code counts no rounds, and must yield all the same.
const MOST_READS_OVERDUE: u64 = 16;

pub(super) fn update<T>(change: impl FnOnce(&mut Pace) -> T) -> T {
    // SAFETY: the arena stays mapped, and nobody else runs while this borrow lasts.
    change(unsafe { &mut *(ARENA_ADDRESS as *mut Pace) })
}

pub(super) fn is_debugged() -> bool {
    update(|pace| pace.is_debugged) != 0
}

pub(super) fn is_borrower() -> bool {
    update(|pace| pace.is_borrower) != 0
}

pub(super) fn omitted_patches() -> u64 {
    update(|pace| pace.omitted_patches)
}

fn has_copies_to_pay_for() -> bool {
    update(|pace| pace.copied) > FREE_COPY_BYTES
}

pub(super) fn empty_polls() -> u64 {
    update(|pace| pace.idled)
}

pub(super) fn cpu() -> u32 {
    update(|pace| pace.cpu) as u32
}

pub(super) fn held_signals() -> u64 {
    update(|pace| pace.held_signals)
}

/// The thread is about to make a call, which the supervisor can then await with no timer.
pub(super) fn promise_call() {
    update(|pace| pace.is_yielding = YIELDING);
}

fn give_way(op: u32, stop: u64) {
    promise_call();
    call(op, [stop, 0, 0, 0, 0]);
}

/// Yields if the supervisor chose to interrupt the thread here.
fn count_call(stop: u64) {
    let stop = update(|pace| pace.stops) & stop;
    if stop != 0 || update(|pace| pace.calls_left) == 0 {
        give_way(op::PREEMPTED, stop);
    } else if has_copies_to_pay_for() {
        give_way(op::IDLE, 0);
    }
    update(|pace| pace.calls_left = pace.calls_left.saturating_sub(1));
}

/// No other thread runs during `work`, even if it calls patched code such as a sanitizer's `memcpy`.
#[inline(always)]
pub fn without_preemption(work: impl FnOnce()) {
    // SAFETY: the arena stays mapped. A signal's handler reads the word.
    let hold =
        |value| unsafe { (&raw mut (*(ARENA_ADDRESS as *mut Pace)).is_held).write_volatile(value) };
    hold(1);
    work();
    hold(0);
}

/// Call before each post. It may yield.
pub fn before_post() {
    count_call(0);
}

/// Call after each post. It may yield.
pub fn posted() {
    progressed(stop::AFTER_POST);
}

/// Call after each successful poll. It may yield.
pub fn polled() {
    progressed(stop::AFTER_POLL);
}

/// Arms a CQ by `arm`. It may yield before that, and after.
pub fn around_arming(arm: impl FnOnce()) {
    count_call(stop::BEFORE_ARMING);
    arm();
    count_call(stop::AFTER_ARMING);
}

fn progressed(stop: u64) {
    watch::end_leap(None);

    update(|pace| {
        pace.progressed = 1;
        (pace.idled, pace.marked_poll, pace.site) = (0, 0, 0);
        pace.idle_left = FIRST_IDLE_BUDGET;
        (pace.rounds_left, pace.pauses_left) = (FIRST_ROUNDS, FIRST_PAUSES);
    });
    count_call(stop);
}

/// Call after each empty poll, with what stands for its place in the program. It may yield.
pub fn polled_in_vain(site: u64, cq: u32) {
    let poll = site ^ u64::from(cq) << 48;
    update(|pace| {
        if pace.marked_poll == poll {
            pace.site = site;
            if site == pace.patient_site {
                pace.idle_left = 0;
            }
        } else if pace.marked_poll == 0 && pace.idled >= MARKED_POLL {
            pace.marked_poll = poll;
        }
    });
    idled();
}

/// Call after any other look that found nothing. It may yield.
#[inline(always)]
pub fn idled() {
    if count_look() {
        give_way(op::IDLE, 0);
    }
    update(|pace| (pace.copied, pace.skew_per_read) = (0, 0));
}

/// Gives whether it is time to yield.
#[inline(always)]
fn count_look() -> bool {
    watch::end_leap(None);
    update(|pace| {
        pace.idled = pace.idled.saturating_add(1);
        pace.idle_left = pace.idle_left.saturating_sub(1);
        pace.rounds_unused = pace.rounds_unused.wrapping_add(pace.rounds_left);
        // A loop that comes here yields by this count, and needs no other.
        (pace.rounds_left, pace.pauses_left) = (FIRST_ROUNDS, FIRST_PAUSES);
        pace.idle_left == 0
    })
}

/// Reading a clock counts as idling, so that time passes for a thread that only watches it.
///
/// That time does not pass between two reads with no loop round between them, by which programs
/// compare one clock with another.
pub(super) fn read_time() -> Pace {
    let is_adjacent = update(|pace| pace.idled > 0 && pace.rounds_left == FIRST_ROUNDS)
        && !has_copies_to_pay_for();
    if count_look() {
        if is_adjacent && update(|pace| pace.reads_overdue) < MOST_READS_OVERDUE {
            update(|pace| pace.reads_overdue += 1);
        } else {
            give_way(op::IDLE, 0);
        }
    }
    update(|pace| {
        pace.now = pace.now.saturating_add(NANOS_PER_CLOCK_READ);
        pace.skew = pace.skew.saturating_add(pace.skew_per_read);
        *pace
    })
}
