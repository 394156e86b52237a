//! Files and folders that guests see in one place and that really are in another.

use std::path::{Path, PathBuf};

/// Pairs of absolute paths: as guests see it, and the real one.
#[derive(Clone, Debug, Default)]
pub struct Moves(Vec<(PathBuf, PathBuf)>);

impl Moves {
    pub fn with(mut self, (seen, real): (&Path, &Path)) -> Self {
        if seen != real {
            self.0.push((seen.to_owned(), real.to_owned()));
        }
        self
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.0.iter().map(|(seen, real)| (seen.as_path(), real.as_path()))
    }

    pub fn real(&self, seen: &Path) -> PathBuf {
        translate(seen, self.pairs())
    }

    pub fn seen(&self, real: &Path) -> PathBuf {
        translate(real, self.pairs().map(|(seen, real)| (real, seen)))
    }

    /// Whether something has moved from below `seen`, which must then seem to be a directory.
    pub fn leads_to_one(&self, seen: &Path) -> bool {
        self.pairs().any(|(moved, _)| moved != seen && moved.starts_with(seen))
    }
}

/// The longest start that fits decides.
fn translate<'a>(path: &Path, pairs: impl Iterator<Item = (&'a Path, &'a Path)>) -> PathBuf {
    let fitting = pairs.filter_map(|(from, to)| Some((path.strip_prefix(from).ok()?, to)));
    match fitting.min_by_key(|(rest, _)| rest.as_os_str().len()) {
        Some((rest, to)) => to.components().chain(rest.components()).collect(),
        None => path.to_owned(),
    }
}
