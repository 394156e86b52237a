//! The buffers that a call reads or fills.

use rustix::io::Errno;

use crate::sys::GuestMemory;

/// A guest's buffers, each an address and a length, taken as one run of bytes.
pub struct Buffers(Vec<[u64; 2]>);

impl Buffers {
    pub fn one(address: u64, length: u64) -> Self {
        Self(vec![[address, length]])
    }

    /// An array of `iovec`.
    pub fn list(memory: GuestMemory, address: u64, count: u64) -> Result<Self, Errno> {
        if count > libc::UIO_MAXIOV as u64 {
            return Err(Errno::INVAL);
        }
        memory.read_array(address, count as usize).map(Self)
    }

    pub fn length(&self) -> u64 {
        self.0.iter().fold(0, |sum, [_, length]| sum.saturating_add(*length))
    }

    pub(super) fn first(&self) -> (u64, u64) {
        self.0.first().map_or((0, 0), |&[address, length]| (address, length))
    }

    /// The addresses and lengths of up to `most` bytes from `offset` on.
    fn pieces(&self, mut offset: u64, mut most: u64) -> impl Iterator<Item = (u64, usize)> {
        self.0.iter().map(move |&[address, length]| {
            let skipped = offset.min(length);
            let taken = most.min(length - skipped);
            offset -= skipped;
            most -= taken;
            (address.wrapping_add(skipped), taken as usize)
        })
    }

    pub fn read(&self, memory: GuestMemory, offset: u64, most: u64) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::new();
        for (address, length) in self.pieces(offset, most) {
            let start = bytes.len();
            bytes.resize(start + length, 0);
            memory.read_into(address, &mut bytes[start..])?;
        }
        Ok(bytes)
    }

    /// Writes as much of `bytes` as fits.
    pub fn write(&self, memory: GuestMemory, offset: u64, mut bytes: &[u8]) -> Result<(), Errno> {
        for (address, length) in self.pieces(offset, bytes.len() as u64) {
            memory.write_bytes(address, &bytes[..length])?;
            bytes = &bytes[length..];
        }
        Ok(())
    }
}
