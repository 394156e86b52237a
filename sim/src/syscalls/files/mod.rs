//! The calls that name a path or use a file. This part finds what their arguments lead to.

pub mod attributes;
pub mod bytes;
pub mod directories;
pub mod exec;
pub mod names;
pub mod opening;
pub mod sharing;
pub mod sockets;
pub mod status;

use std::os::fd::AsFd;

use rustix::fs::{self, SeekFrom};
use rustix::io::Errno;

use super::Context;
use crate::files::view::{Caller, View};
use crate::files::{End, Found, LastLink, is_marked_huge};
use crate::kernel::OpenFile;

const HERE: i32 = libc::AT_FDCWD;

impl Context<'_, '_> {
    fn view(&mut self) -> &mut View {
        self.files.namespace().view()
    }

    fn caller(&mut self) -> Caller {
        let clock = self.kernel.clock(self.call.host);
        Caller { host: self.call.host, now: i128::from(clock.epoch) + i128::from(clock.now) }
    }

    fn working_directory(&mut self) -> Result<Found, Errno> {
        self.files.namespace().directory(self.call.host, self.call.process)
    }

    /// One of the caller's descriptors, and what it stands for.
    fn held(&mut self, fd: i32) -> Result<(OpenFile, Found), Errno> {
        let file = self.file(fd)?;
        let found = self.behind(&file)?;
        Ok((self.up_to_date(file, &found)?, found))
    }

    fn behind(&mut self, file: &OpenFile) -> Result<Found, Errno> {
        let found = self.files.namespace().behind(self.call.host, file.inode);
        if let Some(Found::Stored(id)) = found {
            self.view().hold(id, || rustix::io::fcntl_dupfd_cloexec(&file.fd, 0))?;
        }
        let real = || format!("/proc/{}/fd/{}", self.memory().0.as_raw_pid(), file.number);
        Ok(found.unwrap_or_else(|| Found::Kernel(real())))
    }

    /// A descriptor that was opened before the run made the file its own moves to the copy.
    fn up_to_date(&mut self, file: OpenFile, found: &Found) -> Result<OpenFile, Errno> {
        let &Found::Stored(id) = found else { return Ok(file) };
        if !self.view().is_outdated(id, file.inode) {
            return Ok(file);
        }
        let processes = self.kernel.host(self.call.host).processes.iter();
        let processes = processes.filter_map(|&it| self.kernel.process(it).real().ok());
        if processes.map(|it| it.count_duplicates(&file.fd)).sum::<usize>() > 1 {
            let wish =
                "one offset and lock for the duplicates of a read-only descriptor of a real file";
            self.kernel.ignore_wish(self.call.host, wish);
        }
        let copy = self.view().open(id, fs::fcntl_getfl(&file.fd)?)?;
        fs::seek(&copy, SeekFrom::Start(fs::tell(&file.fd)?))?;
        let real = self.process().real()?;
        real.forget_file();
        let closes = real.closes_on_exec(file.number);
        let listener = self.kernel.listener(self.call.host);
        listener.install(self.call.notification, copy.as_fd(), Some(file.number), closes)?;
        self.file(file.number)
    }

    /// What a descriptor that may be `AT_FDCWD` stands for.
    fn base(&mut self, fd: i32) -> Result<Found, Errno> {
        if fd == HERE { self.working_directory() } else { Ok(self.held(fd)?.1) }
    }

    fn walk(&mut self, directory: i32, path: &[u8], last_link: LastLink) -> Result<End, Errno> {
        let base = match path.first() {
            None | Some(b'/') => Found::Stored(View::ROOT),
            Some(_) => self.base(directory)?,
        };
        self.files.walk(self.kernel, self.call, base, path, last_link)
    }

    /// `flags` may have `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    fn find(&mut self, directory: i32, path: u64, flags: i32) -> Result<Found, Errno> {
        let may_be_empty = flags & libc::AT_EMPTY_PATH != 0;
        let path =
            if may_be_empty && path == 0 { Vec::new() } else { self.memory().read_string(path)? };
        if may_be_empty && path.is_empty() {
            return self.base(directory);
        }
        let keeps = flags & libc::AT_SYMLINK_NOFOLLOW != 0;
        let last_link = if keeps { LastLink::Kept } else { LastLink::Followed };
        self.walk(directory, &path, last_link)?.found.ok_or(Errno::NOENT)
    }

    fn is_of_huge_pages(&mut self, found: &Found) -> bool {
        match found {
            &Found::Stored(id) => self.view().is_of_huge_pages(id),
            Found::Kernel(link) => {
                std::fs::read_link(link).is_ok_and(|it| is_marked_huge(&it.to_string_lossy()))
            }
            Found::Simulated(..) => false,
        }
    }

    /// What is left of a new file's mode.
    fn masked(&mut self, mode: u32) -> u32 {
        mode & !*self.files.namespace().umask(self.call.process)
    }
}
