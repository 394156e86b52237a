//! The signals that the runtime shares with the guest. It keeps the guest's handlers for them
//! aside, and never lets those that it needs be blocked: the kernel kills a thread that traps while
//! they are.

use core::arch::naked_asm;

use super::kernel::{self, Context, EINTR, EINVAL, MASK_BYTES, SignalInfo, TRAP_FLAG, nr};
use super::{
    call, call_under_traps, checked, clock, frames, fuel, pace, patches, pending, processor, traps,
    watch,
};
use crate::protocol::{ARM_TRAPS, HARMLESS_SIGNALS, SIGNAL_CODE_MARK, op, stepped};

const SIGILL: u32 = 4;
const SIGTRAP: u32 = 5;
const SIGBUS: u32 = 7;
const SIGFPE: u32 = 8;
const SIGKILL: u32 = 9;
const SIGSEGV: u32 = 11;
const SIGCHLD: u32 = 17;
const SIGSTOP: u32 = 19;
const SIGSYS: u32 = 31;
const SHARED: [u32; 6] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];
/// Those that the runtime needs. The others it only reports.
const NEEDED_MASK: u64 = 1 << (SIGTRAP - 1) | 1 << (SIGSEGV - 1) | 1 << (SIGSYS - 1);
/// Those that nothing can block.
const UNBLOCKABLE: u64 = 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1);

const SA_NOCLDWAIT: u64 = 2;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x0400_0000;
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

const SIG_BLOCK: u32 = 0;
const SIG_UNBLOCK: u32 = 1;
const SIG_SETMASK: u32 = 2;

pub type Handler = extern "C" fn(u32, &mut SignalInfo, &mut Context);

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

impl Action {
    /// Whether setting it drops the signal, if that is pending.
    fn discards(&self, signal: u32) -> bool {
        self.handler == IGNORE_HANDLER
            || self.handler == DEFAULT.handler && HARMLESS_SIGNALS.contains(&(signal as i32))
    }
}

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
    SHARED.into_iter().for_each(install_shared);
}

