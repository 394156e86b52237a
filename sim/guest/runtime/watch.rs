//! Page traps on the memory that the supervisor watches.
//!
//! They hold only while the guest's own code runs. The kernel and the supervisor would get EFAULT
//! from a protected page, so every call lifts them first, and the supervisor asks for them anew.

use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::kernel::{self, Context, Registers, TRAP_FLAG, nr};
use super::operands::{self, Repeat};
use super::trap_list::{
    first_watched, is_on_a_listed_page, list, open_all, open_page, protect_all, room_around,
};
use super::{call_buffers, call_under_traps, leaps, pace};
use crate::protocol::{SAME_TURN, TrapList, op};

/// `malloc`, `printf` and writing a file make these, and they do not come to the supervisor.
const RUN_UNDER_TRAPS: [u32; 9] = [
    nr::BRK,
    nr::MMAP,
    nr::FSTAT,
    nr::LSEEK,
    nr::PREAD,
    nr::PWRITE,
    nr::PWRITEV,
    nr::FSYNC,
    nr::FDATASYNC,
];

/// While this is set, the kernel turns every system call from outside this library into SIGSYS.
static IS_ARMED: AtomicBool = AtomicBool::new(false);
/// Lifting takes several calls, between which the stack may still meet a trap.
static IS_LIFTING: AtomicBool = AtomicBool::new(false);
/// Whether one instruction is being let through, and whether a probe was stepping before it.
static IS_STEPPING: AtomicBool = AtomicBool::new(false);
static STEPPED_FROM: AtomicU64 = AtomicU64::new(0);
static WAS_PROBED: AtomicBool = AtomicBool::new(false);

fn is_armed() -> bool {
    IS_ARMED.load(Relaxed)
}

pub fn own_code() -> Range<u64> {
    let (start, end): (u64, u64);
    // SAFETY: only takes the addresses of two symbols that the linker defines.
    unsafe {
        asm!(
            ".hidden __ehdr_start",
            ".hidden __etext",
            "lea {}, [rip + __ehdr_start]",
            "lea {}, [rip + __etext]",
            out(reg) start, out(reg) end,
            options(nostack, nomem),
        );
    }
    start..end
}

pub fn arm() {
    const PR_SET_SYSCALL_USER_DISPATCH: u32 = 59;
    if list().count == 0 {
        return;
    }
    let Range { start, end } = own_code();
    let dispatch = [1, start, end - start, IS_ARMED.as_ptr() as u64];
    // SAFETY: the selector is a static byte that is 0 or 1.
    if unsafe { kernel::unfiltered(nr::PRCTL, PR_SET_SYSCALL_USER_DISPATCH, dispatch) } < 0 {
        list().lifted_for = u64::from(nr::PRCTL) + 1;
        return;
    }
    IS_ARMED.store(true, Relaxed);
    protect_all();
}

pub fn lift() {
    if is_armed() {
        leaps::end(None);
        leaps::forget_streak();
        IS_LIFTING.store(true, SeqCst);
        open_all();
        IS_ARMED.store(false, SeqCst);
        IS_LIFTING.store(false, SeqCst);
    }
}

/// The thread's counter of rounds has run out, or is about to be read or refilled. Gives whether it
/// was only counting a leap.
pub fn end_leap(uncounted: Option<u64>) -> bool {
    if !leaps::is_under_way() {
        return false;
    }
    let was_lent = leaps::end(uncounted);
    protect_all();
    was_lent
}

/// Tells of an access that is about to happen, and gives whether the turn goes on. The traps stay lifted.
fn report_touch(address: u64, registers: &Registers, is_store: bool, by_kernel: u64) -> bool {
    lift();
    let args = [address, &raw const *registers as u64, is_store.into(), by_kernel, 0];
    call_under_traps(op::TOUCHED, args) == SAME_TURN
}

