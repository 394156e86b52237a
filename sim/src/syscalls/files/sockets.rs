//! A Unix socket's file. Sockets find each other by its inode number, whatever path leads there.

use rustix::fs::{Access, FileType};
use rustix::io::Errno;

use super::{HERE, names};
use crate::files::LastLink;
use crate::files::view::New;
use crate::syscalls::Context;

pub fn create(cx: &mut Context<'_, '_>, path: &[u8]) -> Result<u64, Errno> {
    match names::make(cx, HERE, path, New::Socket, 0o777) {
        Err(Errno::EXIST) => Err(Errno::ADDRINUSE),
        made => Ok(cx.view().attributes(made?).number),
    }
}

pub fn find(cx: &mut Context<'_, '_>, path: &[u8]) -> Result<u64, Errno> {
    let found = cx.walk(HERE, path, LastLink::Followed)?.found.ok_or(Errno::NOENT)?;
    let (file, view) = (found.stored(Errno::CONNREFUSED)?, cx.view());
    view.permit(file, Access::WRITE_OK)?;
    let is_socket = view.file_type(file) == FileType::Socket;
    is_socket.then(|| view.attributes(file).number).ok_or(Errno::CONNREFUSED)
}
