//! Reading and writing a guest's memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::process::Pid;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::checked;

pub const PAGE: u64 = 4096;

/// The memory of one process. Every access fails with EFAULT unless all of it is allowed.
#[derive(Clone, Copy, Debug)]
pub struct GuestMemory(pub Pid);

type Transfer =
    unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;

impl GuestMemory {
    pub fn read_into(self, address: u64, into: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: `into` is writable for its length.
        unsafe { self.transfer(libc::process_vm_readv, address, into.as_mut_ptr(), into.len()) }
    }

    pub fn write_bytes(self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        // SAFETY: this call only reads `bytes`.
        unsafe {
            self.transfer(libc::process_vm_writev, address, bytes.as_ptr().cast_mut(), bytes.len())
        }
    }

    /// Writes even to read-only pages, such as code.
    pub fn patch(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let path = format!("/proc/{}/mem", self.0.as_raw_pid());
        File::options().write(true).open(path)?.write_all_at(bytes, address)
    }

    /// Reads even from protected pages, up to the first that is not mapped.
    pub fn inspect(self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        File::open(format!("/proc/{}/mem", self.0.as_raw_pid()))?.read_at(into, address)
    }

    /// A page trap may cover the bytes.
    pub fn read_under_traps(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_protected(address, &mut bytes).then_some(bytes)
    }

    /// Gives whether all are mapped, whatever their protection.
    pub fn read_protected(self, address: u64, into: &mut [u8]) -> bool {
        self.read_into(address, into).is_ok()
            || self.inspect(address, into).is_ok_and(|read| read == into.len())
    }

    unsafe fn transfer(
        self,
        call: Transfer,
        address: u64,
        local: *mut u8,
        length: usize,
    ) -> Result<(), Errno> {
        if length == 0 {
            return Ok(());
        }
        let local = libc::iovec { iov_base: local.cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: the caller vouches for `local`, and the kernel checks `remote`.
        let moved = unsafe { call(self.0.as_raw_pid(), &local, 1, &remote, 1, 0) };
        if checked(moved as i64) == Ok(length as u64) { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn read<T: FromBytes + IntoBytes>(self, address: u64) -> Result<T, Errno> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    /// The caller bounds `count`.
    pub fn read_array<T: FromBytes + IntoBytes>(
        self,
        address: u64,
        count: usize,
    ) -> Result<Vec<T>, Errno> {
        let mut values = std::iter::repeat_with(T::new_zeroed).take(count).collect::<Vec<T>>();
        self.read_into(address, values.as_mut_bytes())?;
        Ok(values)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(
        self,
        address: u64,
        value: &T,
    ) -> Result<(), Errno> {
        self.write_bytes(address, value.as_bytes())
    }

    /// For results that the caller may decline with a null pointer.
    pub fn write_if_wanted<T: IntoBytes + Immutable + ?Sized>(
        self,
        address: u64,
        value: &T,
    ) -> Result<(), Errno> {
        if address == 0 { Ok(()) } else { self.write(address, value) }
    }

    /// A C string of at most the length of a path, without its terminator.
    pub fn read_string(self, address: u64) -> Result<Vec<u8>, Errno> {
        self.read_text(address, libc::PATH_MAX as usize)
    }

    /// A C string of about `limit` bytes at most, without its terminator.
    pub fn read_text(self, address: u64, limit: usize) -> Result<Vec<u8>, Errno> {
        // Aligned pieces never cross into a page that the string does not reach.
        const PIECE: u64 = 256;
        let mut text = Vec::new();
        while text.len() < limit {
            let next = address.wrapping_add(text.len() as u64);
            let piece: Vec<u8> = self.read_array(next, (PIECE - next % PIECE) as usize)?;
            let end = piece.iter().position(|&byte| byte == 0);
            text.extend(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Ok(text);
            }
        }
        Err(Errno::NAMETOOLONG)
    }
}
