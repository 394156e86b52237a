//! The lengths of time that the values of choices stand for.

use std::time::Duration;

use crate::Choice;

const MS: u64 = 1_000;
const S: u64 = 1_000_000;

impl Choice {
    /// In microseconds, by value. `None` if the choice is not about time.
    fn delays(self) -> Option<&'static [u64; 8]> {
        use Choice::*;
        Some(match self {
            SourceDelay | Congestion | AckDelay | CompletionDelay | Overtaking | AtomicGap
            | CmDelay | PortPause | EventDelay | HostPause => &[0, 1, 2, 5, 15, 40, 100, 250],
            // Placement lags longest, so that news sent by any other route can beat it.
            PlacementDelay => &[0, 1, 5, 20, 80, 250, 500, MS],
            ThreadDelay => &[0, 1, 3, 10, 20, 50, 100, 200],
            TcpDelay => &[0, 3, 8, 15, 30, 60, 110, 180],
            SlowHost => &[0, 1, 2, 3, 5, 8, 12, 20],
            // The longest outlasts the retries of RC, of rdma_cm and of a TCP connect.
            LinkFlap | GidChange | Partition | OneWayPartition | DeviceFatal => {
                &[0, 100, 2 * MS, 50 * MS, 400 * MS, 2 * S, 20 * S, 150 * S]
            }
            HostRestart => &[0, MS, 10 * MS, 100 * MS, S, 3 * S, 10 * S, 60 * S],
            DatagramDelay => &[0, 5, 20, 100, 500, 2 * MS, 20 * MS, 200 * MS],
            _ => return None,
        })
    }

    pub fn is_about_time(self) -> bool {
        self.delays().is_some()
    }

    /// The bound of a choice that is about time, or that only happens or not.
    pub fn levels(self) -> u32 {
        self.delays().map_or(2, |delays| delays.len() as u32)
    }

    /// Zero if the choice is not about time.
    pub fn delay(self, value: u32) -> Duration {
        let micros = self.delays().map_or(0, |all| all[(value as usize).min(all.len() - 1)]);
        Duration::from_micros(micros)
    }
}
