//! Starting a host's program under the filter, once for many runs.

pub mod filter;
pub mod fork_server;
pub mod requirements;
