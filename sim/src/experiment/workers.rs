//! Threads that each keep to one CPU, together with their guests.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::Runner;
use crate::error::Error;
use crate::subject::Subject;

const WORKER_STACK_BYTES: usize = 8 << 20;

/// Calls `work` once on each of `jobs` pinned threads. A hand-over between a supervisor and its
/// guest costs ten times as much across CPUs as on one.
pub(crate) fn on_workers<T: Send>(
    jobs: usize,
    work: impl Fn() -> T + Sync,
) -> Result<Vec<T>, Error> {
    let cpus = allowed_cpus();
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(WORKER_STACK_BYTES).build()?;
    Ok(pool.broadcast(|worker| {
        if let Some(&cpu) = cpus.iter().cycle().nth(worker.index()) {
            let mut only = CpuSet::new();
            only.set(cpu);
            // Unpinned runs are slower, and otherwise the same.
            let _ = sched_setaffinity(None, &only);
        }
        work()
    }))
}

pub(crate) fn with_runner<T: Send>(
    subject: &Subject,
    work: impl Fn(&mut Runner) -> Result<T, Error> + Sync,
) -> Result<T, Error> {
    on_workers(1, || work(&mut Runner::start(subject)?))?.remove(0)
}

/// Starts with the current CPU, so that several rdmasim processes spread out.
fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let current = sched_getcpu().min(CpuSet::MAX_CPU);
    (current..CpuSet::MAX_CPU).chain(0..current).filter(|&cpu| allowed.is_set(cpu)).collect()
}
