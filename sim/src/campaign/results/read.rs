//! Reads a results file line by line, so that memory does not grow with the seeds.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Header, Line, VERSION};
use crate::campaign::outcome::{SeedEnding, SeedResult};
use crate::campaign::seeds::Seeds;
use crate::error::Error;

const MAX_LINE_MIB: u64 = 64;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum First<T> {
    Header(T),
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

pub(super) struct Reader {
    pub(super) header: Header,
    /// The seeds whose results are still to come.
    pub(super) due: Seeds,
    /// The shard ran to its end.
    pub(super) ended: bool,
    pub(super) lines: Lines,
}

pub(super) struct Lines {
    pub(super) path: PathBuf,
    /// Opened when it is needed, since there may be more shards than descriptors.
    file: Option<BufReader<File>>,
    number: u64,
    /// The length of the whole lines read so far.
    pub(super) bytes: u64,
}

impl Reader {
    /// Nothing if its campaign was stopped before it had written a line.
    pub(super) fn open(path: &Path) -> Result<Option<Self>, Error> {
        let mut lines = Lines { path: path.to_owned(), file: None, number: 0, bytes: 0 };
        let Some(text) = lines.next()? else { return Ok(None) };
        lines.close();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        // A newer format may have other fields, so the version is judged before them.
        match serde_json::from_slice(text) {
            Ok(First::Header(Versioned { version })) if version > VERSION.into() => {
                return Err(lines.blame(&format!("its format, {version}, needs a newer rdmasim")));
            }
            Ok(_) => {}
            Err(_) => {
                let reason = "it is no results file; name the directory that `--out` filled";
                return Err(lines.blame(reason));
            }
        }
        let First::<Header>::Header(header) = lines.parse(text)?;
        let shard = header.shard;
        if shard.count != header.campaign.shards || !(1..=shard.count).contains(&shard.number) {
            return Err(lines.blame(&format!("its campaign has no shard {shard}")));
        }
        let due = Seeds::of(&header.campaign.seeds, shard);
        Ok(Some(Self { header, due, ended: false, lines }))
    }

    pub(super) fn next(&mut self) -> Result<Option<SeedResult>, Error> {
        let Some(text) = self.lines.next()? else { return Ok(None) };
        match self.lines.parse::<Line>(&text)? {
            Line::End { results } if results != self.lines.number - 2 => Err(self
                .lines
                .blame(&format!("the shard had {results} results, and some are lost"))),
            Line::End { .. } => {
                self.ended = true;
                Ok(None)
            }
            Line::Result(mut result) if Some(result.seed) == self.due.next() => {
                self.find_replay_files(&mut result);
                Ok(Some(result))
            }
            _ => Err(self.lines.blame("this is not the result of the next seed")),
        }
    }

    /// They lie beside the results, wherever those have been copied to.
    fn find_replay_files(&self, result: &mut SeedResult) {
        let SeedEnding::Failed { unshrunk, shrunk } = &mut result.ending else { return };
        for path in unshrunk.iter_mut().chain(shrunk).flat_map(|case| &mut case.replay) {
            *path = self.lines.path.with_file_name(path.file_name().unwrap_or_default());
        }
    }
}

impl Lines {
    /// A last line without its newline was cut short, and does not count.
    fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        let mut read = || {
            let file = match &mut self.file {
                Some(file) => file,
                None => {
                    let mut file = File::open(&self.path)?;
                    file.seek(SeekFrom::Start(self.bytes))?;
                    self.file.insert(BufReader::new(file))
                }
            };
            file.take(MAX_LINE_MIB << 20).read_until(b'\n', &mut line)
        };
        let length =
            read().map_err(|error| Error::cannot(format!("read {:?}", self.path))(error))?;
        self.number += 1;
        if line.ends_with(b"\n") {
            self.bytes += length as u64;
            Ok(Some(line))
        } else if length as u64 == MAX_LINE_MIB << 20 {
            Err(self.blame(&format!("a line may have {MAX_LINE_MIB} MiB at most")))
        } else {
            Ok(None)
        }
    }

    fn parse<T: DeserializeOwned>(&self, line: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(line.trim_ascii_end()).map_err(|error| {
            self.blame(&error.to_string().replace(" at line 1 column", " at column"))
        })
    }

    pub(super) fn close(&mut self) {
        self.file = None;
    }

    fn blame(&self, reason: &str) -> Error {
        Error::Usage(format!("{}:{}: {reason}", self.path.display(), self.number))
    }
}
