//! A stopped thread's registers, as the kernel saves them for a signal's handler.

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::GuestMemory;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
pub struct Registers {
    /// r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx and rsp.
    general: [u64; 16],
    pub rip: u64,
    pub flags: u64,
}

/// Where the address of the saved vector registers lies, counted from the general ones.
const VECTORS_POINTER: u64 = 23 * 8;

/// The XSAVE area of the frame whose general registers are at `saved_at`.
pub fn saved_vectors(memory: GuestMemory, saved_at: u64) -> Result<u64, Errno> {
    memory.read(saved_at.wrapping_add(VECTORS_POINTER))
}

/// Numbers for [`Registers::general`].
pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RSI: usize = 6;
pub const RDI: usize = 7;

const PLACES: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

impl Registers {
    /// With only those that a stack can be walked by.
    pub fn for_unwinding(rip: u64, rsp: u64, rbp: u64, rbx: u64) -> Self {
        let mut general = [0; 16];
        (general[10], general[11], general[15]) = (rbp, rbx, rsp);
        Self { general, rip, flags: 0 }
    }

    /// By its number in machine code: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 and so on.
    pub fn general(&self, number: usize) -> u64 {
        self.general[PLACES[number]]
    }

    pub fn set_general(&mut self, number: usize, value: u64) {
        self.general[PLACES[number]] = value;
    }

    pub fn stack_pointer(&self) -> u64 {
        self.general(4)
    }
}
