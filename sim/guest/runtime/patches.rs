//! Patches each file that the dynamic linker loads, so that its code counts. The supervisor plans
//! the patches, and hands them over as an [`area`].

use core::slice;

use super::kernel::{self, Registers, nr};
use super::{call_under_traps, pace, processor};
use crate::protocol::area::{self, Head, Origin, Patch};
use crate::protocol::{ARCH_SET_GS, ARENA_ADDRESS, op, patched};

const READ_EXECUTE: u64 = 5;
const READ_WRITE_EXECUTE: u64 = 7;
const HLT: u8 = 0xf4;
/// Any more are left as they are, like code that a program makes itself.
const MOST_FILES: usize = 4096;

/// `struct r_debug`, by which the dynamic linker tells debuggers what it has loaded.
#[repr(C)]
struct Namespace {
    version: i32,
    first: *const Link,
    /// An empty function that is called whenever the list changes.
    breakpoint: u64,
    is_changing: i32,
    linker_bias: u64,
    /// Since version 2.
    next: *const Namespace,
}

/// `struct link_map`.
#[repr(C)]
struct Link {
    bias: u64,
    _name: u64,
    dynamic_section: u64,
    next: *const Link,
}

unsafe extern "C" {
    static mut _r_debug: Namespace;
}

#[derive(Clone, Copy)]
struct File {
    dynamic_section: u64,
    /// The address and the size. Zeros if the file has no patches.
    area: [u64; 2],
}

struct Files {
    count: usize,
    /// The `ret` of the linker's breakpoint, which traps instead.
    hook: u64,
    list: [File; MOST_FILES],
}

static mut FILES: Files =
    Files { count: 0, hook: 0, list: [File { dynamic_section: 0, area: [0; 2] }; MOST_FILES] };

fn files() -> &'static mut Files {
    let files = &raw mut FILES;
    // SAFETY: one thread runs at a time, and nothing here ends its turn.
    unsafe { &mut *files }
}

impl Files {
    fn loaded(&self) -> &[File] {
        self.list.get(..self.count).unwrap_or_default()
    }
}

fn namespaces() -> impl Iterator<Item = *const Namespace> {
    core::iter::successors(Some(&raw const _r_debug), |&namespace| {
        // SAFETY: the dynamic linker keeps the list, and its version says whether there is a link.
        unsafe { ((*namespace).version >= 2).then(|| (*namespace).next).filter(|it| !it.is_null()) }
    })
}

fn links() -> impl Iterator<Item = &'static Link> {
    // SAFETY: the dynamic linker keeps the lists, and is not changing them.
    namespaces().flat_map(|namespace| unsafe {
        core::iter::successors((*namespace).first.as_ref(), |link| link.next.as_ref())
    })
}

/// Patches what has been loaded so far, and asks to hear of more.
pub fn start() {
    const ENDBR64: u32 = 0xfa1e_0ff3;
    const RET: u8 = 0xc3;
    // SAFETY: nothing else uses `gs`. The breakpoint is a function, whose `ret` the trap stands for.
    unsafe {
        kernel::unfiltered(nr::ARCH_PRCTL, ARCH_SET_GS, [ARENA_ADDRESS, 0, 0, 0]);
        let entry = _r_debug.breakpoint;
        let hook = entry + if (entry as *const u32).read_unaligned() == ENDBR64 { 4 } else { 0 };
        let page = [hook & !0xfff, 0x1000];
        if *(hook as *const u8) == RET && protect(page, READ_WRITE_EXECUTE) {
            (hook as *mut u8).write_volatile(HLT);
            protect(page, READ_EXECUTE);
            files().hook = hook;
        }
    }
    catch_up();
}

/// Patches all files afresh, for a run that wants fewer. Only their private pages hold the old ones.
pub fn redo() {
    const DROP_PAGES: u64 = 4;
    for file in files().loaded().iter().filter(|file| file.area[0] != 0) {
        // SAFETY: an area stays mapped while it is listed, and so do its file's segments.
        unsafe {
            for [start, length] in (*(file.area[0] as *const Head)).segments {
                kernel::syscall(nr::MADVISE, [start, length, DROP_PAGES, 0, 0, 0]);
            }
            apply(file.area[0]);
        }
    }
}

/// Whether the fault was at the linker's breakpoint.
pub fn serve_linker(registers: &mut Registers) -> bool {
    if registers.rip != files().hook {
        return false;
    }
    // SAFETY: the linker keeps its namespaces, and the stack holds the address to return to.
    unsafe {
        if namespaces().all(|namespace| (*namespace).is_changing == 0) {
            catch_up();
        }
        registers.rip = *(registers.rsp as *const u64);
    }
    registers.rsp += 8;
    true
}

