//! Finds the names of variables in the hosts' commands, and in the programs, libraries and scripts
//! that those lead to.

use std::collections::{BTreeSet, VecDeque};
use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache, SectionKind};
use rdmasim_replay::Host;

use crate::subject::{Subject, lookup};

const DYNAMIC_LINKER: &str = "/lib64/ld-linux-x86-64.so.2";
/// What the system's own programs and scripts mention is not followed: it leads everywhere.
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];
/// What an interpreter adds to the name of a module.
const MODULE_ENDINGS: [&str; 7] =
    [".py", "/__init__.py", "/__main__.py", ".pm", ".rb", ".js", ".class"];
/// Where it looks for one.
const MODULE_PATHS: [&str; 5] = ["PYTHONPATH", "PERL5LIB", "RUBYLIB", "NODE_PATH", "CLASSPATH"];
/// Bounds on the work, since an argument may as well be a large input.
const MOST_FILES: usize = 400;
const MOST_SCRIPT_BYTES: u64 = 1 << 20;
const MOST_WORDS_FOLLOWED: usize = 5000;

struct Search<'a> {
    subject: &'a Subject,
    unmentioned: Vec<String>,
    mentioned: Vec<String>,
    seen: BTreeSet<PathBuf>,
    /// Each with whether the libraries that it links are known already.
    ahead: VecDeque<(PathBuf, bool)>,
}

pub(super) fn among(names: Vec<String>, subject: &Subject) -> Vec<String> {
    let mut search = Search {
        subject,
        unmentioned: names,
        mentioned: Vec::new(),
        seen: BTreeSet::new(),
        ahead: VecDeque::new(),
    };
    let mut commands = BTreeSet::new();
    for host in subject.scenario.hosts.iter().filter(|host| commands.insert(&host.command)) {
        let folder = Path::new(&subject.directory).join(host.directory.as_deref().unwrap_or(""));
        host.command.iter().for_each(|word| search.add(&folder.join(word), false));
        search.read_script(host.command[1..].join(" ").as_bytes(), &folder, host);
        while let Some((path, is_linked)) = search.ahead.pop_front() {
            // A file that cannot be read names nothing.
            let _ = search.read(&path, is_linked, host);
        }
    }
    search.mentioned
}

