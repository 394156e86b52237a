//! The guest's signal actions. Those for the signals that it shares with the runtime are kept aside.

use core::arch::naked_asm;

use super::masks::{UNBLOCKABLE, block_until_return, keeping_trap_mask};
use super::{Handler, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, handle};
use crate::protocol::{HARMLESS_SIGNALS, SIGNAL_CODE_MARK, TRAP_SIGNALS, op};
use crate::runtime::kernel::{self, Context, EINVAL, MASK_BYTES, SignalInfo, nr};
use crate::runtime::{call, fuel, pace, pending, unsupported};

const SIGCHLD: u32 = 17;
const SHARED: [u32; 6] = [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];

const SA_NOCLDWAIT: u64 = 2;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x0400_0000;
const SA_ONSTACK: u64 = 0x0800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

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

pub(super) fn has_handler(signal: u32) -> bool {
    guest_action(signal).is_some_and(|action| action.handler > IGNORE_HANDLER)
}

/// Whether the guest has a handler that runs on the interrupted thread's own stack.
pub(super) fn wants_own_stack(signal: u32) -> bool {
    has_handler(signal) && guest_action(signal).is_some_and(|it| it.flags & SA_ONSTACK == 0)
}

pub(super) fn drop_handler(signal: u32) {
    if let Some(action) = guest_action(signal) {
        *action = DEFAULT;
    }
}

pub fn install() {
    SHARED.into_iter().for_each(|signal| install_shared(signal, DEFAULT));
}

/// The kernel gives the guest's handler its mask and its stack, unless the runtime needs the signal.
fn install_shared(signal: u32, guests: Action) {
    let is_needed = TRAP_SIGNALS >> (signal - 1) & 1 != 0;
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
        mask: mask & !TRAP_SIGNALS,
    };
    set_real_action(signal, Some(&action), 0);
}

// Unwinders recognise a signal frame by exactly these bytes.
#[unsafe(naked)]
extern "C" fn return_from_handler() {
    naked_asm!("mov rax, 15", "syscall")
}

pub(super) fn pass_to_guest(signal: u32, info: &mut SignalInfo, context: &mut Context) {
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
        install_shared(signal, *kept);
    }
    info.restore_code();
    block_until_return(action.mask);
    // SAFETY: the guest installed this address as a handler.
    let handler: Handler = unsafe { core::mem::transmute(action.handler) };
    keeping_trap_mask(|| handler(signal, info, context));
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
    let is_discarded = signal.wrapping_sub(1) < 64 && new.is_some_and(|it| it.discards(signal));
    let discarded = if is_discarded { 1 << (signal - 1) } else { 0 };
    pending::release(discarded & !TRAP_SIGNALS);
    let kept = guest_action(signal).ok_or(EINVAL)?;
    let mut before = *kept;
    if !SHARED.contains(&signal) {
        let enter = enter_guest_handler as *const () as u64;
        let real = new.map(|action| match action.handler {
            0..=IGNORE_HANDLER => action,
            _ => Action {
                handler: enter,
                flags: action.flags | SA_SIGINFO,
                mask: action.mask & !TRAP_SIGNALS,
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
    // The table is also the parent's, so a `vfork` child can only have what the kernel keeps by itself.
    if !pace::is_borrower() {
        *kept = new;
    } else if new.handler > IGNORE_HANDLER && new.handler != kept.handler {
        return Err(-unsupported("a new signal handler in a vfork child"));
    }
    if SHARED.contains(&signal) {
        install_shared(signal, new);
    }
    // The kernel delivers one of these at once, so it must find the new action.
    pending::release(discarded & TRAP_SIGNALS);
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
