//! From addresses to functions and source lines.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use addr2line::{Loader, demangle_auto};
use rdmasim_replay::journal::{Place, SourceLine};

use super::python::ScriptFrame;
use crate::sys::mappings::LIBRARY_NAME;

const RUNTIME: [&str; 2] = [LIBRARY_NAME, "libc.so.6"];
/// Code from these is compiled into a program, but is not its author's.
const FOREIGN_SOURCES: [&str; 15] = [
    "/usr/include/",
    "/usr/lib/",
    "/rustc/",
    "/rustlib/src/",
    "/rust/deps/",
    "/registry/src/",
    "/infiniband/verbs.h",
    "/lib/python3",
    "<frozen ",
    "/usr/share/go",
    "/usr/local/go/",
    "/pkg/mod/",
    "/runtime/cgo/",
    "cgo-gcc-prolog",
    "_cgo_gotypes.go",
];

pub fn unknown(address: u64) -> Place {
    let text = format!("unknown code at {address:#x}");
    Place { text, function: String::new(), line: None, is_users: false, is_runtime: false }
}

pub fn of_script(ScriptFrame { function, file, line }: &ScriptFrame, directory: &Path) -> Place {
    let name = shorten(file, directory).display().to_string();
    Place {
        text: format!("{function} at {name}:{line}"),
        function: function.clone(),
        line: Some(SourceLine {
            path: file.clone(),
            name,
            number: *line,
            is_current: file.is_file(),
        }),
        is_users: is_users(&file.to_string_lossy()),
        is_runtime: false,
    }
}

fn is_users(source: &str) -> bool {
    !FOREIGN_SOURCES.iter().any(|foreign| source.contains(foreign))
}

/// So that a report does not depend on where the program was built.
fn shorten<'a>(path: &'a Path, directory: &Path) -> &'a Path {
    (path.strip_prefix(directory).ok()).or(path.file_name().map(Path::new)).unwrap_or(path)
}

/// When a file's contents, and when anything about it, last changed.
fn changes(file: Metadata) -> [(i64, i64); 2] {
    [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())]
}

pub struct Symbols {
    loader: Option<Loader>,
    module: String,
    is_users: bool,
    directory: PathBuf,
    built: [(i64, i64); 2],
}

impl Symbols {
    pub fn load(file: &File, module: &str, is_users: bool, directory: &Path) -> Self {
        let loader = Loader::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        let built = file.metadata().map(changes).unwrap_or_default();
        Self { loader, module: module.to_owned(), is_users, directory: directory.to_owned(), built }
    }

    pub fn places(&self, address: u64) -> Vec<Place> {
        let lines = self.is_users.then(|| self.lines(address)).flatten();
        lines.filter(|lines| !lines.is_empty()).unwrap_or_else(|| vec![self.symbol(address)])
    }

    fn lines(&self, address: u64) -> Option<Vec<Place>> {
        let mut frames = self.loader.as_ref()?.find_frames(address).ok()?;
        let mut places = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let (function, location) = (frame.function?, frame.location?);
            let (function, path) = (function.demangle().ok()?, location.file?);
            let name = shorten(path.as_ref(), &self.directory).display().to_string();
            let number = location.line.map(|line| format!(":{line}")).unwrap_or_default();
            places.push(Place {
                text: format!("{function} at {name}{number}"),
                function: function.into_owned(),
                line: location.line.map(|number| {
                    let path = self.directory.join(path);
                    SourceLine { is_current: self.is_current(&path), path, name, number }
                }),
                is_users: is_users(path),
                is_runtime: false,
            });
        }
        Some(places)
    }

    /// Moving an older file into its place changes only the second of its times.
    fn is_current(&self, source: &Path) -> bool {
        let changed = source.metadata().ok().filter(Metadata::is_file).map(changes);
        changed
            .is_some_and(|changed| changed.iter().zip(&self.built).all(|(it, built)| it <= built))
    }

    /// Offsets in the system's libraries are left out, since they differ between machines.
    fn symbol(&self, address: u64) -> Place {
        let module = &self.module;
        let symbol = self.loader.as_ref().and_then(|loader| loader.find_symbol_info(address));
        let function = symbol.as_ref().map(|symbol| demangle_auto(symbol.name().into(), None));
        let text = match (function.as_ref().zip(symbol.as_ref()), self.is_users) {
            (Some((function, symbol)), true) => {
                format!("{function}+{:#x} ({module})", address - symbol.address())
            }
            (Some((function, _)), false) => format!("{function} ({module})"),
            (None, true) => format!("{module}+{address:#x}"),
            (None, false) => module.clone(),
        };
        let function = function.unwrap_or_default().into_owned();
        Place {
            text,
            function,
            line: None,
            is_users: self.is_users,
            is_runtime: RUNTIME.contains(&module.as_str()),
        }
    }
}
