//! The model's way into guests' memory.

use std::collections::BTreeSet;

use rdmasim_model::{Env, HostId, Memory, SpaceId, Unmapped};
use rustix::io::Errno;

use super::Kernel;
use super::old_pages::OldPages;
use super::processes::Processes;
use super::sanitizer::Sanitizer;
use crate::event::{Dma, Event, ProcessId, Span};
use crate::sys::{GuestMemory, Mapping};

#[derive(Clone, Default)]
pub(super) struct DmaLog {
    /// Hosts whose memory a NIC has written, and whose pollers have yet to be woken.
    written: Vec<HostId>,
    accesses: Vec<Dma>,
    sanitizer: Sanitizer,
    /// Those from which a NIC has got pages on demand.
    paging: BTreeSet<SpaceId>,
    /// Pages that a real NIC would have reached, and whose they are.
    out_of_reach: Option<(HostId, &'static str)>,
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

    /// A NIC has needed pages that rdmasim cannot get at, so the run is no longer a true one.
    pub fn pages_out_of_reach(&self) -> Option<(HostId, &'static str)> {
        self.processes.dma.out_of_reach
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
    pub(super) fn note_out_of_reach(&mut self, space: SpaceId, what: &'static str) {
        self.dma.out_of_reach = self.get(ProcessId(space.0)).map(|process| (process.host, what));
    }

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
        let memory = memory.or(Err(Unmapped))?;
        // `mprotect` does nothing to a pinned page.
        memory.read_protected(addr, into).then_some(()).ok_or(Unmapped)
    }

    fn write(&mut self, space: SpaceId, addr: u64, bytes: &[u8]) -> Result<(), Unmapped> {
        if OldPages::covers(space) {
            return self.write_kept(space, addr, bytes);
        }
        let memory = self.reach(Span::new(space, addr, bytes.len() as u64), true);
        let memory = memory.or(Err(Unmapped))?;
        // The page may be one that was never writable, unless it was pinned.
        let is_pinned = !self.dma.paging.contains(&space);
        if memory.write_bytes(addr, bytes).is_ok() || is_pinned && memory.patch(addr, bytes).is_ok()
        {
            return Ok(());
        }
        if Mapping::around(memory, addr).is_some_and(|it| !it.writable) {
            self.note_out_of_reach(space, "read-only memory that is shared or paged on demand");
        }
        Err(Unmapped)
    }

    fn fault_in(&mut self, space: SpaceId, addr: u64) -> Result<(), Unmapped> {
        self.dma.paging.insert(space);
        let memory = self.reach(Span::new(space, addr, 1), false);
        memory.and_then(|memory| memory.read_into(addr, &mut [0])).or(Err(Unmapped))
    }
}
