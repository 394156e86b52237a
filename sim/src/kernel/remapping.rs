//! The system calls that take pages away from an address. The kernel runs them, within the turn.

use std::ops::Range;

use syscalls::Sysno;

use super::Kernel;
use crate::event::{Loss, ProcessId};
use crate::sys::{GuestMemory, Mapping, PAGE};

/// The filter lets `mmap` and `madvise` through unless they replace or drop pages, or map a file.
pub const REMAPPING: [Sysno; 5] =
    [Sysno::munmap, Sysno::mremap, Sysno::brk, Sysno::mmap, Sysno::madvise];
/// A turn ends after this many, so that time passes for a loop of them.
pub const REMAPPINGS_PER_TURN: u32 = 1024;

/// Empty if the kernel refuses these arguments.
pub fn pages(start: u64, length: u64) -> Range<u64> {
    let end = start.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE));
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

impl Kernel<'_> {
    /// The pages that the process is about to lose by one of the calls in [`REMAPPING`].
    pub fn lost_pages(&mut self, id: ProcessId, call: Sysno, args: [u64; 6]) -> Vec<Loss> {
        let process = &mut self.processes[id];
        let lost = match (call, process.memory()) {
            (Sysno::mremap, Ok(memory)) => lost_by_mremap(memory, args),
            (_, Err(_)) => [0..0, 0..0],
            (Sysno::mmap, _) if args[3] as i32 & libc::MAP_FIXED == 0 => [0..0, 0..0],
            (Sysno::brk, _) if args[0] == 0 => [0..0, 0..0],
            (Sysno::brk, _) => {
                let end = pages(0, args[0]).end;
                [end..std::mem::replace(&mut process.heap_end, end), 0..0]
            }
            _ => [pages(args[0], args[1]), 0..0],
        };
        if call != Sysno::madvise {
            let lost = lost.iter().filter(|pages| !pages.is_empty());
            lost.for_each(|pages| self.processes[id].memory_notes.unmap(pages));
        }
        let punches_hole = call == Sysno::madvise && args[2] as i32 == libc::MADV_REMOVE;
        lost.into_iter()
            .filter(|pages| !pages.is_empty())
            .map(|pages| Loss { pages, call, punches_hole })
            .collect()
    }
}
