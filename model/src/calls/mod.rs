//! The verbs, as methods of [`crate::Model`]. A call that fails changes nothing.
//!
//! Calls that take something away from a NIC first let it do what is due.

mod cq;
mod device;
mod direct;
mod indirect;
mod memory;
mod multicast;
mod qp;
mod srq;