/// The guest has made a system call under the traps.
pub fn let_call_through(registers: &mut Registers) {
    let number = registers.rax as u32;
    lift();
    let look = |bytes: Range<u64>, is_store| {
        first_watched(&bytes, is_store).map(|first| (first..bytes.end, is_store))
    };
    if let Some((bytes, is_store)) = call_buffers::find(registers, look)
        && !report_touch(bytes.start, registers, is_store, bytes.end - bytes.start)
    {
        registers.rip -= 2;
    } else if RUN_UNDER_TRAPS.contains(&number) {
        // SAFETY: the guest's own call.
        registers.rax = unsafe { kernel::syscall(number, registers.arguments()) } as u64;
        IS_ARMED.store(true, Relaxed);
        protect_all();
    } else {
        list().lifted_for = u64::from(number) + 1;
        registers.rip -= 2;
    }
}

/// Whether the fault was on a trap, and has been dealt with.
pub fn serve_fault(address: u64, context: &mut Context) -> bool {
    if !is_armed() || !is_on_a_listed_page(address) {
        return false;
    }

    if IS_LIFTING.load(Relaxed) {
        open_page(address);
        return true;
    }
    let (is_store, registers) = (context.fault_code & 2 != 0, &mut context.registers);
    let bytes = address..address + operands::width(registers);
    // Whoever takes the steps counts them.
    let is_free = registers.flags & TRAP_FLAG == 0 && !pace::is_debugged();
    if list().steps_left == 0 {
        give_up(registers);
    } else if first_watched(&bytes, is_store).is_some() {
        list().steps_left -= 1;
        end_step(registers);
        if report_touch(address, registers, is_store, 0) {
            IS_ARMED.store(true, Relaxed);
            begin_step(registers);
        }
    } else if pace::empty_polls() > list().most_empty_polls {
        give_up(registers);
    } else {
        list().steps_left -= 1;
        if is_free && Repeat::at(registers).is_some_and(|it| pass_repeat(&it, registers)) {
            return true;
        }
        open_page(address);
        let room = room_around(&bytes, is_store);
        let leaps = || leaps::begin(registers.rip, address, room, list());
        if !(leaps::is_under_way() || is_free && leaps()) {
            begin_step(registers);
        }
    }
    true
}

/// Does a repeated instruction up to its first watched byte, and gives whether that was any of it.
fn pass_repeat(repeat: &Repeat, registers: &mut Registers) -> bool {
    let [stored, loaded] = repeat.rest(registers);
    let clear = |bytes: &Range<u64>, is_store| {
        first_watched(bytes, is_store).map_or(u64::MAX, |first| first - bytes.start)
    };
    lift();
    let has_advanced = repeat.advance(registers, clear(&stored, true).min(clear(&loaded, false)));
    IS_ARMED.store(true, Relaxed);
    protect_all();
    has_advanced
}

fn give_up(registers: &mut Registers) {
    end_step(registers);
    lift();
    list().lifted_for = TrapList::LIFTED_FOR_STEPS;
}

fn begin_step(registers: &mut Registers) {
    if !IS_STEPPING.swap(true, Relaxed) {
        WAS_PROBED.store(registers.flags & TRAP_FLAG != 0, Relaxed);
    }
    STEPPED_FROM.store(registers.rip, Relaxed);
    registers.flags |= TRAP_FLAG;
}

/// Whether the step was only ours.
fn end_step(registers: &mut Registers) -> bool {
    let is_ours = IS_STEPPING.swap(false, Relaxed) && !WAS_PROBED.load(Relaxed);
    if is_ours {
        registers.flags &= !TRAP_FLAG;
    }
    is_ours
}

/// One instruction has run. Returns whether nobody else is waiting for that.
pub fn serve_step(registers: &mut Registers) -> bool {
    if IS_STEPPING.load(Relaxed) && is_armed() {
        protect_all();
    }
    end_step(registers)
}

/// A probe must not take over the trap flag while a page trap is being served.
pub fn turns_probe_away(registers: &mut Registers) -> bool {
    let is_stepping = IS_STEPPING.load(Relaxed);
    // The kernel drops a step's signal if a probe's is pending.
    if is_stepping
        && registers.flags & TRAP_FLAG != 0
        && registers.rip != STEPPED_FROM.load(Relaxed)
    {
        serve_step(registers);
    }
    is_stepping || is_armed() && own_code().contains(&registers.rip)
}
