//! Which parked threads to look at after a turn.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::HostId;

use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;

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

impl Machine<'_> {
    /// After a thread's turn.
    pub fn wake_spinners(&mut self, after: ThreadId) {
        let thread = &self.threads[after];
        let is_restless = thread.spin.as_ref().is_some_and(|spin| spin.is_restless);
        let stirred = (!is_restless).then_some(thread.host);
        let Spinners { by_host, exposed } = &self.spinners;
        if by_host.is_empty() {
            return;
        }
        let within_reach = by_host.get(&thread.host).into_iter().flatten().chain(exposed.keys());
        for id in within_reach.copied().filter(|&id| id != after).collect::<BTreeSet<_>>() {
            let thread = &mut self.threads[id];
            let Some(spin) = &mut thread.spin else { continue };
            spin.must_go_on |= spin.is_restless && stirred == Some(thread.host);
            if let Some(looks) = self.spinners.exposed.get_mut(&id) {
                *looks += 1;
                if *looks == LOOKS_BEFORE_ASKING && !spin.reads_shared_memory() {
                    self.spinners.exposed.remove(&id);
                }
            }
            if spin.may_end() {
                self.hasten_if_blocked(id);
            }
        }
    }
}
