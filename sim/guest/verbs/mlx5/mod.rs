//! libmlx5, as a part of the same library: a ConnectX's direct verbs and DEVX.
//!
//! A program that asks for a queue gets it in the hardware's format, in its own memory. The
//! supervisor reads the doorbell records after each turn, and writes the completions.

mod creation;
mod device;
mod devx;
mod lacking;
mod objects;
mod rings;

pub use creation::{DIRECT_QP_OPS, DirectQpOps};
pub use rings::Rings;
