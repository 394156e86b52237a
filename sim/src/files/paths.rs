//! Paths as one caller sees them: the run's view, under the files that describe the caller's host.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;

use rustix::fs::FileType;
use rustix::io::Errno;

use super::program::Program;
use super::view::Listed;
use super::{End, FileStatus, Files, Found, LastLink, Namespace, Node, Tree, Walker, process};
use crate::event::{Call, Event};
use crate::kernel::Kernel;

fn node_at(tree: &Tree, kernel: &Kernel<'_>, call: &Call, path: &str) -> Option<Node> {
    tree.get(path).cloned().or_else(|| process::node(kernel, call, path.strip_prefix("/proc/")?))
}

/// Whether a name that is missing may be one of the many that rdmasim leaves out of `/proc` and `/sys`. A host has all
/// its processes, devices, ports and modules, whose names end in a number or lie in a directory of their own.
fn may_be_on_linux(path: &str) -> bool {
    let is_of_a_device = || {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        ["/sys/module", "/sys/class/net", "/sys/class/infiniband"].contains(&parent)
    };
    (path.starts_with("/proc/") || path.starts_with("/sys/"))
        && !path.ends_with(|it: char| it.is_ascii_digit())
        && !is_of_a_device()
}

impl Files {
    fn parts(&mut self, call: &Call) -> (&Tree, &mut Namespace) {
        let description = self.changed.get(&call.host);
        (
            &description.map_or(&self.descriptions[call.host.index()], Rc::as_ref).tree,
            &mut self.namespace,
        )
    }

    /// See [`Namespace::walk`].
    pub fn walk(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        base: Found,
        path: &[u8],
        last_link: LastLink,
    ) -> Result<End, Errno> {
        let (tree, namespace) = self.parts(call);
        let is_lacking = Cell::new(false);
        let simulated = &|path: &str| {
            let node = node_at(tree, kernel, call, path);
            is_lacking.set(node.is_none() && may_be_on_linux(path));
            node
        };
        let end = namespace.walk(Walker { host: call.host, simulated, last_link }, base, path);
        if is_lacking.get() {
            let path = String::from_utf8_lossy(path).into_owned();
            // A crash handler looks for much, on its way to a failure that is the program's own.
            if !kernel.process(call.process).has_faulted() {
                kernel.note_lack(call.host, &path);
            }
            kernel.emit(Event::FileLacking { host: call.host, path });
        }
        end
    }

    /// See [`Namespace::program`].
    pub fn program(
        &mut self,
        kernel: &Kernel<'_>,
        call: &Call,
        directory: &Found,
        file: (Found, &[u8]),
    ) -> Result<Program, Errno> {
        let (tree, namespace) = self.parts(call);
        let simulated = &|path: &str| node_at(tree, kernel, call, path);
        let walker = Walker { host: call.host, simulated, last_link: LastLink::Followed };
        namespace.program(walker, directory, file)
    }

    /// Takes note of what a directory holds now, and gives the offset of its first entry.
    pub fn begin_listing(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        directory: &Found,
    ) -> Result<u64, Errno> {
        let mut dots = Vec::new();
        for name in [".", ".."] {
            let end =
                self.walk(kernel, call, directory.clone(), name.as_bytes(), LastLink::Kept)?;
            let number = match end.found.ok_or(Errno::NOENT)? {
                Found::Stored(id) => self.namespace.view().attributes(id).number,
                found => {
                    FileStatus::of_simulated(
                        &self.namespace.path(&found).to_string_lossy(),
                        &Node::Directory,
                    )
                    .inode
                }
            };
            dots.push((name.into(), (number, FileType::Directory)));
        }
        let (tree, namespace) = self.parts(call);
        let mut entries = match directory {
            &Found::Stored(id) => namespace.view().list(call.host, id)?,
            _ => BTreeMap::new(),
        };
        let path = namespace.path(directory);
        let text = path.to_string_lossy();
        let text = text.trim_end_matches('/');
        for name in tree.children(text).into_iter().chain(process::names(kernel, call, text)) {
            let path = format!("{text}/{name}");
            match node_at(tree, kernel, call, &path) {
                None | Some(Node::Missing) => entries.remove(&OsString::from(name)),
                Some(node) => {
                    let status = FileStatus::of_simulated(&path, &node);
                    entries
                        .insert(name.into(), (status.inode, FileType::from_raw_mode(status.mode)))
                }
            };
        }
        Ok(self.listings.add(path, dots.into_iter().chain(entries).collect()))
    }

    /// The entries from a directory's offset on. Each adds one to it.
    pub fn listing_from(&self, offset: u64) -> &[(OsString, Listed)] {
        self.listings.from(offset)
    }
}
