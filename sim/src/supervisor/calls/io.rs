//! Reading, writing and closing descriptors of every kind.

use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::fs::{FileType, OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, socket_timeout};

use super::poll::readiness;
use super::signal::from_process;
use super::socket::OpenSocket;
use super::{Buffers, files, returned, signal_descriptor, socket, system, time, timer};
use crate::supervisor::os::call::{
    CONTINUE, Call, DONE, Outcome, Served, Wait, failed, unsupported,
};
use crate::supervisor::os::descriptors::{Kind, OpenFile, Target};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::protocol::{ARENA_FD, LIBRARY_FD};
use crate::supervisor::rdma::Rdma;
use crate::supervisor::verdict::record::Stream;

/// What a writable pipe takes without blocking.
const PIPE_BUF: u64 = 4096;

/// Blocks, or fails with EAGAIN if the descriptor is non-blocking.
pub fn would_block(file: &OpenFile, wait: Wait) -> Served {
    if file.is_nonblocking() { Ok(Outcome::Idle(failed(Errno::AGAIN))) } else { wait.forever() }
}

/// Runs a call that may close a descriptor or make one ready.
pub fn let_kernel_change(m: &mut Machine<'_>, call: &Call) -> Served {
    m.host(call.host).unsettled = true;
    CONTINUE
}

fn never_blocks(kind: FileType) -> bool {
    matches!(kind, FileType::RegularFile | FileType::Directory | FileType::BlockDevice)
}

pub fn read(m: &mut Machine<'_>, rdma: &mut Rdma, call: &mut Call, buffers: Buffers) -> Served {
    let file = m.file(call, call.int(0))?;
    match file.target {
        Target::Output(_) => Err(Errno::BADF.into()),
        Target::Simulated(_, Kind::Socket(id)) => {
            socket::read(m, call, OpenSocket { file: &file, id, flags: 0 }, &buffers)
                .map(|(outcome, _)| outcome)
        }
        Target::Simulated(_, Kind::Timer(id)) => timer::read(m, call, &file, id, &buffers),
        Target::Simulated(id, Kind::Signals) => {
            signal_descriptor::read(m, call, &file, id, &buffers)
        }
        Target::Simulated(_, Kind::Random) => system::random(m, call, &buffers),
        Target::Simulated(id, Kind::Rdma) => rdma.read(m, call, &file, id, buffers.first()),
        Target::Simulated(_, Kind::Cm) => Err(Errno::INVAL.into()),
        Target::Real(kind) if never_blocks(kind) => files::read(m, call, &file),
        Target::Real(_) if buffers.length() == 0 => CONTINUE,
        Target::Real(_) => read_real(m, call, &file, &buffers, 0),
    }
}

/// Lets the kernel read a pipe, socket pair or eventfd once that cannot block, unless another thread
/// has closed the descriptor by then.
pub fn read_real(
    m: &mut Machine<'_>,
    call: &Call,
    file: &OpenFile,
    buffers: &Buffers,
    flags: i32,
) -> Served {
    let write_only = || fcntl_getfl(&file.fd).is_ok_and(|flags| flags.contains(OFlags::WRONLY));
    let ready = readiness(file.fd.as_fd(), PollFlags::IN | PollFlags::RDHUP);
    let wants_more = flags & libc::MSG_WAITALL != 0
        && ready == PollFlags::IN
        && is_byte_stream(file)
        && rustix::io::ioctl_fionread(&file.fd)? < buffers.length();
    if !ready.is_empty() && m.threads[call.thread].held_file.is_some() {
        let mut bytes = vec![0; buffers.length().min(PIPE_BUF) as usize];
        let length = rustix::io::read(&file.fd, &mut bytes[..])?;
        buffers.write(call.memory, 0, &bytes[..length])?;
        returned(length)
    } else if !ready.is_empty() && !wants_more || write_only() {
        let_kernel_change(m, call)
    } else if may_wait(file, flags) {
        wait_for_real(m, call, file, Timeout::Recv)
    } else {
        Ok(Outcome::Idle(failed(Errno::AGAIN)))
    }
}

/// Waits for as long as the timeout of a socket pair allows, or else for ever.
fn wait_for_real(m: &Machine<'_>, call: &Call, file: &OpenFile, way: Timeout) -> Served {
    let verb = if way == Timeout::Recv { "read" } else { "write to" };
    let deadline = time::deadline(call, socket_timeout(&file.fd, way).ok().flatten());
    let so_far = if call.moved > 0 { call.moved as i64 } else { failed(Errno::AGAIN) };
    Wait::for_change(format!("to {verb} descriptor {}", call.int(0))).until(deadline, m.now, so_far)
}

