//! The system calls that the supervisor serves, and the guest runtime's own.

mod children;
mod files;
mod futex;
mod identity;
mod io;
mod poll;
mod process;
mod shared_memory;
mod signal;
mod signal_descriptor;
mod socket;
mod system;
mod time;
mod timer;
mod vectors;

use rustix::io::Errno;
use syscalls::Sysno;

use files::{Naming, Path};
pub use files::{OpenedFiles, Sharing};
pub use futex::Futexes;
pub use shared_memory::Segments;
pub use signal::signal_name;
pub use signal_descriptor::SignalReaders;
pub use timer::{TimerId, Timers};
pub use vectors::Buffers;

use super::buffers;
use super::protocol::{FIRST_VERBS_CALL, op};
use super::rdma::Rdma;
use super::spin;
use super::sys::NARROW_CALL;
use crate::supervisor::launch::fork_server::{LOADING, STATIC_PROGRAM};
use crate::supervisor::os::call::{Call, DONE, Outcome, Request, Served, unsupported};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::remapping::REMAPPING;
use crate::supervisor::verdict::panics;

pub fn serve(m: &mut Machine<'_>, rdma: &mut Rdma, call: &mut Call) -> Served {
    match call.request {
        Request::System(number)
            if m.processes[call.process].loading && !LOADING.contains(&number) =>
        {
            unsupported(STATIC_PROGRAM)
        }
        Request::System(number) => system_call(m, rdma, call, number),
        Request::Library(op @ FIRST_VERBS_CALL..) => rdma.serve(m, call, op),
        Request::Library(op) => runtime_call(m, call, op),
        Request::Unknown(NARROW_CALL..) => unsupported("a 32-bit system call"),
        Request::Unknown(number) => unsupported(format!("system call number {number}")),
    }
}

fn runtime_call(m: &mut Machine<'_>, call: &mut Call, op: u32) -> Served {
    match op {
        op::IDLE => Ok(Outcome::Idle(0)),
        op::PREEMPTED | op::EXEC_FAILED => DONE,
        op::STEPPED => spin::serve(m, call),
        op::ATTACH => process::attach(m, call),
        op::SPAWNED => process::spawned(m, call),
        op::EXECUTING => process::executing(m, call),
        op::TOUCHED => buffers::touched(m, call),
        op::FAULTED => process::faulted(m, call),
        op::AWAIT_LOCK => files::await_lock(m, call),
        op::LOCKED => files::locked(m, call),
        op::OPEN_SEGMENT => shared_memory::open(m, call),
        op::MEASURE_SEGMENT => shared_memory::measure(m, call),
        op::HOST_BEGINS => panics::host_begins(m, call),
        op::PANICKED => panics::panicked(m, call),
        op::UNSUPPORTED => {
            let what: Vec<u8> =
                call.memory.read_array(call.args[0], call.args[1].min(200) as usize)?;
            unsupported(what.escape_ascii().to_string())
        }
        _ => Err(Errno::NOSYS.into()),
    }
}

