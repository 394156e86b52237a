//! Futexes, kept wholly in the supervisor so that it decides who wakes and when.

use rustix::io::Errno;

use super::{returned, time};
use crate::supervisor::call::{Call, Refusal, Served, Wait, failed, unsupported};
use crate::supervisor::machine::Machine;
use crate::supervisor::mappings::Mapping;
use crate::supervisor::processes::ProcessId;
use crate::supervisor::threads::ThreadId;

const ANY: u32 = u32::MAX;

#[derive(Clone, PartialEq, Eq)]
enum Key {
    Private(ProcessId, u64),
    /// A word of shared memory, which processes may map at different addresses.
    Shared {
        file: String,
        offset: u64,
    },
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
    if address % 4 != 0 {
        return Err(Errno::INVAL.into());
    }
    let key = key(call, address);
    match operation {
        libc::FUTEX_WAIT => wait(m, call, key, ANY, false),
        libc::FUTEX_WAIT_BITSET => wait(m, call, key, last as u32, true),
        libc::FUTEX_WAKE => returned(wake(m, &key, ANY, value as u32)),
        libc::FUTEX_WAKE_BITSET => returned(wake(m, &key, last as u32, value as u32)),
        libc::FUTEX_REQUEUE => requeue(m, call, &key),
        libc::FUTEX_CMP_REQUEUE => expect(call, last).and_then(|()| requeue(m, call, &key)),
        libc::FUTEX_WAKE_OP => unsupported("FUTEX_WAKE_OP"),
        _ => unsupported(format!("futex operation {operation} (priority inheritance)")),
    }
}

fn key(call: &Call, address: u64) -> Key {
    let may_be_shared = call.int(1) & libc::FUTEX_PRIVATE_FLAG == 0;
    may_be_shared
        .then(|| shared_key(call, address))
        .flatten()
        .unwrap_or(Key::Private(call.process, address))
}

fn shared_key(call: &Call, address: u64) -> Option<Key> {
    let mapping = Mapping::around(call.memory, address).filter(|mapping| mapping.shared)?;
    Some(Key::Shared { offset: mapping.offset_of(address), file: mapping.file_id })
}

fn expect(call: &Call, value: u64) -> Result<(), Refusal> {
    if call.memory.read::<u32>(call.args[0])? == value as u32 {
        Ok(())
    } else {
        Err(Errno::AGAIN.into())
    }
}

fn wait(m: &mut Machine<'_>, call: &Call, key: Key, bits: u32, absolute: bool) -> Served {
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
    let deadline = match time::optional_timespec(call, call.args[3])? {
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
    let mut count = wake(m, from, ANY, to_wake as u32);
    let target = key(call, target);
    for waiter in
        m.futexes.0.iter_mut().filter(|waiter| waiter.key == *from).take(to_move as u32 as usize)
    {
        waiter.key = target.clone();
        count += 1;
    }
    returned(count)
}

/// Tells whoever joins a thread that it has ended.
pub fn wake_joiner(m: &mut Machine<'_>, process: ProcessId, address: u64) {
    wake(m, &Key::Private(process, address), ANY, 1);
}
