//! The seccomp filter: which system calls the kernel runs, and which come to the supervisor.
//!
//! Whatever is not listed comes to the supervisor, which serves it or names it as unsupported.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use syscalls::Sysno;
use syscalls::Sysno::*;

use super::listener::X86_64;
use crate::abi::{ARCH_SET_GS, CALL_SYSCALL, UNFILTERED};

/// These neither wait for another guest nor give a result that is left to chance.
#[rustfmt::skip]
const ALLOWED: &[Sysno] = &[
    msync, mincore, pkey_alloc, pkey_free,
    rt_sigreturn, sigaltstack, personality, restart_syscall,
    dup, pipe, pipe2, eventfd, eventfd2, epoll_create, epoll_create1,
    fsync, fdatasync, sync, syncfs, sync_file_range, fadvise64, readahead,
    capget, sched_get_priority_min, sched_get_priority_max,
];

/// The supervisor takes steps for threads, so it must hear when code may no longer run.
pub const PROTECTING: [Sysno; 2] = [mprotect, pkey_mprotect];

/// Nothing simulated is ever swapped out, so they succeed whatever the real machine's limit is.
const NEEDLESS: &[Sysno] = &[mlock, mlock2, munlock, mlockall, munlockall];

/// Missing, as on an older kernel. libc then uses a call that the supervisor serves.
const MISSING: &[Sysno] = &[clone3, rseq, set_robust_list, faccessat2, fchmodat2, statx];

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
    rt_sigpending,
    rt_sigtimedwait,
    signalfd,
    signalfd4,
    shmat,
    shmdt,
    flock,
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
    fcntl,
    flock,
    rt_sigaction,
    rt_sigprocmask,
    prctl,
    arch_prctl,
    gettid,
    tkill,
    exit_group,
];

/// Their first argument is an address, so the mark is in their fifth, which is unused.
const MARKABLE_LATER: [Sysno; 3] = [rt_sigpending, rt_sigtimedwait, mprotect];

const LOCK_COMMANDS: [i32; 6] = [
    libc::F_GETLK,
    libc::F_SETLK,
    libc::F_SETLKW,
    libc::F_OFD_GETLK,
    libc::F_OFD_SETLK,
    libc::F_OFD_SETLKW,
];
const F_SETOWN_EX: i32 = 15;

/// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

pub fn program() -> Vec<sock_filter> {
    let [allow, notify, trap] =
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_TRAP].map(give);
    let fail = |errno: i32| give(libc::SECCOMP_RET_ERRNO | errno as u32);
    let argument = |index: u32| load(ARGUMENTS + 8 * index);
    let upper_half = |index: u32| load(ARGUMENTS + 8 * index + 4);
    let if_set =
        |index, bits: i32| [argument(index), skip_unless_set(bits as u32, 1), notify, allow];

    let mut code = vec![load(ARCHITECTURE), skip_if_equal(X86_64, 1, 0), notify, load(NUMBER)];
    code.extend(if_among(&[CALL_SYSCALL as i32], notify));
    let mut rule = |call: Sysno, body: &[&[sock_filter]]| {
        let body = body.concat();
        code.push(skip_if_equal(call.id() as u32, 0, body.len() as u8));
        code.extend(body);
    };
    let marks = MARKABLE.iter().map(|&call| (call, 0)).chain(MARKABLE_LATER.map(|call| (call, 4)));
    for (call, index) in marks {
        rule(
            call,
            &[&[upper_half(index)], &if_among(&[UNFILTERED as i32], allow), &[load(NUMBER)]],
        );
    }
    let lists =
        [(ALLOWED, allow), (TRAPPED, trap), (NEEDLESS, fail(0)), (MISSING, fail(libc::ENOSYS))];
    for (calls, action) in lists {
        calls.iter().for_each(|&call| rule(call, &[&[action]]));
    }
    // A pair of another family, such as TIPC, could join a real network.
    let if_local = if_among(&[libc::AF_UNIX], allow);
    rule(socketpair, &[&[argument(0)], &if_local, &[fail(libc::EOPNOTSUPP)]]);
    rule(
        fcntl,
        &[
            &[argument(1)],
            &if_among(&LOCK_COMMANDS, trap),
            &if_among(&[libc::F_SETOWN, F_SETOWN_EX], notify),
            &[skip_if_equal(libc::F_SETFL as u32, 1, 0), allow],
            &if_set(2, libc::O_ASYNC),
        ],
    );
    rule(arch_prctl, &[&[argument(0)], &if_among(&[ARCH_SET_GS as i32], notify), &[allow]]);
    let trap_if_set = |index, bits: u32| [argument(index), skip_unless_set(bits, 1), trap];
    rule(memfd_create, &[&trap_if_set(1, libc::MFD_HUGETLB), &[allow]]);
    // A file's copy may be incomplete.
    let if_past_data = if_among(&[libc::SEEK_END, libc::SEEK_DATA, libc::SEEK_HOLE], notify);
    rule(lseek, &[&[argument(2)], &if_past_data, &[allow]]);
    // MR-5: of anonymous memory, only the forms that take pages away.
    let (anonymous, fixed) = (libc::MAP_ANONYMOUS as u32, libc::MAP_FIXED as u32);
    let if_remapping = [skip_unless_set(anonymous, 1), skip_unless_set(fixed, 1), notify];
    // The real machine may have less memory than a simulated one, so a GiB or more is not reserved there.
    let unless_reserved = [
        skip_unless_set(libc::MAP_NORESERVE as u32, 1),
        allow,
        argument(2),
        skip_if_set(libc::PROT_WRITE as u32, 1),
        allow,
    ];
    let if_large = [upper_half(1), skip_if_equal(0, 1, 0), trap];
    rule(
        mmap,
        &[
            &trap_if_set(3, libc::MAP_HUGETLB as u32),
            &if_remapping,
            &unless_reserved,
            &if_large,
            &trap_if_set(1, !0 << 30),
            &[allow],
        ],
    );
    let if_dropping =
        if_among(&[libc::MADV_DONTNEED, libc::MADV_DONTNEED_LOCKED, libc::MADV_REMOVE], notify);
    rule(madvise, &[&[argument(2)], &if_dropping, &[allow]]);
    for call in PROTECTING {
        rule(call, &[&[argument(2), skip_if_set(libc::PROT_EXEC as u32, 1), notify, allow]]);
    }
    for (call, mask) in TRAPPED_WITH_MASK {
        let unless_zero = [skip_if_equal(0, 1, 0), trap];
        rule(
            call,
            &[&[argument(mask)], &unless_zero, &[upper_half(mask)], &unless_zero, &[notify]],
        );
    }
    code.push(notify);
    code
}

/// Ends with `action` if the word that was loaded last is one of `values`.
fn if_among(values: &[i32], action: sock_filter) -> Vec<sock_filter> {
    values.iter().flat_map(|&value| [skip_if_equal(value as u32, 0, 1), action]).collect()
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

fn skip_if_set(bits: u32, count: u8) -> sock_filter {
    sock_filter { jt: count, jf: 0, ..skip_unless_set(bits, 0) }
}

fn give(action: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }
}

/// Whether the filter settles some use of the call without the supervisor.
#[cfg(test)]
pub fn is_filtered(call: Sysno) -> bool {
    let is_listed =
        [ALLOWED, TRAPPED, NEEDLESS, MISSING, &PROTECTING].iter().any(|list| list.contains(&call));
    is_listed || [socketpair, memfd_create].contains(&call)
}
