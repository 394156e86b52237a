//! What rdmasim does to a program that the program can see, and the runs that leave one of those out.

use std::time::Duration;

use rdmasim_model::HostId;

use super::Kernel;

/// 2025-01-01, when every run begins. Like all dates here, it is counted from 1970.
pub const USUAL_START: Duration = Duration::from_secs(1_735_689_600);

/// A run without one only shows whether a verdict is rdmasim's doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intrusion {
    /// Turns end when their loop rounds run out. A run without that is abandoned if a thread spins.
    Fuel,
    /// Code is patched. These bits of [`crate::abi::patched`] are left out, and with the counts the fuel.
    Patches(u64),
    /// The real figures of memory use depend on the machine and its load.
    ConstantFigures,
    /// Uncounted work takes no time. This run's clocks are ahead by `skew`, and each read may seem to follow such work.
    FreeWork { skew: Duration, gains: bool },
    /// Real files all have one date, and runs another. This run begins at `start`.
    FixedDates { start: Duration, with_real_files: bool },
}

impl Kernel<'_> {
    pub fn leave_out(&mut self, intrusion: Option<Intrusion>) {
        self.without = intrusion;
        if let Some(Intrusion::FreeWork { skew, .. }) = intrusion {
            self.hosts.iter_mut().for_each(|host| host.skew = skew.as_nanos() as u64);
        }
    }

    /// What a read of a clock adds to its host's skew. Few programs time their work in units above a millisecond.
    pub(super) fn skew_per_read(&self) -> u64 {
        if let Some(Intrusion::FreeWork { gains: true, .. }) = self.without { 1_000_000 } else { 0 }
    }

    /// For a clock that is read by a call. Gives how far ahead it is.
    pub fn gain_skew(&mut self, host: HostId) -> Duration {
        let skew = self.host(host).skew.saturating_add(self.skew_per_read());
        self.host_mut(host).skew = skew;
        Duration::from_nanos(skew)
    }

    pub(super) fn start_date(&self) -> Duration {
        match self.without {
            Some(Intrusion::FixedDates { start, .. }) => start,
            _ => USUAL_START,
        }
    }

    /// The bits of [`crate::abi::patched`] for the instructions that guests have had emulated.
    pub fn emulated(&self) -> u64 {
        self.emulated
    }
}
