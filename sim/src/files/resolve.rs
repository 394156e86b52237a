//! Following a path through the run's view and the files that describe the host.
//!
//! The real kernel never follows a guest's path, so no path leads to a real file's change.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rdmasim_model::HostId;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::view::{FileId, View};
use super::{Found, Namespace, Node};
use crate::sys::inode;

const MOST_LINKS: usize = 40;

/// What becomes of a link at the end of a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Followed,
    /// Unless a slash comes after it.
    Kept,
    /// Even so, as by the calls that make and remove names.
    AlwaysKept,
}

/// Who follows a path, and how.
#[derive(Clone, Copy)]
pub struct Walker<'a> {
    pub host: HostId,
    /// The simulated file at an absolute path, which hides any other.
    pub simulated: &'a dyn Fn(&str) -> Option<Node>,
    pub last_link: LastLink,
}

/// Where a path ends.
pub struct End {
    /// Nothing if only its last name is missing.
    pub found: Option<Found>,
    /// That name and its directory, unless it is a dot or is simulated.
    pub entry: Option<(FileId, OsString)>,
    pub has_slash: bool,
}

enum Step {
    Arrive(Found),
    /// To the file behind a link in `/proc`, wherever it is.
    Jump(Found),
    Follow(PathBuf),
}

impl Namespace {
    /// `base` counts only for a relative path.
    pub fn walk(&mut self, walker: Walker<'_>, base: Found, path: &[u8]) -> Result<End, Errno> {
        let mut current = match path.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => Found::Stored(View::ROOT),
            Some(_) => base,
        };
        let (mut at, mut ahead, mut done) = (self.path(&current), path.to_vec(), 0);
        let (mut links, mut entry) = (0, None);
        while let Some(start) = (done..ahead.len()).find(|&index| ahead[index] != b'/') {
            done = (start..ahead.len()).find(|&index| ahead[index] == b'/').unwrap_or(ahead.len());
            let (name, rest) = (OsStr::from_bytes(&ahead[start..done]), &ahead[done..]);
            let is_last = rest.iter().all(|&byte| byte == b'/');
            if !self.is_directory(&current) {
                return Err(Errno::NOTDIR);
            }
            entry = None;
            match name.as_bytes() {
                b"." => continue,
                b".." => drop(at.pop()),
                _ => at.push(name),
            }
            let simulated = at.to_str().and_then(|path| Some((path, (walker.simulated)(path)?)));
            let next = match (simulated, &current) {
                (Some((_, Node::Missing)), _) => None,
                (Some((path, node)), _) => Some(Found::Simulated(path.to_owned(), node)),
                _ if name == ".." => {
                    Some(Found::Stored(self.view().directory_at(walker.host, &at)?))
                }
                (None, &Found::Stored(directory)) => {
                    entry = is_last.then(|| (directory, name.to_owned()));
                    self.view().lookup(walker.host, (directory, name))?.map(Found::Stored)
                }
                (None, _) => None,
            };
            let Some(next) = next else {
                let end = End { found: None, entry, has_slash: !rest.is_empty() };
                return if is_last { Ok(end) } else { Err(Errno::NOENT) };
            };
            let follows = match walker.last_link {
                LastLink::Followed => true,
                LastLink::Kept => !rest.is_empty(),
                LastLink::AlwaysKept => !is_last,
            };
            match self.step(walker.host, next, follows)? {
                Step::Arrive(found) => current = found,
                Step::Jump(found) => (at, current) = (self.path(&found), found),
                Step::Follow(_) if links == MOST_LINKS => return Err(Errno::LOOP),
                Step::Follow(target) => {
                    at.pop();
                    if target.is_absolute() {
                        (at, current) = ("/".into(), Found::Stored(View::ROOT));
                    }
                    ahead = [target.as_os_str().as_bytes(), rest].concat();
                    (links, done, entry) = (links + 1, 0, None);
                }
            }
        }
        let has_slash = done < ahead.len();
        if has_slash && walker.last_link != LastLink::AlwaysKept && !self.is_directory(&current) {
            return Err(Errno::NOTDIR);
        }
        Ok(End { found: Some(current), entry, has_slash })
    }

    fn step(&mut self, host: HostId, next: Found, follows: bool) -> Result<Step, Errno> {
        let (path, target) = match next {
            Found::Stored(id) => {
                let target = self.view().link_target(id).filter(|_| follows);
                return Ok(target.map_or(Step::Arrive(next), |it| Step::Follow(it.to_owned())));
            }
            Found::Simulated(_, Node::Link(target)) if follows => {
                return Ok(Step::Follow(target.into()));
            }
            Found::Simulated(_, Node::Real(real)) => return Ok(Step::Arrive(Found::Kernel(real))),
            Found::Simulated(path, Node::WorkingDirectory(process)) => {
                (path, Step::Jump(self.directory(host, process)?))
            }
            Found::Simulated(path, Node::Held(real)) => (path, self.held_at(host, real)?),
            next => return Ok(Step::Arrive(next)),
        };
        let text = match target {
            _ if follows => return Ok(target),
            Step::Follow(target) => target,
            Step::Arrive(found) | Step::Jump(found) => self.link_text(&found)?,
        };
        Ok(Step::Arrive(Found::Simulated(path, Node::Link(text.display().to_string()))))
    }

    /// `link` is the real link in `/proc` to one of a process's files.
    fn held_at(&mut self, host: HostId, link: String) -> Result<Step, Errno> {
        let status = fs::stat(&link)?;
        if let Some(found) = self.behind(host, inode(&status)) {
            if let Found::Stored(id) = found {
                let reach = || fs::open(&link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
                self.view().hold(id, reach)?;
            }
            return Ok(Step::Jump(found));
        }
        let target = std::fs::read_link(&link).or(Err(Errno::NOENT))?;
        Ok(match target.is_absolute() && status.st_nlink > 0 {
            true => Step::Follow(self.view().layout().moves().seen(&target)),
            false => Step::Arrive(Found::Kernel(link)),
        })
    }

    fn link_text(&mut self, found: &Found) -> Result<PathBuf, Errno> {
        let mut text = self.path(found).into_os_string();
        match found {
            &Found::Stored(id) if self.view().attributes(id).links == 0 => text.push(" (deleted)"),
            // The real number of a pipe or a socket differs from run to run.
            Found::Kernel(link) => {
                let real = std::fs::read_link(link).or(Err(Errno::NOENT))?.display().to_string();
                text = match real.split_once(":[") {
                    Some((kind @ ("pipe" | "socket"), _)) => format!("{kind}:[0]").into(),
                    _ => real.into(),
                };
            }
            _ => {}
        }
        Ok(text.into())
    }
}
