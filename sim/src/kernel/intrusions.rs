//! What rdmasim does to a program that the program can see, and the runs that leave one of those out.

use super::Kernel;
use crate::abi::ARENA_SIZE;
use crate::event::ProcessId;
use crate::sys::RealStatus;

/// A run without one only shows whether a verdict is rdmasim's doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intrusion {
    /// Turns end when their loop rounds run out. A run without that is abandoned if a thread spins.
    Fuel,
    /// Code is changed to count its rounds. Without that there is no fuel either.
    Patches,
    /// The real ones depend on the machine and its load.
    ConstantFigures,
}

/// What a process says of its memory, in KiB.
#[derive(Clone, Copy)]
pub struct MemoryFigures {
    pub size: u64,
    pub peak_size: u64,
    pub resident: u64,
    pub peak_resident: u64,
}

const CONSTANT: MemoryFigures = MemoryFigures {
    size: 256 << 10,
    peak_size: 256 << 10,
    resident: 16 << 10,
    peak_resident: 16 << 10,
};

fn real_figures(real_pid: i32) -> Option<MemoryFigures> {
    const OWN_KIB: u64 = ARENA_SIZE >> 10;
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
    })
}

impl Kernel<'_> {
    pub fn leave_out(&mut self, intrusion: Option<Intrusion>) {
        self.without = intrusion;
    }

    pub fn memory_figures(&self, process: ProcessId) -> MemoryFigures {
        let is_real = self.without == Some(Intrusion::ConstantFigures);
        is_real
            .then(|| real_figures(self.processes[process].real_pid))
            .flatten()
            .unwrap_or(CONSTANT)
    }
}
