//! Memory that a host's processes share by System V key or reach by pid. The real machine's keys
//! and pids would be common to all hosts and all runs.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use rdmasim_model::HostId;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::process::{getgid, getuid};

use super::returned;
use super::vectors::Buffers;
use crate::supervisor::os::call::{Call, DONE, Served, unsupported};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::virtual_files::MEMORY_BYTES;

const NAME: &str = "SYSV-";
const MOST_SEGMENTS: usize = 4096;
const PERMISSIONS: i32 = 0o777;

struct SharedSegment {
    /// `IPC_PRIVATE` once it is removed.
    key: i32,
    file: OwnedFd,
    size: u64,
    mode: i32,
    creator: i32,
    /// It lasts only while it is attached.
    removed: bool,
}

#[derive(Default)]
pub struct Segments {
    by_id: BTreeMap<i32, SharedSegment>,
    made: i32,
}

/// The id of the segment whose start is mapped there.
fn segment_at(mapping: &Mapping) -> Option<i32> {
    let id = mapping.path.strip_prefix("/memfd:")?.strip_prefix(NAME)?.split(' ').next()?;
    id.parse().ok().filter(|_| mapping.offset_of(mapping.range.start) == 0)
}

/// A segment's id for each time that it is attached.
fn attachments(m: &Machine<'_>, host: HostId) -> Vec<i32> {
    let memories = m.hosts[host.index()].processes.iter().flat_map(|&id| m.processes[id].memory());
    memories.flat_map(Mapping::all).flatten().filter_map(|mapping| segment_at(&mapping)).collect()
}

fn segments<'m>(m: &'m mut Machine<'_>, host: HostId) -> &'m mut Segments {
    if m.host(host).segments.by_id.values().any(|segment| segment.removed) {
        let attached = attachments(m, host);
        m.host(host).segments.by_id.retain(|id, it| !it.removed || attached.contains(id));
    }
    &mut m.host(host).segments
}

/// `shmget`.
pub fn get(m: &mut Machine<'_>, call: &Call) -> Served {
    let (key, size, flags) = (call.int(0), call.args[1], call.int(2));
    let has = |wanted: i32| flags & wanted == wanted;
    let creator = m.processes[call.process].pid;
    let segments = segments(m, call.host);
    let error =
        match segments.by_id.iter().find(|(_, it)| key != libc::IPC_PRIVATE && it.key == key) {
            Some(_) if has(libc::IPC_CREAT | libc::IPC_EXCL) => Errno::EXIST,
            Some((&id, segment)) if size <= segment.size => return returned(id),
            Some(_) => Errno::INVAL,
            None if key != libc::IPC_PRIVATE && !has(libc::IPC_CREAT) => Errno::NOENT,
            None if size == 0 || size > MEMORY_BYTES => Errno::INVAL,
            None if has(libc::SHM_HUGETLB) => Errno::NOMEM,
            None if segments.by_id.len() >= MOST_SEGMENTS => Errno::NOSPC,
            None => {
                segments.made += 1;
                let (id, mode) = (segments.made, flags & PERMISSIONS);
                let file = memfd_create(format!("{NAME}{id}"), MemfdFlags::CLOEXEC)?;
                ftruncate(&file, size.next_multiple_of(4096))?;
                segments
                    .by_id
                    .insert(id, SharedSegment { key, file, size, mode, creator, removed: false });
                return returned(id);
            }
        };
    Err(error.into())
}

/// `shmctl`.
pub fn control(m: &mut Machine<'_>, call: &Call) -> Served {
    const DESTROYED: i32 = 0o1000;
    let (id, command, result) = (call.int(0), call.int(1), call.args[2]);
    if command == libc::IPC_INFO {
        let most = MOST_SEGMENTS as u64;
        call.memory
            .write(result, &[MEMORY_BYTES, 1, most, most, MEMORY_BYTES >> 12, 0, 0, 0, 0])?;
        return DONE;
    }
    let segment = segments(m, call.host).by_id.get_mut(&id).ok_or(Errno::INVAL);
    match command {
        libc::IPC_RMID => {
            let segment = segment?;
            (segment.key, segment.removed) = (libc::IPC_PRIVATE, true);
        }
        libc::IPC_SET => segment?.mode = call.memory.read::<[i32; 6]>(result)?[5] & PERMISSIONS,
        libc::IPC_STAT => {
            let &mut SharedSegment { key, size, mode, creator, removed, .. } = segment?;
            let count = attachments(m, call.host).iter().filter(|&&other| other == id).count();
            let (user, group) = (getuid().as_raw() as i32, getgid().as_raw() as i32);
            let mode = if removed { mode | DESTROYED } else { mode };
            let permissions = [key, user, group, user, group, mode, 0, 0, 0, 0, 0, 0];
            call.memory.write(result, &permissions)?;
            let rest = [size, 0, 0, 0, creator as u64, count as u64, 0, 0];
            call.memory.write(result + size_of_val(&permissions) as u64, &rest)?;
        }
        libc::SHM_LOCK | libc::SHM_UNLOCK => segment.map(drop)?,
        _ => return unsupported(format!("shmctl command {command}")),
    }
    DONE
}

/// See [`op::OPEN_SEGMENT`](crate::supervisor::protocol::op::OPEN_SEGMENT).
pub fn open(m: &mut Machine<'_>, call: &Call) -> Served {
    let segment = segments(m, call.host).by_id.get(&call.int(0)).ok_or(Errno::INVAL)?;
    call.memory.write(call.args[1], &segment.size)?;
    let file = rustix::io::fcntl_dupfd_cloexec(&segment.file, 0)?;
    returned(m.install(call, file.as_fd(), libc::O_CLOEXEC)?)
}

/// See [`op::MEASURE_SEGMENT`](crate::supervisor::protocol::op::MEASURE_SEGMENT).
pub fn measure(m: &mut Machine<'_>, call: &Call) -> Served {
    let mapping = Mapping::around(call.memory, call.args[0]);
    let id = mapping.filter(|it| it.range.start == call.args[0]).as_ref().and_then(segment_at);
    returned(id.and_then(|id| m.host(call.host).segments.by_id.get(&id)).ok_or(Errno::INVAL)?.size)
}

/// `process_vm_readv`, or `process_vm_writev` if `writes`.
pub fn copy_with_process(m: &mut Machine<'_>, call: &Call, writes: bool) -> Served {
    const PIECE: u64 = 1 << 20;
    let [_, local, local_count, remote, remote_count, _] = call.args;
    let other = m.threads[m.thread_with_id(call.host, call.int(0))?].process;
    let mut ends = [
        (m.processes[other].memory()?, Buffers::list(call.memory, remote, remote_count)?),
        (call.memory, Buffers::list(call.memory, local, local_count)?),
    ];
    if writes {
        ends.reverse();
        m.wake_pollers(call.host);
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
