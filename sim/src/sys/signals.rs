//! Signals' names, and what the real kernel knows of a thread's.

use super::RealStatus;

pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number - 1).ok().and_then(|index| NAMES.split(' ').nth(index));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

/// A thread's signal sets, as the kernel has them.
#[derive(Default)]
pub struct SignalSets {
    /// For it or for its process.
    pub pending: u64,
    pub pending_for_thread: u64,
    pub blocked: u64,
    pub ignored: u64,
    pub caught: u64,
}

impl SignalSets {
    pub fn of(real_tid: i32) -> Self {
        let mut sets = Self::default();
        for (name, value) in RealStatus::of(real_tid).fields() {
            let set = match name {
                "SigPnd" => &mut sets.pending_for_thread,
                "ShdPnd" => &mut sets.pending,
                "SigBlk" => &mut sets.blocked,
                "SigIgn" => &mut sets.ignored,
                "SigCgt" => &mut sets.caught,
                _ => continue,
            };
            *set |= u64::from_str_radix(value, 16).unwrap_or_default();
        }
        sets.pending |= sets.pending_for_thread;
        sets
    }
}
