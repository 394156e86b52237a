//! `maps` and `smaps` in `/proc`, with each file as the run's view has it.
//!
//! The real paths and inode numbers change with the folder, the machine and the run. Libraries parse
//! these lists, and lines of another length give them other reads and loops.

use std::fs;
use std::path::Path;

use rdmasim_model::HostId;
use rustix::fs::{major, minor};
use rustix::process::Pid;
use xxhash_rust::xxh3::xxh3_64;

use super::view::View;
use crate::abi::{SIGNAL_STACK_BYTES, SIGNAL_STACK_MARK};
use crate::kernel::{State, Thread};
use crate::sys::{GuestMemory, Mapping};

pub fn text(view: &View, thread: &Thread, name: &str) -> Vec<u8> {
    // Its real id may be another's by now.
    if matches!(thread.state, State::Gone) {
        return Vec::new();
    }
    let real = fs::read(format!("/proc/{}/{name}", thread.real_tid)).unwrap_or_default();
    let memory = Pid::from_raw(thread.real_tid).map(GuestMemory);
    let real = memory.map(|it| with_signal_stacks_closed(it, &real)).unwrap_or(real);
    let real = if name == "maps" { joined(&real) } else { real };
    let mut text = Vec::with_capacity(real.len());
    for line in real.split_inclusive(|&byte| byte == b'\n') {
        let new = str::from_utf8(line).ok().and_then(|line| rewritten(view, thread.host, line));
        text.extend(new.as_ref().map_or(line, String::as_bytes));
    }
    text
}

/// What the runtime's handlers leave on their stacks differs from run to run. So those seem inaccessible
/// to a program that goes through all its memory, as crash handlers and collectors do.
fn with_signal_stacks_closed(memory: GuestMemory, maps: &[u8]) -> Vec<u8> {
    let is_signal_stack = |Mapping { range, .. }: Mapping| {
        range.end - range.start == SIGNAL_STACK_BYTES
            && memory.read(range.end - 8) == Ok(SIGNAL_STACK_MARK)
    };
    let mut closed = Vec::with_capacity(maps.len());
    for line in maps.split_inclusive(|&byte| byte == b'\n') {
        let text = String::from_utf8_lossy(line);
        match Mapping::parse(text.trim_end()).is_some_and(is_signal_stack) {
            true => closed.extend(text.replacen("rw-p", "---p", 1).bytes()),
            false => closed.extend(line),
        }
    }
    closed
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

/// The kernel does not join a mapping that a fork has copied to a later neighbour, which would tell a
/// run from a snapshot apart from the same run from the start.
fn joined(maps: &[u8]) -> Vec<u8> {
    let mut all = Vec::<(Mapping, &[u8])>::new();
    for line in maps.split_inclusive(|&byte| byte == b'\n') {
        let Some(next) = Mapping::parse(String::from_utf8_lossy(line).trim_end()) else { continue };
        match all.last_mut() {
            Some((last, _)) if last.is_continued_by(&next) => last.range.end = next.range.end,
            _ => all.push((next, line)),
        }
    }
    let lines = all.into_iter().map(|(Mapping { range, .. }, line)| {
        let rest = line.iter().position(|&byte| byte == b' ').unwrap_or(0);
        [format!("{:08x}-{:08x}", range.start, range.end).as_bytes(), &line[rest..]].concat()
    });
    lines.flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_neighbours_that_are_alike_are_joined() {
        let split = "00001000-00002000 r--p 00000000 08:01 7    /a\n\
                     00002000-00003000 r--p 00001000 08:01 7    /a\n\
                     00003000-00004000 r--p 00001000 08:01 7    /a\n\
                     00004000-00005000 rw-p 00000000 00:00 0 \n\
                     00005000-00006000 rw-p 00000000 00:00 0 \n\
                     00006000-00007000 ---p 00000000 00:00 0 \n";
        let joined = "00001000-00003000 r--p 00000000 08:01 7    /a\n\
                      00003000-00004000 r--p 00001000 08:01 7    /a\n\
                      00004000-00006000 rw-p 00000000 00:00 0 \n\
                      00006000-00007000 ---p 00000000 00:00 0 \n";
        assert_eq!(super::joined(split.as_bytes()), joined.as_bytes());
    }
}
