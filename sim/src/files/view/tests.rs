use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rdmasim_replay::{Host, Scenario};
use rustix::fs::OFlags;
use rustix::io::Errno;
use tempfile::TempDir;

use super::*;

const ONE: Caller = Caller { host: HostId(0), now: 7 };
const TWO: Caller = Caller { host: HostId(1), now: 8 };

/// A view whose working directory holds `old`, with the text "real", and `folder/inner`.
struct Fixture {
    view: View,
    here: FileId,
    real: TempDir,
}

impl Fixture {
    /// Guests see the directory at `seen`, and each has a `local` of its own in it.
    fn at(seen: &str) -> Self {
        let real = TempDir::new().unwrap();
        fs::write(real.path().join("old"), "real").unwrap();
        fs::create_dir(real.path().join("folder")).unwrap();
        fs::write(real.path().join("folder/inner"), "inner").unwrap();
        let hosts = vec![Host::running(Vec::new()); 2];
        let scenario = Scenario { hosts, local_paths: vec!["local".into()], ..Scenario::default() };
        let moves = Moves::default().with((seen.as_ref(), real.path()));
        let library = tempfile::tempfile().unwrap();
        let mut view =
            View::new(Layout::new(&scenario, seen.as_ref(), &moves, &library).unwrap().into());
        Self { here: view.directory_at(ONE.host, seen.as_ref()).unwrap(), view, real }
    }

    fn new() -> Self {
        Self::at("/no/such/place")
    }