fn catch_up() {
    let files = files();
    for index in (0..files.count).rev() {
        let File { dynamic_section, area: [address, size] } = files.list[index];
        if !links().any(|link| link.dynamic_section == dynamic_section) {
            files.count -= 1;
            files.list[index] = files.list[files.count];
            if size != 0 {
                // SAFETY: the only code that leads there has been unloaded.
                unsafe { kernel::syscall(nr::MUNMAP, [address, size, 0, 0, 0, 0]) };
            }
        }
    }
    // SAFETY: the linker set it before any constructor ran.
    let linker_bias = unsafe { _r_debug.linker_bias };
    // The linker never spins, and how much it has to do differs between machines.
    for link @ &Link { dynamic_section, .. } in links().filter(|link| link.bias != linker_bias) {
        let is_known = files.loaded().iter().any(|file| file.dynamic_section == dynamic_section);
        if !is_known && files.count < MOST_FILES {
            files.list[files.count] = File { dynamic_section, area: patch(link).unwrap_or([0; 2]) };
            files.count += 1;
        }
    }
}

/// Gives the address and the size of the file's area.
fn patch(link: &Link) -> Option<[u64; 2]> {
    const PRIVATE_FIXED_NOREPLACE: u64 = 0x10_0002;
    let mut area = [0u64; 2];
    let args = [link.dynamic_section, link.bias, &raw mut area as u64, 0, 0];
    let file = u64::try_from(call_under_traps(op::FIND_PATCHES, args)).ok()?;
    // SAFETY: the mapping replaces nothing, and the descriptor is ours. The supervisor wrote the
    // area, with patches for the segments that it names. No thread has yet run any of their code.
    unsafe {
        let args = [area[0], area[1], READ_EXECUTE, PRIVATE_FIXED_NOREPLACE, file, 0];
        let mapped = kernel::syscall(nr::MMAP, args);
        kernel::unfiltered(nr::CLOSE, file as u32, [0; 4]);
        apply(u64::try_from(mapped).ok()?);
    }
    Some(area)
}

/// # Safety
/// The area is mapped there, and so are its file's segments.
unsafe fn apply(area: u64) {
    // SAFETY: the caller's duty.
    unsafe {
        let head = &*(area as *const Head);
        if head.segments.iter().all(|&segment| protect(segment, READ_WRITE_EXECUTE)) {
            for patch in table::<Patch>(area, head.patches) {
                let place = head.bias.wrapping_add(patch.address.into()) as *mut u8;
                let kind = match (patch.length, patch.bytes[0]) {
                    (1, HLT) => processor::kind_of_patch(place.add(1).read()),
                    _ => patched::COUNTS,
                };
                if pace::omitted_patches() & kind != 0 {
                    continue;
                }
                // Not `memcpy`, which may be a sanitizer's that has yet to start.
                for (index, &byte) in patch.bytes.iter().enumerate().take(patch.length.into()) {
                    place.add(index).write_volatile(byte);
                }
            }
        }
        head.segments.iter().for_each(|&segment| _ = protect(segment, READ_EXECUTE));
    }
}

/// # Safety
/// The pages hold code.
unsafe fn protect([address, length]: [u64; 2], protection: u64) -> bool {
    // SAFETY: the caller's duty.
    length == 0 || unsafe { kernel::protect(address, length, protection) } == 0
}

/// # Safety
/// The area's head gives this offset and count for such entries.
unsafe fn table<T>(area: u64, [offset, count]: [u32; 2]) -> &'static [T] {
    // SAFETY: the caller's duty.
    unsafe { slice::from_raw_parts((area + u64::from(offset)) as *const T, count as usize) }
}

/// The address that the instruction had before it moved to an area, if it did.
pub fn origin(address: u64) -> u64 {
    let mut areas = files().loaded().iter().map(|file| file.area);
    let Some([start, _]) = areas.find(|&[start, size]| address.wrapping_sub(start) < size) else {
        return address;
    };
    // SAFETY: an area stays mapped while it is listed.
    let (head, origins) = unsafe {
        let head = &*(start as *const Head);
        (head, table::<Origin>(start, head.origins))
    };
    let origin = area::origin_at(origins, address - start);
    origin.map_or(address, |origin| head.bias.wrapping_add(origin.address.into()))
}

/// Whether the fault was at a patch that had no room for a jump. The thread goes on in the area.
pub fn serve_detour(registers: &mut Registers) -> bool {
    // SAFETY: the processor has fetched it.
    if unsafe { registers.code(0) } != area::DETOUR {
        return false;
    }
    let mut starts = files().loaded().iter().map(|file| file.area[0]).filter(|&start| start != 0);
    let destination = starts.find_map(|start| {
        // SAFETY: an area stays mapped while it is listed.
        let (bias, detours) = unsafe {
            let head = &*(start as *const Head);
            (head.bias, table::<Origin>(start, head.detours))
        };
        let detour =
            detours.iter().find(|it| bias.wrapping_add(it.address.into()) == registers.rip)?;
        Some(start + u64::from(detour.offset))
    });
    destination.map(|address| registers.rip = address).is_some()
}
