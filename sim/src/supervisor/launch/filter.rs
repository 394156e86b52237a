//! The seccomp filter: which system calls the kernel runs, and which come to the supervisor.
//!
//! Whatever is not listed comes to the supervisor, which serves it or names it as unsupported.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use syscalls::Sysno::{self, *};

use crate::supervisor::protocol::{CALL_SYSCALL, UNFILTERED};

/// These neither wait for another guest nor give a result that is left to chance.
#[rustfmt::skip]
const ALLOWED: &[Sysno] = &[
    mprotect, msync, mincore, mlock, mlock2, munlock, 
    munlockall, membarrier, memfd_create, mbind, get_mempolicy,
    set_mempolicy, pkey_mprotect, pkey_alloc, pkey_free,
    rt_sigreturn, rt_sigpending, sigaltstack, arch_prctl, personality, restart_syscall,
    dup, pipe, pipe2, eventfd, eventfd2, epoll_create, epoll_create1,
    lseek, pread64, pwrite64, preadv, pwritev, fsync, fdatasync, sync, syncfs,
    sync_file_range, ftruncate, truncate, fallocate, fadvise64, readahead, fstatfs,
    getcwd, symlink, symlinkat, mknod, mknodat, chmod, fchmod, fchmodat, chown, fchown, lchown,
    fchownat, umask, utime, utimes, utimensat, fgetxattr, flistxattr, setxattr, fsetxattr,
    getuid, geteuid, getgid, getegid, getresuid, getresgid, getgroups, capget, getrlimit, setrlimit,
    sched_get_priority_min, sched_get_priority_max, clock_getres,
];

/// Missing, as on an older kernel. Libraries then use a call that the supervisor serves.
const MISSING: &[Sysno] = &[
    clone3,
    rseq,
    set_robust_list,
    openat2,
    faccessat2,
    statx,
    pidfd_open,
    copy_file_range,
    io_uring_setup,
    userfaultfd,
    perf_event_open,
];

/// Carried out by the guest's runtime.
const TRAPPED: &[Sysno] = &[
    clone,
    fork,
    vfork,
    execve,
    execveat,
    close_range,
    rt_sigaction,
    rt_sigprocmask,
    rt_sigsuspend,
    shmat,
    shmdt,
];

/// Trapped if this argument, a signal mask, is given.
const TRAPPED_WITH_MASK: [(Sysno, u32); 4] =
    [(ppoll, 3), (pselect6, 5), (epoll_pwait, 4), (epoll_pwait2, 4)];

/// The runtime may mark these to get them through.
const MARKABLE: &[Sysno] = &[
    clone,
    execveat,
    close,
    close_range,
    dup2,
    rt_sigaction,
    rt_sigprocmask,
    prctl,
    gettid,
    tkill,
    exit_group,
];

const F_SETOWN_EX: u32 = 15;
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;
const X86_64: u32 = 0xc000_003e;

pub fn program() -> Vec<sock_filter> {
    let [allow, notify, trap] =
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_TRAP].map(give);
    let missing = give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    let mut code = vec![
        load(ARCHITECTURE),
        skip_if_equal(X86_64, 1, 0),
        give(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER),
    ];
    let mut rule = |number: u32, body: &[sock_filter]| {
        code.push(skip_if_equal(number, 0, body.len() as u8));
        code.extend(body);
    };
    rule(CALL_SYSCALL, &[notify]);
    for call in MARKABLE {
        rule(
            call.id() as u32,
            &[load(ARGUMENTS + 4), skip_if_equal(UNFILTERED, 0, 1), allow, load(NUMBER)],
        );
    }
    for (calls, action) in [(ALLOWED, allow), (TRAPPED, trap), (MISSING, missing)] {
        calls.iter().for_each(|call| rule(call.id() as u32, &[action]));
    }
    // A pair of another family, such as TIPC, could join a real network.
    let no_pairs = give(libc::SECCOMP_RET_ERRNO | libc::EOPNOTSUPP as u32);
    rule(
        socketpair.id() as u32,
        &[load(ARGUMENTS), skip_if_equal(libc::AF_UNIX as u32, 0, 1), allow, no_pairs],
    );
    rule(
        fcntl.id() as u32,
        &[
            load(ARGUMENTS + 8),
            skip_if_equal(libc::F_SETOWN as u32, 4, 0),
            skip_if_equal(F_SETOWN_EX, 3, 0),
            skip_if_equal(libc::F_SETFL as u32, 0, 3),
            load(ARGUMENTS + 16),
            skip_unless_set(libc::O_ASYNC as u32, 1),
            notify,
            allow,
        ],
    );
    // MR-5: only the forms that take pages away.
    rule(
        mmap.id() as u32,
        &[load(ARGUMENTS + 24), skip_unless_set(libc::MAP_FIXED as u32, 1), notify, allow],
    );
    rule(
        madvise.id() as u32,
        &[
            load(ARGUMENTS + 16),
            skip_if_equal(libc::MADV_DONTNEED as u32, 1, 0),
            skip_if_equal(libc::MADV_DONTNEED_LOCKED as u32, 0, 1),
            notify,
            allow,
        ],
    );
    for (call, argument) in TRAPPED_WITH_MASK {
        let [low, high] = [0, 4].map(|half| load(ARGUMENTS + 8 * argument + half));
        rule(
            call.id() as u32,
            &[low, skip_if_equal(0, 0, 3), high, skip_if_equal(0, 0, 1), notify, trap],
        );
    }
    code.push(notify);
    code
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn skip_if_equal(value: u32, then: u8, otherwise: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | BPF_JEQ | BPF_K) as u16, jt: then, jf: otherwise, k: value }
}

fn skip_unless_set(bits: u32, count: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | BPF_JSET | BPF_K) as u16, jt: 0, jf: count, k: bits }
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}
