//! Which handler serves which call. The seccomp filter sends here every call that it does not list.

use rustix::io::Errno;
use syscalls::Sysno;

use super::arguments::Handler;
use super::{
    Context, children, epoll, files, futex, identity, io, limits, numa, poll, process,
    remote_shell, scheduling, semaphores, shared_memory, signal, signal_descriptor, socket, splice,
    system, time, timer, unserved, users,
};
use crate::abi::op;
use crate::kernel::{CONTINUE, DONE, Outcome, Served, unsupported};
use crate::sys::{LOADING, STATIC_PROGRAM};

/// Makes a function that serves a call by these arms, and for tests one that tells which it serves.
macro_rules! table {
    (fn $name:ident($cx:ident) { $($calls:pat => $serve:expr,)+ }) => {
        fn $name($cx: &mut Context<'_, '_>, number: Sysno) -> Served {
            match number {
                $($calls => $serve,)+
                _ => unserved::refuse($cx, number),
            }
        }

        #[cfg(test)]
        pub(super) fn has_handler(number: Sysno) -> bool {
            matches!(number, $($calls)|+)
        }
    };
}

pub fn system_call(cx: &mut Context<'_, '_>, number: Sysno) -> Served {
    if cx.process().loading && !LOADING.contains(&number) {
        return unsupported(STATIC_PROGRAM);
    }
    dispatch(cx, number)
}

