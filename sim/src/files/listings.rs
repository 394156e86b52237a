//! Directories as they were when a guest began to read them, so that it may change them meanwhile.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::view::Listed;

type Listing = Vec<(OsString, Listed)>;

/// A directory's offset is 0, or else the number of a listing and a position in it.
#[derive(Clone, Default)]
pub struct Listings {
    all: Vec<Listing>,
    latest: BTreeMap<PathBuf, usize>,
}

impl Listings {
    /// Gives the offset of its first entry.
    pub fn add(&mut self, directory: PathBuf, listing: Listing) -> u64 {
        let unchanged = self.latest.get(&directory).filter(|&&index| self.all[index] == listing);
        let index = unchanged.copied().unwrap_or_else(|| {
            self.all.push(listing);
            self.all.len() - 1
        });
        self.latest.insert(directory, index);
        (index as u64 + 1) << 32
    }

    /// The entries from an offset on. Each adds one to it.
    pub fn from(&self, offset: u64) -> &[(OsString, Listed)] {
        let listing = self.all.get(((offset >> 32) as usize).wrapping_sub(1));
        listing.and_then(|it| it.get(offset as u32 as usize..)).unwrap_or_default()
    }
}
