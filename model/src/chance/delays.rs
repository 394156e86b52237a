//! The lengths of time that the values of choices stand for.

/// In microseconds, by value.
pub(super) type Delays = [u64; 8];

const MS: u64 = 1_000;
const S: u64 = 1_000_000;

pub(super) const BRIEF: &Delays = &[0, 1, 2, 5, 15, 40, 100, 250];
/// Placement lags longest, so that news sent by any other route can beat it.
pub(super) const PLACEMENT: &Delays = &[0, 1, 5, 20, 80, 250, 500, MS];
pub(super) const OFF_CPU: &Delays = &[0, 1, 3, 10, 20, 50, 100, 200];
pub(super) const SEGMENT: &Delays = &[0, 3, 8, 15, 30, 60, 110, 180];
pub(super) const PER_CALL: &Delays = &[0, 1, 2, 3, 5, 8, 12, 20];
/// The longest outlasts the retries of RC, of rdma_cm and of a TCP connect.
pub(super) const OUTAGE: &Delays = &[0, 100, 2 * MS, 50 * MS, 400 * MS, 2 * S, 20 * S, 150 * S];
pub(super) const REBOOT: &Delays = &[0, MS, 10 * MS, 100 * MS, S, 3 * S, 10 * S, 60 * S];
pub(super) const DETOUR: &Delays = &[0, 5, 20, 100, 500, 2 * MS, 20 * MS, 200 * MS];
/// RC's usual settings survive the longest, and no packet outlives rdma_cm's time-wait.
pub(super) const JAM: &Delays = &[0, 100, 500, 2 * MS, 10 * MS, 50 * MS, 100 * MS, 250 * MS];
/// As under swapping, a garbage collector or a migrating virtual machine.
pub(super) const FREEZE: &Delays =
    &[0, 5 * MS, 50 * MS, 300 * MS, 1500 * MS, 4 * S, 12 * S, 40 * S];
