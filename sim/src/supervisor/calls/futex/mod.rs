//! Futexes, kept wholly in the supervisor so that it decides who wakes and when.

mod robust;

use rustix::io::Errno;

use super::{returned, time};
use crate::supervisor::os::call::{Call, Refusal, Served, Wait, failed, unsupported};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::sys::GuestMemory;

const ANY: u32 = u32::MAX;
const WAIT_REQUEUE_PI: i32 = 11;
const LOCK_PI2: i32 = 13;

#[derive(Clone, PartialEq, Eq)]
enum Key {
    Private(ProcessId, u64),
    /// A word of private memory in a call without the private flag. The two kinds never meet.
    Unshared(ProcessId, u64),
    /// A word of shared memory, which processes may map at different addresses.
    Shared {
        file: String,
        offset: u64,
    },
}

impl Key {
    fn of(call: &Call, address: u64) -> Result<Self, Errno> {
        match call.int(1) & libc::FUTEX_PRIVATE_FLAG {
            _ if !address.is_multiple_of(4) => Err(Errno::INVAL),
            0 => Ok(Self::shareable(call.process, call.memory, address)),
            _ => Ok(Self::Private(call.process, address)),
        }
    }

    fn shareable(process: ProcessId, memory: GuestMemory, address: u64) -> Self {
        match Mapping::around(memory, address).filter(|mapping| mapping.shared) {
            Some(it) => Self::Shared { offset: it.offset_of(address), file: it.file_id },
            None => Self::Unshared(process, address),
        }
    }
}

struct Waiter {
    key: Key,
    bits: u32,
    thread: ThreadId,
}

/// Waiters, oldest first.
#[derive(Default)]
pub struct Futexes(Vec<Waiter>);

impl Futexes {
    pub fn forget(&mut self, thread: ThreadId) {
        self.0.retain(|waiter| waiter.thread != thread);
    }
}

pub fn futex(m: &mut Machine<'_>, call: &Call) -> Served {
    let [address, _, value, _, _, last] = call.args;
    let operation = call.int(1) & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let has_bits = matches!(operation, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET);
    let takes_clock = matches!(operation, libc::FUTEX_WAIT_BITSET | WAIT_REQUEUE_PI | LOCK_PI2);
    if call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0 && !takes_clock {
        return Err(Errno::NOSYS.into());
    }
    if has_bits && last as u32 == 0 {
        return Err(Errno::INVAL.into());
    }
    let key = Key::of(call, address)?;
    match operation {
        libc::FUTEX_WAIT => wait(m, call, key, ANY, false),
        libc::FUTEX_WAIT_BITSET => wait(m, call, key, last as u32, true),
        libc::FUTEX_WAKE => returned(wake(m, &key, ANY, at_least_one(value))),
        libc::FUTEX_WAKE_BITSET => returned(wake(m, &key, last as u32, at_least_one(value))),
        libc::FUTEX_REQUEUE => requeue(m, call, &key),
        libc::FUTEX_CMP_REQUEUE => expect(call, last).and_then(|()| requeue(m, call, &key)),
        libc::FUTEX_WAKE_OP => change_and_wake(m, call, &key),
        libc::FUTEX_LOCK_PI..=LOCK_PI2 => {
            unsupported(format!("futex operation {operation} (priority inheritance)"))
        }
        _ => Err(Errno::NOSYS.into()),
    }
}

/// The kernel wakes a waiter before it looks at the count.
fn at_least_one(count: u64) -> u32 {
    (count as i32).max(1) as u32
}

fn expect(call: &Call, value: u64) -> Result<(), Refusal> {
    if call.memory.read::<u32>(call.args[0])? == value as u32 {
        Ok(())
    } else {
        Err(Errno::AGAIN.into())
    }
}