/// The kernel gives the guest's handler its mask and its stack, unless the runtime needs the signal.
fn install_shared(signal: u32) {
    let is_needed = NEEDED_MASK >> (signal - 1) & 1 != 0;
    let guests = guest_action(signal).map_or(DEFAULT, |action| *action);
    let (flags, mask) = match guests.handler {
        _ if is_needed => (SA_RESTART | SA_NODEFER | SA_ONSTACK, 0),
        // The process is about to die, so no other handler may run first.
        0 => (SA_NODEFER | SA_ONSTACK, !(1 << (signal - 1))),
        IGNORE_HANDLER => {
            set_real_action(signal, Some(&guests), 0);
            return;
        }
        _ => (guests.flags, guests.mask),
    };
    let action = Action {
        handler: handle as Handler as usize as u64,
        flags: flags & !SA_RESETHAND | SA_SIGINFO | SA_RESTORER,
        restorer: return_from_handler as *const () as u64,
        mask: mask & !NEEDED_MASK,
    };
    set_real_action(signal, Some(&action), 0);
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
    let rip = context.registers.rip;
    match (signal, info.code) {
        (SIGSYS, SYS_SECCOMP) => context.registers.rax = traps::serve(context) as u64,
        (SIGSYS, SYS_USER_DISPATCH) => watch::let_call_through(&mut context.registers),
        (SIGSYS, SI_QUEUE) if info.address as i32 == ARM_TRAPS => {
            fuel::begin_steps(&mut context.registers);
            watch::arm();
        }
        (SIGSEGV, SEGV_ACCERR) if watch::serve_fault(info.address, context) => {}
        (SIGSEGV, SEGV_ACCERR)
            if super::doorbell::serve_fault(info.address, &mut context.registers) =>
        {
            // A store that is skipped is a step all the same, as in a run that wants no stacks.
            let has_stepped =
                context.registers.rip != rip && context.registers.flags & TRAP_FLAG != 0;
            _ = has_stepped
                && !fuel::passes_over_step(&context.registers)
                && report_stop(stepped::BY_STEP, context);
        }
        (SIGSEGV | SIGBUS, 1..) if checked::recover(&mut context.registers) => {}
        (SIGTRAP, TRAP_TRACE) if watch::serve_step(&mut context.registers) => {
            _ = pace::is_debugged() && report_stop(stepped::BY_WATCH, context);
        }
        (SIGSEGV, SI_KERNEL) if clock::emulate_counter(&mut context.registers) => {}
        (SIGSEGV, SI_KERNEL) if fuel::serve_trap(context) => {}
        (SIGTRAP, SI_TKILL) if watch::turns_probe_away(&mut context.registers) => {
            call_under_traps(op::STEPPED, [0, stepped::BY_UNTIMELY_PROBE, 0, 0, 0]);
        }
        (SIGTRAP, SI_TKILL) if report_stop(stepped::BY_PROBE, context) => {}
        (SIGTRAP, TRAP_TRACE) if fuel::passes_over_step(&context.registers) => {}
        (SIGTRAP, TRAP_TRACE) if report_stop(stepped::BY_STEP, context) => {}
        (SIGTRAP, TRAP_HWBKPT) if report_stop(stepped::BY_WATCH, context) => {}
        (SIGSEGV, 1..) if pace::is_debugged() && report_stop(stepped::BY_FAULT, context) => {}
        (SIGSEGV, SI_KERNEL)
            if patches::serve_linker(&mut context.registers)
                || processor::emulate(&mut context.registers) =>
        {
            _ = pace::is_debugged() && report_stop(stepped::BY_EMULATION, context);
        }
        _ => {
            if let Some(action) = guest_action(signal).filter(|_| has_handler(signal))
                && action.flags & SA_ONSTACK == 0
                && frames::has_switched_stacks(context)
            {
                // SAFETY: these are the kernel's arguments.
                unsafe { frames::enter_on_own_stack(deliver, signal, info, context) };
                // The stack has overflowed, so no handler can run.
                *action = DEFAULT;
            }
            deliver(signal, info, context);
        }
    }
}

/// The signal is the guest's own.
extern "C" fn deliver(signal: u32, info: &mut SignalInfo, context: &mut Context) {
    let registers = &raw const context.registers as u64;
    // A fault ends any stepping.
    context.registers.flags &= !TRAP_FLAG;
    // Handlers and unwinders know a moved instruction by the address that it had.
    let (real, original) = (context.registers.rip, patches::origin(context.registers.rip));
    context.registers.rip = original;
    if info.code > 0 {
        let (code, is_fatal) = (info.code as u64, !has_handler(signal));
        call(op::FAULTED, [info.address, registers, signal.into(), code, is_fatal.into()]);
    }
    pass_to_guest(signal, info, context);
    if context.registers.rip == original {
        context.registers.rip = real;
    }
}

/// Whether the supervisor caused the stop.
pub fn report_stop(cause: u64, context: &mut Context) -> bool {
    const ARCH_GET_FS: u64 = 0x1003;
    let mut thread_pointer: u64 = 0;
    // SAFETY: the kernel stores one word there. Reading `fs:0` instead could meet a page trap.
    unsafe {
        kernel::syscall(nr::ARCH_PRCTL, [ARCH_GET_FS, &raw mut thread_pointer as u64, 0, 0, 0, 0])
    };
    let args =
        |cause| [&raw const context.registers as u64, cause, thread_pointer, fuel::STOP_MARK, 0];
    let answer = match call_under_traps(op::STEPPED, args(cause)) {
        stepped::LIFT_TRAPS => call(op::STEPPED, args(stepped::TO_END_TURN)),
        answer => answer,
    };
    match answer {
        stepped::STEP => context.registers.flags |= TRAP_FLAG,
        stepped::RUN_ON => context.registers.flags &= !TRAP_FLAG,
        _ => {}
    }
    fuel::begin_steps(&mut context.registers);
    answer != stepped::NOT_OURS
}

