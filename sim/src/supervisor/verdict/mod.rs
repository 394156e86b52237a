//! How a run is judged, and what it leaves behind.

pub mod coverage;
pub mod findings;
pub mod limits;
pub mod panics;
pub mod questions;
pub mod record;
pub mod sanitizer;
pub mod stall;
