//! Anonymous huge pages, which the runtime maps as ordinary ones.

use rustix::io::Errno;

use super::Context;
use crate::abi::HUGE_PAGE_BYTES;
use crate::files::MOST_HUGE_PAGES;
use crate::kernel::{DONE, Served};

/// See [`op::TAKE_HUGE_PAGES`](crate::abi::op::TAKE_HUGE_PAGES).
pub fn take(cx: &mut Context<'_, '_>, address: u64, length: u64) -> Served {
    if cx.process().memory_notes.huge_pages.len() as u64 + length / HUGE_PAGE_BYTES
        > MOST_HUGE_PAGES
    {
        return Err(Errno::NOMEM.into());
    }
    let turn = cx.kernel.turn().turn;
    cx.kernel
        .memory_notes(cx.call.process)
        .add_huge_pages(address..address.saturating_add(length), turn);
    DONE
}
