//! Appends to a results file, and takes up one that an interrupted campaign has left.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::read::Reader;
use super::{Header, Line, json_line};
use crate::campaign::outcome::{Outcome, SeedResult};
use crate::campaign::seeds::Seeds;
use crate::error::Error;

/// How much work an interruption may lose.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Writer {
    pub(crate) path: PathBuf,
    header: Header,
    /// Made at the first flush, so that a short campaign that passes writes nothing.
    file: Option<File>,
    made_directory: bool,
    written: u64,
    unwritten: Vec<u8>,
    flushed_at: Instant,
}

impl Writer {
    pub(crate) fn new(out: &Path, header: Header) -> Self {
        Self {
            path: out.join(header.file_name()),
            unwritten: json_line(&<Line>::Header(Box::new(header.clone()))),
            header,
            file: None,
            made_directory: false,
            written: 0,
            flushed_at: Instant::now(),
        }
    }

    /// If the same campaign was interrupted, with the same programs: how far it got, and the seeds
    /// that are left.
    pub(crate) fn resume(&mut self) -> Result<Option<(Outcome, Seeds)>, Error> {
        if !self.path.exists() {
            return Ok(None);
        }
        self.file = Some(self.open().map_err(self.cannot_write())?);
        let reader =
            Reader::open(&self.path).ok().flatten().filter(|reader| reader.header == self.header);
        let Some(mut reader) = reader else { return Ok(None) };
        let mut outcome = Outcome::empty();
        let (mut sound_bytes, mut due) = (reader.lines.bytes, reader.due);
        // A crash of the machine may have left junk, and the seeds from there on run again.
        while let Ok(Some(result)) = reader.next() {
            outcome.add(result);
            (sound_bytes, due) = (reader.lines.bytes, reader.due);
        }
        if reader.ended {
            return Ok(None);
        }
        self.written = sound_bytes;
        self.unwritten.clear();
        Ok(Some((outcome, due)))
    }

    pub(crate) fn append(&mut self, result: &SeedResult) {
        self.unwritten.extend(json_line(&Line::Result(result)));
    }

    pub(crate) fn is_due(&self) -> bool {
        self.flushed_at.elapsed() >= FLUSH_INTERVAL
    }

    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        let mut write = || {
            let file = self.file.take().map_or_else(|| self.open(), Ok)?;
            let written = file.write_all_at(&self.unwritten, self.written);
            self.written += if written.is_ok() { self.unwritten.len() as u64 } else { 0 };
            // Cuts off an earlier campaign's results, or the half line that filled the disk.
            let cut = file.set_len(self.written);
            self.file = Some(file);
            written.and(cut)
        };
        write().map_err(self.cannot_write())?;
        self.unwritten.clear();
        self.flushed_at = Instant::now();
        Ok(())
    }

    pub(crate) fn end(mut self, results: u64) -> Result<(), Error> {
        self.unwritten.extend(json_line(&Line::<SeedResult>::End { results }));
        self.flush()
    }

    pub(crate) fn discard(self) -> Result<(), Error> {
        if self.file.is_some() {
            fs::remove_file(&self.path)
                .map_err(Error::cannot(format!("remove {:?}", self.path)))?;
        }
        if self.made_directory {
            // It stays if it holds replay files.
            let _ = fs::remove_dir(self.directory());
        }
        Ok(())
    }

    fn open(&mut self) -> io::Result<File> {
        self.made_directory = !self.directory().exists();
        fs::create_dir_all(self.directory())?;
        let file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        // Some cluster file systems have no locks, which is no reason to stop.
        if flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            return Err(io::Error::other("the same campaign is running already"));
        }
        Ok(file)
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn cannot_write(&self) -> impl FnOnce(io::Error) -> Error + use<> {
        Error::cannot(format!("keep results in {:?}", self.path))
    }
}
