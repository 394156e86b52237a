//! What a run reached, to guide a fuzzer: edges in the hosts' programs, and states of their NICs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ReadCache};
use rdmasim_model::HostId;
use rdmasim_replay::Hash64;

use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::sys::GuestMemory;

/// Where LLVM's `inline-8bit-counters` keeps a byte for each edge of a program.
const COUNTERS_SECTION: &str = "__sancov_cntrs";

/// What one host reached in one run.
#[derive(Clone, Debug, Default)]
pub struct Reached {
    /// Each instrumented process's program, and its counters as it left them.
    pub edges: Vec<(PathBuf, Vec<u8>)>,
    /// The hash of each state in turn.
    pub states: Vec<u64>,
}

/// Where each program has its counters, if it has any. Without ASLR that never changes.
pub type CounterPlaces = BTreeMap<PathBuf, Option<Range<u64>>>;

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

impl Machine<'_> {
    /// The host's NIC has done something that sets runs apart. `words` must have few values.
    pub fn reach_state(&mut self, host: HostId, name: &str, words: &[u64]) {
        if self.server(host).counters.is_some() {
            let mut hash = Hash64::EMPTY;
            hash.add_bytes(name.as_bytes());
            words.iter().for_each(|&word| hash.add(word));
            self.host(host).reached.states.push(hash.value());
        }
    }

    /// The process is about to end. One that has died already gives nothing.
    pub fn collect_edges(&mut self, id: ProcessId) -> Option<()> {
        let process = &self.processes[id];
        let places = self.servers[process.host.index()].counters.as_mut()?;
        let memory = process.memory().ok()?;
        let program = fs::read_link(format!("/proc/{}/exe", memory.0.as_raw_pid())).ok()?;
        let known = places.entry(program.clone());
        let place = known.or_insert_with(|| counters_of(memory, &program)).as_ref()?;
        let mut counters = vec![0; (place.end - place.start) as usize];
        memory.read_into(place.start, &mut counters).ok()?;
        self.hosts[process.host.index()].reached.edges.push((program, counters));
        Some(())
    }

    /// The run is over, though daemons and their like are still there.
    pub fn take_reached(&mut self) -> Vec<Reached> {
        for id in Vec::from_iter(self.hosts.iter().flat_map(|host| host.processes.clone())) {
            self.collect_edges(id);
        }
        self.hosts.iter_mut().map(|host| mem::take(&mut host.reached)).collect()
    }
}
