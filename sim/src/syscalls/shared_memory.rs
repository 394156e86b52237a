//! Memory that a host's processes share by System V key or reach by pid. The real machine's keys
//! and pids would be common to all hosts and all runs.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::Errno;

use super::arguments::Ptr;
use super::vectors::Buffers;
use super::{Context, returned};
use crate::abi::{HUGE_FILE_MARK, HUGE_PAGE_BYTES, MEMORY_BYTES};
use crate::kernel::{DONE, Served, unsupported};
use crate::sys::Mapping;

const NAME: &str = "SYSV-";
const MOST_SEGMENTS: usize = 4096;
const PERMISSIONS: i32 = 0o777;

#[derive(Clone)]
struct SharedSegment {
    /// `IPC_PRIVATE` once it is removed.
    key: i32,
    file: Rc<OwnedFd>,
    size: u64,
    mode: i32,
    creator: i32,
    /// It lasts only while it is attached.
    removed: bool,
}

#[derive(Clone, Default)]
pub struct Segments {
    by_id: BTreeMap<i32, SharedSegment>,
    made: i32,
    pub(super) semaphores: super::semaphores::Semaphores,
}

impl Segments {
    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.by_id.values().map(|segment| segment.file.as_fd())
    }
}

/// The id of the segment whose start is mapped there.
fn segment_at(mapping: &Mapping) -> Option<i32> {
    let id = mapping.path.strip_prefix("/memfd:")?.strip_prefix(NAME)?.split(' ').next()?;
    id.parse().ok().filter(|_| mapping.offset_of(mapping.range.start) == 0)
}

/// A segment's id for each time that it is attached.
fn attachments(cx: &Context<'_, '_>) -> Vec<i32> {
    let memories = cx
        .kernel
        .host(cx.call.host)
        .processes
        .iter()
        .flat_map(|&id| cx.kernel.process(id).memory());
    memories.flat_map(Mapping::all).flatten().filter_map(|mapping| segment_at(&mapping)).collect()
}

/// Without those that were removed and are attached nowhere.
fn segments<'c>(cx: &'c mut Context<'_, '_>) -> &'c mut Segments {
    if cx.segments.by_id.values().any(|segment| segment.removed) {
        let attached = attachments(cx);
        cx.segments.by_id.retain(|id, it| !it.removed || attached.contains(id));
    }
    cx.segments
}

pub fn shmget(cx: &mut Context<'_, '_>, key: i32, size: u64, flags: i32) -> Served {
    let has = |wanted: i32| flags & wanted == wanted;
    let creator = cx.kernel.process(cx.call.process).pid;
    let segments = segments(cx);
    let error = match segments
        .by_id
        .iter()
        .find(|(_, it)| key != libc::IPC_PRIVATE && it.key == key)
    {
        Some(_) if has(libc::IPC_CREAT | libc::IPC_EXCL) => Errno::EXIST,
        Some((&id, segment)) if size <= segment.size => return returned(id),
        Some(_) => Errno::INVAL,
        None if key != libc::IPC_PRIVATE && !has(libc::IPC_CREAT) => Errno::NOENT,
        None if size == 0 || size > MEMORY_BYTES => Errno::INVAL,
        None if has(libc::SHM_HUGETLB)
            && ![0, HUGE_PAGE_BYTES.ilog2()].contains(&(flags as u32 >> libc::MAP_HUGE_SHIFT)) =>
        {
            Errno::INVAL
        }
        None if segments.by_id.len() >= MOST_SEGMENTS => Errno::NOSPC,
        None => {
            let (size, mark) = match has(libc::SHM_HUGETLB) {
                true => (size.next_multiple_of(HUGE_PAGE_BYTES), HUGE_FILE_MARK.to_string_lossy()),
                false => (size, "".into()),
            };
            segments.made += 1;
            let (id, mode) = (segments.made, flags & PERMISSIONS);
            let file = Rc::new(memfd_create(
                format!("{NAME}{id} {mark}").trim_end(),
                MemfdFlags::CLOEXEC,
            )?);
            ftruncate(&file, size.next_multiple_of(4096))?;
            segments
                .by_id
                .insert(id, SharedSegment { key, file, size, mode, creator, removed: false });
            return returned(id);
        }
    };
    Err(error.into())
}

