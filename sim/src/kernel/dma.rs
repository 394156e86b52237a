//! The model's way into guests' memory.

use rdmasim_model::{Env, HostId, Memory, SpaceId, Unmapped};
use rustix::io::Errno;

use super::Kernel;
use super::old_pages::OldPages;
use super::processes::Processes;
use super::sanitizer::Sanitizer;
use crate::event::{Dma, Event, ProcessId, Span};
use crate::sys::GuestMemory;

#[derive(Clone, Default)]
pub(super) struct DmaLog {
    /// Hosts whose memory a NIC has written, and whose pollers have yet to be woken.
    written: Vec<HostId>,
    accesses: Vec<Dma>,
    sanitizer: Sanitizer,
}

impl Kernel<'_> {
    /// What the model needs for a call.
    pub fn env(&mut self) -> Env<'_> {
        Env { now: self.now, chance: self.recorder, memory: &mut self.processes }
    }

    /// The hosts whose memory a NIC has written in this step.
    pub fn written_hosts(&self) -> &[HostId] {
        &self.processes.dma.written
    }

    /// Ends a step: emits what the NICs have accessed, and wakes the hosts that they wrote to.
    pub fn announce_dma(&mut self) {
        self.events.extend(self.processes.dma.accesses.drain(..).map(Event::Dma));
        while let Some(host) = self.processes.dma.written.pop() {
            self.made_progress(host);
        }
    }
}

impl Processes {
    /// The memory that a NIC is about to access.
    fn reach(&mut self, span: Span, is_write: bool) -> Result<GuestMemory, Errno> {
        let process = self.get(ProcessId(span.space.0)).ok_or(Errno::SRCH)?;
        let (host, memory) = (process.host, process.memory());
        let log = &mut self.dma;
        if is_write && log.written.last() != Some(&host) {
            log.written.push(host);
        }
        let freed_at = memory.ok().and_then(|memory| log.sanitizer.first_freed(memory, &span));
        log.accesses.push(Dma { host, span, is_write, freed_at });
        memory
    }
}

impl Memory for Processes {
    fn read(&mut self, space: SpaceId, addr: u64, into: &mut [u8]) -> Result<(), Unmapped> {
        if OldPages::covers(space) {
            return self.read_kept(space, addr, into);
        }
        let memory = self.reach(Span::new(space, addr, into.len() as u64), false);
        memory.and_then(|memory| memory.read_into(addr, into)).or(Err(Unmapped))
    }

    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        if OldPages::covers(space) {
            return self.write_kept(space, addr, bytes);
        }
        let memory = self.reach(Span::new(space, addr, bytes.len() as u64), true);
        memory.and_then(|memory| memory.write_bytes(addr, bytes)).or(Err(Unmapped))
    }
}
