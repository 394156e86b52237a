//! The vDSO reads the real clock without a system call, so its entry points are overwritten.

use std::ffi::CStr;
use std::io;

use rustix::process::Pid;

use super::mappings::Mapping;
use super::memory::GuestMemory;
use crate::abi::VdsoTargets;

/// In the order of [`VdsoTargets`].
const ENTRIES: [&CStr; 4] =
    [c"__vdso_clock_gettime", c"__vdso_gettimeofday", c"__vdso_time", c"__vdso_getcpu"];

/// Makes the vDSO at `base` in `process` jump to `targets`.
pub fn redirect_vdso(process: Pid, base: u64, targets: VdsoTargets) -> io::Result<()> {
    for (name, target) in ENTRIES.into_iter().zip(targets) {
        // mov rax, target; jmp rax
        patch(
            GuestMemory(process),
            base,
            name,
            &[&[0x48, 0xb8], &target.to_le_bytes()[..], &[0xff, 0xe0]].concat(),
        )?;
    }
    Ok(())
}

/// Makes libc take random bytes by the system call, as on a kernel whose vDSO has none. It asks
/// once, before any constructor runs, so this is for the dynamic linker's `set_tid_address`.
pub fn hide_vdso_random(memory: GuestMemory) -> io::Result<()> {
    const NAME: &CStr = c"__vdso_getrandom";
    const RETURN_ENOSYS: [u8; 8] = [0x48, 0xc7, 0xc0, 0xda, 0xff, 0xff, 0xff, 0xc3];
    match Mapping::all(memory)?.find(|mapping| mapping.path == "[vdso]") {
        Some(vdso) => patch(memory, vdso.range.start, NAME, &RETURN_ENOSYS),
        None => Ok(()),
    }
}

fn patch(memory: GuestMemory, base: u64, name: &CStr, code: &[u8]) -> io::Result<()> {
    offset_of(name).map_or(Ok(()), |offset| memory.patch(base.wrapping_add(offset), code))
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
