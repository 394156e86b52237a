//! A READ whose result mixes old bytes with new ones (MSG-4).

use std::ops::Range;

use crate::QpId;

/// New bytes between old ones, as if two versions at a record's ends had agreed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tear {
    /// The READ's QP, and its position among that QP's requests.
    pub request: (QpId, u64),
    /// In order: what it sampled before a change, after it, and before it again. Each part has its offsets, and
    /// the bytes that it would have found at the other time.
    pub parts: [(Range<u32>, Vec<u8>); 3],
}

impl Tear {
    /// The `late` offsets are taken from `new`, and all others from `old`.
    pub(crate) fn between(
        request: (QpId, u64),
        old: &[u8],
        new: &[u8],
        late: Range<u32>,
    ) -> Option<Self> {
        let changed = |mut offsets: Range<u32>| {
            let differs = |&offset: &u32| old[offset as usize] != new[offset as usize];
            let first = offsets.find(differs)?;
            Some(first..offsets.rfind(differs).unwrap_or(first) + 1)
        };
        let part = |offsets: Range<u32>, other: &[u8]| {
            let offsets = changed(offsets)?;
            Some((offsets.clone(), other[offsets.start as usize..offsets.end as usize].to_vec()))
        };
        let last = part(late.end..old.len() as u32, new)?;
        Some(Self { request, parts: [part(0..late.start, new)?, part(late, old)?, last] })
    }
}
