//! Choice sources, the trace hash, and the scenario and replay files.
//!
//! This crate is internal to rdmasim and has no stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]
