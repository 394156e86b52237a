//! Finds a program as a shell would.

use std::path::{Path, PathBuf};

use rdmasim_replay::Host;
use rustix::fs::Access;

use super::Subject;

/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The program's absolute path, or why it has none. Links are not followed, because a program
/// may go by the name under which it is called.
pub(super) fn program(name: &str, host: &Host, subject: &Subject) -> Result<String, String> {
    let directory = &subject.directory;
    let real = |path: &Path| subject.moves.real(path);
    let is_executable = |path: &Path| is_executable(&real(path));
    let within =
        |folder| PathBuf::from_iter(Path::new(directory).join(folder).join(name).components());
    let here = within("");
    let found = if name.contains('/') {
        Some(here.clone()).filter(|path| is_executable(path))
    } else {
        let search_path = host.env.get("PATH").map_or(DEFAULT_PATH, String::as_str);
        search_path.split(':').map(within).find(|path| is_executable(path))
    };
    if let Some(path) = found {
        return Ok(path.display().to_string());
    }
    let reason = match (name.contains('/'), real(&here).metadata()) {
        _ if name.contains(' ') && !real(&here).exists() => {
            "there is no such program; give each argument as a word of its own".to_owned()
        }
        (false, _) if is_executable(&here) => format!("it is not in PATH; write \"./{name}\""),
        (false, _) => "it is not in PATH".to_owned(),
        (true, Ok(_)) => format!("{here:?} is not an executable file"),
        (true, Err(error)) => format!("{here:?}: {error}"),
    };
    Err(format!("cannot run {name:?} on {}: {reason}", host.name))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}