pub fn write(m: &mut Machine<'_>, rdma: &mut Rdma, call: &mut Call, buffers: Buffers) -> Served {
    let file = m.file(call, call.int(0))?;
    match file.target {
        Target::Output(stream) => print(m, call, stream, &buffers),
        Target::Simulated(_, Kind::Socket(id)) => {
            socket::write(m, call, OpenSocket { file: &file, id, flags: 0 }, &buffers, None)
        }
        Target::Simulated(_, Kind::Timer(_) | Kind::Signals) => Err(Errno::INVAL.into()),
        Target::Simulated(_, Kind::Random) => returned(buffers.length()),
        Target::Simulated(id, Kind::Rdma) => rdma.write(id),
        Target::Simulated(id, Kind::Cm) => rdma.write_cm(m, call, &file, id, buffers.first()),
        Target::Real(kind) if never_blocks(kind) => files::write(m, call, &file, &buffers),
        Target::Real(FileType::CharacterDevice) => CONTINUE,
        Target::Real(_) => write_real(m, call, &file, &buffers, 0),
    }
}

fn print(m: &mut Machine<'_>, call: &Call, stream: Stream, buffers: &Buffers) -> Served {
    const PIECE: u64 = 1 << 20;
    for offset in (0..buffers.length()).step_by(PIECE as usize) {
        let bytes = buffers.read(call.memory, offset, PIECE)?;
        m.recorder.output(m.now, call.host, &bytes);
        m.note_output(call.host, stream, &bytes);
        m.output.add(call.host, stream, &bytes);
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
    m: &mut Machine<'_>,
    call: &mut Call,
    file: &OpenFile,
    buffers: &Buffers,
    flags: i32,
) -> Served {
    let is_closed = m.threads[call.thread].held_file.is_some();
    let in_pieces = is_closed || is_written_in_pieces(file, buffers, flags);
    while call.moved < buffers.length() || !in_pieces {
        let ready = readiness(file.fd.as_fd(), PollFlags::OUT);
        if ready.is_empty() && may_wait(file, flags) {
            return wait_for_real(m, call, file, Timeout::Send);
        }
        if !in_pieces || ready != PollFlags::OUT && call.moved == 0 {
            return let_kernel_change(m, call);
        }
        if ready != PollFlags::OUT {
            break;
        }
        call.moved +=
            rustix::io::write(&file.fd, &buffers.read(call.memory, call.moved, PIPE_BUF)?)? as u64;
        m.wake_waiters(call.host);
        m.wake_sharers(call.host);
    }
    returned(call.moved)
}

fn is_byte_stream(file: &OpenFile) -> bool {
    use rustix::net::{SocketType, sockopt::socket_type};
    matches!(file.target, Target::Real(FileType::Fifo))
        || socket_type(&file.fd) == Ok(SocketType::STREAM)
}

/// What a write to a closed connection does.
pub fn broken_pipe(m: &mut Machine<'_>, call: &Call, flags: i32) -> Served {
    if flags & libc::MSG_NOSIGNAL == 0 {
        let signal = from_process(m, call.process, libc::SIGPIPE, libc::SI_USER);
        m.send_signal(signal, call.process, Some(call.thread));
    }
    Err(Errno::PIPE.into())
}

/// `close`, or the `dup2` that closes `fd`.
pub fn close(m: &mut Machine<'_>, call: &Call, fd: i32) -> Served {
    if [LIBRARY_FD, ARENA_FD].contains(&fd) {
        Err(Errno::BADF.into())
    } else {
        m.keep_for_blocked_calls(call, fd);
        m.processes[call.process].real()?.forget_file();
        let_kernel_change(m, call)
    }
}

/// The only commands of `fcntl` that the filter lets come here.
pub fn ask_for_signals(call: &Call) -> Served {
    // An owner alone raises no signal. The kernel would take its id for that of a real process.
    if call.int(1) == libc::F_SETFL { unsupported("signal-driven I/O (O_ASYNC)") } else { DONE }
}

pub fn ioctl(m: &mut Machine<'_>, call: &Call) -> Served {
    let request = u64::from(call.args[1] as u32);
    match m.file(call, call.int(0))?.target {
        _ if request == libc::FIOASYNC => unsupported("signal-driven I/O (FIOASYNC)"),
        _ if [libc::FIONBIO, libc::FIOCLEX, libc::FIONCLEX].contains(&request) => CONTINUE,
        Target::Simulated(_, Kind::Socket(_)) | Target::Real(FileType::Socket)
            if socket::interface::is_about_interfaces(request) =>
        {
            socket::interface::ioctl(m, call, request)
        }
        Target::Simulated(_, Kind::Socket(id)) => socket::ioctl(m, call, id, request),
        Target::Real(_) => CONTINUE,
        _ => Err(Errno::NOTTY.into()),
    }
}
