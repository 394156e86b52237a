//! What is mapped where in a guest.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use super::memory::GuestMemory;
use super::real_process::Inode;
use crate::abi::area;

/// Of the file in memory that holds the guest library.
pub const LIBRARY_NAME: &str = "libibverbs.so.1";

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    offset: u64,
    /// Device and inode.
    pub file_id: String,
    /// Empty for anonymous memory.
    pub path: String,
}

impl Mapping {
    /// In address order. The kernel formats only as many as are read, and the heap comes early.
    pub fn all(memory: GuestMemory) -> io::Result<impl Iterator<Item = Self>> {
        let maps = File::open(format!("/proc/{}/maps", memory.0.as_raw_pid()))?;
        let lines = BufReader::with_capacity(1024, maps).split(b'\n').map_while(Result::ok);
        Ok(lines.filter_map(|line| Self::parse(&String::from_utf8_lossy(&line))))
    }

    pub fn around(memory: GuestMemory, address: u64) -> Option<Self> {
        Self::all(memory).ok()?.find(|mapping| mapping.range.contains(&address))
    }

    /// The run of adjacent mappings of plain data that holds the address. A program's zeroed data
    /// is two of them.
    pub fn plain_around(memory: GuestMemory, address: u64) -> Option<Range<u64>> {
        let mut run = 0..0;
        for mapping in Self::all(memory).ok()?.filter(|it| it.writable && !it.executable) {
            if mapping.range.start == run.end {
                run.end = mapping.range.end;
            } else if run.end > address {
                break;
            } else {
                run = mapping.range;
            }
        }
        run.contains(&address).then_some(run)
    }

    pub fn parse(line: &str) -> Option<Self> {
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            readable: permissions.contains('r'),
            writable: permissions.contains('w'),
            executable: permissions.contains('x'),
            shared: permissions.ends_with('s'),
            offset: hex(fields.next()?)?,
            file_id: format!("{} {}", fields.next()?, fields.next()?),
            path: fields.next().unwrap_or_default().trim_start().to_owned(),
        })
    }

    /// Whether the two could be one.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        let kind = |it: &Self| (it.readable, it.writable, it.executable, it.shared);
        self.range.end == next.range.start
            && (kind(self), &self.file_id, &self.path) == (kind(next), &next.file_id, &next.path)
            && (!self.path.starts_with('/') || self.offset_of(self.range.end) == next.offset)
    }

    /// Whether both have the same page of the same shared file at `address`.
    pub fn shows_the_same(&self, other: &Self, address: u64) -> bool {
        self.shared
            && other.shared
            && self.file_id == other.file_id
            && self.offset_of(address) == other.offset_of(address)
    }

    /// Whether it holds the code that patches have added to a file.
    pub fn is_area(&self) -> bool {
        self.path.strip_prefix("/memfd:").is_some_and(|name| name.starts_with(area::NAME))
    }

    /// Whether it holds code that the program has made, as a JIT compiler does. Some of those map a file
    /// in memory twice, to write through one mapping and run the other.
    pub fn is_made_code(&self) -> bool {
        let is_anonymous =
            self.path.is_empty() || self.path.starts_with('[') && self.path != "[vdso]";
        self.executable && (is_anonymous || self.shared || self.writable)
    }

    /// Whether it is part of the C library or of the dynamic linker.
    pub fn is_c_library(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        ["libc.so", "libc-2.", "ld-linux", "ld-2."].iter().any(|start| name.starts_with(start))
    }

    pub fn is_guest_library(&self) -> bool {
        self.path.strip_prefix("/memfd:").is_some_and(|name| name.starts_with(LIBRARY_NAME))
    }

    pub fn inode(&self) -> Option<Inode> {
        let (device, number) = self.file_id.split_once(' ')?;
        let (major, minor) = device.split_once(':')?;
        let [major, minor] = [major, minor].map(|it| u32::from_str_radix(it, 16).ok());
        Some((rustix::fs::makedev(major?, minor?), number.parse().ok()?))
    }

    /// Where in its file the byte at `address` lies.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset + address - self.range.start
    }
}
