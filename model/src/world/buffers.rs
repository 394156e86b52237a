//! Payload buffers, kept for reuse.

#[derive(Clone, Default)]
pub(crate) struct Buffers(Vec<Vec<u8>>);

impl Buffers {
    const KEPT: usize = 64;

    /// A buffer of this length with any contents.
    pub fn take(&mut self, length: u32) -> Vec<u8> {
        if length == 0 {
            return Vec::new();
        }
        let mut buffer = self.0.pop().unwrap_or_default();
        if buffer.len() < length as usize {
            return vec![0; length as usize];
        }
        buffer.truncate(length as usize);
        buffer
    }

    pub fn copy_of(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut buffer = self.0.pop().unwrap_or_default();
        buffer.clear();
        buffer.extend_from_slice(bytes);
        buffer
    }

    pub fn recycle(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() > 0 && self.0.len() < Self::KEPT {
            self.0.push(buffer);
        }
    }
}
