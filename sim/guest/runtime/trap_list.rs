//! The ranges that the supervisor has listed for this turn, and the protection of their pages.

use core::ops::Range;

use super::kernel;
use crate::protocol::{ARENA_ADDRESS, TRAP_LIST_OFFSET, TrapList, TrappedRange};

const PAGE: u64 = 4096;
const READ: u64 = 1;
const READ_WRITE: u64 = 3;

pub fn list() -> &'static mut TrapList {
    // SAFETY: the arena stays mapped, and callers drop the borrow before they yield.
    unsafe { &mut *((ARENA_ADDRESS + TRAP_LIST_OFFSET) as *mut TrapList) }
}

fn ranges() -> impl Iterator<Item = &'static TrappedRange> {
    list().ranges.iter().take(list().count as usize)
}

/// Those whose post the thread has made by now.
fn watched(is_store: bool) -> impl Iterator<Item = &'static TrappedRange> {
    // SAFETY: the supervisor has given an address in the arena.
    let logged = unsafe { *(list().log_length as *const u64) };
    ranges().filter(move |it| logged >= it.from_logged.into() && (is_store || it.stores_only == 0))
}

fn pages(range: &TrappedRange) -> Range<u64> {
    range.start & !(PAGE - 1)..range.end.next_multiple_of(PAGE)
}

fn protect(pages: Range<u64>, protection: u64) {
    if pages.is_empty() {
        return;
    }
    // SAFETY: the supervisor lists only plain data, and a fault on it is served here.
    unsafe { kernel::protect(pages.start, pages.end - pages.start, protection) };
}

/// Adjacent pages take one call.
fn protect_each<'a>(ranges: impl Iterator<Item = &'a TrappedRange>, protection: u64) {
    let mut run = 0..0;
    for next in ranges.map(pages) {
        if next.start > run.end {
            protect(core::mem::replace(&mut run, next), protection);
        } else {
            run.end = run.end.max(next.end);
        }
    }
    protect(run, protection);
}

pub fn protect_all() {
    protect_each(ranges().filter(|range| range.stores_only != 0), READ);
    protect_each(ranges().filter(|range| range.stores_only == 0), 0);
}

/// The first of these bytes that is watched for such an access.
pub fn first_watched(bytes: &Range<u64>, is_store: bool) -> Option<u64> {
    let shared = |range: &TrappedRange| range.start.max(bytes.start)..range.end.min(bytes.end);
    watched(is_store).map(shared).find(|shared| !shared.is_empty()).map(|shared| shared.start)
}

/// How far the nearest watched bytes are from these, downwards and upwards.
pub fn room_around(bytes: &Range<u64>, is_store: bool) -> [u64; 2] {
    let nearest = |distance: &dyn Fn(&TrappedRange) -> Option<u64>| {
        watched(is_store).filter_map(distance).min().unwrap_or(u64::MAX)
    };
    [nearest(&|it| bytes.start.checked_sub(it.end)), nearest(&|it| it.start.checked_sub(bytes.end))]
}

pub fn is_on_a_listed_page(address: u64) -> bool {
    ranges().any(|range| pages(range).contains(&address))
}

pub fn open_page(address: u64) {
    protect(address & !(PAGE - 1)..address + 1, READ_WRITE);
}

pub fn open_all() {
    protect_each(ranges(), READ_WRITE);
}
