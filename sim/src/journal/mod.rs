//! What is kept of a run's events. Nothing here reaches the trace or a decision.

mod coverage;
mod error_paths;
mod evidence;
mod lacks;
mod repeated_receives;
mod writer;

pub use coverage::{Coverage, Reached};
pub use error_paths::ErrorPaths;
pub use evidence::{Evidence, EvidenceKind, EvidenceLog};
pub use lacks::Lacks;
pub use writer::{JournalWriter, Keep, Mark};
