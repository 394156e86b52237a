//! The files as the dynamic linker sees them while it loads a host's program, before any run.
//!
//! It remembers its libraries by path and inode number, so both must be those of the runs' views.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use rdmasim_model::HostId;
use rustix::fs::{self, Access, OFlags};
use rustix::io::Errno;
use syscalls::Sysno;

use super::view::{FileId, Layout, View};
use super::{Executable, FileStatus, Found, LastLink, Namespace, Node, Walker, padded};
use crate::abi::LIBRARY_PATH;
use crate::sys::{GuestMemory, Listener, LoaderFiles, Notification, RealProcess, Start, inode};

pub struct Loader {
    namespace: Namespace,
    host: HostId,
    /// The path of the program that is being loaded.
    program: Vec<u8>,
}

impl Loader {
    pub fn new(layout: Rc<Layout>, host: HostId) -> Self {
        Self { namespace: Namespace::new(layout), host, program: Vec::new() }
    }

    fn walker(&self) -> Walker<'static> {
        fn nothing(_: &str) -> Option<Node> {
            None
        }
        Walker { host: self.host, simulated: &nothing, last_link: LastLink::Followed }
    }

    fn find(&mut self, path: &[u8]) -> Result<FileId, Errno> {
        if path == LIBRARY_PATH.as_bytes() {
            return Ok(View::LIBRARY);
        }
        let directory = self.namespace.first_directory(self.host)?;
        match self.namespace.walk(self.walker(), directory, path)?.found {
            Some(Found::Stored(id)) => Ok(id),
            _ => Err(Errno::NOENT),
        }
    }

    fn status(&mut self, id: FileId, memory: GuestMemory, result: u64) -> Result<i64, Errno> {
        memory.write(result, &FileStatus::of_stored(self.namespace.view(), id)).map(|()| 0)
    }
}

impl LoaderFiles for Loader {
    fn start(&mut self, command: &[String]) -> Result<Start, Errno> {
        let called = command[0].as_bytes();
        let (found, directory) = (self.find(called)?, self.namespace.first_directory(self.host)?);
        let program =
            self.namespace.program(self.walker(), &directory, (Found::Stored(found), called))?;
        let Executable::Real(path) = program.file else { return Err(Errno::ACCESS) };
        let real = std::fs::canonicalize(&path).or(Err(Errno::NOENT))?;
        let view = self.namespace.view();
        self.program = view.layout().moves().seen(&real).as_os_str().as_bytes().to_vec();
        let kept = command.iter().skip(program.words.len().min(1));
        let arguments = program.words.into_iter().chain(kept.map(|it| it.clone().into_bytes()));
        Ok(Start { path: padded(&path), arguments: arguments.collect() })
    }

    fn serve(
        &mut self,
        (process, listener): (&RealProcess, &Listener),
        call: &Notification,
        number: Sysno,
    ) -> Result<Option<i64>, Errno> {
        let memory = GuestMemory(process.pid);
        let is_relative = [Sysno::openat, Sysno::newfstatat, Sysno::readlinkat].contains(&number);
        let (first, [path, second, third]) = match call.args {
            [first, path, second, third, ..] if is_relative => (first, [path, second, third]),
            [path, second, third, ..] => (path, [path, second, third]),
        };
        let text = || memory.read_string(path);
        Ok(Some(match number {
            Sysno::open | Sysno::openat => {
                let flags = OFlags::from_bits_retain(second as u32);
                if flags.intersects(OFlags::ACCMODE | OFlags::CREATE) {
                    return Err(Errno::ROFS);
                }
                let id = self.find(&text()?)?;
                let file = self.namespace.view().open(id, flags | OFlags::NONBLOCK)?;
                listener.install(call.id, file.as_fd(), None, true)?.into()
            }
            Sysno::stat | Sysno::newfstatat if !text()?.is_empty() => {
                let id = self.find(&text()?)?;
                self.status(id, memory, second)?
            }
            Sysno::fstat | Sysno::newfstatat => {
                let real = inode(&fs::fstat(process.descriptor(first as i32)?)?);
                let id = self.namespace.view().with_inode(self.host, real).ok_or(Errno::BADF)?;
                self.status(id, memory, second)?
            }
            Sysno::access => {
                let id = self.find(&text()?)?;
                self.namespace
                    .view()
                    .permit(id, Access::from_bits_retain(second as u32))
                    .map(|()| 0)?
            }
            Sysno::readlink | Sysno::readlinkat if text()? == b"/proc/self/exe" => {
                let bytes = &self.program[..self.program.len().min(third as usize)];
                memory.write_bytes(second, bytes).map(|()| bytes.len() as i64)?
            }
            Sysno::getuid | Sysno::geteuid => self.namespace.view().layout().ids().0.into(),
            Sysno::getgid | Sysno::getegid => self.namespace.view().layout().ids().1.into(),
            Sysno::getcwd => {
                let directory = self.namespace.view().layout().directory_of(self.host);
                let bytes = [directory.as_os_str().as_bytes(), &[0]].concat();
                (bytes.len() as u64 <= second).then_some(()).ok_or(Errno::RANGE)?;
                memory.write_bytes(path, &bytes).map(|()| bytes.len() as i64)?
            }
            _ => return Ok(None),
        }))
    }
}
