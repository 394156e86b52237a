//! Writes files whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempPath;

use crate::error::Error;

/// Fails if the file exists.
pub(crate) fn create(path: &Path, contents: &[u8]) -> io::Result<()> {
    Ok(draft(path, contents, 0o666)?.persist_noclobber(path)?)
}

pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<(), Error> {
    replace(path, contents, 0o666).map_err(Error::cannot(format!("write {path:?}")))
}

/// This works even while the old program runs.
pub(crate) fn write_program(path: &Path, contents: &[u8]) -> Result<(), Error> {
    replace(path, contents, 0o777).map_err(Error::cannot(format!("write {path:?}")))
}

fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    // Renaming over a device or a pipe would replace it.
    if path.exists() && !path.is_file() {
        return fs::write(path, contents);
    }
    Ok(draft(path, contents, mode)?.persist(path)?)
}

/// A complete temporary file beside `path`.
fn draft(path: &Path, contents: &[u8], mode: u32) -> io::Result<TempPath> {
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    Ok(draft.into_temp_path())
}
