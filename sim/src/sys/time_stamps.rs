//! Makes `rdtsc` fault in the supervisor too, while it hands turns to guests.
//!
//! It faults in every guest, so that code with no patches sees virtual time. The kernel rewrites CR4 on
//! each switch between threads that differ in this. Under AMD's virtualisation that write leaves the
//! virtual machine, and triples the cost of a turn.

use std::arch::x86_64::__rdtscp;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::OnceLock;

use libc::{REG_RAX, REG_RCX, REG_RDX, REG_RIP, SIGSEGV};

/// What handled `SIGSEGV` before: the standard library's test for a stack overflow.
static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

/// Lets threads that start from now on read clocks under a [`CounterTrap`]. This takes over `SIGSEGV`,
/// so only a program of our own may call it.
pub fn handle_counter_faults() {
    // SAFETY: zeros are a valid action and an empty set, and the handler has the form of its flags.
    EARLIER_ACTION.get_or_init(|| unsafe {
        let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
        action.sa_sigaction = read_counter as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(SIGSEGV, &action, &mut earlier);
        let mut faults: libc::sigset_t = zeroed();
        libc::sigaddset(&mut faults, SIGSEGV);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, null_mut());
        earlier
    });
}

/// While it lasts, `rdtsc` faults on this thread and in any program that the thread starts.
pub struct CounterTrap(PhantomData<*const ()>);

impl CounterTrap {
    /// There is none unless [`handle_counter_faults`] has been called.
    pub fn set() -> Option<Self> {
        EARLIER_ACTION.get()?;
        trap_counter(true);
        Some(Self(PhantomData))
    }
}

impl Drop for CounterTrap {
    fn drop(&mut self) {
        trap_counter(false);
    }
}

pub(super) fn trap_counter(traps: bool) {
    let mode = if traps { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE };
    // SAFETY: takes no address.
    unsafe { libc::prctl(libc::PR_SET_TSC, mode as u64) };
}

extern "C" fn read_counter(_: i32, info: &libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted thread's context.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let code = registers[REG_RIP as usize] as *const u8;
    // SAFETY: the processor has fetched the instruction of a fault of this kind, and each byte implies the next.
    let starts_with =
        |bytes: &[u8]| (0..).zip(bytes).all(|(at, &it)| unsafe { *code.add(at) } == it);
    let forms: [&[u8]; 2] = [&[0x0f, 0x31], &[0x0f, 0x01, 0xf9]];
    let Some(form) =
        forms.into_iter().find(|it| info.si_code == libc::SI_KERNEL && starts_with(it))
    else {
        // SAFETY: that action was valid before. The fault comes again, and goes there.
        unsafe { libc::sigaction(SIGSEGV, EARLIER_ACTION.wait(), null_mut()) };
        return;
    };
    let mut processor = 0;
    trap_counter(false);
    // SAFETY: every processor that can run guests has the instruction.
    let ticks = unsafe { __rdtscp(&mut processor) };
    trap_counter(true);
    registers[REG_RAX as usize] = (ticks & 0xffff_ffff) as i64;
    registers[REG_RDX as usize] = (ticks >> 32) as i64;
    if form.len() == 3 {
        registers[REG_RCX as usize] = processor.into();
    }
    registers[REG_RIP as usize] += form.len() as i64;
}

#[cfg(test)]
mod tests {
    use std::arch::x86_64::_rdtsc;
    use std::time::Instant;

    use super::*;

    fn is_trapped() -> bool {
        let mut mode = 0;
        // SAFETY: the kernel stores one integer there.
        unsafe { libc::prctl(libc::PR_GET_TSC, &mut mode) };
        mode == libc::PR_TSC_SIGSEGV
    }

    #[test]
    fn clocks_go_on_under_the_trap() {
        // SAFETY: every x86-64 processor has the instruction.
        let read = || (unsafe { _rdtsc() }, Instant::now());
        handle_counter_faults();
        let (before, trap) = (read(), CounterTrap::set());
        let during = read();
        assert!(is_trapped());
        drop(trap);
        let after = read();
        assert!(!is_trapped());
        assert!(before.0 < during.0 && during.0 < after.0);
        assert!(before.1 <= during.1 && during.1 <= after.1);
    }
}
