//! The runtime's signal handler. It serves the traps that rdmasim has caused, and hands any other
//! signal to the guest.

mod actions;
mod masks;

use super::fuel::report_stop;
use super::kernel::{Context, SignalInfo, TRAP_FLAG};
use super::{
    call, call_under_traps, checked, clock, doorbell, frames, fuel, pace, patches, processor,
    traps, watch,
};
use crate::protocol::{ARM_TRAPS, op, stepped};
use actions::{has_handler, pass_to_guest};
pub use actions::{install, set_action};
pub use masks::{block_until_return, set_mask, wait_with_mask, whole_mask};

const SIGILL: u32 = 4;
const SIGTRAP: u32 = 5;
const SIGBUS: u32 = 7;
const SIGFPE: u32 = 8;
const SIGSEGV: u32 = 11;
const SIGSYS: u32 = 31;

pub type Handler = extern "C" fn(u32, &mut SignalInfo, &mut Context);

extern "C" fn handle(signal: u32, info: &mut SignalInfo, context: &mut Context) {
    const SYS_SECCOMP: i32 = 1;
    const SYS_USER_DISPATCH: i32 = 2;
    const SEGV_ACCERR: i32 = 2;
    const SI_QUEUE: i32 = -1;
    const TRAP_TRACE: i32 = 2;
    const TRAP_HWBKPT: i32 = 4;
    const SI_TKILL: i32 = -6;
    const SI_KERNEL: i32 = 0x80;
    match (signal, info.code) {
        (SIGSYS, SYS_SECCOMP) => context.registers.rax = traps::serve(context) as u64,
        (SIGSYS, SYS_USER_DISPATCH) => watch::let_call_through(&mut context.registers),
        (SIGSYS, SI_QUEUE) if info.address as i32 == ARM_TRAPS => {
            fuel::begin_steps(&mut context.registers);
            watch::arm();
        }
        (SIGSEGV, SEGV_ACCERR) if watch::serve_fault(info.address, context) => {}
        (SIGSEGV, SEGV_ACCERR) if doorbell::serve_fault(info.address, context) => {}
        (SIGSEGV | SIGBUS, 1..) if checked::recover(&mut context.registers) => {}
        (SIGTRAP, TRAP_TRACE) if watch::serve_step(&mut context.registers) => {
            _ = pace::is_debugged() && report_stop(stepped::BY_WATCH, context);
        }
        (SIGSEGV, SI_KERNEL) if clock::emulate_counter(&mut context.registers) => {}
        (SIGSEGV, SI_KERNEL) if fuel::serve_trap(context) => {}
        (SIGSEGV, SI_KERNEL) if patches::serve_detour(&mut context.registers) => {}
        (SIGTRAP, SI_TKILL) if watch::turns_probe_away(&mut context.registers) => {
            call_under_traps(op::STEPPED, [0, stepped::BY_UNTIMELY_PROBE, 0, 0, 0]);
        }
        (SIGTRAP, SI_TKILL) if report_stop(stepped::BY_PROBE, context) => {}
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
            // No handler runs for a fault that the thread has blocked.
            if info.code > 0 && whole_mask(context.blocked) >> (signal - 1) & 1 != 0 {
                actions::drop_handler(signal);
            }
            if actions::wants_own_stack(signal) && frames::has_switched_stacks(context) {
                // SAFETY: these are the kernel's arguments.
                unsafe { frames::enter_on_own_stack(deliver, signal, info, context) };
                // The stack has overflowed, so no handler can run.
                actions::drop_handler(signal);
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
