//! Memory that a fork shares, and does not copy: files in memory, and shared mappings.
//!
//! Every run from a snapshot uses the very same objects, so that no mapping or inode changes. Their
//! bytes are put back before each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::fs::{OFlags, SealFlags, fcntl_get_seals, fcntl_getfl, fstat};
use syscalls::Sysno;

use super::error::{Uncopyable, uncopyable};
use super::puppet::Puppet;
use super::saved_file::SavedFile;
use crate::abi::ARENA_ADDRESS;
use crate::sys::{ForkServer, Inode, Mapping, PAGE, inode, reopen};

/// A snapshot keeps a second copy of these bytes, in each job.
const MOST_BYTES: u64 = 1 << 30;

/// What no descriptor reaches.
struct SavedMapping {
    process: usize,
    range: Range<u64>,
    /// By address, the runs of pages that are not all zeros.
    extents: Vec<(u64, Vec<u8>)>,
}

#[derive(Default)]
pub struct SharedMemory {
    files: BTreeMap<Inode, SavedFile>,
    mappings: Vec<SavedMapping>,
    /// The object, offset and length of each of those.
    mapped: BTreeSet<(String, u64, u64)>,
    bytes: u64,
}

/// A mapping that its process has asked a fork to leave out or to clear.
pub struct Unforked {
    pub range: Range<u64>,
    /// The `madvise` that asks for that, and the one that takes it back.
    pub advice: [i32; 2],
}

impl SharedMemory {
    pub fn add_file(&mut self, file: BorrowedFd<'_>) -> Result<(), Uncopyable> {
        let (status, seals) = (fstat(file)?, fcntl_get_seals(file)?);
        if self.files.contains_key(&inode(&status)) || seals.contains(SealFlags::WRITE) {
            return Ok(());
        }
        self.count(status.st_blocks as u64 * 512)?;
        // One that is opened again for writing would keep the file from being executed.
        let is_usable = fcntl_getfl(file)? & (OFlags::ACCMODE | OFlags::APPEND) == OFlags::RDWR;
        let file = if is_usable { file.try_clone_to_owned()? } else { reopen(file, OFlags::RDWR)? };
        self.files.insert(inode(&status), SavedFile::of(file.into())?);
        Ok(())
    }

    /// Must follow every [`Self::add_file`].
    pub fn add_mappings(
        &mut self,
        index: usize,
        process: &Puppet,
    ) -> Result<Vec<Unforked>, Uncopyable> {
        let details = fs::read(format!("/proc/{}/smaps", process.memory().0.as_raw_pid()))?;
        let (mut latest, mut unforked) = (None, Vec::new());
        for line in String::from_utf8_lossy(&details).lines() {
            let Some(flags) = line.strip_prefix("VmFlags:") else {
                latest = Mapping::parse(line).or(latest);
                continue;
            };
            let Some(mapping) = latest.take() else { continue };
            let has = |flag: &str| flags.split(' ').any(|it| it == flag);
            let kinds = [
                ("dc", [libc::MADV_DONTFORK, libc::MADV_DOFORK]),
                ("wf", [libc::MADV_WIPEONFORK, libc::MADV_KEEPONFORK]),
            ];
            for (_, advice) in kinds.into_iter().filter(|(flag, _)| has(flag)) {
                unforked.push(Unforked { range: mapping.range.clone(), advice });
            }
            // A mapping lacks this flag if its descriptor was not open for writing.
            if has("sh") && mapping.range.start != ARENA_ADDRESS {
                self.add_mapping(index, process, mapping)?;
            }
        }
        Ok(unforked)
    }

    fn add_mapping(
        &mut self,
        index: usize,
        process: &Puppet,
        mapping: Mapping,
    ) -> Result<(), Uncopyable> {
        let range = mapping.range.clone();
        let part =
            (mapping.file_id.clone(), mapping.offset_of(range.start), range.end - range.start);
        if mapping.inode().is_some_and(|inode| self.files.contains_key(&inode))
            || !self.mapped.insert(part)
        {
            return Ok(());
        }
        if !mapping.writable {
            return uncopyable("a process has protected shared memory that no descriptor reaches");
        }
        self.count(range.end - range.start)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        // A mapping may reach past its file's end.
        let length = process.memory().inspect(range.start, &mut bytes).unwrap_or(0);
        let extents = extents_of(range.start, &bytes[..length]);
        self.mappings.push(SavedMapping { process: index, range, extents });
        Ok(())
    }

    fn count(&mut self, bytes: u64) -> Result<(), Uncopyable> {
        self.bytes += bytes;
        if self.bytes > MOST_BYTES {
            return uncopyable("its files and shared memory hold more than 1 GiB");
        }
        Ok(())
    }

    pub fn restore(
        &mut self,
        servers: &mut [ForkServer],
        processes: &mut [Puppet],
    ) -> Result<(), Uncopyable> {
        self.files.values_mut().try_for_each(SavedFile::restore)?;
        for SavedMapping { process, range, extents } in &self.mappings {
            let process = &mut processes[*process];
            let whole = [range.start, range.end - range.start, libc::MADV_REMOVE as u64];
            process.call(servers, Sysno::madvise, &whole, &[])?;
            for (address, bytes) in extents {
                process.memory().write_bytes(*address, bytes)?;
            }
        }
        Ok(())
    }
}

fn extents_of(start: u64, bytes: &[u8]) -> Vec<(u64, Vec<u8>)> {
    let mut extents = Vec::<(u64, Vec<u8>)>::new();
    for (at, page) in (start..).step_by(PAGE as usize).zip(bytes.chunks(PAGE as usize)) {
        match extents.last_mut() {
            _ if *page == [0; PAGE as usize][..page.len()] => {}
            Some((start, run)) if *start + run.len() as u64 == at => run.extend(page),
            _ => extents.push((at, page.to_vec())),
        }
    }
    extents
}
