//! What a guest has asked of its kernel about a thread or a process. A new one inherits it.
//!
//! The supervisor does the scheduling, and there is one NUMA node. So most of it is only read back.

use super::Kernel;
use super::memory_notes::{DEFAULT_POLICY, MemoryPolicy};
use crate::abi::TrapMask;
use crate::event::{ProcessId, ThreadId};

pub const CPUS: u32 = 4;
pub const ALL_CPUS: u64 = (1 << CPUS) - 1;

#[derive(Clone, Copy)]
pub struct ThreadSettings {
    /// A bit for each CPU that it may run on. At least one is set.
    pub affinity: u64,
    pub nice: i32,
    /// A `SCHED_` value.
    pub policy: i32,
    pub real_time_priority: i32,
    pub io_priority: i32,
    pub memory_policy: MemoryPolicy,
    pub trap_mask: TrapMask,
}

impl Default for ThreadSettings {
    fn default() -> Self {
        Self {
            affinity: ALL_CPUS,
            nice: 0,
            policy: libc::SCHED_OTHER,
            real_time_priority: 0,
            io_priority: 0,
            memory_policy: DEFAULT_POLICY,
            trap_mask: TrapMask::default(),
        }
    }
}

impl ThreadSettings {
    pub fn cpu(&self) -> u32 {
        self.affinity.trailing_zeros()
    }
}

/// The soft and the hard limit.
pub type Limit = [u64; 2];
const NO_LIMIT: Limit = [u64::MAX; 2];

/// By `RLIMIT_` value: the name and unit in `/proc`, and the limit with which a host starts.
pub const LIMITS: [(&str, &str, Limit); 16] = [
    ("cpu time", "seconds", NO_LIMIT),
    ("file size", "bytes", NO_LIMIT),
    ("data size", "bytes", NO_LIMIT),
    ("stack size", "bytes", [crate::sys::STACK_BYTES, u64::MAX]),
    ("core file size", "bytes", [0, u64::MAX]),
    ("resident set", "bytes", NO_LIMIT),
    ("processes", "processes", [250_000; 2]),
    ("open files", "files", [crate::sys::OPEN_FILES, 1 << 20]),
    ("locked memory", "bytes", NO_LIMIT),
    ("address space", "bytes", NO_LIMIT),
    ("file locks", "locks", NO_LIMIT),
    ("pending signals", "signals", [250_000; 2]),
    ("msgqueue size", "bytes", [819_200; 2]),
    ("nice priority", "", [40; 2]),
    ("realtime priority", "", [99; 2]),
    ("realtime timeout", "us", NO_LIMIT),
];

#[derive(Clone, Copy)]
pub struct ProcessSettings {
    pub limits: [Limit; LIMITS.len()],
    /// Whether SIGCHLD has `SA_NOCLDWAIT`.
    pub disowns_children: bool,
    /// What it gets when the thread that made it ends, or 0. It is not inherited.
    pub death_signal: i32,
    /// Whether orphans among its descendants become its children. It is not inherited.
    pub is_reaper: bool,
}

impl Default for ProcessSettings {
    fn default() -> Self {
        Self {
            limits: LIMITS.map(|(.., limit)| limit),
            disowns_children: false,
            death_signal: 0,
            is_reaper: false,
        }
    }
}

impl Kernel<'_> {
    pub fn thread_settings(&mut self, id: ThreadId) -> &mut ThreadSettings {
        &mut self.threads[id].settings
    }

    pub fn process_settings(&mut self, id: ProcessId) -> &mut ProcessSettings {
        &mut self.processes[id].settings
    }

    /// `child` is a new thread, or the first thread of a new process.
    pub(super) fn inherit_settings(&mut self, creator: ThreadId, child: ThreadId) {
        self.threads[child].settings = self.threads[creator].settings;
        let [parent, process] = [creator, child].map(|id| self.threads[id].process);
        if parent != process {
            let inherited = self.processes[parent].settings;
            self.processes[process].settings =
                ProcessSettings { death_signal: 0, is_reaper: false, ..inherited };
            self.processes[process].creator = Some(creator);
            self.enforce_cpu_limit(process);
        }
    }
}
