//! `open` and its kin.

use std::os::fd::AsFd;

use rustix::fs::{self, Access, FileType, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{HERE, bytes, sharing};
use crate::files::view::{FileId, New, View};
use crate::files::{Content, Device, End, Found, LastLink, Node};
use crate::kernel::{Kind, Outcome, Refusal, Served, unsupported};
use crate::nic::open_cm;
use crate::sys::{Mapping, inode};
use crate::syscalls::{Context, returned};

pub fn open(cx: &mut Context<'_, '_>, path: u64, flags: i32, mode: u32) -> Served {
    openat(cx, HERE, path, flags, mode)
}

pub fn creat(cx: &mut Context<'_, '_>, path: u64, mode: u32) -> Served {
    open(cx, path, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode)
}

pub fn openat(
    cx: &mut Context<'_, '_>,
    directory: i32,
    path: u64,
    flags: i32,
    mode: u32,
) -> Served {
    let path = cx.memory().read_string(path)?;
    let mut flags = OFlags::from_bits_retain(flags as u32);
    if let Some(end) = cx.kernel.hold_file(cx.call.thread, None) {
        return sharing::finish_fifo(cx, end, &path, flags);
    }
    if flags.contains(OFlags::PATH) {
        flags &= OFlags::PATH | OFlags::CLOEXEC | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    }
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if (name.starts_with(b"libibverbs.so") || name.starts_with(b"libmlx5.so")) && !writes(flags) {
        return give(cx, View::LIBRARY, flags);
    }
    if flags.contains(OFlags::CREATE | OFlags::DIRECTORY) {
        return Err(Errno::INVAL.into());
    }
    let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
    let keeps_link = is_exclusive || flags.contains(OFlags::NOFOLLOW);
    let end =
        cx.walk(directory, &path, if keeps_link { LastLink::Kept } else { LastLink::Followed })?;
    let (caller, mode) = (cx.caller(), cx.masked(mode));
    let found = match end {
        End { found: Some(_), .. } if is_exclusive => return Err(Errno::EXIST.into()),
        End { found: Some(found), .. } => found,
        _ if !flags.contains(OFlags::CREATE) => return Err(Errno::NOENT.into()),
        End { has_slash: true, .. } => return Err(Errno::ISDIR.into()),
        End { entry: None, .. } => return Err(Errno::ACCESS.into()),
        End { entry: Some((within, name)), .. } => {
            let id =
                cx.view().create(caller, (within, &name), New::Regular, mode).map_err(own_limit)?;
            return give(cx, id, flags);
        }
    };
    match (cx.files.namespace().is_directory(&found), found) {
        (false, _) if flags.contains(OFlags::DIRECTORY) => Err(Errno::NOTDIR.into()),
        (true, _) if flags.contains(OFlags::TMPFILE) && !writes(flags) => Err(Errno::INVAL.into()),
        (true, found) if flags.contains(OFlags::TMPFILE) => {
            let id = cx.view().create_nameless(caller, found.stored(Errno::OPNOTSUPP)?, mode)?;
            give(cx, id, flags)
        }
        (true, _) if writes(flags) || flags.intersects(OFlags::CREATE | OFlags::TRUNC) => {
            Err(Errno::ISDIR.into())
        }
        (_, Found::Stored(id)) => open_stored(cx, id, &path, flags),
        (_, Found::Simulated(path, node)) => open_simulated(cx, path, node, flags),
        (_, Found::Kernel(path)) => {
            let own = flags & !(OFlags::PATH | OFlags::CREATE) | OFlags::CLOEXEC;
            install(cx, fs::open(path, own, Mode::empty())?, flags)
        }
    }
}

/// The supervisor holds a descriptor for each file that the run writes. Its limit is not the guest's.
fn own_limit(errno: Errno) -> Refusal {
    match errno {
        Errno::MFILE | Errno::NFILE => {
            Refusal::Unsupported("more files than `ulimit -Hn` lets rdmasim hold".into())
        }
        _ => errno.into(),
    }
}

fn writes(flags: OFlags) -> bool {
    flags.intersects(OFlags::ACCMODE)
}

pub(super) fn install(cx: &mut Context<'_, '_>, file: impl AsFd, flags: OFlags) -> Served {
    returned(cx.kernel.install(cx.call, file.as_fd(), flags.bits() as i32)?)
}

fn give(cx: &mut Context<'_, '_>, id: FileId, flags: OFlags) -> Served {
    let file = cx.view().open(id, flags).map_err(own_limit)?;
    install(cx, file, flags)
}

/// Such mappings are of the real file, and would not show what the run writes to its copy.
fn mappings_as_it_was(cx: &mut Context<'_, '_>, id: FileId) -> Vec<Mapping> {
    let Some(real) = cx.view().real_path(id).and_then(|path| fs::stat(path).ok()) else {
        return Vec::new();
    };
    let processes =
        cx.kernel.scenario().host_ids().flat_map(|host| &cx.kernel.host(host).processes);
    let memories = processes.flat_map(|&id| cx.kernel.process(id).memory());
    memories
        .flat_map(Mapping::all)
        .flatten()
        .filter(|it| it.inode() == Some(inode(&real)))
        .collect()
}

fn open_stored(cx: &mut Context<'_, '_>, id: FileId, path: &[u8], flags: OFlags) -> Served {
    if flags.contains(OFlags::PATH) {
        return give(cx, id, flags);
    }
    let mut wanted = Access::empty();
    wanted.set(Access::READ_OK, flags & OFlags::ACCMODE != OFlags::WRONLY);
    wanted.set(Access::WRITE_OK, writes(flags) || flags.contains(OFlags::TRUNC));
    cx.view().permit(id, wanted)?;
    let mappings = if writes(flags) { mappings_as_it_was(cx, id) } else { Vec::new() };
    if !mappings.is_empty() {
        cx.kernel
            .ignore_wish(cx.call.host, "writes to a file to show in a private mapping from before");
    }
    match cx.view().file_type(id) {
        FileType::Fifo => return sharing::open_fifo(cx, id, path, flags),
        FileType::BlockDevice if writes(flags) => {
            return unsupported(format!("writes to the real disk \"{}\"", path.escape_ascii()));
        }
        FileType::RegularFile if mappings.iter().any(|it| it.shared) => {
            let path = path.escape_ascii();
            return unsupported(format!(
                "writes to \"{path}\", an existing file with a shared mapping from before"
            ));
        }
        FileType::RegularFile if flags.contains(OFlags::TRUNC) => {
            let caller = cx.caller();
            cx.view().resize(caller, id, 0)?;
        }
        _ => {}
    }
    give(cx, id, flags)
}

fn open_simulated(cx: &mut Context<'_, '_>, path: String, node: Node, flags: OFlags) -> Served {
    let bytes = match &node {
        _ if flags.contains(OFlags::PATH) => Vec::new(),
        Node::Link(_) => return Err(Errno::LOOP.into()),
        &Node::Device(device) => {
            let outcome = open_device(cx, device, flags.bits() as i32)?;
            if let Outcome::Return(descriptor) = outcome {
                let inode = cx.file(descriptor as i32)?.inode;
                cx.files.namespace().note_opened(inode, path, node);
            }
            return Ok(outcome);
        }
        // It is long, and the first read makes it anyway.
        Node::File(Content::Maps(..)) if !writes(flags) => Vec::new(),
        Node::File(content)
            if !writes(flags) || matches!(content, Content::ThreadName(_) | Content::Wish(_)) =>
        {
            content.bytes(cx.kernel, cx.net, cx.files.namespace().view(), cx.call)
        }
        _ if writes(flags) => return Err(Errno::ACCESS.into()),
        _ => Vec::new(),
    };
    let file = fs::memfd_create("rdmasim-file", MemfdFlags::CLOEXEC)?;
    bytes::fill(&file, &bytes)?;
    cx.files.namespace().note_opened(inode(&fs::fstat(&file)?), path, node);
    install(cx, file, flags)
}

fn open_device(cx: &mut Context<'_, '_>, device: Device, flags: i32) -> Served {
    match device {
        Device::Random => {
            let (id, descriptor) = cx.kernel.open_simulated(cx.call, Kind::Random, flags)?;
            cx.kernel.signal_readable(id);
            returned(descriptor)
        }
        Device::ConnectionManager => returned(open_cm(cx.kernel, cx.call, flags)?),
        Device::Verbs { .. } => unsupported("a uverbs device directly, and not through libibverbs"),
    }
}
