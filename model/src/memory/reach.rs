//! Where in a host's memory an access that has passed its checks goes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Env, MrId, SpaceId};

/// The first of some adjacent bytes in one region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub mr: MrId,
    pub space: SpaceId,
    pub addr: u64,
    /// The region was registered without relaxed ordering.
    pub strict: bool,
}

/// All the bytes of one access, in order. Only an indirect key gives several parts (KEY-1).
#[derive(Default)]
pub(crate) struct Reach(SmallVec<[(Target, u32); 1]>);

impl Target {
    pub fn plus(self, offset: u32) -> Self {
        let addr = self.addr + u64::from(offset);
        Self { addr, ..self }
    }

    fn read(self, env: &mut Env, into: &mut [u8]) {
        if env.memory.read(self.space, self.addr, into).is_err() {
            into.fill(0);
        }
    }

    pub fn write(self, env: &mut Env, bytes: &[u8]) {
        // MR-5: bytes for memory that was unmapped go to the old pages, which nobody sees.
        env.memory.write(self.space, self.addr, bytes).ok();
    }
}

impl Reach {
    pub(super) fn whole(target: Target, length: u32) -> Self {
        Self(SmallVec::from_buf([(target, length)]))
    }

    pub(super) fn append(&mut self, rest: Self) {
        self.0.extend(rest.0);
    }

    /// Each part, and which bytes of the access it holds.
    pub fn parts(&self) -> impl Iterator<Item = (Target, Range<usize>)> {
        let mut end = 0;
        self.0.iter().map(move |&(target, length)| {
            let start = end;
            end += length as usize;
            (target, start..end)
        })
    }

    /// As [`Self::parts`], for only these bytes of the access.
    pub fn parts_of(&self, bytes: Range<usize>) -> impl Iterator<Item = (Target, Range<usize>)> {
        self.parts().filter_map(move |(target, part)| {
            let shared = part.start.max(bytes.start)..part.end.min(bytes.end);
            (!shared.is_empty()).then(|| (target.plus((shared.start - part.start) as u32), shared))
        })
    }

    /// The access must not be empty.
    pub fn first(&self) -> Target {
        self.0[0].0
    }

    /// `into` is as long as the access.
    pub fn read(&self, env: &mut Env, into: &mut [u8]) {
        self.parts().for_each(|(target, bytes)| target.read(env, &mut into[bytes]));
    }

    pub fn write(&self, env: &mut Env, data: &[u8]) {
        self.parts().for_each(|(target, bytes)| target.write(env, &data[bytes]));
    }
}
