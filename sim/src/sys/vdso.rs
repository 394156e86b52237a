//! The vDSO reads the real clock without a system call, so its entry points are overwritten.

use std::ffi::CStr;
use std::io;

use rustix::process::Pid;

use super::memory::GuestMemory;
use crate::abi::VdsoTargets;

/// In the order of [`VdsoTargets`].
const ENTRIES: [&CStr; 4] =
    [c"__vdso_clock_gettime", c"__vdso_gettimeofday", c"__vdso_time", c"__vdso_getcpu"];

/// Makes the vDSO at `base` in `process` jump to `targets`.
pub fn redirect_vdso(process: Pid, base: u64, targets: VdsoTargets) -> io::Result<()> {
    let patch = |name: &CStr, code: &[u8]| match offset_of(name) {
        Some(offset) => GuestMemory(process).patch(base.wrapping_add(offset), code),
        None => Ok(()),
    };
    for (name, target) in ENTRIES.into_iter().zip(targets) {
        // mov rax, target; jmp rax
        patch(name, &[&[0x48, 0xb8], &target.to_le_bytes()[..], &[0xff, 0xe0]].concat())?;
    }
    // mov rax, -ENOSYS; ret: libc then makes the system call.
    patch(c"__vdso_getrandom", &[0x48, 0xc7, 0xc0, 0xda, 0xff, 0xff, 0xff, 0xc3])
}

/// Every process has the same vDSO, so the supervisor looks in its own.
fn offset_of(name: &CStr) -> Option<u64> {
    // SAFETY: both names are C strings, and the handle is checked before use.
    unsafe {
        let vdso = libc::dlopen(c"linux-vdso.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let entry = if vdso.is_null() { return None } else { libc::dlsym(vdso, name.as_ptr()) };
        (entry as u64).checked_sub(libc::getauxval(libc::AT_SYSINFO_EHDR))
    }
}
