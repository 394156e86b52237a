//! One run of real programs as simulated hosts: one guest thread at a time, in virtual time.

mod branching;
mod budget;
mod delays;
mod doorbells;
mod faults;
mod judge;
mod limits;
mod linger;
mod listen;
mod observers;
mod options;
mod panics;
mod record;
mod run;
mod snapshot;
mod stall;
mod start;
mod stops;
mod turn;

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::{PoisonError, RwLock};

use branching::Snapshots;
use rdmasim_replay::Scenario;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::files::view::{Layout, Moves};
use crate::files::{Description, Loader};
use crate::kernel::first_pid;
use crate::sys::{ForkServer, SetupError, cannot, library_file, requirements};
pub use branching::QuietStart;
pub use options::{Onlookers, Question, RunOptions};
pub use panics::{HOST_VARIABLE, PANIC_STATUS};
pub use record::{RunRecord, Surrender};
pub use run::NOTHING_CALLED;

/// Between fork and exec, a new fork server holds a copy of every worker's descriptors. That
/// would delay, by chance, the moment when another worker's guest is seen to close one.
static STARTING: RwLock<()> = RwLock::new(());

/// A fork server for each host, and what else outlasts a run. It must stay on the thread that started
/// it: guests inherit that thread's CPU, and die with it.
pub struct Engine<'a> {
    scenario: &'a Scenario,
    servers: Vec<ForkServer>,
    descriptions: Rc<[Description]>,
    layout: Rc<Layout>,
    snapshots: Snapshots,
}

impl<'a> Engine<'a> {
    /// Each host's program must be given by its path. `directory` is the guests' working directory.
    pub fn start(
        scenario: &'a Scenario,
        directory: &Path,
        moves: &Moves,
    ) -> Result<Self, SetupError> {
        let _alone = STARTING.write().unwrap_or_else(PoisonError::into_inner);
        requirements::demand()?;
        allow_many_descriptors().map_err(cannot("raise the limit on open files"))?;
        let library = library_file().map_err(cannot("unpack the guest library"))?;
        let layout = Layout::new(scenario, directory, moves, &library);
        let layout = Rc::new(layout.map_err(cannot("look at the file system"))?);
        let start = |host| {
            let files = &mut Loader::new(layout.clone(), host);
            let directory = moves.real(directory);
            ForkServer::start(scenario.host(host), first_pid(host), &directory, &library, files)
        };
        Ok(Self {
            scenario,
            servers: scenario.host_ids().map(start).collect::<Result<_, _>>()?,
            descriptions: scenario
                .host_ids()
                .map(|host| Description::new(host, &scenario.model_host(host)))
                .collect(),
            layout,
            snapshots: Snapshots::default(),
        })
    }

    /// The programs, and the libraries that the dynamic linker has loaded for them.
    pub fn mapped_files(&self) -> BTreeSet<String> {
        self.servers.iter().flat_map(ForkServer::mapped_files).collect()
    }

    /// Each later run records what it reached.
    pub fn measure_coverage(&mut self) {
        self.servers.iter_mut().for_each(ForkServer::measure_coverage);
    }
}

/// The supervisor holds a descriptor for each process and socket of each host.
fn allow_many_descriptors() -> Result<(), Errno> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
}
