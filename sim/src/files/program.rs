//! What the kernel must execute for a path of a guest's.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rdmasim_replay::Host;
use rustix::fs::{self, Access, FileType, OFlags};
use rustix::io::Errno;

use super::view::FileId;
use super::{Found, Namespace, Node, Walker};
use crate::abi::REMOTE_SHELL;

pub(super) const REMOTE_SHELLS: [&str; 2] = ["ssh", "rsh"];
/// As in Linux.
const MOST_INTERPRETERS: usize = 5;
const HEAD_BYTES: usize = 256;

pub struct Program {
    pub file: Executable,
    /// Unless there are none, these take the place of the first argument.
    pub words: Vec<Vec<u8>>,
}

pub enum Executable {
    Real(PathBuf),
    Private(OwnedFd),
}

/// The kernel puts the path on the program's stack. With a length that does not depend on where
/// the file really is, addresses stay the same when a replay travels.
pub fn padded(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes();
    [&b"/".repeat(bytes.len().next_multiple_of(HEAD_BYTES) - bytes.len()), bytes].concat()
}

impl Namespace {
    /// `called` is the path that led to `found` from `directory`, the working directory.
    pub fn program(
        &mut self,
        walker: Walker<'_>,
        directory: &Found,
        (mut found, called): (Found, &[u8]),
    ) -> Result<Program, Errno> {
        let (mut called, mut words) = (called.to_vec(), Vec::new());
        for _ in 0..=MOST_INTERPRETERS {
            let path = self.path(directory).join(OsStr::from_bytes(&called));
            let is_remote_shell = REMOTE_SHELLS.iter().any(|name| path.ends_with(name));
            let head = self.head(&found)?;
            let Some((interpreter, argument)) = interpreter_of(&head)? else {
                if is_remote_shell || matches!(found, Found::Simulated(..)) {
                    // Any program will do, since the runtime acts on this name before it starts.
                    words.splice(..words.len().min(1), [REMOTE_SHELL.to_bytes().to_vec()]);
                    return Ok(Program { file: Executable::Real(Host::SHELL.into()), words });
                }
                return Ok(Program { file: self.executable(found, &path, &head)?, words });
            };
            let first = [Some(interpreter), argument, Some(&called)].into_iter().flatten();
            words.splice(..words.len().min(1), first.map(<[u8]>::to_vec));
            found = self.walk(walker, directory.clone(), interpreter)?.found.ok_or(Errno::NOENT)?;
            called = interpreter.to_vec();
        }
        Err(Errno::LOOP)
    }

    /// The first bytes of a file that the user may execute.
    fn head(&mut self, found: &Found) -> Result<Vec<u8>, Errno> {
        let file = match found {
            &Found::Stored(id) if self.view().file_type(id) == FileType::RegularFile => {
                self.view().permit(id, Access::EXEC_OK)?;
                self.view().fetch(id, 0..u64::MAX)?;
                self.view().open(id, OFlags::RDONLY)
            }
            Found::Kernel(path) => open_kernels(path),
            Found::Simulated(_, Node::RemoteShell) => return Ok(Vec::new()),
            Found::Stored(id) if self.view().link_target(*id).is_some() => return Err(Errno::LOOP),
            _ => return Err(Errno::ACCESS),
        };
        let mut head = vec![0; HEAD_BYTES];
        // A program need not be readable.
        let length = file.and_then(|file| rustix::io::pread(file, &mut head[..], 0)).unwrap_or(0);
        head.truncate(length);
        Ok(head)
    }

    fn executable(
        &mut self,
        found: Found,
        called: &Path,
        head: &[u8],
    ) -> Result<Executable, Errno> {
        let file = match found {
            Found::Stored(id) => match self.real_executable(id, called) {
                Some(path) => return Ok(Executable::Real(path)),
                None => {
                    self.view().make_private(id)?;
                    self.view().fetch(id, 0..u64::MAX)?;
                    self.view().open(id, OFlags::RDONLY)?
                }
            },
            Found::Kernel(path) | Found::Simulated(path, _) => open_kernels(&path)?,
        };
        if head.starts_with(b"\x7fELF") {
            Ok(Executable::Private(file))
        } else {
            Err(Errno::NOEXEC)
        }
    }

    /// By the name that was called if that leads to it, since a program may go by that name.
    fn real_executable(&mut self, id: FileId, called: &Path) -> Option<PathBuf> {
        let view = self.view();
        let real = view.real_path(id).filter(|&path| fs::access(path, Access::EXEC_OK).is_ok())?;
        let named = view.layout().moves().real(called);
        let is_same = std::fs::canonicalize(&named).is_ok_and(|path| path == real);
        Some(if is_same && !named.starts_with("/proc") { named } else { real.to_owned() })
    }
}

fn open_kernels(path: &str) -> Result<OwnedFd, Errno> {
    fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, fs::Mode::empty())
}

type Interpreter<'a> = (&'a [u8], Option<&'a [u8]>);

/// What a script's first line names, and the one argument that it may add.
fn interpreter_of(head: &[u8]) -> Result<Option<Interpreter<'_>>, Errno> {
    let Some(rest) = head.strip_prefix(b"#!") else { return Ok(None) };
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let line = rest.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
    let line = &line[..line.iter().rposition(|it| !is_blank(it)).ok_or(Errno::NOEXEC)? + 1];
    let line = &line[line.iter().take_while(|it| is_blank(it)).count()..];
    let (name, argument) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
    let argument = argument.iter().position(|it| !is_blank(it)).map(|start| &argument[start..]);
    Ok(Some((name, argument)))
}
