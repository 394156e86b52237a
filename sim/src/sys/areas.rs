//! Patches for the files that guests load, and the areas that hold their counting code.
//!
//! A file is planned once, however many hosts, workers and runs load it. Without ASLR it is nearly
//! always loaded at the same address, so its area is kept too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rdmasim_patch::{Plan, Words};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use zerocopy::IntoBytes;

use super::plan_cache::{FileVersion, PlanCache, version_of};
use super::{GuestMemory, Listener, Mapping, PAGE};
use crate::abi::area::{self, Head, MOST_SEGMENTS, Origin, Patch};
use crate::abi::{FIRST_PAUSES, FIRST_ROUNDS, NANOS_PER_CLOCK_READ, Pace, UPTIME_NANOS};

/// No file is larger, and no area farther from its file, so that 32 bits span both.
const REACH: u64 = 1 << 30;
/// Null pointers with an offset must go on faulting.
const LOWEST_ADDRESS: u64 = 1 << 20;
const AREAS_KEPT_PER_FILE: usize = 8;

pub(super) const WORDS: Words = Words {
    rounds_left: offset_of!(Pace, rounds_left) as u32,
    pauses_left: offset_of!(Pace, pauses_left) as u32,
    atomics_left: offset_of!(Pace, atomics_left) as u32,
    spare: offset_of!(Pace, spare) as u32,
    reads_left: offset_of!(Pace, idle_left) as u32,
    reads: offset_of!(Pace, idled) as u32,
    now: offset_of!(Pace, now) as u32,
    cpu: offset_of!(Pace, cpu) as u32,
    ticks_per_read: NANOS_PER_CLOCK_READ as u8,
    counter_at_start: UPTIME_NANOS,
    refills: [FIRST_ROUNDS as u32, FIRST_PAUSES as u32],
    rounds_unused: offset_of!(Pace, rounds_unused) as u32,
    trap: area::TRAP,
    detour: area::DETOUR,
};

