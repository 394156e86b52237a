//! What the virtual operating system has yet to do.

use super::threads::ThreadId;
use crate::supervisor::calls::TimerId;
use crate::supervisor::faults::Timed;
use crate::supervisor::net::Segment;

pub enum Event {
    /// The thread's call is served, or its answer is delivered.
    Turn(ThreadId),
    Arrival(Segment),
    Expiry(TimerId),
    /// The host started last has had its head start.
    HeadStartOver,
    Fault(Box<Timed>),
}
