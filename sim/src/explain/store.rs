//! Saves replay files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rdmasim_replay::ReplayFile;

use crate::error::Error;
use crate::text::replay_command;
use crate::whole_file;

/// Saves the file under a name of its own, which ends in `suffix`, and replaces no other.
pub(crate) fn save_in(directory: &Path, file: &ReplayFile, suffix: &str) -> Result<PathBuf, Error> {
    let save = || {
        fs::create_dir_all(directory)?;
        let stem =
            format!("seed-{}-{:08x}{suffix}", file.draws.seed, file.trace_hash.value() >> 32);
        let mut path = directory.join(format!("{stem}.ron"));
        for copy in 2_u64.. {
            let text = text(file, &path);
            match whole_file::create(&path, text.as_bytes()) {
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
    whole_file::write(path, text(file, path).as_bytes())?;
    Ok(path.to_owned())
}

fn text(file: &ReplayFile, path: &Path) -> String {
    file.to_ron(&replay_command("rdmasim", path))
        .expect("nothing in a replay file is nested deeply")
}
