//! Scatter and gather lists.

use std::ops::Range;

use smallvec::SmallVec;

use super::Keys;
use crate::{Access, Env, KeyFault, PdId, Sge};

pub(crate) type SgeList = SmallVec<[Sge; 2]>;

/// The part of one SGE that a burst touches.
pub(crate) struct Piece {
    pub sge: Sge,
    pub addr: u64,
    /// Which of the burst's bytes.
    pub bytes: Range<usize>,
}

pub(crate) fn total_length(sges: &[Sge]) -> u64 {
    sges.iter().map(|sge| u64::from(sge.length)).sum()
}

/// Where the `length` bytes at `offset` of a message lie. Empty SGEs never show up (MR-8).
pub(crate) fn pieces(sges: &[Sge], offset: u64, length: usize) -> impl Iterator<Item = Piece> {
    let burst = offset..offset + length as u64;
    let mut next_start = 0;
    sges.iter().filter_map(move |&sge| {
        let start = next_start;
        next_start += u64::from(sge.length);
        let (first, end) = (start.max(burst.start), next_start.min(burst.end));
        (first < end).then(|| Piece {
            sge,
            addr: sge.addr.wrapping_add(first - start),
            bytes: (first - burst.start) as usize..(end - burst.start) as usize,
        })
    })
}

impl Keys {
    pub fn gather(
        &self,
        env: &mut Env,
        pd: PdId,
        sges: &[Sge],
        offset: u32,
        into: &mut [u8],
    ) -> Result<(), KeyFault> {
        for Piece { sge, addr, bytes } in pieces(sges, offset.into(), into.len()) {
            let source = self.local(pd, sge.lkey, addr, bytes.len() as u32, Access::empty())?;
            source.read(env, &mut into[bytes]);
        }
        Ok(())
    }

    pub fn scatter(
        &self,
        env: &mut Env,
        pd: PdId,
        sges: &[Sge],
        offset: u32,
        data: &[u8],
    ) -> Result<(), KeyFault> {
        for Piece { sge, addr, bytes } in pieces(sges, offset.into(), data.len()) {
            let target = self.local(pd, sge.lkey, addr, bytes.len() as u32, Access::LOCAL_WRITE)?;
            target.write(env, &data[bytes]);
        }
        Ok(())
    }
}
