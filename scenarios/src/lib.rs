//! Builds C programs and runs them under rdmasim. Every function panics on trouble, as a test should.
//!
//! ```no_run
//! use rdmasim_scenarios::{Build, Run};
//!
//! let program = Build::file("../sim/demo/demo.c").compile();
//! let outcome = Run::pair(&program).seeds(100).profile("mlx5").finish();
//! outcome.assert_failed_with(&["WRITE"]);
//! ```

mod bugs;
mod build;
mod explained;
mod incidents;
mod load;
mod outcome;
mod run;
mod scratch;

pub use bugs::{BUGS, Bug};
pub use build::{Build, Program, link_stub};
pub use explained::{Explained, without_figures};
pub use incidents::{INCIDENTS, Incident, build_incident};
pub use load::under_load;
pub use outcome::{Failure, Outcome, Report, Warning};
pub use run::{Run, cli_path};
pub use scratch::Scratch;

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;

/// How many seeds a correct program must pass.
pub const PASSING_SEEDS: u64 = if cfg!(feature = "thorough") { 1000 } else { 40 };

/// Resolves a path that is relative to `scenarios/`.
pub fn source_path(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A test for a suite that lists its own, as `subject::name`. It fails by panicking.
pub fn trial(subject: &str, name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(format!("{subject}::{name}"), || {
        test();
        Ok(())
    })
}
