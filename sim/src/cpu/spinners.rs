//! Which parked threads to look at after a turn.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::HostId;

use super::Cpu;
use crate::event::ThreadId;
use crate::kernel::{Condition, Kernel, State};

/// So many looks at a thread's memory cost about as much as asking whether it is shared.
const LOOKS_BEFORE_ASKING: u64 = 64;

/// Threads that are parked in a loop that reads memory.
#[derive(Default)]
pub struct Spinners {
    by_host: BTreeMap<HostId, BTreeSet<ThreadId>>,
    /// Those that may share that memory with other hosts, and how often they were looked at.
    exposed: BTreeMap<ThreadId, u64>,
}

impl Spinners {
    pub(super) fn add(&mut self, host: HostId, id: ThreadId) {
        self.by_host.entry(host).or_default().insert(id);
        self.exposed.insert(id, 0);
    }

    pub fn remove(&mut self, host: HostId, id: ThreadId) {
        self.by_host.get_mut(&host).map(|threads| threads.remove(&id));
        self.exposed.remove(&id);
    }
}

impl Cpu<'_> {
    /// After a thread's turn.
    pub fn wake_spinners(&mut self, kernel: &mut Kernel<'_>, after: ThreadId) {
        let Spinners { by_host, exposed } = &self.spinners;
        if by_host.is_empty() {
            return;
        }
        let host = kernel.thread(after).host;
        let has_run = !self.spin(after).is_some_and(|spin| spin.is_restless);
        let within_reach = by_host.get(&host).into_iter().flatten().chain(exposed.keys());
        for id in within_reach.copied().filter(|&id| id != after).collect::<BTreeSet<_>>() {
            let (thread, Some(spin)) = (kernel.thread(id), self.spins.get(&id)) else { continue };
            if matches!(thread.state, State::Gone) {
                self.spinners.remove(thread.host, id);
                continue;
            }
            if spin.is_restless && has_run && thread.host == host {
                spin.must_go_on.set(true);
            }
            if let Some(looks) = self.spinners.exposed.get_mut(&id) {
                *looks += 1;
                if *looks == LOOKS_BEFORE_ASKING && !spin.reads_shared_memory() {
                    self.spinners.exposed.remove(&id);
                }
            }
            if spin.is_met() {
                kernel.hasten_if_blocked(id);
            }
        }
    }
}
