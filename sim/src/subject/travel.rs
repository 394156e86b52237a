//! Finds the programs of a replay file that has come from another folder, user or machine.
//!
//! Guests still see the recorded paths, so their arguments, output and memory stay the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rdmasim_replay::ReplayFile;

use crate::files::view::{DEFAULT_OUT, Moves};

/// `path` is where the file is now.
pub(super) fn moves(file: &ReplayFile, path: &Path) -> Moves {
    let recorded = Path::new(&file.directory);
    let commands = file.scenario.hosts.iter().map(|host| &host.command[0]);
    let code = commands.chain(file.fingerprints.programs.keys());
    let code = BTreeSet::from_iter(code.map(|path| recorded.join(path)));
    let path = fs::canonicalize(path).unwrap_or_default();
    let folder = path.parent().unwrap_or(&path);
    let here = env::current_dir().unwrap_or_default();

    // A copy of the whole directory means its own programs, even while the first still exists.
    let copy = folder.parent().filter(|parent| {
        folder.ends_with(DEFAULT_OUT)
            && !recorded.starts_with(parent)
            && code.iter().any(|path| path.starts_with(recorded))
    });
    let elsewhere = [here.as_path()].into_iter().chain(folder.ancestors());
    let places = copy.into_iter().chain([recorded]).chain(elsewhere).filter(|it| it.is_dir());
    // Programs may lie beside the directory, as a workspace's `target` does beside a package.
    let trials = places.flat_map(|place| {
        let pairs = recorded.ancestors().zip(place.ancestors());
        pairs.filter(|(seen, _)| seen.parent().is_some()).map(|pair| Moves::default().with(pair))
    });
    let missing =
        |moves: &Moves| Vec::from_iter(code.iter().filter(|it| !moves.real(it).is_file()));
    let mut moves = trials.min_by_key(|moves| missing(moves).len()).unwrap_or_default();

    let home = file.scenario.hosts.iter().find_map(|host| host.env.get("HOME")).map(PathBuf::from);
    if let (Some(home), Some(own)) = (home, env::home_dir())
        && home.is_absolute()
        && fs::read_dir(moves.real(&home)).is_err()
    {
        moves = moves.with((&home, &own));
    }
    for seen in missing(&moves) {
        let by_name = [folder, &here].map(|it| it.join(seen.file_name().unwrap_or_default()));
        if let Some(real) = by_name.iter().find(|path| path.is_file()) {
            moves = moves.with((seen, real));
        }
    }
    moves
}