static FILES: Mutex<BTreeMap<FileVersion, Arc<PlannedFile>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct PlannedFile {
    plan: OnceLock<Option<Plan>>,
    areas: Mutex<Vec<(Placement, Arc<File>)>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Placement {
    bias: u64,
    segments: [[u64; 2]; MOST_SEGMENTS],
    area: u64,
}

/// Serves `op::FIND_PATCHES`. A file that has none runs as it is.
pub fn hand_over_area(listener: &Listener, call: u64, memory: GuestMemory, args: [u64; 6]) -> i64 {
    let [within, bias, result, ..] = args;
    let descriptor = find_area(memory, within, bias).and_then(|(file, place)| {
        memory.write(result, &place).ok()?;
        listener.install(call, file.as_fd(), None, true).ok()
    });
    descriptor.unwrap_or(-libc::ENOENT).into()
}

/// The area of the file that is mapped at `within`, with its address and size.
fn find_area(memory: GuestMemory, within: u64, bias: u64) -> Option<(Arc<File>, [u64; 2])> {
    let mappings = Vec::from_iter(Mapping::all(memory).ok()?);
    let mapping = mappings.iter().find(|mapping| mapping.range.contains(&within))?;
    let file = open_mapped(mapping)?;
    let version = version_of(&file.metadata().ok()?);
    let make = || Plan::of_file(&file, &WORDS);
    // A file in memory ends with its run, so there is no use in keeping its plan.
    let (planned, cache) = if mapping.path.starts_with("/memfd:") {
        (Arc::default(), None)
    } else {
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        (Arc::clone(files.entry(version).or_default()), PlanCache::of_user())
    };
    let plan = planned.plan.get_or_init(|| cache.map_or_else(make, |it| it.plan(version, make)));
    let plan = plan.as_ref().filter(|plan| plan.patch_count() > 0)?;

    let parts = Vec::from_iter(mappings.iter().filter(|other| {
        other.file_id == mapping.file_id && other.range.start.wrapping_sub(bias) < REACH
    }));
    let code = Vec::from_iter(parts.iter().filter(|part| part.executable));
    let mut segments = [[0; 2]; MOST_SEGMENTS];
    for (segment, part) in segments.get_mut(..code.len())?.iter_mut().zip(code) {
        // The runtime would take away its right to be written.
        *segment =
            (!part.writable).then_some([part.range.start, part.range.end - part.range.start])?;
    }
    let size = tables(plan)[3].next_multiple_of(PAGE as u32).into();
    let area = free_place(&mappings, parts.first()?.range.start..parts.last()?.range.end, size)?;
    Some((planned.area(plan, Placement { bias, segments, area })?, [area, size]))
}

/// A file that a run has written is in memory, and is found among the supervisor's own descriptors.
fn open_mapped(mapping: &Mapping) -> Option<File> {
    if mapping.is_guest_library() || !mapping.path.starts_with('/') {
        return None;
    } else if !mapping.path.starts_with("/memfd:") {
        return File::open(&mapping.path).ok();
    }
    let inode: u64 = mapping.file_id.split_once(' ')?.1.parse().ok()?;
    let mut descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten().map(|entry| entry.path());
    let is_it = |path: &PathBuf| {
        fs::read_link(path).is_ok_and(|target| target == Path::new(&mapping.path))
            && fs::metadata(path).is_ok_and(|status| status.ino() == inode)
    };
    File::open(descriptors.find(is_it)?).ok()
}

/// The offsets of the area's origins, of its detours, of its patches, and of its end.
fn tables(plan: &Plan) -> [u32; 4] {
    let origins = (size_of::<Head>() + plan.code_length()).next_multiple_of(align_of::<Origin>());
    let detours = origins + plan.origins().len() * size_of::<Origin>();
    let patches = detours + plan.detours().len() * size_of::<Origin>();
    [origins, detours, patches, patches + plan.patch_count() * size_of::<Patch>()]
        .map(|it| it as u32)
}

/// As close below the file as there is room. Above it lies the heap, so there as far as can be.
fn free_place(mappings: &[Mapping], file: Range<u64>, size: u64) -> Option<u64> {
    let lowest = file.start.saturating_sub(REACH).max(LOWEST_ADDRESS);
    let starts = [0].into_iter().chain(mappings.iter().map(|mapping| mapping.range.end));
    let places = starts.zip(mappings).filter_map(|(start, above)| {
        let place = above.range.start.min(file.end + REACH).checked_sub(size)?;
        (place >= start.max(lowest) && above.path != "[stack]").then_some(place)
    });
    places.max_by_key(|&place| (place < file.start, place))
}

impl PlannedFile {
    fn area(&self, plan: &Plan, placement: Placement) -> Option<Arc<File>> {
        let mut areas = self.areas.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, file)) = areas.iter().find(|(known, _)| *known == placement) {
            return Some(Arc::clone(file));
        }
        let file = Arc::new(write_area(plan, placement)?);
        areas.truncate(AREAS_KEPT_PER_FILE - 1);
        areas.insert(0, (placement, Arc::clone(&file)));
        Some(file)
    }
}

fn write_area(plan: &Plan, Placement { bias, segments, area }: Placement) -> Option<File> {
    const CODE: u32 = size_of::<Head>() as u32;
    let (mut code, patches) = plan.link(area.wrapping_sub(bias) as i64 + i64::from(CODE));
    let [origins_at, detours_at, patches_at, _] = tables(plan);
    code.resize((origins_at - CODE) as usize, 0);
    let [origins, detours] = [plan.origins(), plan.detours()].map(|list| {
        Vec::from_iter(list.iter().map(|origin| Origin {
            offset: CODE + origin.offset,
            address: origin.address as u32,
            is_moved: origin.is_moved.into(),
        }))
    });
    let patches = patches.iter().map(|patch| {
        let mut bytes = [0; 7];
        bytes[..patch.bytes.len()].copy_from_slice(&patch.bytes);
        let address = bias.wrapping_add(patch.address);
        let is_mapped = segments.iter().any(|[start, size]| address.wrapping_sub(*start) < *size);
        let (address, length) = (patch.address as u32, patch.bytes.len() as u8);
        is_mapped.then_some(Patch { address, length, bytes })
    });
    let patches: Vec<Patch> = patches.collect::<Option<_>>()?;
    let head = Head {
        bias,
        segments,
        origins: [origins_at, origins.len() as u32],
        patches: [patches_at, patches.len() as u32],
        detours: [detours_at, detours.len() as u32],
    };
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(memfd_create(area::NAME, flags).ok()?);
    for part in [head.as_bytes(), &code, origins.as_bytes(), detours.as_bytes(), patches.as_bytes()]
    {
        file.write_all(part).ok()?;
    }
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW).ok()?;
    Some(file)
}