fn system_call(m: &mut Machine<'_>, rdma: &mut Rdma, call: &mut Call, number: Sysno) -> Served {
    use Sysno::*;

    use self::{futex, poll, socket, time};
    let [a, b, c, d, e, _] = call.args;
    let int = call.int(0);
    match number {
        read => io::read(m, rdma, call, Buffers::one(b, c)),
        readv => io::read(m, rdma, call, Buffers::list(call.memory, b, c)?),
        write => io::write(m, rdma, call, Buffers::one(b, c)),
        writev => io::write(m, rdma, call, Buffers::list(call.memory, b, c)?),
        close => io::close(m, call, int),
        dup2 | dup3 => io::close(m, call, call.int(1)),
        ioctl => io::ioctl(m, call),
        fcntl => io::ask_for_signals(call),

        open => files::open(m, call, Path::plain(a), b as i32),
        openat => files::open(m, call, Path(int, b), c as i32),
        creat => files::open(m, call, Path::plain(a), libc::O_CREAT | libc::O_WRONLY),
        stat => files::status(m, call, Path::plain(a), b, 0),
        lstat => files::status(m, call, Path::plain(a), b, libc::AT_SYMLINK_NOFOLLOW),
        newfstatat => files::status(m, call, Path(int, b), c, d as i32),
        fstat => files::status_of_descriptor(m, call, int, b),
        statfs => files::file_system(m, call),
        access => files::access(m, call, Path::plain(a), b),
        faccessat => files::access(m, call, Path(int, b), c),
        readlink => files::read_link(m, call, Path::plain(a), [b, c]),
        readlinkat => files::read_link(m, call, Path(int, b), [c, d]),
        getxattr | lgetxattr | listxattr | llistxattr => files::attribute(m, call),
        getdents64 => files::list(m, call),
        unlink | rmdir => files::unlink(m, call, Path::plain(a)),
        unlinkat => files::unlink(m, call, Path(int, b)),
        mkdir => files::make_directory(m, call, Path::plain(a)),
        mkdirat => files::make_directory(m, call, Path(int, b)),
        link => files::rename(m, call, [a, b].map(Path::plain), Naming::Link),
        rename => files::rename(m, call, [a, b].map(Path::plain), Naming::Move),
        linkat | renameat | renameat2 => {
            let naming = match number {
                linkat => Naming::Link,
                renameat2 if e != 0 => Naming::MoveUnlessTaken,
                _ => Naming::Move,
            };
            files::rename(m, call, [Path(int, b), Path(c as i32, d)], naming)
        }
        chdir => files::enter(m, call, Some(Path::plain(a))),
        fchdir => files::enter(m, call, None),

        shmget => shared_memory::get(m, call),
        shmctl => shared_memory::control(m, call),
        process_vm_readv => shared_memory::copy_with_process(m, call, false),
        process_vm_writev => shared_memory::copy_with_process(m, call, true),

        poll => poll::poll(m, call, time::millis(c)),
        ppoll => poll::poll(m, call, time::optional_timespec(call, c)?),
        select => poll::select(m, call, time::optional_timeval(call, e)?),
        pselect6 => poll::select(m, call, time::optional_timespec(call, e)?),
        epoll_wait | epoll_pwait => poll::epoll_wait(m, call, time::millis(d)),
        epoll_pwait2 => poll::epoll_wait(m, call, time::optional_timespec(call, d)?),
        epoll_ctl => io::let_kernel_change(m, call),

        socket => socket::open(m, call),
        bind | listen | connect | accept | accept4 | shutdown | getsockname | getpeername
        | getsockopt | setsockopt => socket::control(m, call, number),
        sendto | sendmsg => socket::send(m, call, number),
        recvfrom | recvmsg => socket::receive(m, call, number),
        sendmmsg | recvmmsg => socket::batch::datagrams(m, call, number),
        sendfile => socket::batch::send_file(m, call),

        futex => futex::futex(m, call),
        sched_yield => Ok(Outcome::Idle(0)),
        nanosleep => time::sleep(m, call, libc::CLOCK_MONOTONIC, 0, [a, b]),
        clock_nanosleep => time::sleep(m, call, int, b as i32, [c, d]),
        clock_gettime => time::clock_gettime(m, call),
        gettimeofday => time::gettimeofday(m, call),
        time => time::time(m, call),
        times => time::times(m, call),
        getrusage => time::usage(m, call),

        alarm => timer::alarm(m, call),
        setitimer | getitimer => timer::interval_timer(m, call, number),
        timer_create => timer::create(m, call),
        timerfd_create => timer::create_descriptor(m, call),
        timer_settime | timer_gettime | timer_getoverrun | timer_delete | timerfd_settime
        | timerfd_gettime => timer::control(m, call, number),

        kill => signal::kill(m, call),
        tkill => signal::kill_thread(m, call, int, b as i32),
        tgkill => signal::kill_thread(m, call, b as i32, c as i32),
        rt_sigqueueinfo => signal::queue(m, call),
        signalfd => signal_descriptor::open(m, call, 0),
        signalfd4 => signal_descriptor::open(m, call, d as i32),
        pause => signal::pause(),
        rt_sigtimedwait => signal::timed_wait(m, call),

        exit => process::exit_thread(m, call),
        exit_group => process::exit(m, call),
        wait4 => children::wait4(m, call),
        waitid => children::waitid(m, call),
        set_tid_address => process::set_tid_address(m, call),

        getpid | gettid | getppid | getpgrp | getpgid | getsid | setpgid | setsid => {
            identity::ids(m, call, number)
        }
        prctl => identity::prctl(m, call),
        prlimit64 => identity::limits(call),
        sched_getaffinity | sched_setaffinity | getcpu | sched_getparam | sched_setparam
        | sched_getscheduler | sched_setscheduler | getpriority | setpriority => {
            system::scheduling(call, number)
        }
        // Nothing simulated is ever swapped out, and the kernel would fill the whole arena.
        mlockall => DONE,
        _ if REMAPPING.contains(&number) => Ok(Outcome::Continue),
        uname => system::uname(m, call),
        sysinfo => system::sysinfo(m, call),
        getrandom => system::random(m, call, &Buffers::one(a, b)),

        _ => unsupported(format!("the system call {number}")),
    }
}

fn returned(value: impl TryInto<i64>) -> Served {
    Ok(Outcome::Return(value.try_into().or(Err(Errno::OVERFLOW))?))
}
