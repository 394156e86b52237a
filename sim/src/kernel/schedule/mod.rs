//! Which thread runs next, and how much virtual time its turn takes.

mod holds;
mod pace;
mod poll_history;
mod priorities;
mod rest;
mod wake;
pub use pace::{
    LARGEST_IDLE_BUDGET, LONG_QUIET, Polling, Progress, TurnLimits, stretched, time_of_polls,
};
pub use poll_history::PollHistory;
pub use priorities::{Pacing, Standing};
pub use rest::{CALLS_IN_VAIN, Rest, RestKind};
