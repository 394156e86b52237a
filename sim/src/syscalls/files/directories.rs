//! Listing directories, and the working directory.

use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, Access, SeekFrom};
use rustix::io::Errno;

use super::HERE;
use crate::files::Found;
use crate::kernel::{DONE, Served};
use crate::syscalls::{Context, returned};

pub fn getdents64(cx: &mut Context<'_, '_>, fd: i32, into: u64, room: u32) -> Served {
    let (file, found) = cx.held(fd)?;
    let mut offset = match fs::tell(&file.fd) {
        _ if !cx.files.namespace().is_directory(&found) => return Err(Errno::NOTDIR.into()),
        Ok(0) => cx.files.begin_listing(cx.kernel, cx.call, &found)?,
        offset => offset?,
    };
    let mut records = Vec::new();
    for (name, (number, kind)) in cx.files.listing_from(offset) {
        let length = (20 + name.len()).next_multiple_of(8);
        let end = records.len() + length;
        if end > room as usize {
            if records.is_empty() {
                return Err(Errno::INVAL.into());
            }
            break;
        }
        offset += 1;
        records.extend(number.to_ne_bytes());
        records.extend(offset.to_ne_bytes());
        records.extend((length as u16).to_ne_bytes());
        records.push((kind.as_raw_mode() >> 12) as u8);
        records.extend(name.as_bytes());
        records.resize(end, 0);
    }
    cx.memory().write_bytes(into, &records)?;
    fs::seek(&file.fd, SeekFrom::Start(offset))?;
    returned(records.len())
}

pub fn chdir(cx: &mut Context<'_, '_>, path: u64) -> Served {
    let found = cx.find(HERE, path, 0)?;
    enter(cx, found)
}

pub fn fchdir(cx: &mut Context<'_, '_>, fd: i32) -> Served {
    let found = cx.held(fd)?.1;
    enter(cx, found)
}

fn enter(cx: &mut Context<'_, '_>, found: Found) -> Served {
    if !cx.files.namespace().is_directory(&found) {
        return Err(Errno::NOTDIR.into());
    }
    if let Found::Stored(id) = found {
        cx.view().permit(id, Access::EXEC_OK)?;
    }
    cx.files.namespace().enter(cx.call.process, found);
    DONE
}

pub fn getcwd(cx: &mut Context<'_, '_>, into: u64, room: u64) -> Served {
    let directory = cx.working_directory()?;
    if matches!(directory, Found::Stored(id) if cx.view().attributes(id).links == 0) {
        return Err(Errno::NOENT.into());
    }
    let bytes = [cx.files.namespace().path(&directory).as_os_str().as_bytes(), &[0]].concat();
    if bytes.len() as u64 > room {
        return Err(Errno::RANGE.into());
    }
    cx.memory().write_bytes(into, &bytes)?;
    returned(bytes.len())
}
