//! A discrete-event model of RDMA NICs, queues and fabric. It does no I/O and has no clock.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod agenda;
mod calls;
mod chance;
pub mod cm;
mod cq;
mod diagnosis;
mod env;
mod fabric;
mod faults;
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

pub use agenda::{Agenda, Deadline, Ticket};
pub use chance::{Chance, Choice, Class, Entity, Family, HoldPoint, Part, Victim};
pub use diagnosis::{
    Cause, Hazard, HostBytes, KeyFault, KeyProblem, Overtaking, QpName, RequestFault, Silence,
    Stall, StuckQp, Tear, UnplacedWrite, Update, WindowFault,
};
pub use env::{Env, Memory, SpaceId, Unmapped};
pub use fabric::{Cut, Departure, Jam, internet_checksum};
pub use faults::{INJECTED, Setbacks};
pub use model::Model;
pub use notes::{Burst, CmKind, CmMessage, Content, Note, Work};
pub use packet::{Datagram, DcConnection, Gateway, Header};
pub use profile::{Profile, ProfileName};
pub use time::SimTime;
pub use topology::{Host, Link, LinkOverride, Loss, Nic, Port, Topology};
pub use verbs::*;
