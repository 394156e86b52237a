//! The signals that the runtime shares with the guest. It keeps the guest's handlers for them
//! aside, and never lets those that it needs be blocked: the kernel kills a thread that traps while
//! they are.

use core::arch::naked_asm;

use super::kernel::{self, Context, EINTR, EINVAL, SignalInfo, TRAP_FLAG, nr};
use super::{call, call_under_traps, clock, pace, traps, watch};
use crate::protocol::{ARM_TRAPS, SIGNAL_CODE_MARK, op, stepped};

const SIGILL: u32 = 4;
const SIGTRAP: u32 = 5;
const SIGBUS: u32 = 7;
const SIGFPE: u32 = 8;
const SIGSEGV: u32 = 11;
const SIGSYS: u32 = 31;
const SHARED: [u32; 6] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];
/// Those that the runtime needs. The others it only reports.
const NEEDED_MASK: u64 = 1 << (SIGTRAP - 1) | 1 << (SIGSEGV - 1) | 1 << (SIGSYS - 1);
const MASK_BYTES: u64 = 8;

const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x0400_0000;
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

const SIG_BLOCK: u32 = 0;
const SIG_UNBLOCK: u32 = 1;
const SIG_SETMASK: u32 = 2;

type Handler = extern "C" fn(u32, &mut SignalInfo, &mut Context);

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

const DEFAULT: Action = Action { handler: 0, flags: 0, restorer: 0, mask: 0 };
const IGNORE_HANDLER: u64 = 1;

const SIGNALS: usize = 65;

/// By signal number, as the guest set them.
static mut GUEST_ACTIONS: [Action; SIGNALS] = [DEFAULT; SIGNALS];

fn guest_action(signal: u32) -> Option<&'static mut Action> {
    let index = Some(signal as usize).filter(|&index| index < SIGNALS)?;
    // SAFETY: one thread runs at a time, and callers drop the borrow before they yield.
    Some(unsafe { &mut *(&raw mut GUEST_ACTIONS).cast::<Action>().add(index) })
}

fn has_handler(signal: u32) -> bool {
    guest_action(signal).is_some_and(|action| action.handler > IGNORE_HANDLER)
}

pub fn install() {
    for signal in SHARED {
        let action = Action {
            handler: handle as Handler as usize as u64,
            flags: SA_SIGINFO | SA_RESTORER | SA_RESTART | SA_NODEFER | SA_ONSTACK,
            restorer: return_from_handler as *const () as u64,
            mask: 0,
        };
        set_real_action(signal, Some(&action), 0);
    }
}

// Unwinders recognise a signal frame by exactly these bytes.
#[unsafe(naked)]
extern "C" fn return_from_handler() {
    naked_asm!("mov rax, 15", "syscall")
}

extern "C" fn handle(signal: u32, info: &mut SignalInfo, context: &mut Context) {
    const SYS_SECCOMP: i32 = 1;
    const SYS_USER_DISPATCH: i32 = 2;
    const SEGV_ACCERR: i32 = 2;
    const SI_QUEUE: i32 = -1;
    const TRAP_TRACE: i32 = 2;
    const TRAP_HWBKPT: i32 = 4;
    const SI_TKILL: i32 = -6;
    const SI_KERNEL: i32 = 0x80;
    let registers = &raw const context.registers as u64;
    match (signal, info.code) {
        (SIGSYS, SYS_SECCOMP) => context.registers.rax = traps::serve(context) as u64,
        (SIGSYS, SYS_USER_DISPATCH) => watch::let_call_through(&mut context.registers),
        (SIGSYS, SI_QUEUE) if info.address as i32 == ARM_TRAPS => watch::arm(),
        (SIGSEGV, SEGV_ACCERR) if watch::serve_fault(info.address, context) => {}
        (SIGTRAP, TRAP_TRACE) if watch::serve_step(&mut context.registers) => {
            _ = pace::is_debugged() && report_stop(stepped::BY_WATCH, context);
        }
        (SIGSEGV, SI_KERNEL) if clock::emulate_counter(&mut context.registers) => {}
        (SIGTRAP, SI_TKILL) if watch::turns_probe_away(&mut context.registers) => {
            call_under_traps(op::STEPPED, [0, stepped::BY_UNTIMELY_PROBE, 0, 0, 0]);
        }
        (SIGTRAP, SI_TKILL) if report_stop(stepped::BY_PROBE, context) => {}
        (SIGTRAP, TRAP_TRACE) if report_stop(stepped::BY_STEP, context) => {}
        (SIGTRAP, SI_KERNEL) if report_stop(stepped::BY_BREAKPOINT, context) => {}
        (SIGTRAP, TRAP_HWBKPT) if report_stop(stepped::BY_WATCH, context) => {}
        (SIGSEGV, 1..) if pace::is_debugged() && report_stop(stepped::BY_FAULT, context) => {}
        _ => {
            // A fault ends any stepping.
            context.registers.flags &= !TRAP_FLAG;
            if info.code > 0 {
                let (code, is_fatal) = (info.code as u64, !has_handler(signal));
                call(op::FAULTED, [info.address, registers, signal.into(), code, is_fatal.into()]);
            }
            pass_to_guest(signal, info, context);
        }
    }
}

