//! Saves the files that a run's guests wrote.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rdmasim_replay::Scenario;

use crate::error::Error;
use crate::experiment::Run;

/// This many failures have theirs saved, since each run's may be large.
pub(super) const SAVED_FAILURES: u64 = 10;

pub(crate) struct SavedFiles {
    pub(crate) seed: u64,
    /// It has a folder for each host.
    pub(crate) folder: Result<PathBuf, Error>,
}

impl SavedFiles {
    /// Nothing if the run wrote nothing. What an earlier run of the same trace left is replaced.
    pub(super) fn of(seed: u64, run: &Run, scenario: &Scenario, out: &Path) -> Option<Self> {
        let written = Some(&run.record.written).filter(|written| !written.is_empty())?;
        let within = out.join("files");
        let folder =
            within.join(format!("seed-{seed}-{:08x}", run.recording.trace_hash.value() >> 32));
        let save = || -> io::Result<PathBuf> {
            fs::create_dir_all(&within)?;
            let draft = tempfile::Builder::new().prefix(".draft").tempdir_in(&within)?;
            let whole = draft.path().join("new");
            written.save(|host| whole.join(&scenario.host(host).name))?;
            // The old one goes with the draft. There is usually none.
            let _ = fs::rename(&folder, draft.path().join("old"));
            fs::rename(whole, &folder).map(|()| folder.clone())
        };
        Some(Self {
            seed,
            folder: save().map_err(Error::cannot(format!("save files in {folder:?}"))),
        })
    }
}