pub fn shmctl(cx: &mut Context<'_, '_>, id: i32, command: i32, result: u64) -> Served {
    const DESTROYED: i32 = 0o1000;
    let memory = cx.memory();
    if command == libc::IPC_INFO {
        let most = MOST_SEGMENTS as u64;
        cx.memory()
            .write(result, &[MEMORY_BYTES, 1, most, most, MEMORY_BYTES >> 12, 0, 0, 0, 0])?;
        return DONE;
    }
    let segment = segments(cx).by_id.get_mut(&id).ok_or(Errno::INVAL);
    match command {
        libc::IPC_RMID => {
            let segment = segment?;
            (segment.key, segment.removed) = (libc::IPC_PRIVATE, true);
        }
        libc::IPC_SET => segment?.mode = memory.read::<[i32; 6]>(result)?[5] & PERMISSIONS,
        libc::IPC_STAT => {
            let &mut SharedSegment { key, size, mode, creator, removed, .. } = segment?;
            let count = attachments(cx).iter().filter(|&&other| other == id).count();
            let (user, group) = (cx.kernel.account().user as i32, cx.kernel.account().group as i32);
            let mode = if removed { mode | DESTROYED } else { mode };
            let permissions = [key, user, group, user, group, mode, 0, 0, 0, 0, 0, 0];
            cx.memory().write(result, &permissions)?;
            let rest = [size, 0, 0, 0, creator as u64, count as u64, 0, 0];
            cx.memory().write(result + size_of_val(&permissions) as u64, &rest)?;
        }
        libc::SHM_LOCK | libc::SHM_UNLOCK => segment.map(drop)?,
        _ => return unsupported(format!("shmctl command {command}")),
    }
    DONE
}

/// See [`op::OPEN_SEGMENT`](crate::abi::op::OPEN_SEGMENT).
pub fn open_segment(cx: &mut Context<'_, '_>, id: i32, size: Ptr<u64>) -> Served {
    let segment = segments(cx).by_id.get(&id).ok_or(Errno::INVAL)?;
    size.write(&segment.size)?;
    let file = rustix::io::fcntl_dupfd_cloexec(&segment.file, 0)?;
    returned(cx.kernel.install(cx.call, file.as_fd(), libc::O_CLOEXEC)?)
}

/// See [`op::MEASURE_SEGMENT`](crate::abi::op::MEASURE_SEGMENT).
pub fn measure_segment(cx: &mut Context<'_, '_>, address: u64) -> Served {
    let mapping = Mapping::around(cx.memory(), address);
    let id = mapping.filter(|it| it.range.start == address).as_ref().and_then(segment_at);
    returned(id.and_then(|id| cx.segments.by_id.get(&id)).ok_or(Errno::INVAL)?.size)
}

pub fn process_vm_readv(
    cx: &mut Context<'_, '_>,
    pid: i32,
    local: u64,
    local_count: u64,
    remote: u64,
    remote_count: u64,
) -> Served {
    copy_with_process(cx, pid, [local, local_count, remote, remote_count], false)
}

pub fn process_vm_writev(
    cx: &mut Context<'_, '_>,
    pid: i32,
    local: u64,
    local_count: u64,
    remote: u64,
    remote_count: u64,
) -> Served {
    copy_with_process(cx, pid, [local, local_count, remote, remote_count], true)
}

fn copy_with_process(
    cx: &mut Context<'_, '_>,
    pid: i32,
    [local, local_count, remote, remote_count]: [u64; 4],
    writes: bool,
) -> Served {
    const PIECE: u64 = 1 << 20;

    let other = cx.kernel.thread(cx.kernel.thread_with_id(cx.call.host, pid)?).process;
    let mut ends = [
        (cx.kernel.process(other).memory()?, Buffers::list(cx.memory(), remote, remote_count)?),
        (cx.memory(), Buffers::list(cx.memory(), local, local_count)?),
    ];
    if writes {
        ends.reverse();
        cx.kernel.wake_pollers(cx.call.host);
    }
    let [(source, from), (destination, to)] = ends;
    let length = from.length().min(to.length());
    for offset in (0..length).step_by(PIECE as usize) {
        let bytes = from.read(source, offset, PIECE.min(length - offset));
        match bytes.and_then(|bytes| to.write(destination, offset, &bytes)) {
            Err(_) if offset > 0 => return returned(offset),
            result => result?,
        }
    }
    returned(length)
}
