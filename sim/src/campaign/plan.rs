//! What a campaign is asked to do.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use super::Shard;
use crate::experiment::Run;
use crate::explain::Case;
pub(crate) use crate::files::view::DEFAULT_OUT;
use crate::kernel::OutputLine;

pub(crate) const DEFAULT_SEEDS: u64 = 100;

pub(crate) struct Plan<'a> {
    pub(crate) seeds: RangeInclusive<u64>,
    pub(crate) shard: Option<Shard>,
    /// No seed starts after this long, and those under way are stopped soon after.
    pub(crate) time_limit: Option<Duration>,
    /// Once it is set the campaign ends, and can be resumed.
    pub(crate) termination: &'a AtomicBool,
    pub(crate) keep_going: bool,
    pub(crate) checks_determinism: bool,
    pub(crate) jobs: usize,
    /// Where replay files and results go.
    pub(crate) out: &'a Path,
    /// Where the files that guests wrote go, if not there too.
    pub(crate) files_out: Option<&'a Path>,
    pub(crate) keeping: Keeping,
    pub(crate) shows_progress: bool,
    pub(crate) listener: Option<&'a dyn Listener>,
}

/// Hears of a campaign's results as they come.
pub(crate) trait Listener: Sync {
    /// The only seed has printed this. Its run may yet start again, and then stays silent.
    fn output(&self, line: &OutputLine);
    /// Before it is shrunk and diagnosed.
    fn first_failure(&self, case: &Case, run: &Run);
    /// Each recorded failure, in seed order.
    fn examined(&self, case: &Case);
}

/// How long a campaign has a results file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keeping {
    Never,
    /// So that it can resume.
    UntilDone,
    Always,
}

impl Plan<'_> {
    pub(crate) fn is_single_seed(&self) -> bool {
        self.seeds.start() == self.seeds.end()
    }
}

impl Default for Plan<'_> {
    fn default() -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self {
            seeds: 0..=DEFAULT_SEEDS - 1,
            shard: None,
            time_limit: None,
            termination: &NEVER,
            keep_going: false,
            checks_determinism: false,
            jobs: thread::available_parallelism().map_or(1, usize::from),
            out: Path::new(DEFAULT_OUT),
            files_out: None,
            keeping: Keeping::Never,
            shows_progress: true,
            listener: None,
        }
    }
}
