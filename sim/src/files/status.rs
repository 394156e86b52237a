//! `struct stat`, for each kind of file.

use rdmasim_replay::Account;
use rustix::fs::{self, Stat};
use zerocopy::{Immutable, IntoBytes};

use super::view::{FileId, Nanos, View};
use super::{Content, Node};

const BLOCK_BYTES: u64 = 4096;

#[repr(C)]
#[derive(Default, IntoBytes, Immutable)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    links: u64,
    pub mode: u32,
    user: u32,
    group: u32,
    _padding: u32,
    device_number: u64,
    size: u64,
    pub block_size: u64,
    blocks: u64,
    times: [[i64; 2]; 3],
    _unused: [u64; 3],
}

impl FileStatus {
    pub fn of_stored(view: &View, id: FileId) -> Self {
        const SECOND: Nanos = 1_000_000_000;
        let (it, size) = (view.attributes(id), view.size(id));
        let times = [it.accessed, it.modified, it.changed];
        Self {
            device: it.device,
            inode: it.number,
            links: it.links,
            mode: it.mode,
            user: it.user,
            group: it.group,
            device_number: it.device_number,
            times: times.map(|it| [it.div_euclid(SECOND) as i64, it.rem_euclid(SECOND) as i64]),
            ..Self::of_size(size)
        }
    }

    pub fn of_simulated(path: &str, node: &Node) -> Self {
        const DEVICE: u64 = 3;
        let (mode, size) = match node {
            Node::Directory => (libc::S_IFDIR | 0o555, 0),
            Node::File(Content::ThreadName(_) | Content::Wish(_)) => (libc::S_IFREG | 0o666, 0),
            Node::File(Content::Fixed(bytes)) => (libc::S_IFREG | 0o444, bytes.len()),
            Node::File(_) | Node::Real(_) => (libc::S_IFREG | 0o444, 0),
            Node::RemoteShell => (libc::S_IFREG | 0o555, 0),
            Node::Link(target) => (libc::S_IFLNK | 0o777, target.len()),
            Node::Held(_) | Node::WorkingDirectory(_) => (libc::S_IFLNK | 0o777, 0),
            Node::Device(_) => (libc::S_IFCHR | 0o666, 0),
            Node::Missing => (0, 0),
        };
        let (major, minor) = if let Node::Device(device) = node { device.number() } else { (0, 0) };
        // A host's processes share their namespaces, and programs compare these numbers to find out.
        let path = path.rfind("/ns/").map_or(path, |start| &path[start..]);
        Self {
            device: DEVICE,
            inode: xxhash_rust::xxh3::xxh3_64(path.as_bytes()) >> 32,
            links: 1,
            mode,
            device_number: fs::makedev(major, minor),
            blocks: 0,
            ..Self::of_size(size as u64)
        }
    }

    /// Of a pipe, say. Its real number and times differ from run to run, and stdio leaves them on
    /// the stack.
    pub fn of_kernels(real: &Stat, inode: u64, account: &Account) -> Self {
        let is_regular = real.st_mode & libc::S_IFMT == libc::S_IFREG;
        let (user, group) = if is_regular { (account.user, account.group) } else { (0, 0) };
        let (links, mode, device_number) = (real.st_nlink, real.st_mode, real.st_rdev);
        Self {
            inode,
            links,
            mode,
            user,
            group,
            device_number,
            ..Self::of_size(real.st_size as u64)
        }
    }

    /// With a terminal's number, the C library buffers by lines. So a report has the lines that were
    /// printed before a crash or a stall. `isatty` still fails, so programs print no colour.
    pub fn into_terminal(self) -> Self {
        const PSEUDO_TERMINALS: u32 = 136;
        Self {
            mode: libc::S_IFCHR | 0o620,
            device_number: fs::makedev(PSEUDO_TERMINALS, 0),
            ..self
        }
    }

    fn of_size(size: u64) -> Self {
        let blocks = size.div_ceil(BLOCK_BYTES) * (BLOCK_BYTES / 512);
        Self { size, block_size: BLOCK_BYTES, blocks, ..Self::default() }
    }
}
