//! A fault-injecting RDMA simulator with deterministic replay.
//!
//! In a [`macro@test`], each host of a [`Sim`] is a closure in a process of its own. The hosts use
//! libibverbs, librdmacm, sockets, threads and clocks as they would on a real cluster, and a seed
//! decides all that such a cluster leaves to chance.

mod abi;
mod campaign;
mod checks;
mod cli;
mod cluster;
mod cpu;
mod debugger;
mod engine;
mod error;
mod event;
mod experiment;
mod explain;
mod files;
mod fuzz;
mod journal;
mod kernel;
mod net;
mod nic;
mod replayed;
mod report;
mod subject;
mod sys;
mod syscalls;
mod terminal;
mod testing;
mod text;
mod verdict;
mod whole_file;

#[doc(hidden)]
pub use cli::run_command_line;
pub use cluster::{Faults, Host, Profile, Sim};
/// Runs a test on a simulated cluster, seed after seed, until one fails.
///
/// ```no_run
/// # mod my_transport {
/// #     pub fn serve(_: &str) {}
/// #     pub fn fetch(_: &str) -> std::io::Result<()> { Ok(()) }
/// # }
/// #[rdmasim::test(seeds = 200)]
/// fn file_transfer(sim: &mut rdmasim::Sim) {
///     sim.host("server", || my_transport::serve("0.0.0.0:7471"));
///     sim.host("client", || my_transport::fetch("server:7471"));
/// }
/// ```
///
/// Without `seeds` it runs 100. The function's body runs again in every host's process, so it
/// should only describe the cluster, and do so in the same way each time.
///
/// A failure is kept in the package's `rdmasim-regressions` folder, and rerun before the seeds.
///
/// | Variable | Meaning |
/// |---|---|
/// | `RDMASIM_SEED` | run this seed only, and show all that the hosts print |
/// | `RDMASIM_SEEDS` | run this many seeds |
/// | `RDMASIM_REPLAY` | run this replay file only |
pub use rdmasim_macros::test;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::cli::cargo::run_cargo_subcommand;
    pub use crate::fuzz::{Fuzzer, ReadyRunner};
    pub use crate::testing::{ShouldPanic, Test};
}