    fn name(&self, name: &'static str) -> Name<'static> {
        (self.here, OsStr::new(name))
    }

    fn find(&mut self, caller: Caller, path: &str) -> Result<FileId, Errno> {
        let path = self.view.path(self.here).join(path);
        self.view.directory_at(caller.host, &path)
    }

    fn open(&mut self, path: &str, flags: OFlags) -> (FileId, fs::File) {
        let id = self.find(ONE, path).unwrap();
        (id, self.view.open(id, flags).unwrap().into())
    }

    fn text(&mut self, path: &str) -> String {
        let mut text = String::new();
        self.open(path, OFlags::RDONLY).1.read_to_string(&mut text).unwrap();
        text
    }

    fn listing(&mut self, caller: Caller) -> Vec<OsString> {
        self.view.list(caller.host, self.here).unwrap().into_keys().collect()
    }

    fn real_text(&self, path: &str) -> String {
        fs::read_to_string(self.real.path().join(path)).unwrap()
    }
}

#[test]
fn writes_reach_every_name_of_a_file_and_never_the_real_one() {
    let mut it = Fixture::new();
    fs::hard_link(it.real.path().join("old"), it.real.path().join("alias")).unwrap();
    it.open("old", OFlags::WRONLY | OFlags::APPEND).1.write_all(b"ly").unwrap();
    assert_eq!(
        [it.text("old"), it.text("alias"), it.real_text("old")],
        ["really", "really", "real"]
    );
}

#[test]
fn a_real_directory_moves_with_its_files_and_stays_where_it_is() {
    let mut it = Fixture::new();
    let (folder, moved, old) = (it.name("folder"), it.name("moved"), it.name("old"));
    assert_eq!(it.view.remove(ONE, folder, true), Err(Errno::NOTEMPTY));
    it.view.rename(ONE, folder, moved, Renaming::Replace).unwrap();
    it.view.remove(ONE, old, false).unwrap();
    it.view.create(ONE, folder, New::Directory, 0o755).unwrap();
    assert_eq!(it.listing(TWO), ["folder", "moved"]);
    assert_eq!(it.find(ONE, "folder/inner"), Err(Errno::NOENT));
    assert_eq!([it.text("moved/inner"), it.real_text("folder/inner")], ["inner"; 2]);
    let inside = (it.find(ONE, "moved").unwrap(), OsStr::new("below"));
    assert_eq!(it.view.rename(ONE, moved, inside, Renaming::Replace), Err(Errno::INVAL));
}

#[test]
fn hosts_share_the_working_directory_even_within_a_folder_of_their_own() {
    let mut it = Fixture::at("/tmp/no/such/place");
    let tmp = it.find(ONE, "/tmp").unwrap();
    for name in [it.name("local"), it.name("new"), (tmp, OsStr::new("no-such-file"))] {
        it.view.create(ONE, name, New::Regular, 0o644).unwrap();
    }
    assert_eq!(it.listing(ONE), ["folder", "local", "new", "old"]);
    assert_eq!(it.listing(TWO), ["folder", "new", "old"]);
    assert_eq!(it.find(TWO, "new"), it.find(ONE, "new"));
    assert_eq!(it.find(TWO, "/tmp/no-such-file"), Err(Errno::NOENT));
}

#[test]
fn shared_memory_shows_only_the_real_folder_that_holds_a_program() {
    let [build, other] = [(); 2].map(|()| TempDir::new_in("/dev/shm").unwrap());
    let command = vec![build.path().join("server").display().to_string()];
    let scenario = Scenario { hosts: vec![Host::running(command)], ..Scenario::default() };
    let library = tempfile::tempfile().unwrap();
    let mut view = View::new(
        Layout::new(&scenario, "/".as_ref(), &Moves::default(), &library).unwrap().into(),
    );
    let memory = view.directory_at(ONE.host, "/dev/shm".as_ref()).unwrap();
    let names = Vec::from_iter(view.list(ONE.host, memory).unwrap().into_keys());
    assert_eq!(names, [build.path().file_name().unwrap()]);
    assert!(view.directory_at(ONE.host, build.path()).is_ok());
    assert_eq!(view.directory_at(ONE.host, other.path()), Err(Errno::NOENT));
}

#[test]
fn a_reboot_empties_only_that_hosts_shared_memory() {
    let mut it = Fixture::new();
    for caller in [ONE, TWO] {
        for folder in ["/dev/shm", "/tmp"].map(|path| it.find(caller, path).unwrap()) {
            it.view.create(caller, (folder, "no-such-file".as_ref()), New::Fifo, 0o600).unwrap();
        }
    }
    it.view.reboot(ONE.host);
    assert_eq!(it.find(ONE, "/dev/shm/no-such-file"), Err(Errno::NOENT));
    assert!(it.find(ONE, "/tmp/no-such-file").and(it.find(TWO, "/dev/shm/no-such-file")).is_ok());
}

#[test]
fn a_large_file_is_copied_only_where_it_is_used_and_saved_whole() {
    const MIB: u64 = 1 << 20;
    let mut it = Fixture::new();
    let mut expected = vec![b'r'; 8 * MIB as usize + 5];
    fs::write(it.real.path().join("large"), &expected).unwrap();
    let (id, file) = it.open("large", OFlags::RDWR);
    assert_eq!(file.metadata().unwrap().blocks(), 0);
    it.view.fetch(id, MIB..MIB + 1).unwrap();
    file.write_all_at(b"w", MIB).unwrap();
    assert!(file.metadata().unwrap().blocks() * 512 <= 2 * MIB);
    it.view.resize(ONE, id, 6 * MIB + 1).unwrap();
    file.write_all_at(b"end", 6 * MIB + 9).unwrap();

    expected[MIB as usize] = b'w';
    expected.truncate(6 * MIB as usize + 1);
    expected.extend(b"\0\0\0\0\0\0\0\0end");
    let out = TempDir::new().unwrap();
    it.view.into_written().unwrap().save(|host| out.path().join(host.0.to_string())).unwrap();
    assert!(fs::read(out.path().join("0/cwd/large")).unwrap() == expected);
}

#[test]
fn times_and_numbers_do_not_depend_on_the_real_files() {
    let [one, other] = [Fixture::new(), Fixture::new()].map(|mut it| {
        let old = it.find(ONE, "old").unwrap();
        let new = it.view.create(TWO, it.name("new"), New::Regular, 0o644).unwrap();
        assert_eq!(it.view.path(new), Path::new("/no/such/place/new"));
        [old, new, it.here].map(|id| it.view.attributes(id)).map(|it| (it.number, it.modified))
    });
    assert_eq!(one, other);
    assert_eq!([one[1].1, one[2].1], [TWO.now; 2]);
}
