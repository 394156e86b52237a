//! One RC connection for each process, over a region that both sides have. See guests/link.c.

/// What one side tells the other.
pub type Endpoint = [u8; 40];

#[repr(align(8))]
struct Aligned(Endpoint);

unsafe extern "C" {
    fn link_open(memory: *mut u64, length: usize);
    fn link_renew(own: *mut u8) -> bool;
    fn link_connect(peer: *const u8);
    fn link_post(offset: usize, length: u32) -> bool;
    fn link_wait() -> bool;
    fn link_close();
}

pub enum Trouble {
    /// The post was refused, and the connection is as good as before.
    Busy,
    Broken,
}

/// It owns the region's words while the NIC may touch them.
pub struct Link(*mut [u64]);

impl Link {
    pub fn open(words: Box<[u64]>) -> Self {
        let length = size_of_val(&*words);
        let words = Box::into_raw(words);
        // SAFETY: the memory stays until `close`.
        unsafe { link_open(words.cast(), length) };
        Self(words)
    }

    /// Replaces the QP, unless the NIC is out of memory.
    pub fn renew(&self) -> Option<Endpoint> {
        let mut own = Aligned([0; size_of::<Endpoint>()]);
        // SAFETY: it has the size and alignment of a `struct endpoint`.
        unsafe { link_renew(own.0.as_mut_ptr()) }.then_some(own.0)
    }

    /// After a `renew` that succeeded.
    pub fn connect(&self, peer: Endpoint) {
        // SAFETY: as in `renew`.
        unsafe { link_connect(Aligned(peer).0.as_ptr()) }
    }

    /// Copies one word to the peer. After `connect`.
    pub fn write(&self, index: usize) -> Result<(), Trouble> {
        // SAFETY: neither takes an address, and the NIC checks the range.
        unsafe {
            link_post(index * 8, 8).then_some(()).ok_or(Trouble::Busy)?;
            link_wait().then_some(()).ok_or(Trouble::Broken)
        }
    }

    pub fn close(self) -> Box<[u64]> {
        // SAFETY: the pointer came from a box, and the NIC is then done with it.
        unsafe {
            link_close();
            Box::from_raw(self.0)
        }
    }
}
