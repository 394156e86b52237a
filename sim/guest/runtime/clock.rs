//! Virtual clocks in place of the vDSO's and of the time stamp counter.

use super::kernel::{self, Registers, nr};
use super::pace::read_time;
use crate::protocol::{UPTIME_NANOS, VdsoTargets, read_clock};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub fn vdso_targets() -> VdsoTargets {
    [
        clock_gettime as *const () as u64,
        gettimeofday as *const () as u64,
        time as *const () as u64,
        getcpu as *const () as u64,
    ]
}

fn since_1970() -> u64 {
    const REALTIME: i32 = 0;
    read_clock(REALTIME, &read_time()).unwrap_or_default()
}

extern "C" fn clock_gettime(id: i32, result: &mut [u64; 2]) -> i64 {
    let Some(nanos) = read_clock(id, &read_time()) else {
        // SAFETY: `result` is a `timespec`. The supervisor knows the clocks of other threads.
        return unsafe {
            kernel::syscall(nr::CLOCK_GETTIME, [id as u64, result.as_mut_ptr() as u64, 0, 0, 0, 0])
        };
    };
    *result = [nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND];
    0
}

extern "C" fn gettimeofday(result: Option<&mut [u64; 2]>, zone: Option<&mut [i32; 2]>) -> i64 {
    let nanos = since_1970();
    if let Some(result) = result {
        *result = [nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND / 1000];
    }
    if let Some(zone) = zone {
        *zone = [0; 2];
    }
    0
}

extern "C" fn time(result: Option<&mut u64>) -> u64 {
    let seconds = since_1970() / NANOS_PER_SECOND;
    if let Some(result) = result {
        *result = seconds;
    }
    seconds
}

extern "C" fn getcpu(cpu: Option<&mut u32>, node: Option<&mut u32>) -> i64 {
    for (result, value) in [(cpu, super::pace::cpu()), (node, 0)] {
        if let Some(result) = result {
            *result = value;
        }
    }
    0
}

/// Makes `rdtsc` fault, or work again.
pub fn trap_counter(trap: bool) {
    const PR_SET_TSC: u32 = 26;
    kernel::set_option(PR_SET_TSC, if trap { 2 } else { 1 });
}

/// Carries out the instruction that faulted, if it reads the counter, which runs at 1 GHz.
pub fn emulate_counter(registers: &mut Registers) -> bool {
    // SAFETY: the processor fetched this instruction, and each byte read implies the next.
    let byte = |index: u64| unsafe { *((registers.rip + index) as *const u8) };
    if byte(0) != 0x0f {
        return false;
    }
    if byte(1) == 0x31 {
        registers.rip += 2;
    } else if byte(1) == 0x01 && byte(2) == 0xf9 {
        registers.rip += 3;
        registers.rcx = super::pace::cpu().into();
    } else {
        return false;
    }
    let ticks = UPTIME_NANOS.saturating_add(read_time().now);
    (registers.rdx, registers.rax) = (ticks >> 32, ticks & 0xffff_ffff);
    true
}
