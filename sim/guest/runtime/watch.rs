//! Page traps on the memory that the supervisor watches.
//!
//! They hold only while the guest's own code runs. The kernel and the supervisor would get EFAULT
//! from a protected page, so every call lifts them first, and the supervisor asks for them anew.

use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::kernel::{self, Context, Registers, TRAP_FLAG, nr};
use super::{call, call_buffers, pace};
use crate::protocol::{ARENA_ADDRESS, TRAP_LIST_OFFSET, TrapList, TrappedRange, op};

const PAGE: u64 = 4096;
const READ: u64 = 1;
const READ_WRITE: u64 = 3;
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

fn list() -> &'static mut TrapList {
    // SAFETY: the arena stays mapped, and callers drop the borrow before they yield.
    unsafe { &mut *((ARENA_ADDRESS + TRAP_LIST_OFFSET) as *mut TrapList) }
}

fn ranges() -> impl Iterator<Item = TrappedRange> {
    list().ranges.into_iter().take(list().count as usize)
}

fn pages(range: &TrappedRange) -> Range<u64> {
    range.start & !(PAGE - 1)..range.end.next_multiple_of(PAGE)
}

fn protect(pages: Range<u64>, protection: u64) {
    if pages.is_empty() {
        return;
    }
    let args = [pages.start, pages.end - pages.start, protection, 0, 0, 0];
    // SAFETY: the supervisor lists only plain data, and a fault on it is served here.
    unsafe { kernel::syscall(nr::MPROTECT, args) };
}

/// Adjacent pages take one call.
fn protect_ranges(protection: u64) {
    let mut run = 0..0;
    for next in ranges().map(|range| pages(&range)) {
        if next.start > run.end {
            protect(core::mem::replace(&mut run, next), protection);
        } else {
            run.end = run.end.max(next.end);
        }
    }
    protect(run, protection);
}

fn protect_all() {
    protect_ranges(if list().stores_only != 0 { READ } else { 0 });
}

/// The first of these bytes that is watched for such an access.
fn first_watched(bytes: Range<u64>, is_store: bool) -> Option<u64> {
    let shared = |range: TrappedRange| range.start.max(bytes.start)..range.end.min(bytes.end);
    let first = ranges().map(shared).find(|shared| !shared.is_empty())?.start;
    (is_store || list().stores_only == 0).then_some(first)
}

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
        IS_LIFTING.store(true, SeqCst);
        protect_ranges(READ_WRITE);
        IS_ARMED.store(false, SeqCst);
        IS_LIFTING.store(false, SeqCst);
    }
}

/// The guest has made a system call under the traps.
pub fn let_call_through(registers: &mut Registers) {
    let number = registers.rax as u32;
    lift();
    let look = |bytes, is_store| Some((first_watched(bytes, is_store)?, is_store));
    if let Some((address, is_store)) = call_buffers::find(registers, look) {
        call(op::TOUCHED, [address, &raw const *registers as u64, is_store.into(), 1, 0]);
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
    if !is_armed() || !ranges().any(|range| pages(&range).contains(&address)) {
        return false;
    }
    let is_store = context.fault_code & 2 != 0;
    if IS_LIFTING.load(Relaxed) {
        protect(address & !(PAGE - 1)..address + 1, READ_WRITE);
    } else if first_watched(address..address + 1, is_store).is_some() {
        end_step(&mut context.registers);
        call(op::TOUCHED, [address, &raw const context.registers as u64, is_store.into(), 0, 0]);
    } else if list().steps_left == 0 || pace::empty_polls() > list().most_empty_polls {
        end_step(&mut context.registers);
        lift();
        list().lifted_for = TrapList::LIFTED_FOR_STEPS;
    } else {
        list().steps_left -= 1;
        protect(address & !(PAGE - 1)..address + 1, READ_WRITE);
        if !IS_STEPPING.swap(true, Relaxed) {
            WAS_PROBED.store(context.registers.flags & TRAP_FLAG != 0, Relaxed);
        }
        STEPPED_FROM.store(context.registers.rip, Relaxed);
        context.registers.flags |= TRAP_FLAG;
    }
    true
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
