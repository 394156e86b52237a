//! Telling the supervisor when the program frees registered memory, or what a `wr_id` points to.
//!
//! This `free` is a hidden version of libc's, so programs that were linked with libc's get it at
//! run time, and no program can be linked with it.

use core::arch::global_asm;
use core::ffi::{CStr, c_char, c_void};
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::log;
use super::wire::{Header, RECORD_FREED};

/// The first and the last address of each live region.
static REGIONS: [[AtomicU64; 2]; 1024] = [const { [const { AtomicU64::new(0) }; 2] }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// What spans all those that did not fit.
static OTHERS: [AtomicU64; 2] = [AtomicU64::new(u64::MAX), AtomicU64::new(0)];
/// The `wr_id`s of recent requests that have not been polled, by their hash.
static REQUESTS: [AtomicU64; 512] = [const { AtomicU64::new(0) }; _];
static NEXT_FREE: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
/// An allocator need not have a `malloc_usable_size`, and libc's would misread its blocks.
static KNOWS_SIZES: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = find_next_free;

global_asm!(".symver rdmasim_free, free@GLIBC_2.2.5");

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    safe fn dladdr(address: *mut c_void, info: &mut [usize; 4]) -> i32;
    fn malloc_usable_size(memory: *mut c_void) -> u64;
}

extern "C" fn find_next_free() {
    const RTLD_NEXT: isize = -1;
    // SAFETY: the name is a C string.
    let next = |name: &CStr| unsafe { dlsym(RTLD_NEXT, name.as_ptr()) };
    let free = next(c"free");
    NEXT_FREE.store(free, Relaxed);
    KNOWS_SIZES.store(library_of(free) == library_of(next(c"malloc_usable_size")), Relaxed);
}

/// Where the library that holds `function` is loaded.
fn library_of(function: *mut c_void) -> usize {
    let mut info = [0; 4];
    dladdr(function, &mut info);
    info[1]
}

fn bounds(region: &[AtomicU64; 2]) -> [u64; 2] {
    [region[0].load(Relaxed), region[1].load(Relaxed)]
}

fn set(region: &[AtomicU64; 2], bounds: [u64; 2]) {
    region.iter().zip(bounds).for_each(|(place, bound)| place.store(bound, Relaxed));
}

fn live() -> &'static [[AtomicU64; 2]] {
    REGIONS.get(..COUNT.load(Relaxed)).unwrap_or_default()
}

pub fn watch(address: u64, length: u64) {
    if let Some(free) = REGIONS.get(live().len()) {
        set(free, [address, address + length]);
        COUNT.fetch_add(1, Relaxed);
    } else {
        OTHERS[0].fetch_min(address, Relaxed);
        OTHERS[1].fetch_max(address + length, Relaxed);
    }
}

pub fn unwatch(address: u64, length: u64) {
    let found = live().iter().find(|region| bounds(region) == [address, address + length]);
    if let (Some(found), Some(last)) = (found, live().last()) {
        set(found, bounds(last));
        COUNT.fetch_sub(1, Relaxed);
    }
}

/// Nothing for a value that cannot have come from `malloc`.
fn place_of(wr_id: u64) -> Option<&'static AtomicU64> {
    let hash = wr_id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (wr_id >= 1 << 20 && wr_id.is_multiple_of(16))
        .then(|| &REQUESTS[hash as usize % REQUESTS.len()])
}

pub fn watch_request(wr_id: u64) {
    place_of(wr_id).inspect(|place| place.store(wr_id, Relaxed));
}

/// Whether it was watched.
pub fn unwatch_request(wr_id: u64) -> bool {
    let place = place_of(wr_id).filter(|place| place.load(Relaxed) == wr_id);
    place.inspect(|place| place.store(0, Relaxed)).is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rdmasim_free(memory: *mut c_void) {
    if (!live().is_empty() || OTHERS[1].load(Relaxed) != 0) && KNOWS_SIZES.load(Relaxed) {
        // SAFETY: it came from the allocator, or is null.
        note([memory as u64, memory as u64 + unsafe { malloc_usable_size(memory) }]);
    }
    // SAFETY: it is the allocator's `free`, or null while the program is being loaded.
    unsafe {
        let next: Option<unsafe extern "C" fn(*mut c_void)> =
            mem::transmute(NEXT_FREE.load(Relaxed));
        if let Some(next) = next {
            next(memory);
        }
    }
}

fn note(freed: [u64; 2]) {
    const SIZE: usize = size_of::<(Header, [u64; 2])>();
    let is_registered = |[start, end]: [u64; 2]| start < freed[1] && freed[0] < end;
    if unwatch_request(freed[0]) || live().iter().chain([&OTHERS]).map(bounds).any(is_registered) {
        log::make_room(SIZE);
        let header = Header { kind: RECORD_FREED, size: SIZE as u32, handle: 0, count: 0 };
        // SAFETY: there is room for both, and records are aligned.
        unsafe {
            log::append(SIZE, |record| {
                record.cast::<Header>().write(header);
                record.add(size_of::<Header>()).cast::<[u64; 2]>().write(freed);
            });
        }
    }
}
