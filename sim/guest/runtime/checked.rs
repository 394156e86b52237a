//! Loads and stores through a pointer that the guest gave to a system call. A bad one gives EFAULT.

use core::arch::global_asm;
use core::mem::MaybeUninit;

use super::kernel::{EFAULT, Registers};

global_asm!(
    ".pushsection .text",
    ".globl checked_copy, checked_copy_access, checked_copy_end",
    ".hidden checked_copy, checked_copy_access, checked_copy_end",
    "checked_copy:",
    ".cfi_startproc",
    "mov rcx, rdx",
    "checked_copy_access: rep movsb",
    "checked_copy_end: mov rax, rcx",
    "ret",
    ".cfi_endproc",
    ".popsection",
);

unsafe extern "C" {
    /// Returns how many bytes are left.
    fn checked_copy(to: u64, from: u64, length: u64) -> u64;
    fn checked_copy_access();
    fn checked_copy_end();
}

/// Ends the copy that has faulted, if it is one of these.
pub fn recover(registers: &mut Registers) -> bool {
    let is_ours = registers.rip == checked_copy_access as *const () as u64;
    if is_ours {
        registers.rip = checked_copy_end as *const () as u64;
    }
    is_ours
}

/// # Safety
/// The guest has asked for the bytes at `to` to be overwritten.
pub unsafe fn copy(to: u64, from: u64, length: u64) -> Result<(), i64> {
    // SAFETY: the caller's duty. A fault only cuts the copy short.
    if unsafe { checked_copy(to, from, length) } == 0 { Ok(()) } else { Err(EFAULT) }
}

/// # Safety
/// Any bytes make a valid `T`.
pub unsafe fn read<T>(address: u64) -> Result<T, i64> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the copy fills the local, or fails.
    unsafe {
        copy(value.as_mut_ptr() as u64, address, size_of::<T>() as u64)?;
        Ok(value.assume_init())
    }
}

/// Nothing for a null pointer.
///
/// # Safety
/// As for [`read`].
pub unsafe fn read_if_given<T>(address: u64) -> Result<Option<T>, i64> {
    // SAFETY: the caller's duty.
    (address != 0).then(|| unsafe { read(address) }).transpose()
}

/// Does nothing for a null pointer.
///
/// # Safety
/// The guest gave `address` for a result of this type.
pub unsafe fn write_if_wanted<T>(address: u64, value: &T) -> Result<(), i64> {
    if address == 0 {
        return Ok(());
    }
    // SAFETY: the caller's duty.
    unsafe { copy(address, &raw const *value as u64, size_of::<T>() as u64) }
}

/// Whether all of a list of C strings, which ends with a null pointer, can be read.
pub fn check_strings(mut list: u64) -> Result<(), i64> {
    // SAFETY: only integers are read.
    unsafe {
        while let Some(mut text @ 1..) = read_if_given::<u64>(list)? {
            while read::<u8>(text)? != 0 {
                text += 1;
            }
            list += 8;
        }
    }
    Ok(())
}
