//! `maps` and `smaps` in `/proc`, with each file as the run's view has it.
//!
//! The real paths and inode numbers change with the folder, the machine and the run. Libraries parse
//! these lists, and lines of another length give them other reads and loops.

use std::fs;
use std::path::Path;

use rdmasim_model::HostId;
use rustix::fs::{major, minor};
use xxhash_rust::xxh3::xxh3_64;

use super::view::View;
use crate::kernel::{State, Thread};
use crate::sys::Mapping;

pub fn text(view: &View, thread: &Thread, name: &str) -> Vec<u8> {
    // Its real id may be another's by now.
    if matches!(thread.state, State::Gone) {
        return Vec::new();
    }
    let real = fs::read(format!("/proc/{}/{name}", thread.real_tid)).unwrap_or_default();
    let mut text = Vec::with_capacity(real.len());
    for line in real.split_inclusive(|&byte| byte == b'\n') {
        let new = str::from_utf8(line).ok().and_then(|line| rewritten(view, thread.host, line));
        text.extend(new.as_ref().map_or(line, String::as_bytes));
    }
    text
}

/// `None` for a line that names no file.
fn rewritten(view: &View, host: HostId, line: &str) -> Option<String> {
    let mapping = Mapping::parse(line.trim_end_matches('\n'))?;
    let inode = mapping.inode().filter(|&(_, number)| number != 0)?;
    let (path, device, number) = view
        .mapped_file(host, inode, Path::new(&mapping.path))
        .unwrap_or_else(|| (mapping.path.clone(), 1, xxh3_64(mapping.path.as_bytes()) >> 48));
    let place = &line[..line.match_indices(' ').nth(2)?.0];
    let start = format!("{place} {:02x}:{:02x} {number}", major(device), minor(device));
    Some(format!("{start:<72} {path}\n"))
}
