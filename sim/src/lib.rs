//! A fault-injecting RDMA simulator with deterministic replay.

mod cli;

#[doc(hidden)]
pub use cli::run_command_line;
mod supervisor;
