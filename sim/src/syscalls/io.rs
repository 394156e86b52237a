//! Reading, writing and closing descriptors of every kind.

use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::fs::{FileType, OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, socket_timeout};

use super::files::bytes::AT_OFFSET;
use super::socket::{self, OpenSocket};
use super::vectors::Buffers;
use super::{Context, files, returned, signal_descriptor, system, time, timer};
use crate::abi::{ARENA_FD, LIBRARY_FD};
use crate::kernel::{
    CONTINUE, DONE, Kind, OpenFile, Outcome, Served, Target, Wait, failed, unsupported,
};
use crate::sys::{Stream, real_readiness};

/// What a writable pipe takes without blocking.
pub const PIPE_BUF: u64 = 4096;

/// Blocks, or fails with EAGAIN if the descriptor is non-blocking.
pub fn would_block(file: &OpenFile, wait: Wait) -> Served {
    if file.is_nonblocking() { Ok(Outcome::Idle(failed(Errno::AGAIN))) } else { wait.forever() }
}

/// Runs a call that may close a descriptor or make one ready.
pub fn let_kernel_change(cx: &mut Context<'_, '_>) -> Served {
    cx.kernel.unsettle(cx.call.host);
    CONTINUE
}

fn never_blocks(kind: FileType) -> bool {
    matches!(kind, FileType::RegularFile | FileType::Directory | FileType::BlockDevice)
}

pub fn read(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    read_into(cx, fd, Buffers::one(address, length))
}

pub fn readv(cx: &mut Context<'_, '_>, fd: i32, list: u64, count: u64) -> Served {
    read_into(cx, fd, Buffers::list(cx.memory(), list, count)?)
}

fn read_into(cx: &mut Context<'_, '_>, fd: i32, buffers: Buffers) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Output(_) => Err(Errno::BADF.into()),
        Target::Simulated(_, Kind::Socket(number)) => socket::receive::read(
            cx,
            OpenSocket { file: &file, id: cx.socket_id(number), flags: 0 },
            &buffers,
        ),
        Target::Simulated(_, Kind::Timer(id)) => timer::read(cx, &file, id, &buffers),
        Target::Simulated(id, Kind::Signals) => signal_descriptor::read(cx, &file, id, &buffers),
        Target::Simulated(_, Kind::Random) => system::random(cx, &buffers),
        Target::Simulated(id, Kind::Rdma) => {
            cx.nics.read(cx.kernel, cx.call, &file, id, buffers.first())
        }
        Target::Simulated(_, Kind::Cm(_)) => Err(Errno::INVAL.into()),
        Target::Real(kind) if never_blocks(kind) => {
            files::bytes::read(cx, fd, AT_OFFSET, buffers.length())
        }
        Target::Real(_) if buffers.length() == 0 => CONTINUE,
        // An event counter refuses it at once.
        Target::Real(FileType::Unknown) if buffers.length() < 8 => CONTINUE,
        Target::Real(_) => read_real(cx, &file, &buffers, 0),
    }
}

/// Lets the kernel read a pipe, socket pair or eventfd once that cannot block, unless another thread
/// has closed the descriptor by then.
pub fn read_real(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    buffers: &Buffers,
    flags: i32,
) -> Served {
    let write_only = || fcntl_getfl(&file.fd).is_ok_and(|flags| flags.contains(OFlags::WRONLY));
    let ready = real_readiness(file.fd.as_fd(), PollFlags::IN | PollFlags::RDHUP);
    let wants_more = flags & libc::MSG_WAITALL != 0
        && ready == PollFlags::IN
        && is_byte_stream(file)
        && rustix::io::ioctl_fionread(&file.fd)? < buffers.length();
    if !ready.is_empty() && cx.kernel.thread(cx.call.thread).held_file.is_some() {
        let mut bytes = vec![0; buffers.length().min(PIPE_BUF) as usize];
        let length = rustix::io::read(&file.fd, &mut bytes[..])?;
        buffers.write(cx.memory(), 0, &bytes[..length])?;
        returned(length)
    } else if !ready.is_empty() && !wants_more || write_only() {
        let_kernel_change(cx)
    } else if may_wait(file, flags) {
        wait_for_real(cx, file, Timeout::Recv)
    } else {
        Ok(Outcome::Idle(failed(Errno::AGAIN)))
    }
}

/// Waits for as long as the timeout of a socket pair allows, or else for ever.
fn wait_for_real(cx: &Context<'_, '_>, file: &OpenFile, way: Timeout) -> Served {
    let verb = if way == Timeout::Recv { "read" } else { "write to" };
    let deadline = time::deadline(cx, socket_timeout(&file.fd, way).ok().flatten());
    let so_far = if cx.call.moved > 0 { cx.call.moved as i64 } else { failed(Errno::AGAIN) };
    Wait::for_change(format!("to {verb} descriptor {}", file.number)).until(
        deadline,
        cx.kernel.now(),
        so_far,
    )
}

pub fn write(cx: &mut Context<'_, '_>, fd: i32, address: u64, length: u64) -> Served {
    write_from(cx, fd, Buffers::one(address, length))
}

pub fn writev(cx: &mut Context<'_, '_>, fd: i32, list: u64, count: u64) -> Served {
    write_from(cx, fd, Buffers::list(cx.memory(), list, count)?)
}