/// Whether the supervisor caused the stop.
fn report_stop(cause: u64, context: &mut Context) -> bool {
    const ARCH_GET_FS: u64 = 0x1003;
    let mut thread_pointer: u64 = 0;
    // SAFETY: the kernel stores one word there. Reading `fs:0` instead could meet a page trap.
    unsafe {
        kernel::syscall(nr::ARCH_PRCTL, [ARCH_GET_FS, &raw mut thread_pointer as u64, 0, 0, 0, 0])
    };
    let args = |cause| [&raw const context.registers as u64, cause, thread_pointer, 0, 0];
    let answer = match call_under_traps(op::STEPPED, args(cause)) {
        stepped::LIFT_TRAPS => call(op::STEPPED, args(stepped::TO_BE_PARKED)),
        answer => answer,
    };
    match answer {
        stepped::STEP => context.registers.flags |= TRAP_FLAG,
        stepped::RUN_ON => context.registers.flags &= !TRAP_FLAG,
        _ => {}
    }
    answer != stepped::NOT_OURS
}

fn pass_to_guest(signal: u32, info: &mut SignalInfo, context: &mut Context) {
    let Some(kept) = guest_action(signal) else { return };
    let action = *kept;
    if action.flags & SA_RESETHAND != 0 {
        *kept = DEFAULT;
    }
    let is_fault = info.code > 0;
    if action.handler > IGNORE_HANDLER {
        // SAFETY: the guest installed this address as a handler.
        let handler: Handler = unsafe { core::mem::transmute(action.handler) };
        handler(signal, info, context);
    } else if is_fault || action.handler != IGNORE_HANDLER {
        die_of(signal);
    }
}

fn die_of(signal: u32) {
    set_real_action(signal, Some(&DEFAULT), 0);
    // SAFETY: no argument is an address.
    unsafe {
        let tid = kernel::unfiltered(nr::GETTID, 0, [0; 4]);
        kernel::unfiltered(nr::TKILL, tid as u32, [signal.into(), 0, 0, 0]);
    }
}

fn set_real_action(signal: u32, new: Option<&Action>, old: u64) -> i64 {
    let new = new.map_or(0, |action| &raw const *action as u64);
    // SAFETY: `new` is valid, and the kernel checks `old`.
    unsafe { kernel::unfiltered(nr::SIGACTION, signal, [new, old, MASK_BYTES, 0]) }
}

/// `rt_sigaction`.
pub fn set_action(signal: u32, new: Option<Action>, old: Option<&mut Action>) -> i64 {
    let Some(kept) = guest_action(signal) else { return -EINVAL };
    let mut before = *kept;
    if !SHARED.contains(&signal) {
        let enter = enter_guest_handler as *const () as u64;
        let real = new.map(|action| match action.handler {
            0..=IGNORE_HANDLER => action,
            _ => Action {
                handler: enter,
                flags: action.flags | SA_SIGINFO,
                mask: action.mask & !NEEDED_MASK,
                ..action
            },
        });
        let mut real_before = DEFAULT;
        let result = set_real_action(signal, real.as_ref(), &raw mut real_before as u64);
        if result < 0 {
            return result;
        }
        if real_before.handler != enter {
            before = real_before;
        }
    }
    *kept = new.unwrap_or(*kept);
    if let Some(old) = old {
        *old = before;
    }
    0
}

/// Puts the signal's real code in its place. It leaves no frame, since handlers may unwind.
#[unsafe(naked)]
extern "C" fn enter_guest_handler() {
    naked_asm!(
        "cmp word ptr [rsi + 6], {mark}",
        "jne 2f",
        "movsx ecx, word ptr [rsi + 4]",
        "mov [rsi + 8], ecx",
        "mov dword ptr [rsi + 4], 0",
        "2:",
        "imul ecx, edi, {size}",
        "lea r11, [rip + {actions}]",
        "jmp [r11 + rcx]",
        mark = const SIGNAL_CODE_MARK,
        size = const size_of::<Action>(),
        actions = sym GUEST_ACTIONS,
    )
}

/// `rt_sigprocmask`. `blocked` takes effect when the trap returns.
pub fn set_mask(how: u32, new: Option<u64>, old: Option<&mut u64>, blocked: &mut u64) -> i64 {
    let before = *blocked;
    *blocked = !NEEDED_MASK
        & match (how, new) {
            (_, None) => before,
            (SIG_BLOCK, Some(new)) => before | new,
            (SIG_UNBLOCK, Some(new)) => before & !new,
            (SIG_SETMASK, Some(new)) => new,
            _ => return -EINVAL,
        };
    if let Some(old) = old {
        *old = before;
    }
    0
}

/// Waits under another mask, as `sigsuspend` and `ppoll` do. The trap's return puts the old one back.
pub fn wait_with_mask(mask: u64, wait: impl FnOnce() -> i64) -> i64 {
    let mask = mask & !NEEDED_MASK;
    let mut pending: u64 = 0;
    // SAFETY: the address is of a local mask.
    unsafe { kernel::syscall(nr::SIGPENDING, [&raw mut pending as u64, MASK_BYTES, 0, 0, 0, 0]) };
    let is_interrupted =
        (0..64).any(|bit| (pending & !mask) >> bit & 1 != 0 && has_handler(bit + 1));
    let mask = &raw const mask as u64;
    // SAFETY: as above.
    unsafe { kernel::unfiltered(nr::SIGPROCMASK, SIG_SETMASK, [mask, 0, MASK_BYTES, 0]) };
    if is_interrupted { -EINTR } else { wait() }
}
