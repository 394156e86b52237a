//! Writes replay files, whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rdmasim_replay::ReplayFile;
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::report::replay_command;

/// Saves the file under a name of its own, and replaces no other.
pub(crate) fn save_in(directory: &Path, file: &ReplayFile) -> Result<PathBuf, Error> {
    save_with_suffix(directory, file, "")
}

pub(crate) fn save_with_suffix(
    directory: &Path,
    file: &ReplayFile,
    suffix: &str,
) -> Result<PathBuf, Error> {
    let save = || {
        fs::create_dir_all(directory)?;
        let stem =
            format!("seed-{}-{:08x}{suffix}", file.draws.seed, file.trace_hash.value() >> 32);
        let mut path = directory.join(format!("{stem}.ron"));
        for copy in 2_u64.. {
            let text = text(file, &path)?;
            match write_new(&path, text.as_bytes()) {
                Ok(()) => break,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) if fs::read(&path).is_ok_and(|kept| kept == text.as_bytes()) => break,
                Err(_) => path.set_file_name(format!("{stem}-{copy}.ron")),
            }
        }
        Ok(path)
    };
    save().map_err(Error::cannot(format!("write a replay file in {directory:?}")))
}

/// Saves the file where the user asked for it.
pub(crate) fn save_as(path: &Path, file: &ReplayFile) -> Result<PathBuf, Error> {
    let saved = text(file, path).and_then(|text| write_whole(path, text.as_bytes()));
    saved.map_err(Error::cannot(format!("write {path:?}")))?;
    Ok(path.to_owned())
}

/// Fails if the file exists.
pub(crate) fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    draft(path, contents)?.persist_noclobber(path)?;
    Ok(())
}

pub(crate) fn write_whole(path: &Path, contents: &[u8]) -> io::Result<()> {
    // Renaming over a device or a pipe would replace it.
    if path.exists() && !path.is_file() {
        return fs::write(path, contents);
    }
    draft(path, contents)?.persist(path)?;
    Ok(())
}

fn text(file: &ReplayFile, path: &Path) -> io::Result<String> {
    file.to_ron(&replay_command("rdmasim", path)).map_err(io::Error::other)
}

/// A complete temporary file beside `path`.
fn draft(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    Ok(draft)
}