fn write_from(cx: &mut Context<'_, '_>, fd: i32, buffers: Buffers) -> Served {
    let file = cx.file(fd)?;
    match file.target {
        Target::Output(stream) => print(cx, stream, &buffers),
        Target::Simulated(_, Kind::Socket(number)) => socket::send::write(
            cx,
            OpenSocket { file: &file, id: cx.socket_id(number), flags: 0 },
            &buffers,
        ),
        Target::Simulated(_, Kind::Timer(_) | Kind::Signals) => Err(Errno::INVAL.into()),
        Target::Simulated(_, Kind::Random) => returned(buffers.length()),
        Target::Simulated(id, Kind::Rdma) => cx.nics.write(id),
        Target::Simulated(id, Kind::Cm(_)) => {
            cx.nics.write_cm(cx.kernel, cx.faults, cx.call, &file, id, buffers.first())
        }
        Target::Real(kind) if never_blocks(kind) => {
            files::bytes::write(cx, fd, AT_OFFSET, &buffers)
        }
        Target::Real(FileType::CharacterDevice) => CONTINUE,
        Target::Real(_) => write_real(cx, &file, &buffers, 0),
    }
}

fn print(cx: &mut Context<'_, '_>, stream: Stream, buffers: &Buffers) -> Served {
    const PIECE: u64 = 1 << 20;
    for offset in (0..buffers.length()).step_by(PIECE as usize) {
        let bytes = buffers.read(cx.memory(), offset, PIECE)?;
        cx.kernel.print(cx.call.host, stream, bytes);
    }
    returned(buffers.length())
}

fn may_wait(file: &OpenFile, flags: i32) -> bool {
    !file.is_nonblocking() && flags & libc::MSG_DONTWAIT == 0
}

/// A long write could block after the test for room, so the supervisor makes it piece by piece.
pub fn is_written_in_pieces(file: &OpenFile, buffers: &Buffers, flags: i32) -> bool {
    buffers.length() > PIPE_BUF && may_wait(file, flags) && is_byte_stream(file)
}

pub fn write_real(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    buffers: &Buffers,
    flags: i32,
) -> Served {
    let is_closed = cx.kernel.thread(cx.call.thread).held_file.is_some();
    let in_pieces = is_closed || is_written_in_pieces(file, buffers, flags);
    while cx.call.moved < buffers.length() || !in_pieces {
        let ready = real_readiness(file.fd.as_fd(), PollFlags::OUT);
        if ready.is_empty() && may_wait(file, flags) {
            return wait_for_real(cx, file, Timeout::Send);
        }
        if !in_pieces || ready != PollFlags::OUT && cx.call.moved == 0 {
            return let_kernel_change(cx);
        }
        if ready != PollFlags::OUT {
            break;
        }
        cx.call.moved +=
            rustix::io::write(&file.fd, &buffers.read(cx.memory(), cx.call.moved, PIPE_BUF)?)?
                as u64;
        cx.kernel.wake_waiters(cx.call.host);
        cx.files.wake_sharers(cx.kernel, cx.call.host);
    }
    returned(cx.call.moved)
}

fn is_byte_stream(file: &OpenFile) -> bool {
    use rustix::net::{SocketType, sockopt::socket_type};
    matches!(file.target, Target::Real(FileType::Fifo))
        || socket_type(&file.fd) == Ok(SocketType::STREAM)
}

/// What a write to a closed connection does.
pub fn broken_pipe(cx: &mut Context<'_, '_>, flags: i32) -> Served {
    if flags & libc::MSG_NOSIGNAL == 0 {
        let signal = cx.kernel.signal_from(cx.call.process, libc::SIGPIPE, libc::SI_USER);
        cx.kernel.send_signal(signal, cx.call.process, Some(cx.call.thread));
    }
    Err(Errno::PIPE.into())
}

/// Also `dup3`. It closes `new`.
pub fn dup2(cx: &mut Context<'_, '_>, _old: i32, new: i32) -> Served {
    close(cx, new)
}

pub fn close(cx: &mut Context<'_, '_>, fd: i32) -> Served {
    if [LIBRARY_FD, ARENA_FD].contains(&fd) {
        Err(Errno::BADF.into())
    } else {
        cx.kernel.keep_for_blocked_calls(cx.call, fd);
        cx.kernel.process(cx.call.process).real()?.forget_file();
        let_kernel_change(cx)
    }
}

/// The filter lets only the commands about signals come here.
pub fn fcntl(_: &mut Context<'_, '_>, _fd: i32, command: i32) -> Served {
    // An owner alone raises no signal. The kernel would take its id for that of a real process.
    if command == libc::F_SETFL { unsupported("signal-driven I/O (O_ASYNC)") } else { DONE }
}

pub fn ioctl(cx: &mut Context<'_, '_>, fd: i32, request: u32, argument: u64) -> Served {
    let request = u64::from(request);
    match cx.file(fd)?.target {
        _ if request == libc::FIOASYNC => unsupported("signal-driven I/O (FIOASYNC)"),
        _ if request == libc::TIOCSCTTY => unsupported("a controlling terminal (TIOCSCTTY)"),
        _ if [libc::FIONBIO, libc::FIOCLEX, libc::FIONCLEX].contains(&request) => CONTINUE,
        Target::Simulated(_, Kind::Socket(_)) | Target::Real(FileType::Socket)
            if socket::interface::is_about_interfaces(request) =>
        {
            socket::interface::ioctl(cx, request, argument)
        }
        Target::Simulated(_, Kind::Socket(number)) => {
            socket::options::ioctl(cx, cx.socket_id(number), request, argument)
        }
        // Others could change a real file through a descriptor that may only read it.
        Target::Real(FileType::RegularFile) if request != libc::FIONREAD => {
            Err(Errno::NOTTY.into())
        }
        Target::Real(_) => CONTINUE,
        _ => Err(Errno::NOTTY.into()),
    }
}