impl Search<'_> {
    fn add(&mut self, path: &Path, is_linked: bool) {
        if self.seen.len() < MOST_FILES
            && path.is_file()
            && let Ok(path) = fs::canonicalize(path)
            && self.seen.insert(path.clone())
        {
            self.ahead.push_back((path, is_linked));
        }
    }

    fn read(&mut self, path: &Path, is_linked: bool, host: &Host) -> Option<()> {
        let mut file = File::open(path).ok().filter(|_| !self.unmentioned.is_empty())?;
        let folder = path.parent()?;
        let is_users = !SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system));
        if let Ok(program) = ElfFile64::<Endianness, _>::parse(&ReadCache::new(&file)) {
            use SectionKind::{Data, ReadOnlyData, ReadOnlyString};
            let data = program.sections();
            let data = data.filter(|it| matches!(it.kind(), Data | ReadOnlyData | ReadOnlyString));
            for bytes in data.filter_map(|section| section.data().ok()) {
                // Linkers merge strings, and Rust and Go put nothing between theirs.
                self.note_names(bytes, 4);
                if is_users {
                    self.add_loaded(bytes, folder, host);
                }
            }
            if !is_linked && program.section_by_name(".dynamic").is_some() {
                self.libraries(path, host)?.iter().for_each(|library| self.add(library, true));
            }
            return Some(());
        }
        let mut text = Vec::new();
        file.rewind().and_then(|()| file.take(MOST_SCRIPT_BYTES).read_to_end(&mut text)).ok()?;
        self.note_names(&text, usize::MAX);
        let first_line = text.split(|&byte| byte == b'\n').next()?;
        // A text that long is data, and looking its words up would take half a second.
        let is_script = is_users && (text.len() as u64) < MOST_SCRIPT_BYTES;
        let followed = if is_script { &text } else { first_line };
        if !followed.contains(&0) {
            self.read_script(followed, folder, host);
        }
        Some(())
    }

    /// A name of fewer than `shortest_part` bytes counts only if it is not part of a longer one.
    fn note_names(&mut self, bytes: &[u8], shortest_part: usize) {
        let is_of_name =
            |at: usize| bytes.get(at).is_some_and(|&it| it.is_ascii_uppercase() || it == b'_');
        let is_named = |name: &mut String| {
            memmem::find_iter(bytes, name).any(|at| {
                name.len() >= shortest_part
                    || !is_of_name(at.wrapping_sub(1)) && !is_of_name(at + name.len())
            })
        };
        self.mentioned.extend(self.unmentioned.extract_if(.., is_named));
    }

    /// Any word may be a program, a file or a module.
    fn read_script(&mut self, text: &[u8], folder: &Path, host: &Host) {
        self.note_names(text, usize::MAX);
        let words = text.split(|byte| !is_of_path(byte)).filter_map(|it| str::from_utf8(it).ok());
        let words = BTreeSet::from_iter(words.filter(|word| word.contains(char::is_alphabetic)));
        let directory = Path::new(&self.subject.directory);
        let lists = MODULE_PATHS.map(|name| host.env.get(name).cloned().or(env::var(name).ok()));
        let listed = lists.iter().flatten().flat_map(|list| list.split(':'));
        let folders = BTreeSet::from_iter(
            listed.map(|it| directory.join(it)).chain([folder.into(), directory.into()]),
        );
        for word in words.into_iter().take(MOST_WORDS_FOLLOWED) {
            if let Ok(program) = lookup::program(word, host, self.subject) {
                self.add(program.as_ref(), false);
            }
            // What is left of `$(dirname "$0")/server` or `$BUILD/server` ends in a file's name.
            let (_, tail) = word.split_once('/').unwrap_or_default();
            let module = word.trim_start_matches('.').replace('.', "/");
            let modules = MODULE_ENDINGS.map(|ending| format!("{module}{ending}"));
            for name in [word, tail].into_iter().chain(modules.iter().map(String::as_str)) {
                folders.iter().for_each(|folder| self.add(&folder.join(name), false));
            }
        }
    }

    /// The libraries that a program may `dlopen`, and the programs that it may start.
    fn add_loaded(&mut self, bytes: &[u8], folder: &Path, host: &Host) {
        let library_path = host.env.get("LD_LIBRARY_PATH").map_or("", String::as_str);
        let places = memmem::find_iter(bytes, ".so").chain(memmem::find_iter(bytes, "./"));
        for at in places.take(MOST_WORDS_FOLLOWED) {
            let before = bytes[..at].iter().rev().take(255).take_while(|it| is_of_path(it)).count();
            let after = bytes[at..].iter().take(255).take_while(|it| is_of_path(it)).count();
            let name = OsStr::from_bytes(&bytes[at - before..at + after]);
            for folder in library_path.split(':').map(Path::new).chain([folder, Path::new("")]) {
                self.add(&Path::new(&self.subject.directory).join(folder).join(name), false);
            }
        }
    }

    /// As `ldd` lists them. None of the program's code runs.
    fn libraries(&self, program: &Path, host: &Host) -> Option<Vec<PathBuf>> {
        let output = Command::new(DYNAMIC_LINKER)
            .arg(program)
            .current_dir(&self.subject.directory)
            .env_clear()
            .envs(
                ["LD_LIBRARY_PATH", "LD_PRELOAD"]
                    .iter()
                    .filter_map(|&it| host.env.get_key_value(it)),
            )
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .stdin(Stdio::null())
            .output();
        let list = String::from_utf8(output.ok()?.stdout).ok()?;
        let paths = list.lines().filter_map(|line| line.rsplit_once(" (")?.0.rsplit("=> ").next());
        Some(paths.map(|path| Path::new(&self.subject.directory).join(path.trim())).collect())
    }
}

fn is_of_path(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"/._-+".contains(byte) || !byte.is_ascii()
}
