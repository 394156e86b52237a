//! What is mapped where in a guest.

use std::fs;
use std::ops::Range;

use super::sys::GuestMemory;

pub struct Mapping {
    pub range: Range<u64>,
    pub shared: bool,
    offset: u64,
    /// Device and inode.
    pub file_id: String,
    /// Empty for anonymous memory.
    pub path: String,
}

impl Mapping {
    pub fn around(memory: GuestMemory, address: u64) -> Option<Self> {
        let maps = fs::read(format!("/proc/{}/maps", memory.0.as_raw_pid())).ok()?;
        String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(Self::parse)
            .find(|mapping| mapping.range.contains(&address))
    }

    fn parse(line: &str) -> Option<Self> {
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            shared: fields.next()?.ends_with('s'),
            offset: hex(fields.next()?)?,
            file_id: format!("{} {}", fields.next()?, fields.next()?),
            path: fields.next().unwrap_or_default().trim_start().to_owned(),
        })
    }

    /// Where in its file the byte at `address` lies.
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset + address - self.range.start
    }
}
