//! What is under test: a scenario whose programs have been found, and where it runs.

pub(crate) mod fingerprint;
pub(crate) mod lookup;

use std::path::Path;
use std::{env, fs};

use rdmasim_replay::Step::{Field, Index};
use rdmasim_replay::{Document, Host, Mistake, ReplayFile, Scenario};

use crate::error::Error;

const HOST_SEPARATOR: &str = ":::";
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// Everything but the draws that decides how a run goes.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    /// Each program is an absolute path, and each environment is complete.
    pub(crate) scenario: Scenario,
    /// The guests' working directory: absolute, and valid UTF-8.
    pub(crate) directory: String,
}

impl Subject {
    /// From the words after `--`.
    pub(crate) fn from_commands(words: &[String], directory: &Path) -> Result<Self, Error> {
        let commands = words.split(|word| word == HOST_SEPARATOR);
        let hosts = commands.map(|command| Host::running(command.to_vec())).collect();
        let directory = guest_directory(directory)?;
        let subject = Scenario { hosts, ..Scenario::default() }.complete();
        subject
            .and_then(|scenario| Self::resolve(scenario, directory))
            .map_err(|mistake| Error::Usage(mistake.message))
    }

    pub(crate) fn from_scenario_file(path: &Path) -> Result<Self, Error> {
        if lookup::is_executable(path) && path.extension().is_none_or(|it| it != "ron") {
            return Err(Error::Usage(format!(
                "{path:?} is a program and not a scenario file; put `--` before it"
            )));
        }
        let document = Document::read(path, Scenario::MAX_FILE_MIB)?;
        Self::from_document(&document, &Path::new(".").join(path.parent().unwrap_or(path)))
    }

    pub(crate) fn from_document(document: &Document, directory: &Path) -> Result<Self, Error> {
        let scenario = Scenario::parse(document)?;
        let directory = guest_directory(directory)?;
        Ok(Self::resolve(scenario, directory).map_err(|mistake| document.blame(&mistake))?)
    }

    /// Takes nothing from the caller's environment or directory.
    pub(crate) fn from_replay_file(path: &Path) -> Result<(Self, ReplayFile), Error> {
        let document = Document::read(path, ReplayFile::MAX_FILE_MIB)?;
        let file = ReplayFile::parse(&document)?;
        if !Path::new(&file.directory).is_absolute() || !Path::new(&file.directory).is_dir() {
            let message = "the guests' directory does not exist, or its path is not absolute";
            return Err(document.blame(&Mistake::new([Field("directory")], message)).into());
        }
        let mut subject =
            Self { scenario: file.scenario.clone(), directory: file.directory.clone() };
        let found = subject.find_programs();
        found.map_err(|mistake| document.blame(&mistake.within(&[Field("scenario")])))?;
        Ok((subject, file))
    }

    fn resolve(mut scenario: Scenario, directory: String) -> Result<Self, Mistake> {
        for name in INHERITED_VARIABLES {
            let Some(value) = env::var_os(name) else { continue };
            for host in &mut scenario.hosts {
                let value = || value.to_string_lossy().into_owned();
                host.env.entry(name.to_owned()).or_insert_with(value);
            }
        }
        let mut subject = Self { scenario, directory };
        subject.find_programs()?;
        Ok(subject)
    }

    fn find_programs(&mut self) -> Result<(), Mistake> {
        for (index, host) in self.scenario.hosts.iter_mut().enumerate() {
            let place = [Field("hosts"), Index(index), Field("command"), Index(0)];
            host.command[0] = lookup::program(&host.command[0], host, &self.directory)
                .map_err(|message| Mistake::new(place, message))?;
        }
        Ok(())
    }
}

fn guest_directory(path: &Path) -> Result<String, Error> {
    let path = fs::canonicalize(path).map_err(Error::cannot(format!("find {path:?}")))?;
    path.into_os_string().into_string().map_err(|path| {
        Error::Usage(format!("the guests' directory, {path:?}, needs a name that is valid UTF-8"))
    })
}
