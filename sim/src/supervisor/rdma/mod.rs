//! The bridge between the guests' verbs calls and the model.

use rdmasim_model::{HostId, SimTime};

use super::call::{Call, Served, unsupported};
use super::descriptors::{DescriptorId, OpenFile};
use super::machine::Machine;
use super::processes::ProcessId;
use super::record::Evidence;
use super::{Launch, RunOptions};

/// Whatever a guest could notice must be followed by `Machine::wake_pollers` (a completion) or
/// `Machine::wake_waiters` (descriptors do that themselves). DMA writes wake their host already.
pub struct Rdma {}

impl Rdma {
    pub fn new(
        _machine: &mut Machine<'_>,
        _launch: &Launch<'_>,
        _options: &RunOptions<'_>,
    ) -> Self {
        Self {}
    }

    /// A thread of the host has just stopped or died: takes in what it posted and polled.
    pub fn collect(&mut self, _machine: &mut Machine<'_>, _host: HostId) {}

    /// A thread of the host is about to run: brings the arena up to date.
    pub fn publish(&mut self, _machine: &mut Machine<'_>, _host: HostId) {}

    /// An operation from `FIRST_VERBS_CALL` up.
    pub fn serve(&mut self, _machine: &mut Machine<'_>, _call: &mut Call, op: u32) -> Served {
        unsupported(format!("verbs call {op}"))
    }

    /// `read` on a descriptor of `Kind::Rdma`, into `(address, length)`.
    pub fn read(
        &mut self,
        _machine: &mut Machine<'_>,
        _call: &mut Call,
        _file: &OpenFile,
        _id: DescriptorId,
        _buffer: (u64, u64),
    ) -> Served {
        unsupported("read on a verbs descriptor")
    }

    pub fn write(
        &mut self,
        _machine: &mut Machine<'_>,
        _call: &mut Call,
        _file: &OpenFile,
        _id: DescriptorId,
        _buffer: (u64, u64),
    ) -> Served {
        unsupported("write on a verbs descriptor")
    }

    /// No guest holds this descriptor of `Kind::Rdma` any more.
    pub fn descriptor_closed(&mut self, _machine: &mut Machine<'_>, _id: DescriptorId) {}

    /// The process has ended or runs another program, so no DMA may reach its old memory.
    pub fn memory_gone(&mut self, _machine: &mut Machine<'_>, _process: ProcessId) {}

    pub fn next_deadline(&self) -> Option<SimTime> {
        None
    }

    /// Does all that is due at `machine.now`.
    pub fn advance(&mut self, _machine: &mut Machine<'_>) {}

    /// Whether nothing is pending but retries that never end.
    pub fn is_quiescent(&self) -> bool {
        true
    }

    pub fn was_called(&self) -> bool {
        true
    }

    pub fn work_requests(&self) -> u64 {
        0
    }

    /// Called once, at the end of a run that did not pass.
    pub fn into_evidence(self, _machine: &mut Machine<'_>) -> Vec<Evidence> {
        Vec::new()
    }
}
