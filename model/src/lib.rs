//! A discrete-event model of RDMA NICs, queues and fabric. It does no I/O and has no clock.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![allow(dead_code, unused_macros, unused_imports)]
#![forbid(unsafe_code)]

mod api;
mod chance;
mod env;
mod junk;
mod late_part;
mod profile;
mod table;
mod time;
mod topology;
mod verbs;

pub use api::*;
pub use chance::{Chance, Choice, Entity, HostId};
pub use env::{Env, Memory, SpaceId, Unmapped};
pub use profile::{Profile, ProfileName};
pub use time::SimTime;
pub use topology::{Host, Link, LinkOverride, Loss, Nic, Port, Topology};
pub use verbs::*;
