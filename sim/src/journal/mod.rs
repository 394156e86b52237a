//! What is kept of a run's events. Nothing here reaches the trace or a decision.

mod coverage;
mod error_paths;
mod lacks;
mod writer;

pub use coverage::{Coverage, Reached};
pub use error_paths::ErrorPaths;
pub use lacks::Lacks;
pub use writer::{Focus, JournalWriter, Keep, Mark};
