//! What a directory holds.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use rdmasim_model::HostId;
use rustix::fs::{self, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::attributes::number_at;
use super::{DEFAULT_OUT, FileId, View};

/// An entry's inode number and type.
pub type Listed = (u64, FileType);

impl View {
    /// Without the dots.
    pub fn list(&mut self, host: HostId, id: FileId) -> Result<BTreeMap<OsString, Listed>, Errno> {
        let directory = self.directory(id)?;
        let mut listed = BTreeMap::new();
        let mut to_look_up = Vec::from_iter(directory.entries.keys().cloned());
        if let Some(origin) = &directory.origin {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let real = fs::open(self.layout.moves().real(origin), flags, Mode::empty());
            for entry in real.and_then(Dir::new).into_iter().flatten() {
                let entry = entry?;
                let name = OsString::from_vec(entry.file_name().to_bytes().to_vec());
                match entry.file_type() {
                    _ if name == "." || name == ".." || self.layout.hides(&origin.join(&name)) => {}
                    FileType::Unknown => to_look_up.push(name),
                    kind => {
                        listed.insert(name.clone(), (number_at(&origin.join(name)), kind));
                    }
                }
            }
            to_look_up.extend(self.layout.boundaries_in(origin).map(|(name, _)| name.to_owned()));
            to_look_up.extend(self.layout.folders_in(origin).map(ToOwned::to_owned));
        }
        // It appears in the course of a campaign, and a replay must list what the recording did.
        let hides_results = directory.origin.as_deref() == Some(self.layout.directory());
        for name in to_look_up {
            match self.lookup(host, (id, &name))? {
                Some(file) => {
                    listed.insert(name, (self.attributes(file).number, self.file_type(file)))
                }
                None => listed.remove(&name),
            };
        }
        listed.retain(|name, _| !hides_results || name != DEFAULT_OUT);
        Ok(listed)
    }
}
