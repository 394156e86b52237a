//! A discrete-event model of RDMA NICs, queues and fabric. It does no I/O and has no clock.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod calls;
mod chance;
mod check;
pub mod cm;
mod cq;
mod delays;
mod diagnosis;
mod env;
mod fabric;
mod faults;
mod junk;
mod late_part;
mod memory;
mod model;
mod notes;
mod packet;
mod placement;
mod profile;
mod qp;
mod receive_queue;
mod table;
mod time;
mod timers;
mod topology;
mod verbs;
mod world;

pub use chance::{Chance, Choice, Entity, HostId};
pub use check::Hazard;
pub use diagnosis::{
    Cause, HostBytes, KeyFault, KeyProblem, Overtaking, QpName, RequestFault, Silence, Stall,
    StuckQp, UnplacedWrite, WindowFault,
};
pub use env::{Env, Memory, SpaceId, Unmapped};
pub use fabric::internet_checksum;
pub use fabric::{Cut, Departure};
pub use faults::{INJECTED, Setbacks};
pub use model::Model;
pub use notes::{Ask, Burst, CmKind, CmMessage, Content, Note, RequestId, Work};
pub use profile::{Profile, ProfileName};
pub use time::SimTime;
pub use topology::{Host, Link, LinkOverride, Loss, Nic, Port, Topology};
pub use verbs::*;
