//! A READ whose result mixes old bytes with new ones (MSG-4).

use std::ops::Range;

use crate::QpId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tear {
    /// The READ's QP, and its position among that QP's requests.
    pub request: (QpId, u64),
    /// The offsets that it sampled before they changed, and those that it sampled after.
    pub parts: [Range<u32>; 2],
}

impl Tear {
    /// The `late` offsets are taken from `new`, and all others from `old`. Nothing if either is whole.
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
        let stale = changed(0..late.start).or_else(|| changed(late.end..old.len() as u32))?;
        Some(Self { request, parts: [stale, changed(late)?] })
    }
}
