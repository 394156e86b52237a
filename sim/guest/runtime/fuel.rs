//! A thread that stops between two instructions: for a step, or with no fuel left.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::kernel::{self, Context, Registers, TRAP_FLAG, nr};
use super::{call, call_under_traps, pace, watch};
use crate::protocol::area::TRAP;
use crate::protocol::{Pace, op, stepped};

/// How much longer a thread goes on that cannot stop where it is.
const GRACE: u64 = 64;
/// As the fourth argument of a call, this says that the first points to the program's registers.
const STOP_MARK: u64 = u64::from_le_bytes(*b"stopped.");

/// Whether the fault was a counter's trap. The thread goes on in the program's own code.
pub fn serve_trap(context: &mut Context) -> bool {
    let registers = &mut context.registers;
    // SAFETY: each byte is read only if those before it are a trap's.
    let byte = |index: u64| unsafe { registers.code(index) };
    if !(0..).zip(TRAP).all(|(index, expected)| byte(index) == expected) {
        return false;
    }
    let (counter, distance) =
        (usize::from(byte(5) & !1), i32::from_le_bytes([6, 7, 8, 9].map(byte)));
    let uncounted = u64::from(byte(5) & 1 == 0);
    registers.rip = (registers.rip + 10).wrapping_add_signed(distance.into());
    let has_run_out = counter == offset_of!(Pace, rounds_left);
    if watch::end_leap(has_run_out.then_some(uncounted)) && has_run_out {
        return true;
    }
    let (cause, is_held) = pace::update(|pace| {
        let (left, cause) = match counter {
            _ if counter == offset_of!(Pace, pauses_left) => {
                (&mut pace.pauses_left, stepped::BY_PAUSES)
            }
            _ if counter == offset_of!(Pace, atomics_left) => {
                (&mut pace.atomics_left, stepped::BY_ATOMICS)
            }
            _ => (&mut pace.rounds_left, stepped::BY_ROUNDS),
        };
        *left = GRACE;
        (cause, pace.is_held != 0)
    });
    is_held || report_stop(cause, context)
}

/// Whether the supervisor caused the stop.
pub fn report_stop(cause: u64, context: &mut Context) -> bool {
    const ARCH_GET_FS: u64 = 0x1003;
    let mut thread_pointer: u64 = 0;
    // SAFETY: the kernel stores one word there. Reading `fs:0` instead could meet a page trap.
    unsafe {
        kernel::syscall(nr::ARCH_PRCTL, [ARCH_GET_FS, &raw mut thread_pointer as u64, 0, 0, 0, 0])
    };
    let args = |cause| [&raw const context.registers as u64, cause, thread_pointer, STOP_MARK, 0];
    let library = watch::own_code();
    pace::update(|pace| pace.library_code = [library.start, library.end]);
    pace::promise_call();
    let answer = match call_under_traps(op::STEPPED, args(cause)) {
        stepped::TAKE_ORDERS => super::snapshot::take_orders(),
        stepped::LIFT_TRAPS => call(op::STEPPED, args(stepped::TO_END_TURN)),
        answer => answer,
    };
    match answer {
        stepped::STEP => context.registers.flags |= TRAP_FLAG,
        stepped::RUN_ON => context.registers.flags &= !TRAP_FLAG,
        _ => {}
    }
    begin_steps(&mut context.registers);
    answer != stepped::NOT_OURS
}

/// Sets the trap flag, if the turn is one of single steps.
pub fn begin_steps(registers: &mut Registers) {
    if pace::update(|pace| pace.is_stepped) != 0 {
        registers.flags |= TRAP_FLAG;
    }
}

/// Goes on to the signal handler in `r11`. A thread that is stopped between two instructions waits in
/// a handler of the runtime, but the guest's must see the program's registers: Go preempts by them.
#[unsafe(naked)]
pub extern "C" fn enter_with_program_context() {
    naked_asm!(
        "mov rcx, {mark}",
        "cmp [rdx + {fourth}], rcx",
        "jne 2f",
        "cmp qword ptr [rdx + {operation}], {stepped}",
        "jne 2f",
        "mov rdx, [rdx + {first}]",
        "sub rdx, {registers}",
        "2:",
        "jmp r11",
        mark = const STOP_MARK,
        stepped = const op::STEPPED,
        operation = const offset_of!(Context, registers.rdi),
        first = const offset_of!(Context, registers.rsi),
        fourth = const offset_of!(Context, registers.r8),
        registers = const offset_of!(Context, registers),
    )
}
