//! Reading, writing, mapping and resizing files. The kernel moves the bytes, once they are there.

use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::fs::{self, Access, FileType, OFlags};
use rustix::io::Errno;

use super::HERE;
use crate::abi::HUGE_PAGE_BYTES;
use crate::event::Event;
use crate::files::view::{FileId, Layout, MOST_GIB};
use crate::files::{Content, Found, Node};
use crate::kernel::{CONTINUE, DONE, LONGEST_NAME, OpenFile, Refusal, Served, Target, unsupported};
use crate::sys::Mapping;
use crate::syscalls::vectors::Buffers;
use crate::syscalls::{Context, io, returned};

/// As a position, this stands for the descriptor's own offset.
pub const AT_OFFSET: u64 = u64::MAX;

pub(super) fn fill(file: &OwnedFd, bytes: &[u8]) -> Result<(), Errno> {
    fs::ftruncate(file, bytes.len() as u64)?;
    rustix::io::pwrite(file, bytes, 0).map(drop)
}

fn span(file: &OpenFile, position: u64, length: u64) -> Result<Range<u64>, Errno> {
    let start = if position == AT_OFFSET { fs::tell(&file.fd)? } else { position };
    Ok(start..start.saturating_add(length))
}

fn is_writable(file: &OpenFile) -> bool {
    fs::fcntl_getfl(&file.fd).is_ok_and(|flags| flags.intersects(OFlags::ACCMODE))
}

/// The run ends if its files outgrow the memory that they may take.
fn check_space(cx: &mut Context<'_, '_>) -> Result<(), Refusal> {
    if cx.view().is_full() {
        unsupported(format!("more than {MOST_GIB} GiB of files"))
    } else {
        Ok(())
    }
}

/// Copies in steps, so that a huge mapping is stopped before it takes all memory.
fn fetch(cx: &mut Context<'_, '_>, id: FileId, bytes: Range<u64>) -> Result<(), Refusal> {
    const STEP: u64 = 1 << 28;
    let end = if cx.view().is_incomplete(id) { bytes.end.min(cx.view().size(id)) } else { 0 };
    for start in (bytes.start..end).step_by(STEP as usize) {
        if let Err(errno) = cx.view().fetch(id, start..end.min(start + STEP)) {
            return unsupported(format!("a real file that cannot be copied ({errno})"));
        }
        check_space(cx)?;
    }
    Ok(())
}

/// Precedes any read of a file that never blocks. The descriptor may then be another.
pub fn read(cx: &mut Context<'_, '_>, fd: i32, position: u64, length: u64) -> Served {
    let (file, found) = cx.held(fd)?;
    match found {
        _ if cx.files.namespace().is_directory(&found) => return Err(Errno::ISDIR.into()),
        Found::Stored(id) if cx.view().is_incomplete(id) => {
            fetch(cx, id, span(&file, position, length)?)?;
        }
        Found::Simulated(_, Node::File(Content::Fixed(_))) => {}
        Found::Simulated(_, Node::File(content)) if span(&file, position, 0)?.start == 0 => {
            if matches!(content, Content::Figures(..)) {
                cx.kernel.emit(Event::MemoryFiguresRead);
            }
            fill(
                &file.fd,
                &content.bytes(cx.kernel, cx.net, cx.files.namespace().view(), cx.call),
            )?;
        }
        _ => {}
    }
    CONTINUE
}

/// As [`read`], for a descriptor of any kind.
pub fn read_if_regular(cx: &mut Context<'_, '_>, fd: i32, position: u64, length: u64) -> Served {
    match cx.file(fd)?.target {
        Target::Real(FileType::RegularFile) => read(cx, fd, position, length),
        _ => CONTINUE,
    }
}

/// Precedes any write to a file that never blocks.
pub fn write(cx: &mut Context<'_, '_>, fd: i32, position: u64, buffers: &Buffers) -> Served {
    match cx.held(fd)?.1 {
        Found::Simulated(_, Node::File(Content::ThreadName(id))) => {
            let name = buffers.read(cx.memory(), 0, LONGEST_NAME as u64)?;
            cx.kernel.name_thread(id, name);
            returned(buffers.length())
        }
        Found::Simulated(_, Node::File(Content::Wish(_))) => returned(buffers.length()),
        found if cx.is_of_huge_pages(&found) => Err(Errno::INVAL.into()),
        _ => change(cx, fd, position, buffers.length()),
    }
}

/// The kernel is about to change these bytes.
pub fn change(cx: &mut Context<'_, '_>, fd: i32, position: u64, length: u64) -> Served {
    match cx.held(fd)? {
        (_, Found::Simulated(..)) => Err(Errno::BADF.into()),
        (file, Found::Stored(id)) if length > 0 && is_regular(cx, id) && is_writable(&file) => {
            let appends = || fs::fcntl_getfl(&file.fd).is_ok_and(|it| it.contains(OFlags::APPEND));
            if cx.view().is_incomplete(id) && !appends() {
                fetch(cx, id, span(&file, position, length)?)?;
            }
            let caller = cx.caller();
            cx.view().note_write(caller, id, length);
            cx.kernel.note_useful_call(cx.call.thread);
            check_space(cx).and(CONTINUE)
        }
        _ => CONTINUE,
    }
}

fn is_regular(cx: &mut Context<'_, '_>, id: FileId) -> bool {
    cx.view().file_type(id) == FileType::RegularFile
}

