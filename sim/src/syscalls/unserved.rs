//! The system calls that have no handler, and that the filter leaves to the supervisor.

use rustix::io::Errno;
use syscalls::Sysno::{self, *};

use super::Context;
use crate::kernel::{Served, unsupported};

/// They need a privilege that a host's user lacks, as does root in a container.
#[rustfmt::skip]
const FORBIDDEN: &[Sysno] = &[
    iopl, ioperm, reboot, kexec_load, kexec_file_load, acct, swapon, swapoff, vhangup, syslog,
    init_module, finit_module, delete_module, sethostname, setdomainname, settimeofday,
    clock_settime, mount, umount2, pivot_root, open_tree, open_tree_attr, move_mount, fsopen,
    fsconfig, fsmount, fspick, mount_setattr, quotactl, quotactl_fd, unshare, setns, bpf, capset,
    open_by_handle_at, fanotify_init, fanotify_mark, add_key, request_key, keyctl, kcmp,
];

/// A kernel may be too old or too new for these, or be built without them.
#[rustfmt::skip]
const ABSENT: &[Sysno] = &[
    uselib, ustat, sysfs, _sysctl, create_module, get_kernel_syms, query_module, nfsservctl,
    getpmsg, putpmsg, afs_syscall, tuxcall, security, vserver, lookup_dcookie, epoll_ctl_old,
    epoll_wait_old, modify_ldt, set_thread_area, get_thread_area, get_robust_list, uretprobe, uprobe,
    name_to_handle_at, io_uring_enter, io_uring_register, pidfd_send_signal, pidfd_getfd,
    process_madvise, process_mrelease, landlock_create_ruleset, landlock_add_rule,
    landlock_restrict_self, memfd_secret, futex_waitv, futex_wake, futex_wait, futex_requeue,
    set_mempolicy_home_node, cachestat, map_shadow_stack, statmount, listmount, lsm_get_self_attr,
    lsm_set_self_attr, lsm_list_modules, mseal, setxattrat, getxattrat, listxattrat, removexattrat,
    file_getattr, file_setattr, pidfd_open, copy_file_range, io_uring_setup, userfaultfd,
    perf_event_open, openat2,
];

/// Programs count on any other, so an error would fail a run that is correct.
pub fn refuse(cx: &mut Context<'_, '_>, number: Sysno) -> Served {
    let feature = format!("the system call {number}");
    let Some(errno) = error_of(number) else { return unsupported(feature) };
    cx.kernel.note_lack(cx.call.host, &feature);
    Err(errno.into())
}

fn error_of(number: Sysno) -> Option<Errno> {
    let lists = [(FORBIDDEN, Errno::PERM), (ABSENT, Errno::NOSYS)];
    lists.into_iter().find(|(calls, _)| calls.contains(&number)).map(|(_, errno)| errno)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::is_filtered;
    use crate::syscalls::table::has_handler;

    #[test]
    fn every_call_is_served_or_left_to_the_kernel_or_fails_or_is_documented() {
        let manual = include_str!("../../../docs/compatibility.md");
        let (_, unsupported) = manual.split_once("| Area | Not supported |").unwrap();
        let (unsupported, _) = unsupported.split_once("\n\n").unwrap();
        let is_amiss = |&call: &Sysno| {
            let works = has_handler(call) || is_filtered(call);
            let ways =
                [works, error_of(call).is_some(), unsupported.contains(&format!("`{call}`"))];
            ways.into_iter().filter(|&way| way).count() != 1
        };
        assert_eq!(Vec::from_iter(Sysno::iter().filter(is_amiss)), []);
    }
}
