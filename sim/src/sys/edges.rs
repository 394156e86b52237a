//! The edge counters that a fuzzer compiles into a program.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};

use super::mappings::Mapping;
use super::memory::GuestMemory;

/// Where LLVM's `inline-8bit-counters` keeps a byte for each edge of a program.
const COUNTERS_SECTION: &str = "__sancov_cntrs";

/// The edge counters of this process.
pub struct OwnCounters(Range<u64>);

impl OwnCounters {
    pub fn find(program: &Path) -> Option<Self> {
        counters_of(own_memory(), program).map(Self)
    }

    pub fn count(&self) -> usize {
        (self.0.end - self.0.start) as usize
    }

    pub fn replace(&self, counters: &[u8]) {
        let bytes = &counters[..self.count()];
        own_memory().write_bytes(self.0.start, bytes).expect("a process can write to itself");
    }
}

fn own_memory() -> GuestMemory {
    GuestMemory(rustix::process::getpid())
}

fn counters_of(memory: GuestMemory, program: &Path) -> Option<Range<u64>> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let section = elf.section_by_name(COUNTERS_SECTION)?;
    let loaded = Mapping::all(memory).ok()?.find(|mapping| Path::new(&mapping.path) == program)?;
    let offset = section.address().checked_sub(elf.segments().next()?.address())?;
    let start = loaded.range.start.checked_add(offset)?;
    Some(start..start.checked_add(section.size())?)
}

/// Where each program has its counters, if it has any. Without ASLR that never changes.
#[derive(Default)]
pub struct CounterPlaces(BTreeMap<PathBuf, Option<Range<u64>>>);

impl CounterPlaces {
    /// The process's program and its counters, if it is instrumented.
    pub fn read(&mut self, memory: GuestMemory) -> Option<(PathBuf, Vec<u8>)> {
        let program = fs::read_link(format!("/proc/{}/exe", memory.0.as_raw_pid())).ok()?;
        let known = self.0.entry(program.clone());
        let place = known.or_insert_with(|| counters_of(memory, &program)).as_ref()?;
        let mut counters = vec![0; (place.end - place.start) as usize];
        memory.read_into(place.start, &mut counters).ok()?;
        Some((program, counters))
    }
}
