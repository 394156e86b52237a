//! Starting a guest under the filter, and sending it signals.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::null_mut;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, getpriority_process, getrlimit, prlimit};
use zerocopy::IntoBytes;

use super::checked;
use super::time_stamps::trap_counter;
use crate::abi::{ARENA_FD, LIBRARY_FD, LISTENER_FD, SIGNAL_CODE_MARK, UNFILTERED, layout_of};

pub const STACK_BYTES: u64 = 8 << 20;
pub const OPEN_FILES: u64 = 4096;

/// Linux maps everything below the room that this leaves for the stack. So it stands in for ASLR, and is
/// lowered again once the program is loaded.
pub fn stack_limit_at_exec(pid: i32) -> u64 {
    layout_of(pid as u64) * (32 << 30)
}

pub fn can_shift_mappings() -> bool {
    getrlimit(Resource::Stack).maximum.is_none()
}

/// As far as the real machine's hard limit allows.
pub fn set_limit(process: Option<Pid>, resource: Resource, wanted: u64) -> Result<(), Errno> {
    let maximum = getrlimit(resource).maximum;
    let current = Some(wanted.min(maximum.unwrap_or(u64::MAX)));
    prlimit(process, resource, Rlimit { current, maximum }).map(drop)
}

/// Runs the program at `path` with exactly `environment`, under `filter`. `command` gives only the
/// directory and the standard streams. The child keeps the filter's listener at [`LISTENER_FD`].
/// `pid` is its virtual one.
pub fn spawn_filtered(
    mut command: Command,
    (path, arguments): (CString, Vec<CString>),
    environment: Vec<CString>,
    [library, arena]: [BorrowedFd<'_>; 2],
    filter: Vec<libc::sock_filter>,
    pid: i32,
) -> io::Result<Child> {
    let inherited = [library.as_raw_fd(), arena.as_raw_fd()];
    let [argv, envp] = [&arguments, &environment].map(|strings| {
        strings.iter().map(|string| string.as_ptr() as usize).chain([0]).collect::<Vec<usize>>()
    });
    let enter = move || {
        isolate(inherited, pid)?;
        let listener = install_filter(&filter)?;
        let path = path.as_ptr();
        // SAFETY: both lists end with a null pointer, and their strings outlive `spawn`.
        unsafe {
            checked(libc::syscall(libc::SYS_dup2, unfiltered(listener), LISTENER_FD))?;
            checked(libc::fcntl(LISTENER_FD, libc::F_SETFD, 0).into())?;
            let here = unfiltered(libc::AT_FDCWD);
            libc::syscall(libc::SYS_execveat, here, path, argv.as_ptr(), envp.as_ptr(), 0);
        }
        // Nobody answers the filter yet, so the error cannot travel the usual way.
        let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL);
        // SAFETY: takes no address.
        unsafe { libc::syscall(libc::SYS_exit_group, unfiltered(errno)) };
        Ok(())
    };
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe { command.pre_exec(enter) }.spawn()
}

fn unfiltered(first: i32) -> u64 {
    u64::from(UNFILTERED) << 32 | u64::from(first as u32)
}

/// Leaves the child nothing of the supervisor's state but the two descriptors.
fn isolate([library, arena]: [i32; 2], pid: i32) -> Result<(), Errno> {
    // SAFETY: the only address is that of a set of signals, which is empty if it is all zeros.
    unsafe {
        checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as u64).into())?;
        checked(libc::setpgid(0, 0).into())?;
        checked(libc::personality(libc::ADDR_NO_RANDOMIZE as u64).into())?;
        checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
        // The numbers that guests use may be taken: by these two, or by the pipe whose closing
        // tells `spawn` that the program is running.
        let [library, arena, ..] = [library, arena, LIBRARY_FD, ARENA_FD, LISTENER_FD]
            .map(|fd| libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, LISTENER_FD + 1));
        // It may be the only number below the guest's limit that is free.
        libc::close(LISTENER_FD);
        checked(libc::dup2(library, LIBRARY_FD).into())?;
        checked(libc::dup2(arena, ARENA_FD).into())?;
        for signal in 1..=64 {
            libc::signal(signal, libc::SIG_DFL);
        }
        checked(libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut()).into())?;
    }
    ask_for_short_slices();
    // The dynamic linker reads the counter before the guest library can answer for it.
    trap_counter(false);
    // These are fixed, because they move the address space and shape what programs size from them.
    set_limit(None, Resource::Stack, stack_limit_at_exec(pid))?;
    set_limit(None, Resource::Nofile, OPEN_FILES)?;
    set_limit(None, Resource::Core, 0)
}

/// A guest that is answered then takes the CPU at once, so the supervisor need not set a timer to
/// wait for it. This only makes hand-overs faster, and kernels before 6.12 ignore it.
fn ask_for_short_slices() {
    const SHORTEST_NANOS: u64 = 100_000;
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: 0,
        sched_flags: libc::SCHED_FLAG_KEEP_POLICY as u64,
        sched_nice: getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: SHORTEST_NANOS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads the structure.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) };
}

pub(super) fn install_filter(filter: &[libc::sock_filter]) -> Result<i32, Errno> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Without the second, a signal would cancel a call that is being served. The third keeps
    // kernels that slow down all filtered processes from doing so.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` describes `filter`.
    let listener =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    checked(listener).map(|fd| fd as i32)
}

/// Sends `signal` to one thread, or to the process. `details` is what follows the code in
/// `siginfo_t`. Only queued signals may carry such details, so the code travels marked in
/// `si_errno`, and the guest's runtime puts it in its place.
pub fn queue_signal(
    process: Pid,
    thread: Option<i32>,
    signal: i32,
    code: i32,
    details: [i32; 4],
) -> Result<(), Errno> {
    let mut info = [0i32; 32];
    info[..3].copy_from_slice(&[
        signal,
        i32::from(SIGNAL_CODE_MARK) << 16 | code & 0xffff,
        libc::SI_QUEUE,
    ]);
    info[4..8].copy_from_slice(&details);
    let (process, info) = (process.as_raw_pid(), info.as_bytes().as_ptr());
    // SAFETY: `info` has the size of a `siginfo_t`.
    checked(unsafe {
        match thread {
            Some(thread) => {
                libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info)
            }
            None => libc::syscall(libc::SYS_rt_sigqueueinfo, process, signal, info),
        }
    })
    .map(drop)
}

/// Makes the thread call `op::STEPPED`.
pub fn send_probe(process: Pid, thread: i32) -> Result<(), Errno> {
    // SAFETY: takes no address.
    checked(unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw_pid(), thread, libc::SIGTRAP) })
        .map(drop)
}

/// What all its threads have used.
pub fn processor_time(process: Pid) -> Result<Duration, Errno> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes one value of the type that it is given.
    unsafe {
        if libc::clock_getcpuclockid(process.as_raw_pid(), &mut clock) != 0 {
            return Err(Errno::SRCH);
        }
        checked(libc::clock_gettime(clock, &mut time).into())?;
    }
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
