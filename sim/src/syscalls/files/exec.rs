//! The file that `execve` runs.

use std::os::fd::AsFd;

use rustix::io::Errno;

use super::HERE;
use crate::abi::PROGRAM_BYTES;
use crate::files::{Executable, padded};
use crate::kernel::Served;
use crate::syscalls::{Context, returned};

/// See [`op::FIND_PROGRAM`](crate::abi::op::FIND_PROGRAM).
pub fn find_program(
    cx: &mut Context<'_, '_>,
    base: i32,
    path: u64,
    flags: i32,
    into: u64,
) -> Served {
    let found = cx.find(base, path, flags)?;
    let mut called = cx.memory().read_string(path)?;
    if base != HERE && !called.starts_with(b"/") {
        let slash = if called.is_empty() { "" } else { "/" };
        called.splice(..0, format!("/dev/fd/{base}{slash}").into_bytes());
    }
    let directory = cx.working_directory()?;
    let program = cx.files.program(cx.kernel, cx.call, &directory, (found, &called))?;
    let path = match program.file {
        Executable::Real(path) => path,
        Executable::Private(file) => {
            let fd = cx.kernel.install(cx.call, file.as_fd(), libc::O_CLOEXEC)?;
            format!("/proc/self/fd/{fd}").into()
        }
    };
    let count = program.words.len();
    let strings = [padded(&path)].into_iter().chain(program.words);
    let bytes = Vec::from_iter(strings.flat_map(|string| string.into_iter().chain([0])));
    if bytes.len() > PROGRAM_BYTES {
        return Err(Errno::NAMETOOLONG.into());
    }
    cx.memory().write_bytes(into, &bytes)?;
    returned(count)
}
