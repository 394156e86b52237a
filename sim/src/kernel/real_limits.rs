//! The resource limits that the real kernel enforces. Of the others it would count real time, or what all
//! guests use together.

use rustix::io::Errno;
use rustix::process::Resource;

use super::Kernel;
use crate::abi::{ARENA_SIZE, SIGNAL_STACK_BYTES};
use crate::event::ProcessId;
use crate::sys::{set_limit, stack_limit_at_exec};

pub const ENFORCED: [Resource; 5] =
    [Resource::Fsize, Resource::Data, Resource::Stack, Resource::Nofile, Resource::As];

impl Kernel<'_> {
    /// What rdmasim has mapped in the process does not count against it.
    pub fn enforce_limit(&self, id: ProcessId, resource: Resource) -> Result<(), Errno> {
        let process = &self.processes[id];
        let [soft, _] = process.settings.limits[resource as usize];
        // A new thread takes its stack before it is counted.
        let signal_stacks = || (self.threads_of(id).len() as u64 + 1) * SIGNAL_STACK_BYTES;
        let real = match resource {
            Resource::As => soft.saturating_add(ARENA_SIZE + signal_stacks()),
            Resource::Data => soft.saturating_add(signal_stacks()),
            Resource::Stack if process.executing => soft.max(stack_limit_at_exec(process.pid)),
            _ => soft,
        };
        set_limit(Some(process.real()?.pid), resource, real)
    }

    /// The process has one more thread.
    pub(super) fn widen_memory_limits(&self, id: ProcessId) -> Result<(), Errno> {
        let is_set =
            |&it: &Resource| self.processes[id].settings.limits[it as usize][0] != u64::MAX;
        [Resource::As, Resource::Data]
            .into_iter()
            .filter(is_set)
            .try_for_each(|it| self.enforce_limit(id, it))
    }
}
