//! `maps` and `smaps` in `/proc`, with each file as the run's view has it.
//!
//! The real paths and inode numbers change with the folder, the machine and the run. Libraries parse
//! these lists, and lines of another length give them other reads and loops.

use std::fs;
use std::ops::Range;
use std::path::Path;

use rdmasim_model::HostId;
use rustix::fs::{major, minor};
use rustix::process::Pid;
use xxhash_rust::xxh3::xxh3_64;

use super::view::View;
use crate::abi::{SIGNAL_STACK_BYTES, SIGNAL_STACK_MARK};
use crate::kernel::{State, Thread};
use crate::sys::{GuestMemory, Mapping};

/// Those of `smaps` that only give a figure have no mapping.
struct Line<'a> {
    text: &'a [u8],
    mapping: Option<Mapping>,
}

pub fn text(view: &View, thread: &Thread, name: &str) -> Vec<u8> {
    // Its real id may be another's by now.
    let Some(pid) = Pid::from_raw(thread.real_tid).filter(|_| !matches!(thread.state, State::Gone))
    else {
        return Vec::new();
    };
    let real = fs::read(format!("/proc/{}/{name}", thread.real_tid)).unwrap_or_default();
    let mut lines = parse(&real);
    for mapping in lines.iter_mut().flat_map(|it| &mut it.mapping) {
        close_if_signal_stack(GuestMemory(pid), mapping);
    }
    if name == "maps" {
        join(&mut lines);
    }
    lines.iter().flat_map(|line| shown(view, thread.host, line)).collect()
}

fn parse(text: &[u8]) -> Vec<Line<'_>> {
    let line = |text| Line {
        text,
        mapping: Mapping::parse(String::from_utf8_lossy(text).trim_end_matches('\n')),
    };
    text.split_inclusive(|&byte| byte == b'\n').map(line).collect()
}

/// What the runtime's handlers leave on their stacks differs from run to run. So those seem inaccessible
/// to a program that goes through all its memory, as crash handlers and collectors do.
fn close_if_signal_stack(memory: GuestMemory, mapping: &mut Mapping) {
    let Range { start, end } = mapping.range;
    if end - start == SIGNAL_STACK_BYTES && memory.read(end - 8) == Ok(SIGNAL_STACK_MARK) {
        (mapping.readable, mapping.writable) = (false, false);
    }
}

/// The kernel does not join a mapping that a fork has copied to a later neighbour, which would tell a
/// run from a snapshot apart from the same run from the start.
fn join(lines: &mut Vec<Line<'_>>) {
    lines.dedup_by(|next, last| match (&mut last.mapping, &next.mapping) {
        (Some(last), Some(next)) if last.is_continued_by(next) => {
            last.range.end = next.range.end;
            true
        }
        _ => false,
    });
}

fn shown(view: &View, host: HostId, Line { text, mapping }: &Line<'_>) -> Vec<u8> {
    let Some(it) = mapping else { return text.to_vec() };
    let rights = [(it.readable, 'r'), (it.writable, 'w'), (it.executable, 'x')];
    let rights = String::from_iter(rights.map(|(has, letter)| if has { letter } else { '-' }));
    let (Range { start, end }, sharing) = (&it.range, if it.shared { 's' } else { 'p' });
    let place = format!("{start:08x}-{end:08x} {rights}{sharing} {:08x}", it.offset_of(*start));
    let (path, device, number) = match it.inode().filter(|&(_, number)| number != 0) {
        None if it.path.is_empty() => return format!("{place} 00:00 0 \n").into_bytes(),
        None => (it.path.clone(), 0, 0),
        Some(inode) => view
            .mapped_file(host, inode, Path::new(&it.path))
            .unwrap_or_else(|| (it.path.clone(), 1, xxh3_64(it.path.as_bytes()) >> 48)),
    };
    let head = format!("{place} {:02x}:{:02x} {number}", major(device), minor(device));
    format!("{head:<72} {path}\n").into_bytes()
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
        let mut lines = super::parse(split.as_bytes());
        super::join(&mut lines);
        let mappings = |lines: Vec<super::Line<'_>>| {
            Vec::from_iter(lines.into_iter().map(|it| it.mapping.unwrap()))
        };
        assert_eq!(mappings(lines), mappings(super::parse(joined.as_bytes())));
    }
}
