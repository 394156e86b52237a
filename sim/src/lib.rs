//! A fault-injecting RDMA simulator with deterministic replay.

mod campaign;
mod cli;
mod error;
mod failure;
mod report;
mod runner;
mod subject;
mod supervisor;

#[doc(hidden)]
pub use cli::run_command_line;
