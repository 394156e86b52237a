//! A READ whose result mixes old bytes with new ones (MSG-4).

use std::ops::Range;

use crate::QpId;

/// New bytes between old ones, as if two versions at a record's ends had agreed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tear {
    /// The READ's QP, and its position among that QP's requests.
    pub request: (QpId, u64),
    /// The offsets that it sampled after they had changed.
    pub fresh: Range<u32>,
    /// The earlier offsets that it sampled before they changed, and what they had become.
    pub stale: Range<u32>,
    pub newer: Vec<u8>,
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
        changed(late.end..old.len() as u32)?;
        let (stale, fresh) = (changed(0..late.start)?, changed(late)?);
        let newer = new[stale.start as usize..stale.end as usize].to_vec();
        Some(Self { request, fresh, stale, newer })
    }
}
