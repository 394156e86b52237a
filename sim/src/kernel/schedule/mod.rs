//! Which thread runs next, and how much virtual time its turn takes.

mod call_history;
mod holds;
mod pace;
mod poll_history;
mod polling;
mod priorities;
mod progress;
mod rest;
mod stretches;
mod wake;
pub use call_history::CallHistory;
pub use pace::{LONG_QUIET, LONGEST_LULL, TurnLimits, longest_rest};
pub use poll_history::PollHistory;
pub use polling::{LARGEST_IDLE_BUDGET, Polling, stretched, time_of_polls};
pub use priorities::{Pacing, Standing};
pub use progress::{CallsInVain, Progress};
pub use rest::{CALLS_IN_VAIN, Rest, RestKind};
