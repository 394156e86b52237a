//! The files that a run leaves behind, to be saved if anybody wants to see them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rdmasim_model::HostId;
use rustix::io::Errno;

use super::{Data, FileId, Kind, View};

/// Of a real file with more bytes than this that the run never reached, only the rest is saved.
const MOST_UNTOUCHED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Default)]
pub struct Written(Arc<[WrittenFile]>);

#[derive(Debug)]
struct WrittenFile {
    host: HostId,
    /// Each starts with `cwd` or `root`.
    paths: Vec<PathBuf>,
    mode: u32,
    data: Data,
}

impl View {
    pub fn into_written(self) -> Result<Written, Errno> {
        if self.files.iter().all(|file| file.writer.is_none()) {
            return Ok(Written::default());
        }
        let mut paths = BTreeMap::<FileId, Vec<PathBuf>>::new();
        for id in (0..self.files.len() as u32).map(FileId) {
            let entries = self.directory(id).into_iter().flat_map(|directory| &directory.entries);
            for (name, file) in entries.filter_map(|(name, &file)| Some((name, file?))) {
                if self.files[file].writer.is_some() {
                    paths.entry(file).or_default().push(self.saved_path(&self.path(id).join(name)));
                }
            }
        }
        let files = self.files.into_iter().zip((0..).map(FileId)).filter_map(|(file, id)| {
            let Kind::Regular(mut data) = file.kind else { return None };
            let (host, mode) = (file.writer?, file.attributes.mode);
            let paths = paths.remove(&id)?;
            Some(data.detach().map(|()| WrittenFile { host, paths, mode, data }))
        });
        files.collect::<Result<_, _>>().map(Written)
    }

    fn saved_path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(self.layout.directory()) {
            Ok(within) => Path::new("cwd").join(within),
            Err(_) => Path::new("root").join(path.strip_prefix("/").unwrap_or(path)),
        }
    }
}

impl Written {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts each file in the folder of the host that last wrote to it, which must not yet hold it.
    pub fn save(&self, folder_of: impl Fn(HostId) -> PathBuf) -> io::Result<()> {
        for WrittenFile { host, paths, mode, data } in self.0.iter() {
            let is_whole = data.uncopied() <= MOST_UNTOUCHED_BYTES;
            for path in paths {
                let mut path = folder_of(*host).join(path);
                if !is_whole {
                    path.as_mut_os_string().push(".partial");
                }
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                let mut options = File::options();
                options.write(true).create_new(true).mode(mode & 0o777 | 0o600);
                data.save(options.open(path)?.as_fd(), is_whole)?;
            }
        }
        Ok(())
    }
}
