//! `futex`.

use rdmasim_model::SimTime;
use rustix::io::Errno;

use super::arguments::Ptr;
use super::time::{self, TimePair};
use super::{Context, returned};
use crate::event::ThreadId;
use crate::kernel::{ANY_BITS, FutexKey, Served, Wait, failed, unsupported};

const WAIT_REQUEUE_PI: i32 = 11;
const LOCK_PI2: i32 = 13;

/// A word in the caller's memory, and the futex that it stands for.
struct Futex {
    word: Ptr<u32>,
    key: FutexKey,
}

impl Futex {
    fn at(cx: &Context<'_, '_>, word: Ptr<u32>, flags: i32) -> Result<Self, Errno> {
        let key = match flags & libc::FUTEX_PRIVATE_FLAG {
            _ if !word.address.is_multiple_of(4) => return Err(Errno::INVAL),
            0 => FutexKey::shareable(cx.call.process, cx.memory(), word.address),
            _ => FutexKey::Private(cx.call.process, word.address),
        };
        Ok(Self { word, key })
    }

    fn expect(&self, value: u32) -> Result<(), Errno> {
        if self.word.read()? == value { Ok(()) } else { Err(Errno::AGAIN) }
    }
}

/// Operations on two words take a second count in place of `timeout`.
pub fn futex(
    cx: &mut Context<'_, '_>,
    word: Ptr<u32>,
    flags: i32,
    value: u32,
    timeout: Ptr<TimePair>,
    other_word: Ptr<u32>,
    last: u32,
) -> Served {
    let operation = flags & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let has_bits = matches!(operation, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
    let takes_clock = matches!(operation, libc::FUTEX_WAIT_BITSET | WAIT_REQUEUE_PI | LOCK_PI2);
    let is_real_time = flags & libc::FUTEX_CLOCK_REALTIME != 0;
    if is_real_time && !takes_clock {
        return Err(Errno::NOSYS.into());
    }
    if has_bits && last == 0 {
        return Err(Errno::INVAL.into());
    }
    let (futex, counts) = (Futex::at(cx, word, flags)?, [value as i32, timeout.address as i32]);
    let bits = if has_bits { last } else { ANY_BITS };
    match operation {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
            let clock = if is_real_time { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
            let deadline = match time::optional_timespec(timeout)? {
                Some(reading) if has_bits => time::when_clock_reads(cx, clock, reading)?,
                timeout => time::deadline(cx, timeout),
            };
            wait(cx, futex, value, bits, deadline)
        }
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            returned(cx.kernel.futex_wake(&futex.key, bits, at_least_one(counts[0])))
        }
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            if operation == libc::FUTEX_CMP_REQUEUE {
                futex.expect(last)?;
            }
            let [to_wake, to_move] =
                counts.map(|count| usize::try_from(count).or(Err(Errno::INVAL)));
            let (to_wake, to_move, target) =
                (to_wake?, to_move?, Futex::at(cx, other_word, flags)?);
            let woken = cx.kernel.futex_wake(&futex.key, ANY_BITS, to_wake);
            returned(woken + cx.kernel.futexes().requeue(&futex.key, &target.key, to_move))
        }
        libc::FUTEX_WAKE_OP => {
            let other = Futex::at(cx, other_word, flags)?;
            let (new, holds) = apply(last as i32, other.word.read()? as i32);
            other.word.write(&(new.ok_or(Errno::NOSYS)? as u32))?;
            let other_count = if holds.ok_or(Errno::NOSYS)? { at_least_one(counts[1]) } else { 0 };
            let woken = cx.kernel.futex_wake(&futex.key, ANY_BITS, at_least_one(counts[0]));
            returned(woken + cx.kernel.futex_wake(&other.key, ANY_BITS, other_count))
        }
        libc::FUTEX_LOCK_PI..=LOCK_PI2 => {
            unsupported(format!("futex operation {operation} (priority inheritance)"))
        }
        _ => Err(Errno::NOSYS.into()),
    }
}

/// Linux wakes a waiter before it looks at the count.
fn at_least_one(count: i32) -> usize {
    count.max(1) as usize
}

fn wait(
    cx: &mut Context<'_, '_>,
    futex: Futex,
    value: u32,
    bits: u32,
    deadline: Option<SimTime>,
) -> Served {
    // A waiter that is woken is answered at once, so one that is served again has timed out or
    // was signalled.
    if cx.call.waited {
        cx.kernel.futexes().forget(cx.call.thread);
    } else {
        futex.expect(value)?;
    }
    let (now, what) = (cx.kernel.now(), describe(cx, futex.word.address));
    if deadline.is_none_or(|deadline| deadline > now) && !cx.thread().signalled {
        cx.kernel.futexes().add(cx.call.thread, futex.key, bits);
    }
    Wait::parked(what).until(deadline, now, failed(Errno::TIMEDOUT))
}

fn describe(cx: &Context<'_, '_>, address: u64) -> String {
    let is_joined = |&&id: &&ThreadId| {
        let thread = cx.kernel.thread(id);
        (thread.process, thread.clear_on_exit) == (cx.call.process, address)
    };
    match cx.kernel.host(cx.call.host).threads.iter().find(is_joined) {
        Some(&joined) => format!("for {} to end", cx.kernel.describe(joined)),
        None => format!("on a mutex, condition variable or other futex at {address:#x}"),
    }
}

/// What the `code` of `FUTEX_WAKE_OP` makes of a word, and whether its old value passes the code's
/// test. Either is absent if the code names none.
fn apply(code: i32, old: i32) -> (Option<i32>, Option<bool>) {
    let (argument, bound) = (code << 8 >> 20, code << 20 >> 20);
    let argument = if code < 0 { 1 << (argument & 31) } else { argument };
    let changes =
        [argument, old.wrapping_add(argument), old | argument, old & !argument, old ^ argument];
    let tests = [old == bound, old != bound, old < bound, old <= bound, old > bound, old >= bound];
    (
        changes.get((code >> 28 & 7) as usize).copied(),
        tests.get((code >> 24 & 15) as usize).copied(),
    )
}

#[cfg(test)]
mod tests {
    use libc::{
        FUTEX_OP, FUTEX_OP_ADD, FUTEX_OP_CMP_EQ, FUTEX_OP_CMP_GT, FUTEX_OP_OPARG_SHIFT, FUTEX_OP_OR,
    };

    use super::*;

    #[test]
    fn wake_op_changes_the_word_and_tests_its_old_value() {
        assert_eq!(apply(FUTEX_OP(FUTEX_OP_ADD, -1, FUTEX_OP_CMP_GT, 1), 2), (Some(1), Some(true)));
        let set_bit_4 = FUTEX_OP(FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 4, FUTEX_OP_CMP_EQ, 0);
        assert_eq!(apply(set_bit_4, 1), (Some(17), Some(false)));
        assert_eq!(apply(FUTEX_OP(5, 0, 6, 0), 0), (None, None));
    }
}
