//! Tells whether the programs, rdmasim or the processor have changed since a run was recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::LazyLock;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ReadCache};
use rdmasim_replay::{CpuFeatures, Fingerprints, Hash64};

use super::{Subject, lookup};
use crate::sys::processor;
use crate::text::printable;

const SCRIPT_EXTENSIONS: [&str; 2] = ["py", "sh"];
/// A debug build of a Rust test would take longer to hash than its seeds take to run.
const MOST_BYTES_HASHED: u64 = 8 << 20;

/// Of each host's program, of the programs and scripts among its arguments, as in
/// `env X=1 ./server` or `python3 test.py`, and of `libraries`, which are real paths.
pub(crate) fn of_programs(
    subject: &Subject,
    libraries: BTreeSet<String>,
) -> BTreeMap<String, Hash64> {
    let as_seen = |path: String| subject.moves.seen(path.as_ref()).display().to_string();
    let mut paths = BTreeSet::from_iter(libraries.into_iter().map(as_seen));
    for host in &subject.scenario.hosts {
        for word in &host.command {
            let path = Path::new(&subject.directory).join(word);
            if SCRIPT_EXTENSIONS.iter().any(|&it| path.extension() == Some(it.as_ref())) {
                paths.insert(path.display().to_string());
            } else {
                paths.extend(lookup::program(word, host, subject));
            }
        }
    }
    paths.into_iter().filter_map(|path| as_moved(&path, subject).map(|hash| (path, hash))).collect()
}

fn as_moved(path: &str, subject: &Subject) -> Option<Hash64> {
    of_file(&subject.moves.real(path.as_ref())).ok()
}

pub(crate) fn of_rdmasim() -> Hash64 {
    static HASH: LazyLock<Hash64> = LazyLock::new(|| {
        // What `cargo-rdmasim` records is replayed by the `rdmasim` that was installed with it.
        let subcommand = env::current_exe().ok().filter(|own| own.ends_with("cargo-rdmasim"));
        let twin = subcommand.and_then(|own| of_file(&own.with_file_name("rdmasim")).ok());
        twin.or_else(|| of_file("/proc/self/exe".as_ref()).ok()).unwrap_or(Hash64::EMPTY)
    });
    *HASH
}

pub(crate) fn of_processor() -> CpuFeatures {
    CpuFeatures { needs: processor::shown_features(), also: processor::hidden_features() }
}

/// Those of `features` that `other` lacks, as a list in words.
pub(crate) fn lacking(features: &[String], other: &[String]) -> Option<String> {
    let lacking = Vec::from_iter(features.iter().filter(|it| !other.contains(it)).cloned());
    (!lacking.is_empty()).then(|| printable(&lacking.join(", ")))
}

/// Names what differs now.
pub(crate) fn changed_since(recorded: &Fingerprints, subject: &Subject) -> Vec<String> {
    let programs = subject.scenario.hosts.iter().map(|host| &host.command[0]);
    let paths = BTreeSet::from_iter(recorded.programs.keys().chain(programs));
    let has_changed =
        |path: &&String| as_moved(path, subject) != recorded.programs.get(*path).copied();
    let rdmasim = (of_rdmasim() != recorded.rdmasim).then(|| "rdmasim".to_owned());
    paths.into_iter().filter(has_changed).cloned().chain(rdmasim).collect()
}

fn of_file(path: &Path) -> io::Result<Hash64> {
    const CHUNK_BYTES: u64 = 1 << 16;
    // A pipe or a device might never end.
    if !path.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut file = File::open(path)?;
    let mut hash = Hash64::EMPTY;
    if file.metadata()?.len() > MOST_BYTES_HASHED
        && let Some(id) = build_id(&file)
    {
        hash.add_bytes(&id);
        return Ok(hash);
    }
    file.rewind()?;
    let mut chunk = Vec::new();
    while (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        hash.add_bytes(&chunk);
        chunk.clear();
    }
    Ok(hash)
}

/// The linker's own hash of a program.
fn build_id(file: &File) -> Option<Vec<u8>> {
    let cache = ReadCache::new(file);
    Some(ElfFile64::<Endianness, _>::parse(&cache).ok()?.build_id().ok()??.to_vec())
}
