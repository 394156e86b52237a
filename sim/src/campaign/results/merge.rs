//! Adds up the shards' results to what one unsharded campaign would have come to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rdmasim_replay::{Fingerprints, Scenario};

use super::read::Reader;
use super::{EXTENSION, PREFIX};
use crate::campaign::{Outcome, Shard};
use crate::error::Error;

/// Well under the usual limit on descriptors. Further files are opened anew for each line.
const OPEN_FILES: u16 = 512;

pub(crate) struct Merged {
    pub(crate) scenario: Scenario,
    pub(crate) outcome: Outcome,
    pub(crate) shards: u16,
    pub(crate) gaps: Vec<(Shard, Gap)>,
}

/// Why a shard leaves the campaign without a whole verdict.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    Missing,
    Unfinished,
    /// This file was not the same as for the lowest shard.
    OtherBuild(String),
}

/// Each path is a results file, or a directory of them.
pub(crate) fn merge(paths: &[PathBuf]) -> Result<Merged, Error> {
    let mut readers = one_campaign(paths)?;
    let Some(header) = readers.values().next().map(|reader| reader.header.clone()) else {
        return Err(Error::Usage(format!(
            "no results in {paths:?}; `rdmasim run` keeps them when given --shard or --out"
        )));
    };
    let mut outcome = Outcome::empty();
    let mut due = BTreeSet::from_iter(readers.iter().map(|(&n, reader)| (reader.due.peek(), n)));
    while let Some((_, number)) = due.pop_first() {
        let reader = readers.get_mut(&number).expect("only readers are due");
        if let Some(result) = reader.next()? {
            due.insert((reader.due.peek(), number));
            if header.campaign.keep_going || outcome.totals.all_passed() {
                outcome.add(result);
            }
        }
        if number > OPEN_FILES {
            reader.lines.close();
        }
    }
    let shards = header.campaign.shards;
    let gaps = (1..=shards).filter_map(|number| {
        let gap = match readers.get(&number) {
            None => Gap::Missing,
            Some(reader) if !reader.ended => Gap::Unfinished,
            Some(reader) => {
                Gap::OtherBuild(difference(&header.fingerprints, &reader.header.fingerprints)?)
            }
        };
        Some((Shard { number, count: shards }, gap))
    });
    let gaps = Vec::from_iter(gaps);
    if gaps.is_empty() {
        outcome.doubt_success(&header.campaign.scenario, *header.campaign.seeds.start());
    }
    Ok(Merged { gaps, scenario: header.campaign.scenario, outcome, shards })
}

/// By shard number.
fn one_campaign(paths: &[PathBuf]) -> Result<BTreeMap<u16, Reader>, Error> {
    let mut readers = BTreeMap::<u16, Reader>::new();
    let mut files = BTreeMap::new();
    for path in paths {
        files.extend(results_in(path)?.into_iter().map(|file| (file.canonicalize().ok(), file)));
    }
    let is_alone = files.len() == 1;
    for file in files.into_values() {
        let reader = match Reader::open(&file)? {
            Some(reader) => reader,
            None if is_alone => {
                return Err(Error::Usage(format!("{}:1: the file ends too early", file.display())));
            }
            // Its shard counts as missing.
            None => continue,
        };
        let shard = reader.header.shard;
        if let Some(first) = readers.values().next()
            && first.header.campaign != reader.header.campaign
        {
            return Err(Error::Usage(format!(
                "{:?} and {file:?} are of different campaigns, whose programs, environment or \
                 options differ; name the files of one, such as {}-*",
                first.lines.path,
                file.with_file_name(reader.header.campaign.name()).display(),
            )));
        }
        if let Some(twin) = readers.insert(shard.number, reader) {
            let twin = twin.lines.path;
            return Err(Error::Usage(format!("{twin:?} and {file:?} are both of shard {shard}")));
        }
    }
    Ok(readers)
}

fn results_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(Error::cannot(format!("read {path:?}")))?;
    let ours = entries.iter().filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
    let paths = ours.map(fs::DirEntry::path);
    Ok(paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).collect())
}

fn difference(one: &Fingerprints, other: &Fingerprints) -> Option<String> {
    let differs = |path: &&String| one.programs.get(*path) != other.programs.get(*path);
    let program = one.programs.keys().chain(other.programs.keys()).find(differs).cloned();
    program.or((one.rdmasim != other.rdmasim).then(|| "rdmasim".to_owned()))
}
