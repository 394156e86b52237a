//! Following a path through the real and the simulated files.

use std::fs::read_link;
use std::path::PathBuf;

use rustix::io::Errno;

use super::{Node, SHARED_DIRECTORY, process};
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;

const MOST_LINKS: usize = 40;

pub enum Found {
    /// With its path, free of links and dots.
    Simulated(String, Node),
    /// The kernel finds the right file by itself.
    Real,
    /// A real file that the kernel would not find, and its true path.
    Elsewhere(String),
}

fn node_at(m: &Machine<'_>, call: &Call, path: &str) -> Option<Node> {
    if let Some((SHARED_DIRECTORY, name)) = path.rsplit_once('/') {
        return m.hosts[call.host.index()].shared_files.get(name).cloned().map(Node::Shared);
    }
    let tree = m.files(call.host);
    tree.0.get(path).cloned().or_else(|| process::node(m, call, path.strip_prefix("/proc/")?))
}

/// What a directory holds besides its dots, in order.
pub fn entries(m: &Machine<'_>, call: &Call, directory: &str) -> Vec<(String, Node)> {
    let mut names = m.files(call.host).children(directory);
    if directory == SHARED_DIRECTORY {
        names.extend(m.hosts[call.host.index()].shared_files.keys().cloned());
    }
    names.extend(process::names(m, call, directory));
    let with_node =
        |name| node_at(m, call, &format!("{directory}/{name}")).map(|node| (name, node));
    names.into_iter().filter_map(with_node).collect()
}

/// A link to what the caller's paths are relative to.
pub fn real_directory(call: &Call, descriptor: i32) -> PathBuf {
    let pid = call.memory.0.as_raw_pid();
    match descriptor {
        libc::AT_FDCWD => format!("/proc/{pid}/cwd").into(),
        _ => format!("/proc/{pid}/fd/{descriptor}").into(),
    }
}

/// `base` is the path of `descriptor` if that is simulated.
pub fn resolve(
    m: &Machine<'_>,
    call: &Call,
    (descriptor, base): (i32, Option<&str>),
    path: &str,
    follow_last_link: bool,
) -> Result<Found, Errno> {
    if path.starts_with('/') {
        return walk(m, call, path, follow_last_link);
    }
    if let Some(base) = base {
        return walk(m, call, &format!("{base}/{path}"), follow_last_link);
    }
    let real_base = read_link(real_directory(call, descriptor));
    match real_base.as_ref().ok().and_then(|base| base.to_str()) {
        // The guest may hold a real directory of `/proc`, such as that of its descriptors.
        Some(base) if base.starts_with('/') && !base.starts_with("/proc/") => {
            walk(m, call, &format!("{base}/{path}"), follow_last_link)
        }
        _ => Ok(Found::Real),
    }
}

fn walk(m: &Machine<'_>, call: &Call, path: &str, follow_last_link: bool) -> Result<Found, Errno> {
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
            node = node_at(m, call, &at);
            was_simulated |= node.is_some();
            match &node {
                Some(Node::Missing) => return Err(Errno::NOENT),
                None if in_simulated_directory && name != ".." => return Err(Errno::NOENT),
                Some(Node::Real(_)) if path.starts_with("/proc/self/") => return Ok(Found::Real),
                Some(Node::Real(real)) => return Ok(Found::Elsewhere(join(real, names))),
                Some(Node::Link(target)) if follow_last_link || names.peek().is_some() => {
                    break target;
                }
                _ => {}
            }
        };
        ahead = join(target, names);
        leave(&mut at);
        node = node_at(m, call, &at);
    }
    Err(Errno::LOOP)
}

fn leave(directory: &mut String) {
    directory.truncate(directory.rfind('/').unwrap_or(0));
}

fn join<'a>(start: &str, names: impl Iterator<Item = &'a str>) -> String {
    names.fold(start.to_owned(), |path, name| path + "/" + name)
}
