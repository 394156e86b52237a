//! Which thread runs next, and how much virtual time its turn takes.

mod pace;
mod poll_history;
mod priorities;
mod replies;
mod wake;
pub use pace::{LONG_QUIET, Polling, Progress, TurnLimits};
pub use poll_history::PollHistory;
pub use priorities::{Pacing, Standing};
pub use replies::{News, Replies};
