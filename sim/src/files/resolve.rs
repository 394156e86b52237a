//! Following a path through the real and the simulated files.

use std::collections::BTreeMap;
use std::fs::read_link;
use std::path::PathBuf;

use rustix::io::Errno;

use super::tree::Node;
use super::{Files, SHARED_DIRECTORY, process};
use crate::event::Call;
use crate::kernel::Kernel;

const MOST_LINKS: usize = 40;

pub enum Found {
    /// With its path, free of links and dots.
    Simulated(String, Node),
    /// The kernel finds the right file by itself.
    Real,
    /// A real file that the kernel would not find, and its true path.
    Elsewhere(String),
}

/// A link to what the caller's paths are relative to.
pub fn real_directory(call: &Call, descriptor: i32) -> PathBuf {
    let pid = call.memory.0.as_raw_pid();
    match descriptor {
        libc::AT_FDCWD => format!("/proc/{pid}/cwd").into(),
        _ => format!("/proc/{pid}/fd/{descriptor}").into(),
    }
}

impl Files<'_> {
    /// `base` is the path of `descriptor` if that is simulated.
    pub fn resolve(
        &self,
        kernel: &Kernel<'_>,
        call: &Call,
        (descriptor, base): (i32, Option<&str>),
        path: &str,
        follow_last_link: bool,
    ) -> Result<Found, Errno> {
        if path.starts_with('/') {
            return self.walk(kernel, call, path, follow_last_link);
        }
        if let Some(base) = base {
            return self.walk(kernel, call, &format!("{base}/{path}"), follow_last_link);
        }
        let real_base = read_link(real_directory(call, descriptor));
        match real_base.as_ref().ok().and_then(|base| base.to_str()) {
            // The guest may hold a real directory of `/proc`, such as that of its descriptors.
            Some(base) if base.starts_with('/') && !base.starts_with("/proc/") => {
                self.walk(kernel, call, &format!("{base}/{path}"), follow_last_link)
            }
            _ => Ok(Found::Real),
        }
    }

    /// What a directory holds besides its dots, in order.
    pub fn entries(
        &self,
        kernel: &Kernel<'_>,
        call: &Call,
        directory: &str,
    ) -> Vec<(String, Node)> {
        let mut names = self.tree(call.host).children(directory);
        if directory == SHARED_DIRECTORY {
            names.extend(self.shared.get(&call.host).into_iter().flat_map(BTreeMap::keys).cloned());
        }
        names.extend(process::names(kernel, call, directory));
        let with_node = |name| {
            self.node_at(kernel, call, &format!("{directory}/{name}")).map(|node| (name, node))
        };
        names.into_iter().filter_map(with_node).collect()
    }

    fn node_at(&self, kernel: &Kernel<'_>, call: &Call, path: &str) -> Option<Node> {
        if let Some((SHARED_DIRECTORY, name)) = path.rsplit_once('/') {
            return self.shared_file(call.host, name).map(Node::Shared);
        }
        let tree = self.tree(call.host);
        tree.get(path)
            .cloned()
            .or_else(|| process::node(kernel, call, path.strip_prefix("/proc/")?))
    }

    fn walk(
        &self,
        kernel: &Kernel<'_>,
        call: &Call,
        path: &str,
        follow_last_link: bool,
    ) -> Result<Found, Errno> {
        let mut ahead = path.to_owned();
        let mut at = String::new();
        let mut node = None;
        let mut was_simulated = false;
        for _ in 0..MOST_LINKS {
            let mut names = ahead.split('/').peekable();
            let target = loop {
                let Some(name) = names.next() else {
                    return Ok(match node {
                        Some(node) => Found::Simulated(at, node),
                        None if was_simulated => {
                            Found::Elsewhere(if at.is_empty() { "/".into() } else { at })
                        }
                        None => Found::Real,
                    });
                };
                let in_simulated_directory = match node {
                    Some(Node::Directory) => true,
                    Some(_) => return Err(Errno::NOTDIR),
                    None => false,
                };
                match name {
                    "" | "." => continue,
                    ".." => leave(&mut at),
                    _ => at.extend(["/", name]),
                }
                node = self.node_at(kernel, call, &at);
                was_simulated |= node.is_some();
                match &node {
                    Some(Node::Missing) => return Err(Errno::NOENT),
                    None if in_simulated_directory && name != ".." => return Err(Errno::NOENT),
                    Some(Node::Real(_)) if path.starts_with("/proc/self/") => {
                        return Ok(Found::Real);
                    }
                    Some(Node::Real(real)) => return Ok(Found::Elsewhere(join(real, names))),
                    Some(Node::Link(target)) if follow_last_link || names.peek().is_some() => {
                        break target;
                    }
                    _ => {}
                }
            };
            ahead = join(target, names);
            leave(&mut at);
            node = self.node_at(kernel, call, &at);
        }
        Err(Errno::LOOP)
    }
}

fn leave(directory: &mut String) {
    directory.truncate(directory.rfind('/').unwrap_or(0));
}

fn join<'a>(start: &str, names: impl Iterator<Item = &'a str>) -> String {
    names.fold(start.to_owned(), |path, name| path + "/" + name)
}
