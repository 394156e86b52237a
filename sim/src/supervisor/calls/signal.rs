//! Signals. The kernel keeps masks and handlers; the supervisor picks the thread and the moment.

use std::fs;

use rdmasim_model::HostId;
use rustix::io::Errno;

use super::time;
use crate::supervisor::backtrace::Fault;
use crate::supervisor::os::call::{
    CONTINUE, Call, DONE, OnSignal, Served, Wait, failed, unsupported,
};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Ending, ProcessId};
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::sys::queue_signal;

const HARMLESS_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
const STOPPING: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: i32,
    pub code: i32,
    /// What follows the code in `siginfo_t`.
    pub details: [i32; 4],
}

impl Signal {
    pub fn from_kernel(number: i32) -> Self {
        Self { number, code: libc::SI_KERNEL, details: [0; 4] }
    }

    pub fn bit(self) -> u64 {
        1 << (self.number - 1)
    }
}

pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number - 1).ok().and_then(|index| NAMES.split(' ').nth(index));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

/// A thread's signal sets, as the kernel has them.
#[derive(Default)]
pub struct SignalSets {
    pub pending: u64,
    pub blocked: u64,
    ignored: u64,
    pub caught: u64,
}

impl Machine<'_> {
    pub fn signal_sets(&self, thread: ThreadId) -> SignalSets {
        let status =
            fs::read(format!("/proc/{}/status", self.threads[thread].real_tid)).unwrap_or_default();
        let mut sets = SignalSets::default();
        for (name, value) in
            String::from_utf8_lossy(&status).lines().filter_map(|line| line.split_once(":\t"))
        {
            let set = match name {
                "SigPnd" | "ShdPnd" => &mut sets.pending,
                "SigBlk" => &mut sets.blocked,
                "SigIgn" => &mut sets.ignored,
                "SigCgt" => &mut sets.caught,
                _ => continue,
            };
            *set |= u64::from_str_radix(value, 16).unwrap_or_default();
        }
        sets
    }

    pub fn thread_with_id(&self, host: HostId, tid: i32) -> Result<ThreadId, Errno> {
        self.hosts[host.index()]
            .threads
            .iter()
            .copied()
            .find(|&id| self.threads[id].tid == tid)
            .ok_or(Errno::SRCH)
    }

    /// Sends to `thread`, or else to the first of the process's threads that does not block it.
    pub fn send_signal(&mut self, signal: Signal, process: ProcessId, thread: Option<ThreadId>) {
        let Ok(pid) = self.processes[process].real().map(|real| real.pid) else { return };
        let mut candidates = self.threads_of(process);
        candidates.retain(|&id| thread.is_none_or(|wanted| wanted == id));
        let mut with_sets = candidates.iter().map(|&id| (id, self.signal_sets(id)));
        let taker = with_sets.find(|(_, sets)| sets.blocked & signal.bit() == 0);
        let queue = |to: Option<i32>| {
            queue_signal(pid, to, signal.number, signal.code, signal.details).is_ok()
        };
        match taker {
            Some((id, sets)) if sets.caught & signal.bit() != 0 => {
                self.threads[id].signalled |= queue(Some(self.threads[id].real_tid));
                self.hasten_if_blocked(id);
                self.wake_pollers(self.threads[id].host);
            }
            Some((_, sets))
                if sets.ignored & signal.bit() != 0
                    || HARMLESS_BY_DEFAULT.contains(&signal.number) => {}
            Some(_) => self.end_process(process, Ending::Signaled(signal.number)),
            None if candidates.is_empty() => {}
            // It stays pending, perhaps for `signalfd` or `sigwait`.
            None => {
                if !self.offer_signal(signal, process) {
                    queue(thread.map(|id| self.threads[id].real_tid));
                }
                self.wake_waiters(self.processes[process].host);
            }
        }
    }

    /// Whether the process has said that it will not wait for its children.
    pub fn ignores_children(&self, process: ProcessId) -> bool {
        let bit = Signal::from_kernel(libc::SIGCHLD).bit();
        self.threads_of(process)
            .first()
            .is_none_or(|&thread| self.signal_sets(thread).ignored & bit != 0)
    }
}

pub fn from_process(m: &Machine<'_>, sender: ProcessId, number: i32, code: i32) -> Signal {
    let uid = rustix::process::getuid().as_raw() as i32;
    Signal { number, code, details: [m.processes[sender].pid, uid, 0, 0] }
}

fn send(m: &mut Machine<'_>, signal: Signal, targets: &[(ProcessId, Option<ThreadId>)]) -> Served {
    match signal.number {
        _ if targets.is_empty() => return Err(Errno::SRCH.into()),
        0 => {}
        number if STOPPING.contains(&number) => return unsupported(signal_name(number)),
        1..=64 => {
            targets.iter().for_each(|&(process, thread)| m.send_signal(signal, process, thread))
        }
        _ => return Err(Errno::INVAL.into()),
    }
    DONE
}

pub fn kill(m: &mut Machine<'_>, call: &Call) -> Served {
    let chosen = |&id: &ProcessId| {
        m.is_selected(id, call.process, call.int(0)) && (call.int(0) != -1 || id != call.process)
    };
    let targets: Vec<_> = m.hosts[call.host.index()]
        .processes
        .iter()
        .copied()
        .filter(chosen)
        .map(|id| (id, None))
        .collect();
    send(m, from_process(m, call.process, call.int(1), libc::SI_USER), &targets)
}

/// `rt_sigqueueinfo`.
pub fn queue(m: &mut Machine<'_>, call: &Call) -> Served {
    let [_, _, code, _, details @ ..]: [i32; 8] = call.memory.read(call.args[2])?;
    let process = m.threads[m.thread_with_id(call.host, call.int(0))?].process;
    send(m, Signal { number: call.int(1), code, details }, &[(process, None)])
}

pub fn kill_thread(m: &mut Machine<'_>, call: &Call, tid: i32, number: i32) -> Served {
    let thread = m.thread_with_id(call.host, tid)?;
    let target = (m.threads[thread].process, Some(thread));
    if thread == call.thread && number == libc::SIGABRT {
        note_abort(m, call);
    }
    send(m, from_process(m, call.process, number, libc::SI_TKILL), &[target])
}

fn note_abort(m: &mut Machine<'_>, call: &Call) {
    let (signal, sets) = (libc::SIGABRT, m.signal_sets(call.thread));
    if (sets.blocked | sets.ignored | sets.caught) & Signal::from_kernel(signal).bit() == 0 {
        let what = format!("{} aborted", m.describe(&m.threads[call.thread]));
        let backtrace = m.last_backtrace(call.thread, Some(call.notification));
        m.processes[call.process].last_fault =
            Some(Fault { signal, what, address: None, backtrace });
    }
}

pub fn pause() -> Served {
    Wait::parked("for a signal").on_signal(OnSignal::Fail).forever()
}

pub fn timed_wait(m: &mut Machine<'_>, call: &Call) -> Served {
    let [wanted, _, timeout, ..] = call.args;
    if m.signal_sets(call.thread).pending & call.memory.read::<u64>(wanted)? != 0 {
        return CONTINUE;
    }
    let deadline = time::deadline(call, time::optional_timespec(call, timeout)?);
    Wait::for_change("for a signal").on_signal(OnSignal::Fail).until(
        deadline,
        m.now,
        failed(Errno::AGAIN),
    )
}
