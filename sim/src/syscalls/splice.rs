//! The calls that move bytes into and out of pipes with no buffer of the guest's in between.

use std::os::fd::AsFd;

use rustix::event::PollFlags;
use rustix::fs::FileType::{CharacterDevice, Fifo, RegularFile};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::pipe::{self, SpliceFlags};

use super::arguments::Ptr;
use super::files::bytes::{self, AT_OFFSET};
use super::io::{PIPE_BUF, broken_pipe};
use super::socket::OpenSocket;
use super::socket::receive::wait_for_data;
use super::socket::send::wait_for_room;
use super::{Context, returned};
use crate::kernel::Target::{self, Real};
use crate::kernel::{DONE, Kind, OpenFile, Outcome, Served, Wait, failed};
use crate::net::{Arrived, Rights, Style};
use crate::sys::real_readiness;

pub fn splice(
    cx: &mut Context<'_, '_>,
    from: i32,
    offset: Ptr<u64>,
    to: i32,
    to_offset: u64,
    most: u64,
    flags: u32,
) -> Served {
    bytes::read_if_regular(cx, from, offset.read_if_given()?.unwrap_or(AT_OFFSET), most)?;
    let (source, sink) = (cx.file(from)?, cx.file(to)?);
    let stream = |file| match file {
        &OpenFile { target: Target::Simulated(_, Kind::Socket(number)), .. } => {
            let id = cx.socket_id(number);
            (cx.net[id].style == Style::Stream).then_some(OpenSocket { file, id, flags: 0 })
        }
        _ => None,
    };
    match (source.target, stream(&source), sink.target, stream(&sink)) {
        _ if most == 0 => DONE,
        (_, _, Real(Fifo), _) if to_offset != 0 => Err(Errno::SPIPE.into()),
        (_, Some(socket), Real(Fifo), _) => fill_pipe(cx, socket, &sink, most, flags),
        (Real(Fifo), _, _, Some(socket)) => drain_pipe(cx, &source, socket, most, flags),
        (Real(Fifo) | Real(RegularFile), _, Real(Fifo), _)
        | (Real(Fifo), _, Real(CharacterDevice), _) => {
            let mut position = offset.read_if_given()?;
            let moved = pipe::splice(
                &source.fd,
                position.as_mut(),
                &sink.fd,
                None,
                most as usize,
                SpliceFlags::NONBLOCK,
            );
            position.map_or(Ok(()), |position| offset.write(&position))?;
            conclude(cx, moved, [&source, &sink], flags)
        }
        // As on a file system without it. Callers then copy by reading and writing.
        _ => Err(Errno::INVAL.into()),
    }
}

pub fn tee(cx: &mut Context<'_, '_>, from: i32, to: i32, most: u64, flags: u32) -> Served {
    let (source, sink) = (cx.file(from)?, cx.file(to)?);
    let (Real(Fifo), Real(Fifo)) = (source.target, sink.target) else {
        return Err(Errno::INVAL.into());
    };
    let copied = pipe::tee(&source.fd, &sink.fd, most as usize, SpliceFlags::NONBLOCK);
    conclude(cx, copied, [&source, &sink], flags)
}

/// It copies, as a program may expect when it does not give its pages away.
pub fn vmsplice(cx: &mut Context<'_, '_>, fd: i32, vectors: u64, count: u64, flags: u32) -> Served {
    let file = cx.file(fd)?;
    let Real(Fifo) = file.target else { return Err(Errno::BADF.into()) };
    let buffers = super::vectors::Buffers::list(cx.memory(), vectors, count)?;
    let is_writing = fcntl_getfl(&file.fd)?.intersects(OFlags::WRONLY | OFlags::RDWR);
    let moved = if real_readiness(file.fd.as_fd(), PollFlags::IN | PollFlags::OUT).is_empty() {
        Err(Errno::AGAIN)
    } else if is_writing {
        rustix::io::write(&file.fd, &buffers.read(cx.memory(), 0, PIPE_BUF)?)
    } else {
        let bytes = read_pipe(&file, buffers.length())?;
        buffers.write(cx.memory(), 0, &bytes).map(|()| bytes.len())
    };
    conclude(cx, moved, [&file; 2], flags)
}

/// The pipe must be readable.
fn read_pipe(pipe: &OpenFile, most: u64) -> Result<Vec<u8>, Errno> {
    let mut bytes = vec![0; most.min(rustix::io::ioctl_fionread(&pipe.fd)?) as usize];
    let count = rustix::io::read(&pipe.fd, &mut bytes[..])?;
    bytes.truncate(count);
    Ok(bytes)
}

fn fill_pipe(
    cx: &mut Context<'_, '_>,
    socket: OpenSocket<'_>,
    pipe: &OpenFile,
    most: u64,
    flags: u32,
) -> Served {
    if real_readiness(pipe.fd.as_fd(), PollFlags::OUT).is_empty() {
        return conclude(cx, Err(Errno::AGAIN), [pipe; 2], flags);
    } else if cx.net.look(cx.kernel, socket.id)? == Arrived::Nothing {
        return wait_for_data(cx, socket);
    }
    let (bytes, _) = cx.net[socket.id].inbox.peek(most.min(PIPE_BUF) as usize);
    let written = rustix::io::write(&pipe.fd, &bytes);
    cx.net.consume_bytes(cx.kernel, socket.id, written.unwrap_or(0));
    conclude(cx, written, [pipe; 2], flags)
}

fn drain_pipe(
    cx: &mut Context<'_, '_>,
    pipe: &OpenFile,
    socket: OpenSocket<'_>,
    most: u64,
    flags: u32,
) -> Served {
    let is_empty = real_readiness(pipe.fd.as_fd(), PollFlags::IN).is_empty();
    let room =
        if is_empty { Err(Errno::AGAIN) } else { cx.net.room_in_stream(cx.kernel, socket.id) };
    if room == Ok(0) {
        return wait_for_room(cx, socket);
    }
    let moved = room.and_then(|room| read_pipe(pipe, most.min(room))).map(|bytes| {
        let count = bytes.len();
        cx.net.send_bytes(cx.kernel, socket.id, bytes, Rights::new(), false);
        count
    });
    conclude(cx, moved, [pipe; 2], flags)
}

/// EAGAIN stands for a pipe that is empty or full.
fn conclude(
    cx: &mut Context<'_, '_>,
    moved: Result<usize, Errno>,
    files: [&OpenFile; 2],
    flags: u32,
) -> Served {
    let is_impatient =
        flags & libc::SPLICE_F_NONBLOCK != 0 || files.iter().any(|it| it.is_nonblocking());
    match moved {
        Err(Errno::AGAIN) if is_impatient => Ok(Outcome::Idle(failed(Errno::AGAIN))),
        Err(Errno::AGAIN) => {
            Wait::for_change(format!("in {} for a pipe", cx.call.request.name())).forever()
        }
        Err(Errno::PIPE) => broken_pipe(cx, 0),
        moved => {
            cx.kernel.unsettle(cx.call.host);
            returned(moved?)
        }
    }
}
