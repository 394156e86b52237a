//! Creating threads and processes, `exec`, faults and exits.

use super::arguments::Ptr;
use super::{Context, returned};
use crate::kernel::{CONTINUE, DONE, Fault, OnSignal, Served, Spawn, Wait, unsupported};
use crate::sys::{Ending, Registers, hide_vdso_random};

/// See [`op::ATTACH`](crate::abi::op::ATTACH).
pub fn attach(cx: &mut Context<'_, '_>, vdso: u64, targets: u64) -> Served {
    cx.kernel.finish_loading(cx.call.process);
    match crate::sys::attach(cx.memory(), vdso, targets) {
        Ok(()) => returned(2 * cx.process().pid),
        Err(error) => unsupported(format!("a program whose clocks cannot be patched ({error})")),
    }
}

pub fn executing(cx: &mut Context<'_, '_>) -> Served {
    cx.kernel.begin_exec(cx.call.process)?;
    DONE
}

/// See [`op::FAULTED`](crate::abi::op::FAULTED).
pub fn faulted(
    cx: &mut Context<'_, '_>,
    address: u64,
    registers: Ptr<Registers>,
    signal: i32,
    code: i32,
    is_fatal: u64,
) -> Served {
    let what = match signal {
        // The processor names no address if the address is not even a possible one.
        libc::SIGSEGV | libc::SIGBUS if code == libc::SI_KERNEL => {
            "used an impossible or misaligned address".into()
        }
        libc::SIGSEGV | libc::SIGBUS => format!("faulted on address {address:#x}"),
        libc::SIGFPE => "divided by zero, or made another arithmetic error".into(),
        _ => "reached a trap or an illegal instruction".into(),
    };
    let what = format!("{} {what}", cx.kernel.describe(cx.call.thread));
    let backtrace = cx.kernel.backtrace(cx.call.host, cx.memory(), &registers.read()?);
    let (turn, address) = (cx.kernel.turn().turn, Some(address));
    cx.kernel.note_fault(cx.call.process, Fault { turn, signal, what, address, backtrace });
    if is_fatal != 0 {
        cx.kernel.abandon_mutexes_of(cx.call.process);
    }
    DONE
}

/// See [`op::SPAWNED`](crate::abi::op::SPAWNED).
pub fn spawned(cx: &mut Context<'_, '_>, flags: i32, parent_word: u64, child_word: u64) -> Served {
    // The child's id must outlast a wait in `vfork`, and the last argument is unused.
    if !cx.call.waited {
        let spawn = Spawn { flags, parent_word, child_word };
        cx.call.args[5] = cx.kernel.register_child(cx.call, spawn)? as u64;
        if flags & libc::CLONE_THREAD == 0
            && let Some(&child) = cx.kernel.host(cx.call.host).processes.last()
        {
            cx.files.namespace().inherit(cx.call.process, child);
        }
    }
    if cx.kernel.is_in_vfork(cx.call) {
        return Wait::parked("in vfork").on_signal(OnSignal::Defer).forever();
    }
    returned(cx.call.args[5])
}

/// See [`op::UNSUPPORTED`](crate::abi::op::UNSUPPORTED).
pub fn name_unsupported(cx: &mut Context<'_, '_>, name: u64, length: u64) -> Served {
    let what: Vec<u8> = cx.memory().read_array(name, length.min(200) as usize)?;
    unsupported(what.escape_ascii().to_string())
}

pub fn set_tid_address(cx: &mut Context<'_, '_>, word: u64) -> Served {
    if cx.process().loading {
        hide_vdso_random(cx.memory()).or(Err(rustix::io::Errno::FAULT))?;
    }
    cx.kernel.set_clear_on_exit(cx.call.thread, word);
    returned(cx.thread().tid)
}

pub fn exit_group(cx: &mut Context<'_, '_>) -> Served {
    cx.kernel.note_exit(cx.call);
    cx.kernel.prepare_exit(cx.call.process);
    CONTINUE
}

pub fn exit(cx: &mut Context<'_, '_>, status: i32) -> Served {
    if cx.kernel.threads_of(cx.call.process).len() == 1 {
        cx.kernel.end_process(cx.call.process, Ending::Exited(status as u8));
        return DONE;
    }
    cx.kernel.exit_thread(cx.call);
    CONTINUE
}