pub fn pread(cx: &mut Context<'_, '_>, fd: i32, _into: u64, length: u64, position: u64) -> Served {
    read(cx, fd, position, length)
}

pub fn pwrite(cx: &mut Context<'_, '_>, fd: i32, from: u64, length: u64, position: u64) -> Served {
    write(cx, fd, position, &Buffers::one(from, length))
}

/// Also `preadv2`.
pub fn preadv(
    cx: &mut Context<'_, '_>,
    fd: i32,
    vectors: u64,
    count: u64,
    position: u64,
) -> Served {
    match position {
        AT_OFFSET => io::readv(cx, fd, vectors, count),
        _ => read(cx, fd, position, Buffers::list(cx.memory(), vectors, count)?.length()),
    }
}

/// Also `pwritev2`.
pub fn pwritev(
    cx: &mut Context<'_, '_>,
    fd: i32,
    vectors: u64,
    count: u64,
    position: u64,
) -> Served {
    match position {
        AT_OFFSET => io::writev(cx, fd, vectors, count),
        _ => write(cx, fd, position, &Buffers::list(cx.memory(), vectors, count)?),
    }
}

/// The filter lets only those come here that ask for a file's end, its data or its holes.
pub fn lseek(cx: &mut Context<'_, '_>, fd: i32, _offset: u64, whence: i32) -> Served {
    if let (_, Found::Stored(id)) = cx.held(fd)?
        && whence != libc::SEEK_END
    {
        fetch(cx, id, 0..u64::MAX)?;
    }
    CONTINUE
}

pub fn truncate(cx: &mut Context<'_, '_>, path: u64, size: u64) -> Served {
    let id = cx.find(HERE, path, 0)?.stored(Errno::ACCESS)?;
    cx.view().permit(id, Access::WRITE_OK)?;
    resize(cx, id, size)
}

pub fn ftruncate(cx: &mut Context<'_, '_>, fd: i32, size: u64) -> Served {
    match cx.held(fd)? {
        (_, found) if !size.is_multiple_of(HUGE_PAGE_BYTES) && cx.is_of_huge_pages(&found) => {
            Err(Errno::INVAL.into())
        }
        (_, Found::Kernel(_)) => CONTINUE,
        (file, Found::Stored(id)) if is_writable(&file) => resize(cx, id, size),
        _ => Err(Errno::INVAL.into()),
    }
}

fn resize(cx: &mut Context<'_, '_>, id: FileId, size: u64) -> Served {
    let caller = cx.caller();
    cx.view().resize(caller, id, size)?;
    DONE
}

/// Space that is only reserved takes no memory.
pub fn fallocate(cx: &mut Context<'_, '_>, fd: i32, mode: i32, start: u64, length: u64) -> Served {
    let end = start.checked_add(length).filter(|&end| length > 0 && end as i64 > 0);
    match (cx.held(fd)?, end) {
        ((file, Found::Stored(id)), Some(end))
            if mode & !libc::FALLOC_FL_KEEP_SIZE == 0
                && is_regular(cx, id)
                && is_writable(&file) =>
        {
            if end > Layout::capacity(cx.view().attributes(id).device) {
                Err(Errno::NOSPC.into())
            } else if mode == 0 && end > cx.view().size(id) {
                resize(cx, id, end)
            } else {
                DONE
            }
        }
        ((_, Found::Stored(id)), Some(end)) => {
            fetch(cx, id, start..end)?;
            change(cx, fd, start, 1)
        }
        _ => change(cx, fd, start, 0),
    }
}

/// Precedes the call, which the kernel runs within the caller's turn.
pub fn mmap(
    cx: &mut Context<'_, '_>,
    _address: u64,
    length: u64,
    protection: i32,
    flags: i32,
    fd: i32,
    position: u64,
) -> Served {
    if flags & libc::MAP_ANONYMOUS != 0 {
        return CONTINUE;
    }
    let (file, found) = cx.held(fd)?;
    // The runtime closes a System V segment's descriptor without a call.
    cx.process().real()?.forget_file();
    // Such a file grows to hold what is mapped for writing.
    let end = position.saturating_add(length).checked_next_multiple_of(HUGE_PAGE_BYTES);
    if let Some(end) =
        end.filter(|_| protection & libc::PROT_WRITE != 0 && cx.is_of_huge_pages(&found))
        && end > fs::fstat(&file.fd)?.st_size as u64
    {
        match found {
            Found::Stored(id) => drop(resize(cx, id, end)?),
            _ => fs::ftruncate(&file.fd, end)?,
        }
    }
    if let Found::Stored(id) = found {
        fetch(cx, id, position..position.saturating_add(length))?;
        if flags & libc::MAP_SHARED != 0 && is_regular(cx, id) && is_writable(&file) {
            let host = cx.call.host;
            cx.view().note_mapped(host, id);
        }
    }
    CONTINUE
}

/// As [`mmap`].
pub fn mremap(cx: &mut Context<'_, '_>, address: u64, old_length: u64, length: u64) -> Served {
    let host = cx.call.host;
    if length > old_length
        && cx.view().has_incomplete_files()
        && let Some(mapping) = Mapping::around(cx.memory(), address)
        && let Some(id) = mapping.inode().and_then(|inode| cx.view().with_inode(host, inode))
    {
        let start = mapping.offset_of(address);
        fetch(cx, id, start..start.saturating_add(length))?;
    }
    CONTINUE
}