table! {
    fn dispatch(cx) {
        Sysno::read => io::read.serve(cx),
        Sysno::readv => io::readv.serve(cx),
        Sysno::write => io::write.serve(cx),
        Sysno::writev => io::writev.serve(cx),
        Sysno::close => io::close.serve(cx),
        Sysno::dup2 | Sysno::dup3 => io::dup2.serve(cx),
        Sysno::ioctl => io::ioctl.serve(cx),
        Sysno::fcntl => io::fcntl.serve(cx),

        Sysno::open => files::opening::open.serve(cx),
        Sysno::openat => files::opening::openat.serve(cx),
        Sysno::creat => files::opening::creat.serve(cx),

        Sysno::stat => files::status::stat.serve(cx),
        Sysno::lstat => files::status::lstat.serve(cx),
        Sysno::newfstatat => files::status::fstatat.serve(cx),
        Sysno::fstat => files::status::fstat.serve(cx),
        Sysno::statfs => files::status::statfs.serve(cx),
        Sysno::fstatfs => files::status::fstatfs.serve(cx),
        Sysno::access => files::status::access.serve(cx),
        Sysno::faccessat => files::status::faccessat.serve(cx),
        Sysno::readlink => files::status::readlink.serve(cx),
        Sysno::readlinkat => files::status::readlinkat.serve(cx),

        Sysno::pread64 => files::bytes::pread.serve(cx),
        Sysno::pwrite64 => files::bytes::pwrite.serve(cx),
        Sysno::preadv | Sysno::preadv2 => files::bytes::preadv.serve(cx),
        Sysno::pwritev | Sysno::pwritev2 => files::bytes::pwritev.serve(cx),
        Sysno::lseek => files::bytes::lseek.serve(cx),
        Sysno::truncate => files::bytes::truncate.serve(cx),
        Sysno::ftruncate => files::bytes::ftruncate.serve(cx),
        Sysno::fallocate => files::bytes::fallocate.serve(cx),
        Sysno::mmap => files::bytes::mmap.serve(cx),
        Sysno::mremap => files::bytes::mremap.serve(cx),

        Sysno::getdents64 => files::directories::getdents64.serve(cx),
        Sysno::chdir => files::directories::chdir.serve(cx),
        Sysno::fchdir => files::directories::fchdir.serve(cx),
        Sysno::getcwd => files::directories::getcwd.serve(cx),

        Sysno::umask => files::names::umask.serve(cx),
        Sysno::mkdir => files::names::mkdir.serve(cx),
        Sysno::mkdirat => files::names::mkdirat.serve(cx),
        Sysno::mknod => files::names::mknod.serve(cx),
        Sysno::mknodat => files::names::mknodat.serve(cx),
        Sysno::symlink => files::names::symlink.serve(cx),
        Sysno::symlinkat => files::names::symlinkat.serve(cx),
        Sysno::link => files::names::link.serve(cx),
        Sysno::linkat => files::names::linkat.serve(cx),
        Sysno::unlink => files::names::unlink.serve(cx),
        Sysno::unlinkat => files::names::unlinkat.serve(cx),
        Sysno::rmdir => files::names::rmdir.serve(cx),
        Sysno::rename => files::names::rename.serve(cx),
        Sysno::renameat => files::names::renameat.serve(cx),
        Sysno::renameat2 => files::names::renameat2.serve(cx),

        Sysno::chmod => files::attributes::chmod.serve(cx),
        Sysno::fchmod => files::attributes::fchmod.serve(cx),
        Sysno::fchmodat => files::attributes::fchmodat.serve(cx),
        Sysno::chown => files::attributes::chown.serve(cx),
        Sysno::lchown => files::attributes::lchown.serve(cx),
        Sysno::fchown => files::attributes::fchown.serve(cx),
        Sysno::fchownat => files::attributes::fchownat.serve(cx),
        Sysno::utime => files::attributes::utime.serve(cx),
        Sysno::utimes => files::attributes::utimes.serve(cx),
        Sysno::futimesat => files::attributes::futimesat.serve(cx),
        Sysno::utimensat => files::attributes::utimensat.serve(cx),
        Sysno::getxattr | Sysno::lgetxattr | Sysno::fgetxattr => files::attributes::getxattr.serve(cx),
        Sysno::listxattr | Sysno::llistxattr | Sysno::flistxattr => files::attributes::listxattr.serve(cx),
        Sysno::setxattr | Sysno::lsetxattr | Sysno::fsetxattr => files::attributes::setxattr.serve(cx),
        Sysno::removexattr | Sysno::lremovexattr | Sysno::fremovexattr => files::attributes::removexattr.serve(cx),
        // A turn has had too many of these, so this one has ended it.
        Sysno::munmap | Sysno::brk | Sysno::madvise => CONTINUE,

        Sysno::shmget => shared_memory::shmget.serve(cx),
        Sysno::shmctl => shared_memory::shmctl.serve(cx),
        Sysno::semget => semaphores::semget.serve(cx),
        Sysno::semop => semaphores::semop.serve(cx),
        Sysno::semtimedop => semaphores::semtimedop.serve(cx),
        Sysno::semctl => semaphores::semctl.serve(cx),
        Sysno::process_vm_readv => shared_memory::process_vm_readv.serve(cx),
        Sysno::process_vm_writev => shared_memory::process_vm_writev.serve(cx),
        Sysno::set_mempolicy => numa::set_mempolicy.serve(cx),
        Sysno::get_mempolicy => numa::get_mempolicy.serve(cx),
        Sysno::mbind => numa::mbind.serve(cx),
        Sysno::move_pages => numa::move_pages.serve(cx),
        Sysno::migrate_pages => numa::migrate_pages.serve(cx),

        Sysno::poll => poll::poll.serve(cx),
        Sysno::ppoll => poll::ppoll.serve(cx),
        Sysno::select => poll::select.serve(cx),
        Sysno::pselect6 => poll::pselect6.serve(cx),
        Sysno::epoll_wait | Sysno::epoll_pwait => epoll::epoll_wait.serve(cx),
        Sysno::epoll_pwait2 => epoll::epoll_pwait2.serve(cx),
        Sysno::epoll_ctl => epoll::epoll_ctl.serve(cx),

        Sysno::socket => socket::socket.serve(cx),
        Sysno::bind => socket::names::bind.serve(cx),
        Sysno::listen => socket::listen.serve(cx),
        Sysno::connect => socket::names::connect.serve(cx),
        Sysno::accept => socket::accept.serve(cx),
        Sysno::accept4 => socket::accept4.serve(cx),
        Sysno::shutdown => socket::shutdown.serve(cx),
        Sysno::getsockname => socket::names::getsockname.serve(cx),
        Sysno::getpeername => socket::names::getpeername.serve(cx),
        Sysno::getsockopt => socket::options::getsockopt.serve(cx),
        Sysno::setsockopt => socket::options::setsockopt.serve(cx),
        Sysno::sendto => socket::send::sendto.serve(cx),
        Sysno::sendmsg => socket::send::sendmsg.serve(cx),
        Sysno::recvfrom => socket::receive::recvfrom.serve(cx),
        Sysno::recvmsg => socket::receive::recvmsg.serve(cx),
        Sysno::sendmmsg => socket::batch::sendmmsg.serve(cx),
        Sysno::recvmmsg => socket::batch::recvmmsg.serve(cx),
        Sysno::sendfile => socket::batch::sendfile.serve(cx),
        Sysno::splice => splice::splice.serve(cx),
        Sysno::tee => splice::tee.serve(cx),
        Sysno::vmsplice => splice::vmsplice.serve(cx),

        Sysno::futex => futex::futex.serve(cx),
        Sysno::membarrier => Ok(Outcome::Continue),
        Sysno::sched_yield => scheduling::sched_yield.serve(cx),
        Sysno::nanosleep => time::nanosleep.serve(cx),
        Sysno::clock_nanosleep => time::clock_nanosleep.serve(cx),
        Sysno::clock_gettime => time::clock_gettime.serve(cx),
        Sysno::clock_getres => time::clock_getres.serve(cx),
        Sysno::adjtimex => time::adjtimex.serve(cx),
        Sysno::clock_adjtime => time::clock_adjtime.serve(cx),
        Sysno::gettimeofday => time::gettimeofday.serve(cx),
        Sysno::time => time::time.serve(cx),
        Sysno::times => time::times.serve(cx),
        Sysno::getrusage => time::getrusage.serve(cx),

        Sysno::alarm => timer::alarm.serve(cx),
        Sysno::setitimer => timer::setitimer.serve(cx),
        Sysno::getitimer => timer::getitimer.serve(cx),
        Sysno::timer_create => timer::timer_create.serve(cx),
        Sysno::timer_settime => timer::timer_settime.serve(cx),
        Sysno::timer_gettime => timer::timer_gettime.serve(cx),
        Sysno::timer_getoverrun => timer::timer_getoverrun.serve(cx),
        Sysno::timer_delete => timer::timer_delete.serve(cx),
        Sysno::timerfd_create => timer::timerfd_create.serve(cx),
        Sysno::timerfd_settime => timer::timerfd_settime.serve(cx),
        Sysno::timerfd_gettime => timer::timerfd_gettime.serve(cx),

        Sysno::kill => signal::kill.serve(cx),
        Sysno::tkill => signal::tkill.serve(cx),
        Sysno::tgkill => signal::tgkill.serve(cx),
        Sysno::rt_sigqueueinfo => signal::rt_sigqueueinfo.serve(cx),
        Sysno::rt_tgsigqueueinfo => signal::rt_tgsigqueueinfo.serve(cx),
        Sysno::pause => signal::pause.serve(cx),

        Sysno::exit => process::exit.serve(cx),
        Sysno::exit_group => process::exit_group.serve(cx),
        Sysno::wait4 => children::wait4.serve(cx),
        Sysno::waitid => children::waitid.serve(cx),
        Sysno::set_tid_address => process::set_tid_address.serve(cx),
        Sysno::getpid => identity::getpid.serve(cx),
        Sysno::gettid => identity::gettid.serve(cx),
        Sysno::getppid => identity::getppid.serve(cx),
        Sysno::getpgrp => identity::getpgrp.serve(cx),
        Sysno::getpgid | Sysno::getsid => identity::getpgid.serve(cx),
        Sysno::setpgid => identity::setpgid.serve(cx),
        Sysno::setsid => identity::setsid.serve(cx),
        Sysno::arch_prctl => unsupported("arch_prctl(ARCH_SET_GS)"),
        Sysno::prctl => identity::prctl.serve(cx),
        Sysno::getrlimit => limits::getrlimit.serve(cx),
        Sysno::setrlimit => limits::setrlimit.serve(cx),
        Sysno::prlimit64 => limits::prlimit64.serve(cx),
        Sysno::getuid | Sysno::geteuid => users::getuid.serve(cx),
        Sysno::getgid | Sysno::getegid => users::getgid.serve(cx),
        Sysno::getresuid => users::getresuid.serve(cx),
        Sysno::getresgid => users::getresgid.serve(cx),
        Sysno::getgroups => users::getgroups.serve(cx),
        Sysno::setuid => users::set_users::<1>.serve(cx),
        Sysno::setreuid => users::set_users::<2>.serve(cx),
        Sysno::setresuid => users::set_users::<3>.serve(cx),
        Sysno::setgid => users::set_groups::<1>.serve(cx),
        Sysno::setregid => users::set_groups::<2>.serve(cx),
        Sysno::setresgid => users::set_groups::<3>.serve(cx),
        Sysno::setfsuid => users::setfsuid.serve(cx),
        Sysno::setfsgid => users::setfsgid.serve(cx),
        Sysno::setgroups => users::setgroups.serve(cx),

        Sysno::sched_getaffinity => scheduling::sched_getaffinity.serve(cx),
        Sysno::sched_setaffinity => scheduling::sched_setaffinity.serve(cx),
        Sysno::getcpu => scheduling::getcpu.serve(cx),
        Sysno::sched_getparam => scheduling::sched_getparam.serve(cx),
        Sysno::sched_setparam => scheduling::sched_setparam.serve(cx),
        Sysno::sched_getscheduler => scheduling::sched_getscheduler.serve(cx),
        Sysno::sched_setscheduler => scheduling::sched_setscheduler.serve(cx),
        Sysno::sched_getattr => scheduling::sched_getattr.serve(cx),
        Sysno::sched_setattr => scheduling::sched_setattr.serve(cx),
        Sysno::sched_rr_get_interval => scheduling::sched_rr_get_interval.serve(cx),
        Sysno::getpriority => scheduling::getpriority.serve(cx),
        Sysno::setpriority => scheduling::setpriority.serve(cx),
        Sysno::ioprio_get => scheduling::ioprio_get.serve(cx),
        Sysno::ioprio_set => scheduling::ioprio_set.serve(cx),

        Sysno::uname => system::uname.serve(cx),
        Sysno::sysinfo => system::sysinfo.serve(cx),
        Sysno::getrandom => system::getrandom.serve(cx),
    }
}

