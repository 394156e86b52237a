//! What the supervisor tells a process of a snapshot, or a fresh copy of one, to do.

/// Where in the arena the [`Order`] is.
pub const OFFSET: u64 = 2048;

/// The answers to [`super::op::AWAIT_ORDER`]. This one takes a call's number and its arguments.
pub const SYSTEM_CALL: i64 = 1;
/// The copy waits for orders too.
pub const FORK: i64 = 2;
/// Takes the address of a signal's context, and a thread pointer. A new thread returns from it.
pub const START_THREAD: i64 = 3;
/// Takes the address of a signal's context, from which the thread itself returns.
pub const RESUME: i64 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Order {
    pub words: [u64; 7],
    /// For a structure that the call takes.
    pub operand: [u8; 32],
}
