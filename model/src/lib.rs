//! A discrete-event model of RDMA NICs, queues and fabric. It does no I/O and has no clock.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod chance;
mod time;

pub use chance::{Chance, Choice, Entity, HostId};
pub use time::SimTime;
