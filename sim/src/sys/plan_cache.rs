//! Keeps the plans for large files, such as libc, from one command to the next. It only saves time,
//! so whatever goes wrong with it is ignored.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rdmasim_patch::Plan;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};
use zerocopy::IntoBytes;

/// A smaller plan is made about as fast as it is read.
const SMALLEST_CODE: usize = 32 << 10;
const MOST_BYTES: u64 = 256 << 20;

/// Device, inode, size, and the time of the last change.
pub type FileVersion = [u64; 5];

pub fn version_of(status: &Metadata) -> FileVersion {
    [status.dev(), status.ino(), status.size(), status.ctime() as u64, status.ctime_nsec() as u64]
}

pub struct PlanCache(PathBuf);

impl PlanCache {
    pub fn of_user() -> Option<Self> {
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let caches =
            absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
        Some(Self(caches.join("rdmasim/plans")))
    }

    /// The plan that is kept for the file, or else the one that `make` gives.
    pub fn plan(&self, file: FileVersion, make: impl FnOnce() -> Option<Plan>) -> Option<Plan> {
        // Another build of rdmasim may plan in another way.
        let Ok(own) = fs::metadata("/proc/self/exe") else { return make() };
        let path = self.0.join(format!("{:032x}", xxh3_128([file, version_of(&own)].as_bytes())));
        load(&path).or_else(|| {
            let plan = make()?;
            if plan.code_length() >= SMALLEST_CODE {
                self.store(&path, &plan);
            }
            Some(plan)
        })
    }

    fn store(&self, path: &Path, plan: &Plan) -> Option<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).ok()?;
        self.drop_oldest();
        let (mut file, bytes) = (NamedTempFile::new_in(&self.0).ok()?, plan.to_bytes());
        file.write_all(&xxh3_64(&bytes).to_le_bytes()).and(file.write_all(&bytes)).ok()?;
        file.persist(path).ok().map(drop)
    }

    fn drop_oldest(&self) {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut files =
            Vec::from_iter(entries.filter_map(|it| Some((it.metadata().ok()?, it.path()))));
        files.sort_by_key(|(status, _)| Reverse(status.mtime()));
        let mut total = 0;
        for (status, path) in files {
            total += status.size();
            if total > MOST_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// A plan is code that guests run, so it must be the user's own, and whole.
fn load(path: &Path) -> Option<Plan> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.metadata().ok().filter(|status| status.uid() == rustix::process::geteuid().as_raw())?;
    file.read_to_end(&mut bytes).ok()?;
    let (checksum, plan) = bytes.split_first_chunk()?;
    (u64::from_le_bytes(*checksum) == xxh3_64(plan)).then(|| Plan::from_bytes(plan))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::areas::WORDS;

    #[test]
    fn a_plan_is_made_again_only_if_its_file_has_changed_or_its_copy_is_damaged() {
        let directory = tempfile::tempdir().unwrap();
        let cache = PlanCache(directory.path().join("plans"));
        let own = Plan::of_file(&File::open("/proc/self/exe").unwrap(), &WORDS).unwrap().to_bytes();
        let is_made = |version| {
            let mut is_made = false;
            let plan = cache.plan(version, || {
                is_made = true;
                Plan::from_bytes(&own)
            });
            assert!(plan.unwrap().to_bytes() == own);
            is_made
        };
        assert!(is_made([1; 5]) && !is_made([1; 5]));
        let kept = fs::read_dir(&cache.0).unwrap().next().unwrap().unwrap().path();
        let mut bytes = fs::read(&kept).unwrap();
        bytes[100] ^= 1;
        fs::write(&kept, bytes).unwrap();
        assert!(is_made([1; 5]) && !is_made([1; 5]) && is_made([2; 5]));
    }
}
