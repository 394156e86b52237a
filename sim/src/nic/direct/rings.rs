//! The rings in a host's processes, and how far the NIC has come in each.

use std::collections::BTreeMap;

use rdmasim_model::{CqId, WorkQueue};
use rustix::io::Errno;

use crate::abi::SEND_DOORBELLS;
use crate::abi::wire::{self, RingSetup};
use crate::event::ProcessId;
use crate::sys::{GuestMemory, PAGE};

/// A CQ's counters have 24 bits.
const CQ_COUNTER_MASK: u32 = 0xff_ffff;

#[derive(Clone, Copy)]
pub struct Ring {
    pub process: ProcessId,
    pub setup: RingSetup,
}

impl Ring {
    /// Appends `count` entries, from this one on and around the ring's end.
    pub fn read(
        &self,
        memory: GuestMemory,
        first: u32,
        count: u32,
        into: &mut Vec<u8>,
    ) -> Result<(), Errno> {
        let RingSetup { entries, entry_bytes, .. } = self.setup;
        let before_end = count.min(entries - first % entries);
        for (index, count) in [(first, before_end), (0, count - before_end)] {
            let start = into.len();
            into.resize(start + count as usize * entry_bytes as usize, 0);
            if count > 0 {
                memory.read_into(self.address_of(index), &mut into[start..])?;
            }
        }
        Ok(())
    }

    pub fn address_of(&self, index: u32) -> u64 {
        let RingSetup { address, entries, entry_bytes, .. } = self.setup;
        address.wrapping_add(u64::from(index % entries) * u64::from(entry_bytes))
    }

    /// The word of its doorbell record in which the program counts: the second for sends.
    pub fn counter_address(&self) -> u64 {
        self.setup.doorbell + if self.setup.kind == wire::RING_SEND { 4 } else { 0 }
    }

    /// The word with which a CQ is armed.
    pub fn arming_address(&self) -> u64 {
        self.setup.doorbell + 4
    }
}

#[derive(Clone)]
pub struct WorkRing {
    pub ring: Ring,
    /// How many entries the NIC has taken.
    pub taken: u16,
    /// How many it would have taken when the program last stored to its registers.
    pub rung: u16,
    /// Whether a doorbell has named its QP since the NIC last took any.
    pub is_named: bool,
    /// Whether the program has counted entries in its record, and not rung since.
    pub awaits_doorbell: bool,
    /// In a linked SRQ, the entry that it takes next.
    pub next: u16,
    /// Whether the program has ever posted through it, and not through verbs.
    pub is_used: bool,
    /// Of a send queue, by entry.
    pub opcodes: Vec<u8>,
}

impl WorkRing {
    pub fn new(ring: Ring) -> Self {
        Self {
            ring,
            taken: 0,
            rung: 0,
            is_named: false,
            awaits_doorbell: false,
            next: 0,
            is_used: false,
            opcodes: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub struct CqRing {
    pub ring: Ring,
    written: u32,
    /// How many of those the program has given back.
    released: u32,
    /// The consumer index of `ibv_poll_cq`.
    polled: u32,
    /// The values of `written` after the last entry of a direct request, and the last solicited one.
    last_direct: u32,
    last_solicited: u32,
}

impl CqRing {
    pub fn new(ring: Ring) -> Self {
        Self { ring, written: 0, released: 0, polled: 0, last_direct: 0, last_solicited: 0 }
    }

    /// Gives the next entry's address, and whether it is in an odd lap of the ring.
    pub fn advance(&mut self, is_direct: bool, is_solicited: bool) -> (u64, bool) {
        let index = self.written;
        self.written = index.wrapping_add(1);
        if is_direct {
            self.last_direct = self.written;
        }
        if is_solicited {
            self.last_solicited = self.written;
        }
        (self.ring.address_of(index), index & self.ring.setup.entries != 0)
    }

    fn entries_after(&self, count: u32) -> u32 {
        self.written.wrapping_sub(count) & CQ_COUNTER_MASK
    }

    /// The program's consumer index. One that goes back says nothing.
    pub fn release_until(&mut self, index: u32) {
        if self.entries_after(index) < self.unreleased() {
            self.released = index;
        }
    }

    /// `ibv_poll_cq` has taken all but so many.
    pub fn release_all_but(&mut self, left: usize) {
        self.polled = self.written.wrapping_sub(left as u32);
        self.release_until(self.polled);
    }

    pub fn unreleased(&self) -> u32 {
        self.entries_after(self.released)
    }

    /// DV-3: how many of the newest entries do not count as polled.
    pub fn unseen(&self) -> u32 {
        self.unreleased().min(self.entries_after(self.last_direct))
    }

    /// DV-4: whether an entry past this consumer index would have raised the event.
    pub fn has_news_after(&self, index: Option<u32>, is_solicited_only: bool) -> bool {
        let uninteresting =
            if is_solicited_only { self.entries_after(self.last_solicited) } else { 0 };
        self.entries_after(index.unwrap_or(self.polled)) > uninteresting
    }
}

#[derive(Clone, Default)]
pub struct Rings {
    pub work: BTreeMap<WorkQueue, WorkRing>,
    pub completions: BTreeMap<CqId, CqRing>,
    pub registers: BTreeMap<ProcessId, RegisterPage>,
}

/// Where a process rings the doorbells of all its send queues.
#[derive(Clone, Default)]
pub struct RegisterPage {
    pub address: u64,
    /// Set by a store that was trapped, and so has left the page alone.
    pub is_rung: bool,
}

impl RegisterPage {
    /// The process has counted new entries. Gives whether it has rung since this last gave true.
    pub fn take_ring(&mut self, memory: GuestMemory) -> bool {
        let (start, mut bytes) =
            (self.address + SEND_DOORBELLS, [0; (PAGE - SEND_DOORBELLS) as usize]);
        let silence = bytes;
        let is_stored = memory.read_into(start, &mut bytes).is_ok() && bytes != silence;
        if is_stored {
            // It fails only if the process has died.
            let _ = memory.write_bytes(start, &silence);
        }
        std::mem::take(&mut self.is_rung) || is_stored
    }
}

/// The doorbell records of one process at one moment. They share pages, so each page is read once.
pub struct Doorbells {
    memory: GuestMemory,
    pages: BTreeMap<u64, Option<Vec<u8>>>,
}

impl Doorbells {
    pub fn of(memory: GuestMemory) -> Self {
        Self { memory, pages: BTreeMap::new() }
    }

    /// Nothing if the program has unmapped it.
    pub fn word(&mut self, address: u64) -> Option<u32> {
        let offset = address % PAGE;
        let read = || self.memory.read_array(address - offset, PAGE as usize).ok();
        let page = self.pages.entry(address - offset).or_insert_with(read).as_ref()?;
        page[offset as usize..].first_chunk().map(|&bytes| u32::from_be_bytes(bytes))
    }
}
