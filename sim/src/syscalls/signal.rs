//! Sending signals, and waiting for them.

use rustix::io::Errno;

use super::arguments::Ptr;
use super::time::{self, TimePair};
use super::{Context, returned};
use crate::event::{ProcessId, ThreadId};
use crate::kernel::{DONE, Fault, OnSignal, Served, Signal, Wait, failed, unsupported};
use crate::sys::signal_name;

const STOPPING: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

fn send(
    cx: &mut Context<'_, '_>,
    signal: Signal,
    targets: &[(ProcessId, Option<ThreadId>)],
) -> Served {
    match signal.number {
        _ if targets.is_empty() => return Err(Errno::SRCH.into()),
        0 => {}
        number if STOPPING.contains(&number) => return unsupported(signal_name(number)),
        1..=64 => {
            for &(process, thread) in targets {
                cx.kernel.note_sender(cx.call.process, process, signal.number);
                cx.kernel.send_signal(signal, process, thread);
            }
        }
        _ => return Err(Errno::INVAL.into()),
    }
    DONE
}

pub fn kill(cx: &mut Context<'_, '_>, selector: i32, number: i32) -> Served {
    let caller = cx.call.process;
    let is_chosen = |&&id: &&ProcessId| {
        cx.kernel.is_selected(id, caller, selector) && (selector != -1 || id != caller)
    };
    let targets = Vec::from_iter(
        cx.kernel.host(cx.call.host).processes.iter().filter(is_chosen).map(|&id| (id, None)),
    );
    send(cx, cx.kernel.signal_from(caller, number, libc::SI_USER), &targets)
}

/// The start of a `siginfo_t`.
pub type Info = Ptr<[i32; 8]>;

pub fn from_info(number: i32, info: Info) -> Result<Signal, Errno> {
    let [_, _, code, _, details @ ..] = info.read()?;
    if (0..=64).contains(&number) {
        Ok(Signal { number, code, details })
    } else {
        Err(Errno::INVAL)
    }
}

pub fn rt_sigqueueinfo(cx: &mut Context<'_, '_>, pid: i32, number: i32, info: Info) -> Served {
    let process = cx.kernel.thread(cx.kernel.thread_with_id(cx.call.host, pid)?).process;
    send(cx, from_info(number, info)?, &[(process, None)])
}

fn thread_of(
    cx: &Context<'_, '_>,
    pid: i32,
    tid: i32,
) -> Result<(ProcessId, Option<ThreadId>), Errno> {
    let thread = cx.kernel.thread_with_id(cx.call.host, tid)?;
    let process = cx.kernel.thread(thread).process;
    if cx.kernel.process(process).pid == pid {
        Ok((process, Some(thread)))
    } else {
        Err(Errno::SRCH)
    }
}

pub fn rt_tgsigqueueinfo(
    cx: &mut Context<'_, '_>,
    pid: i32,
    tid: i32,
    number: i32,
    info: Info,
) -> Served {
    send(cx, from_info(number, info)?, &[thread_of(cx, pid, tid)?])
}

pub fn tgkill(cx: &mut Context<'_, '_>, pid: i32, tid: i32, number: i32) -> Served {
    thread_of(cx, pid, tid)?;
    tkill(cx, tid, number)
}

pub fn tkill(cx: &mut Context<'_, '_>, tid: i32, number: i32) -> Served {
    let thread = cx.kernel.thread_with_id(cx.call.host, tid)?;
    let target = (cx.kernel.thread(thread).process, Some(thread));
    if thread == cx.call.thread && number == libc::SIGABRT {
        note_abort(cx);
    }
    send(cx, cx.kernel.signal_from(cx.call.process, number, libc::SI_TKILL), &[target])
}

fn note_abort(cx: &mut Context<'_, '_>) {
    let (signal, sets) = (libc::SIGABRT, cx.kernel.signal_sets(cx.call.thread));
    if (sets.blocked | sets.ignored) & Signal::from_kernel(signal).bit() == 0 {
        let what = format!("{} aborted", cx.kernel.describe(cx.call.thread));
        let backtrace = cx.kernel.backtrace_of_call(cx.call);
        let fault = Fault { turn: cx.kernel.turn().turn, signal, what, address: None, backtrace };
        cx.kernel.note_fault(cx.call.process, fault);
    }
}

pub fn pause(_: &mut Context<'_, '_>) -> Served {
    Wait::parked("for a signal").on_signal(OnSignal::Fail).forever()
}

/// The waiting of `rt_sigtimedwait`. The guest's runtime then takes the signal.
pub fn await_signal(
    cx: &mut Context<'_, '_>,
    set: u64,
    timeout: Ptr<TimePair>,
    traps: u64,
) -> Served {
    if cx.kernel.held_signals(cx.call.thread) & traps != 0 {
        return unsupported("sigwait to take SIGSEGV, SIGSYS or SIGTRAP");
    }
    if let Some(number) = cx.kernel.next_pending_signal(cx.call.thread, set) {
        return returned(number);
    }
    let deadline = time::deadline(cx, time::optional_timespec(timeout)?);
    Wait::for_change("for a signal").on_signal(OnSignal::Fail).until(
        deadline,
        cx.kernel.now(),
        failed(Errno::AGAIN),
    )
}

pub fn disown_children(cx: &mut Context<'_, '_>, disowns: u64) -> Served {
    cx.kernel.process_settings(cx.call.process).disowns_children = disowns != 0;
    DONE
}
