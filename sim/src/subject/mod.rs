//! What is under test: a scenario whose programs have been found, and where it runs.

pub(crate) mod fingerprint;
pub(crate) mod lookup;
mod travel;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, mem};

use rdmasim_replay::Step::{Field, Index};
use rdmasim_replay::{Document, Host, Mistake, RecordedFailure, ReplayFile, Scenario};

use crate::error::Error;
use crate::files::view::Moves;
use crate::kernel::account_of;
use variables::secrets;

const HOST_SEPARATOR: &str = ":::";

/// Everything but the draws that decides how a run goes.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    /// Each program is an absolute path, and each environment is complete.
    pub(crate) scenario: Scenario,
    /// The guests' working directory: absolute, and valid UTF-8.
    pub(crate) directory: String,
    /// Where the files of a replay that has travelled are now.
    pub(crate) moves: Moves,
    inherited: Vec<String>,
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

    /// Takes nothing from the caller's environment but secrets, which the file leaves out.
    pub(crate) fn from_replay_file(path: &Path) -> Result<(Self, ReplayFile), Error> {
        let document = Document::read(path, ReplayFile::MAX_FILE_MIB)?;
        let file = ReplayFile::parse(&document)?;
        if !Path::new(&file.directory).is_absolute() {
            let message = "the path of the guests' directory is not absolute";
            return Err(document.blame(&Mistake::new([Field("directory")], message)).into());
        }
        let mut subject = Self::new(file.scenario.clone(), file.directory.clone());
        subject.moves = travel::moves(&file, path);
        subject.spread_variables();
        subject.scenario.hosts.iter_mut().for_each(secrets::restore);
        let found = subject.find_programs();
        found.map_err(|mistake| document.blame(&mistake.within(&[Field("scenario")])))?;
        Ok((subject, file))
    }

    fn new(scenario: Scenario, directory: String) -> Self {
        Self { scenario, directory, moves: Moves::default(), inherited: Vec::new() }
    }

    fn resolve(scenario: Scenario, directory: String) -> Result<Self, Mistake> {
        let mut subject = Self::new(scenario, directory);
        subject.offer_variables(variables::basic());
        subject.find_programs()?;
        let wanted = variables::wanted_by(&subject);
        subject.inherited = wanted.keys().cloned().collect();
        subject.offer_variables(wanted);
        Ok(subject)
    }

    fn find_programs(&mut self) -> Result<(), Mistake> {
        for index in 0..self.scenario.hosts.len() {
            let place = [Field("hosts"), Index(index), Field("command"), Index(0)];
            let host = &self.scenario.hosts[index];
            self.scenario.hosts[index].command[0] =
                lookup::program(&host.command[0], host, self)
                    .map_err(|message| Mistake::new(place, message))?;
        }
        Ok(())
    }

    /// For the hosts that do not have them.
    fn offer_variables(&mut self, mut variables: BTreeMap<String, String>) {
        variables.append(&mut self.scenario.env);
        self.scenario.env = variables;
        self.spread_variables();
    }

    fn spread_variables(&mut self) {
        for host in &mut self.scenario.hosts {
            let own = mem::replace(&mut host.env, self.scenario.env.clone());
            host.env.extend(own);
        }
    }

    /// For every host, whatever it had.
    pub(crate) fn set_variables(&mut self, variables: &[(String, String)]) {
        self.inherited.retain(|name| variables.iter().all(|(given, _)| given != name));
        let own = self.scenario.hosts.iter_mut().map(|host| &mut host.env);
        own.chain([&mut self.scenario.env]).for_each(|env| env.extend(variables.iter().cloned()));
    }

    pub(crate) fn add_idle_hosts(&mut self, total: u16) -> Result<(), Mistake> {
        self.scenario =
            Scenario { total_hosts: Some(total), ..self.scenario.clone() }.complete()?;
        self.spread_variables();
        Ok(())
    }

    /// The user's variables that guests get because they may read them.
    pub(crate) fn inherited(&self) -> &[String] {
        &self.inherited
    }

    /// The scenario as files hold it.
    pub(crate) fn recorded_scenario(&self) -> Scenario {
        let mut scenario = Scenario { env: BTreeMap::new(), ..self.scenario.clone() };
        scenario.hosts.iter_mut().for_each(secrets::withhold);
        scenario
    }

    /// With what only a replay needs.
    pub(crate) fn scenario_to_replay(&self) -> Scenario {
        Scenario { account: Some(account_of(&self.scenario).clone()), ..self.recorded_scenario() }
    }

    /// A panic's message, say, may quote one.
    pub(crate) fn without_secrets(&self, mut failure: RecordedFailure) -> RecordedFailure {
        let RecordedFailure { summary, details, causes, seen, .. } = &mut failure;
        for text in [summary].into_iter().chain(details).chain(causes).chain(seen) {
            self.scenario.hosts.iter().for_each(|host| secrets::blot_out(host, text));
        }
        failure
    }

    /// What a replay does not find as it was recorded.
    pub(crate) fn replay_notes(&self) -> Vec<String> {
        let moved = self.moves.pairs().map(|(seen, real)| {
            format!("note: {} stands in for {}", real.display(), seen.display())
        });
        let missing = BTreeSet::from_iter(self.scenario.hosts.iter().flat_map(secrets::missing));
        let missing = missing.into_iter().map(|name| {
            format!("note: the file leaves out the secret {name}; if its value matters, set it")
        });
        moved.chain(missing).collect()
    }
}

fn guest_directory(path: &Path) -> Result<String, Error> {
    let path = fs::canonicalize(path).map_err(Error::cannot(format!("find {path:?}")))?;
    path.into_os_string().into_string().map_err(|path| {
        Error::Usage(format!("the guests' directory, {path:?}, needs a name that is valid UTF-8"))
    })
}