fn pass_to_guest(signal: u32, info: &mut SignalInfo, context: &mut Context) {
    let Some(kept) = guest_action(signal) else { return };
    let action = *kept;
    if action.handler <= IGNORE_HANDLER {
        let is_fault = info.code > 0;
        if is_fault || action.handler != IGNORE_HANDLER {
            die_of(signal);
        }
        return;
    }
    if action.flags & SA_RESETHAND != 0 {
        kept.handler = DEFAULT.handler;
        install_shared(signal);
    }
    info.restore_code();
    block_until_return(action.mask);
    // SAFETY: the guest installed this address as a handler.
    let handler: Handler = unsafe { core::mem::transmute(action.handler) };
    handler(signal, info, context);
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

/// `rt_sigaction`. Gives the action before.
pub fn set_action(signal: u32, new: Option<Action>) -> Result<Action, i64> {
    let new = new.map(|action| Action { mask: action.mask & !UNBLOCKABLE, ..action });
    if signal.wrapping_sub(1) < 64 && new.is_some_and(|action| action.discards(signal)) {
        pending::release(1 << (signal - 1));
    }
    let kept = guest_action(signal).ok_or(EINVAL)?;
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
        if let errno @ 1.. = -set_real_action(signal, real.as_ref(), &raw mut real_before as u64) {
            return Err(errno);
        }
        // `SA_RESETHAND` resets the handler alone. An ignored signal may come from before `execve`.
        if real_before.handler != enter {
            before.handler = real_before.handler;
        }
    }
    let Some(new) = new else { return Ok(before) };
    *kept = new;
    if SHARED.contains(&signal) {
        install_shared(signal);
    }
    if signal == SIGCHLD && (new.flags ^ before.flags) & SA_NOCLDWAIT != 0 {
        call(op::DISOWN_CHILDREN, [new.flags & SA_NOCLDWAIT, 0, 0, 0, 0]);
    }
    Ok(before)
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
        "mov r11, [r11 + rcx]",
        "jmp {enter}",
        enter = sym fuel::enter_with_program_context,
        mark = const SIGNAL_CODE_MARK,
        size = const size_of::<Action>(),
        actions = sym GUEST_ACTIONS,
    )
}

/// `rt_sigprocmask`. `blocked` takes effect when the trap returns.
pub fn set_mask(how: u32, set: u64, blocked: &mut u64) -> Result<(), i64> {
    *blocked = !NEEDED_MASK
        & match how {
            SIG_BLOCK => *blocked | set,
            SIG_UNBLOCK => *blocked & !set,
            SIG_SETMASK => set,
            _ => return Err(EINVAL),
        };
    pending::release(!*blocked);
    Ok(())
}

fn set_real_mask(how: u32, set: u64) {
    // SAFETY: the address is of a local mask.
    unsafe { kernel::unfiltered(nr::SIGPROCMASK, how, [&raw const set as u64, 0, MASK_BYTES, 0]) };
}

/// Blocks those of `set` that may be blocked until the signal's handler returns, and gives them.
pub fn block_until_return(set: u64) -> u64 {
    let set = set & !(NEEDED_MASK | UNBLOCKABLE);
    set_real_mask(SIG_BLOCK, set);
    set
}

/// Waits under another mask, as `sigsuspend` and `ppoll` do. The trap's return puts the old one back.
pub fn wait_with_mask(mask: u64, wait: impl FnOnce() -> i64) -> i64 {
    let mask = mask & !NEEDED_MASK;
    pending::release(!mask);
    let let_in = pending::all() & !mask;
    let is_interrupted = (0..64).any(|bit| let_in >> bit & 1 != 0 && has_handler(bit + 1));
    set_real_mask(SIG_SETMASK, mask);
    if is_interrupted { -EINTR } else { wait() }
}
