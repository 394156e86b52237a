//! What processes have used, as `getrusage` and `/proc` tell it.

use std::time::Duration;

use super::{CpuClock, Intrusion, Kernel};
use crate::abi::ARENA_SIZE;
use crate::event::{ProcessId, ThreadId};
use crate::sys::{RealStatus, real_statistic};

/// What a process says of its memory. Sizes are in KiB.
#[derive(Clone, Copy)]
pub struct MemoryFigures {
    pub size: u64,
    pub peak_size: u64,
    pub resident: u64,
    pub peak_resident: u64,
    pub page_faults: u64,
}

const CONSTANT: MemoryFigures = MemoryFigures {
    size: 256 << 10,
    peak_size: 256 << 10,
    resident: 16 << 10,
    peak_resident: 16 << 10,
    page_faults: 4096,
};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub time: Duration,
    /// How often a thread has blocked.
    pub sleeps: u64,
    pub peak_resident: u64,
    pub page_faults: u64,
}

impl Usage {
    fn with(self, other: Self) -> Self {
        Self {
            time: self.time + other.time,
            sleeps: self.sleeps + other.sleeps,
            peak_resident: self.peak_resident.max(other.peak_resident),
            page_faults: self.page_faults + other.page_faults,
        }
    }
}

/// What a process has to be asked for, besides its CPU time.
#[derive(Clone, Default)]
pub struct Accounts {
    pub(super) sleeps: u64,
    /// Of the pages of its regions. One that several have counts for each, as on Linux.
    pub pinned_kib: u64,
    /// The children that it has waited for, and theirs.
    pub children: Usage,
    at_exit: Option<MemoryFigures>,
}

fn real_figures(real_pid: i32) -> Option<MemoryFigures> {
    const OWN_KIB: u64 = ARENA_SIZE >> 10;
    const MINOR_FAULTS: usize = 7;
    let status = RealStatus::of(real_pid);
    let field = |name: &str| -> Option<u64> {
        let (_, value) = status.fields().find(|&(it, _)| it == name)?;
        value.split_whitespace().next()?.parse().ok()
    };
    Some(MemoryFigures {
        size: field("VmSize")?.saturating_sub(OWN_KIB),
        peak_size: field("VmPeak")?.saturating_sub(OWN_KIB),
        resident: field("VmRSS")?,
        peak_resident: field("VmHWM")?,
        page_faults: real_statistic(&real_pid.to_string(), MINOR_FAULTS)?.parse().ok()?,
    })
}

impl Kernel<'_> {
    pub fn memory_figures(&self, id: ProcessId) -> MemoryFigures {
        let process = &self.processes[id];
        let is_real = self.without == Some(Intrusion::ConstantFigures) && process.real.is_some();
        let real = is_real.then(|| real_figures(process.real_pid)).flatten();
        real.or(process.accounts.at_exit).unwrap_or(CONSTANT)
    }

    pub(super) fn keep_last_figures(&mut self, id: ProcessId) {
        self.processes[id].accounts.at_exit = Some(self.memory_figures(id));
    }

    pub fn usage(&self, id: ProcessId) -> Usage {
        let MemoryFigures { peak_resident, page_faults, .. } = self.memory_figures(id);
        let (time, sleeps) =
            (self.cpu_time(CpuClock::Process(id)), self.processes[id].accounts.sleeps);
        Usage { time, sleeps, peak_resident, page_faults }
    }

    pub fn usage_of_thread(&self, id: ThreadId) -> Usage {
        let (time, thread) = (self.cpu_time(CpuClock::Thread(id)), &self.threads[id]);
        Usage { time, sleeps: thread.sleeps, ..self.usage(thread.process) }
    }

    /// With that of the children that it has waited for.
    pub fn usage_of_family(&self, id: ProcessId) -> Usage {
        self.usage(id).with(self.processes[id].accounts.children)
    }

    /// The process has waited for a child that has used so much.
    pub fn add_childs_usage(&mut self, id: ProcessId, used: Usage) {
        let children = &mut self.processes[id].accounts.children;
        *children = children.with(used);
    }

    pub fn pinned_kib(&mut self, id: ProcessId) -> &mut u64 {
        &mut self.processes[id].accounts.pinned_kib
    }

    pub(super) fn count_sleep(&mut self, id: ThreadId) {
        self.threads[id].sleeps += 1;
        self.processes[self.threads[id].process].accounts.sleeps += 1;
    }
}
