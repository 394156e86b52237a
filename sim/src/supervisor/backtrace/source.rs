//! From addresses to functions and source lines.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use addr2line::{Loader, demangle_auto};

/// Code from these is compiled into a program, but is not its author's.
const FOREIGN_SOURCES: [&str; 3] = ["/usr/include/", "/rustc/", "/infiniband/verbs.h"];

#[derive(PartialEq, Eq)]
pub struct Place {
    pub text: String,
    /// Whether it is in the program under test, rather than in a library of the system.
    pub is_users: bool,
    pub is_main: bool,
}

impl Place {
    pub fn unknown(address: u64) -> Self {
        let text = format!("unknown code at {address:#x}");
        Self { text, is_users: false, is_main: false }
    }
}

pub struct Source {
    loader: Option<Loader>,
    module: String,
    is_users: bool,
    directory: PathBuf,
}

impl Source {
    pub fn load(file: &File, module: &str, is_users: bool, directory: &Path) -> Self {
        let loader = Loader::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        Self { loader, module: module.to_owned(), is_users, directory: directory.to_owned() }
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
            let line = location.line.map(|line| format!(":{line}")).unwrap_or_default();
            places.push(Place {
                text: format!("{function} at {}{line}", self.shorten(path.as_ref()).display()),
                is_users: !FOREIGN_SOURCES.iter().any(|foreign| path.contains(foreign)),
                is_main: function == "main",
            });
        }
        Some(places)
    }

    /// So that a report does not depend on where the program was built.
    fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        (path.strip_prefix(&self.directory).ok())
            .or(path.file_name().map(Path::new))
            .unwrap_or(path)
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
        Place { text, is_users: self.is_users, is_main: function.as_deref() == Some("main") }
    }
}
