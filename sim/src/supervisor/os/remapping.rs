//! The system calls that take pages away from an address. The kernel runs them, within the turn.

use std::ops::Range;

use rustix::io::Errno;
use syscalls::Sysno;

use super::call::Request;
use super::mappings::Mapping;
use super::old_pages::PAGE;
use crate::supervisor::rdma::log_length;
use crate::supervisor::run::{Run, Stop};
use crate::supervisor::sys::{GuestMemory, Notification};
use crate::supervisor::verdict::questions::SiteKind;

/// The filter lets `mmap` and `madvise` through unless they replace or drop pages.
pub const REMAPPING: [Sysno; 5] =
    [Sysno::munmap, Sysno::mremap, Sysno::brk, Sysno::mmap, Sysno::madvise];
/// A turn ends after this many, so that time passes for a loop of them.
pub const REMAPPINGS_PER_TURN: u32 = 1024;

/// Pages that are about to go, and the call that takes them.
pub struct Loss {
    pub pages: Range<u64>,
    pub call: Sysno,
}

impl Loss {
    /// Whether the pages at `address` outlive the call, so that the program can map them again.
    pub fn spares(&self, memory: GuestMemory, address: u64) -> bool {
        Mapping::around(memory, address).is_none_or(|mapping| {
            mapping.shared
                && (self.call == Sysno::madvise || !mapping.path.starts_with("/dev/zero"))
        })
    }
}

fn pages(start: u64, length: u64) -> Range<u64> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE));
    // The kernel refuses any other.
    start..end.filter(|_| start.is_multiple_of(PAGE)).unwrap_or(start)
}

/// The kernel moves a mapping only if it cannot grow where it is.
fn lost_by_mremap(memory: GuestMemory, args: [u64; 6]) -> [Range<u64>; 2] {
    let [start, old_length, new_length, flags, target, _] = args;
    let (old, new) = (pages(start, old_length), pages(start, new_length));
    let has = |flag: i32| flags & flag as u64 != 0;
    let is_in_the_way = |other: Mapping| other.range.start < new.end && old.end < other.range.end;
    let cannot_grow = || Mapping::all(memory).is_ok_and(|mut all| all.any(is_in_the_way));
    if has(libc::MREMAP_FIXED) {
        [old, pages(target, new_length)]
    } else if has(libc::MREMAP_DONTUNMAP)
        || has(libc::MREMAP_MAYMOVE) && new.end > old.end && cannot_grow()
    {
        [old, 0..0]
    } else {
        [new.end..old.end, 0..0]
    }
}

impl Run<'_> {
    /// Whether the running thread's call is one of these. If so, the NICs have kept their pages.
    pub fn prepare_remapping(&mut self, notification: &mut Notification) -> Result<bool, Stop> {
        let (Request::System(call), args) = Request::decode(notification) else { return Ok(false) };
        if !REMAPPING.contains(&call) {
            return Ok(false);
        }
        let thread = &self.machine.threads[self.machine.turn.thread];
        let (host, process) = (thread.host, thread.process);
        let Ok(lost) = self.lost_pages(call, args) else { return Ok(true) };
        let logged = log_length(self.machine.arena(host));
        let site = self.machine.turn.within_turn(SiteKind::Remapping, logged);
        for pages in lost.into_iter().filter(|pages| !pages.is_empty()) {
            self.machine.note_unmapping((site, logged), &pages, notification);
            if self.rdma.keep_pages(&mut self.machine, process, &Loss { pages, call }, site) {
                self.stop_if_sought(site, notification.id)?;
            }
        }
        Ok(true)
    }

    fn lost_pages(&mut self, call: Sysno, args: [u64; 6]) -> Result<[Range<u64>; 2], Errno> {
        let process = self.machine.threads[self.machine.turn.thread].process;
        let process = &mut self.machine.processes[process];
        Ok(match call {
            Sysno::mremap => lost_by_mremap(process.memory()?, args),
            Sysno::brk if args[0] == 0 => [0..0, 0..0],
            Sysno::brk => {
                let end = pages(0, args[0]).end;
                [end..std::mem::replace(&mut process.heap_end, end), 0..0]
            }
            _ => [pages(args[0], args[1]), 0..0],
        })
    }
}