fn wait(m: &mut Machine<'_>, call: &Call, key: Key, bits: u32, absolute: bool) -> Served {
    let timeout = time::optional_timespec(call, call.args[3])?;
    // A waiter that is woken is answered at once, so one that is served again has timed out or
    // was signalled.
    if call.waited {
        m.futexes.forget(call.thread);
    } else {
        expect(call, call.args[2])?;
    }
    let clock = if call.int(1) & libc::FUTEX_CLOCK_REALTIME != 0 {
        libc::CLOCK_REALTIME
    } else {
        libc::CLOCK_MONOTONIC
    };
    let deadline = match timeout {
        Some(reading) if absolute => time::when_clock_reads(m, call, clock, reading)?,
        timeout => time::deadline(call, timeout),
    };
    if deadline.is_none_or(|deadline| deadline > m.now) && !m.threads[call.thread].signalled {
        m.futexes.0.push(Waiter { key, bits, thread: call.thread });
    }
    Wait::parked(describe(m, call)).until(deadline, m.now, failed(Errno::TIMEDOUT))
}

fn describe(m: &Machine<'_>, call: &Call) -> String {
    let mut threads = m.hosts[call.host.index()].threads.iter().map(|&id| &m.threads[id]);
    match threads
        .find(|thread| thread.process == call.process && thread.clear_on_exit == call.args[0])
    {
        Some(joined) => format!("for {} to end", m.describe(joined)),
        None => format!("on a mutex, condition variable or other futex at {:#x}", call.args[0]),
    }
}

fn wake(m: &mut Machine<'_>, key: &Key, bits: u32, most: u32) -> usize {
    let mut left = most;
    let woken: Vec<Waiter> = (m.futexes.0)
        .extract_if(.., |waiter| {
            let wakes = left > 0 && waiter.key == *key && waiter.bits & bits != 0;
            left -= u32::from(wakes);
            wakes
        })
        .collect();
    for waiter in &woken {
        m.wake_pollers(m.threads[waiter.thread].host);
        m.unblock(waiter.thread, 0);
    }
    woken.len()
}

fn requeue(m: &mut Machine<'_>, call: &Call, from: &Key) -> Served {
    let [_, _, to_wake, to_move, target, _] = call.args;
    if (to_wake as i32) < 0 || (to_move as i32) < 0 {
        return Err(Errno::INVAL.into());
    }
    let target = Key::of(call, target)?;
    let mut count = wake(m, from, ANY, to_wake as u32);
    for waiter in
        m.futexes.0.iter_mut().filter(|waiter| waiter.key == *from).take(to_move as u32 as usize)
    {
        waiter.key = target.clone();
        count += 1;
    }
    returned(count)
}

/// `FUTEX_WAKE_OP`: changes a second word, and wakes its waiters too if its old value compares.
fn change_and_wake(m: &mut Machine<'_>, call: &Call, first: &Key) -> Served {
    let [_, _, first_count, second_count, address, _] = call.args;
    let (second, code) = (Key::of(call, address)?, call.int(5));
    let (argument, bound) = (code << 8 >> 20, code << 20 >> 20);
    let argument = if code < 0 { 1 << (argument & 31) } else { argument };
    let old: i32 = call.memory.read(address)?;
    let changes =
        [argument, old.wrapping_add(argument), old | argument, old & !argument, old ^ argument];
    let tests = [old == bound, old != bound, old < bound, old <= bound, old > bound, old >= bound];
    call.memory.write(address, changes.get((code >> 28 & 7) as usize).ok_or(Errno::NOSYS)?)?;
    let holds = *tests.get((code >> 24 & 15) as usize).ok_or(Errno::NOSYS)?;
    let woken = wake(m, first, ANY, at_least_one(first_count));
    let second_count = if holds { at_least_one(second_count) } else { 0 };
    returned(woken + wake(m, &second, ANY, second_count))
}

/// Tells whoever joins a thread that it has ended.
pub fn wake_joiner(m: &mut Machine<'_>, call: &Call, address: u64) {
    wake(m, &Key::Unshared(call.process, address), ANY, 1);
}
