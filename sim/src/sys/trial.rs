//! Tries, one at a time, what starting a guest needs.

use rustix::io::Errno;

use super::checked;
use super::process::install_filter;

/// A child that does nothing until it is killed.
pub fn fork_idle() -> Result<i32, Errno> {
    // SAFETY: the child makes system calls only, and never returns.
    unsafe {
        let pid = checked(libc::syscall(libc::SYS_fork))?;
        if pid == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as u64);
            loop {
                libc::syscall(libc::SYS_pause);
            }
        }
        Ok(pid as i32)
    }
}

/// For a child that could not be given a pidfd.
pub fn end_child(pid: i32) {
    // SAFETY: the only address is null, and an unreaped child keeps its pid.
    unsafe {
        libc::kill(pid, libc::SIGKILL);
        libc::waitpid(pid, std::ptr::null_mut(), 0);
    }
}

/// The calling thread keeps a filter that allows everything.
pub fn listen_to_own_calls() -> Result<(), Errno> {
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let listener =
        install_filter(&[libc::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW }])?;
    // SAFETY: nothing else owns the descriptor.
    unsafe { libc::close(listener) };
    Ok(())
}

/// Holds for the calling thread's children.
pub fn fix_addresses() -> Result<(), Errno> {
    // SAFETY: takes no address.
    checked(unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as u64) }.into()).map(drop)
}