/// `operation` is one of [`op`].
pub fn runtime_call(cx: &mut Context<'_, '_>, operation: u32) -> Served {
    match operation {
        op::IDLE => Ok(Outcome::Idle(0)),
        op::PREEMPTED | op::EXEC_FAILED | op::TOUCHED => DONE,
        op::TAKE_HUGE_PAGES => super::huge_pages::take.serve(cx),
        op::ATTACH => process::attach.serve(cx),
        op::SPAWNED => process::spawned.serve(cx),
        op::EXECUTING => process::executing.serve(cx),
        op::FAULTED => process::faulted.serve(cx),
        op::UNSUPPORTED => process::name_unsupported.serve(cx),
        op::AWAIT_SIGNAL => signal::await_signal.serve(cx),
        op::DISOWN_CHILDREN => signal::disown_children.serve(cx),
        op::OPEN_SIGNALS => signal_descriptor::open.serve(cx),
        op::HOLD_SIGNAL => signal_descriptor::hold.serve(cx),
        op::RELEASE_SIGNALS => signal_descriptor::release.serve(cx),
        op::FIND_PROGRAM => files::exec::find_program.serve(cx),
        op::LOG_IN => remote_shell::log_in.serve(cx),
        op::AWAIT_LOCK => files::sharing::await_lock.serve(cx),
        op::LOCKED => files::sharing::locked.serve(cx),
        op::OPEN_SEGMENT => shared_memory::open_segment.serve(cx),
        op::MEASURE_SEGMENT => shared_memory::measure_segment.serve(cx),
        _ => Err(Errno::NOSYS.into()),
    }
}
