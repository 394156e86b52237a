//! A plan as bytes, so that it can be kept. Only the same build reads them.

use crate::{Origin, Patch, Plan};

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u32).to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend(bytes);
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.number(items.len());
        items.iter().for_each(|item| write(self, item));
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?))
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.number()? as usize;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }
}

impl Plan {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.bytes(&self.code);
        out.list(&self.outward, |out, &offset| out.number(offset as usize));
        for patches in [&self.inward, &self.in_place] {
            out.list(patches, |out, patch| {
                out.number(patch.address as usize);
                out.bytes(&patch.bytes);
            });
        }
        for origins in [&self.origins, &self.detours] {
            out.list(origins, |out, origin| {
                out.number(origin.offset as usize);
                out.number((origin.address as usize) << 1 | usize::from(origin.is_moved));
            });
        }
        out.number(self.loops);
        out.0
    }

    /// The bytes must be whole, and what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let input = &mut Reader(bytes);
        let patch =
            |it: &mut Reader<'_>| Some(Patch { address: it.number()?.into(), bytes: it.bytes()? });
        let origin = |it: &mut Reader<'_>| {
            let (offset, word) = (it.number()?, it.number()?);
            Some(Origin { offset, address: (word >> 1).into(), is_moved: word & 1 != 0 })
        };
        Some(Self {
            code: input.bytes()?,
            outward: input.list(Reader::number)?,
            inward: input.list(patch)?,
            in_place: input.list(patch)?,
            origins: input.list(origin)?,
            detours: input.list(origin)?,
            loops: input.number()? as usize,
        })
    }
}
