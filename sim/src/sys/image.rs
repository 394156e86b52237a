//! A copy of a guest's private data, to compare with that of another run.

use std::collections::BTreeMap;

use super::mappings::Mapping;
use super::memory::GuestMemory;

/// Of a larger mapping only so much of each end is copied, since the rest is bulk data.
const END_BYTES: u64 = 4 << 20;
const CHUNK_BYTES: u64 = 4096;

/// The chunks that are not all zero, by address.
#[derive(Clone, Debug, Default)]
pub struct Image(BTreeMap<u64, Vec<u32>>);

impl Image {
    pub fn of(memory: GuestMemory) -> Self {
        let mut image = Self::default();
        let mappings = Mapping::all(memory).into_iter().flatten();
        for Mapping { range, .. } in mappings.filter(|it| it.writable && !it.shared) {
            let head_end = range.end.min(range.start + END_BYTES);
            for part in [
                range.start..head_end,
                head_end.max(range.end - END_BYTES.min(range.end))..range.end,
            ] {
                let words: Vec<u32> = memory
                    .read_array(part.start, (part.end - part.start) as usize / 4)
                    .unwrap_or_default();
                let chunks =
                    part.step_by(CHUNK_BYTES as usize).zip(words.chunks(CHUNK_BYTES as usize / 4));
                let used = chunks.filter(|(_, chunk)| chunk.iter().any(|&word| word != 0));
                image.0.extend(used.map(|(address, chunk)| (address, chunk.to_vec())));
            }
        }
        image
    }

    /// Whether some word is one more here than in `other`.
    pub fn has_counted_past(&self, other: &Self) -> bool {
        self.0.iter().any(|(address, words)| {
            let others =
                other.0.get(address).into_iter().flatten().copied().chain(std::iter::repeat(0));
            words.iter().zip(others).any(|(&word, other)| word.checked_sub(other) == Some(1))
        })
    }
}
