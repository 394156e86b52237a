//! `replay --gdb`: the supervisor acts as gdb's remote stub for one guest process.
//!
//! If gdb attached by itself, each of its stops would cancel the calls in which threads wait, and
//! it could not tell its own traps from the runtime's. Here it never touches the guest. A first run
//! is surveyed, to learn where to stop; the second is debugged.

mod debuggee;
mod gdb;
mod halts;
mod patched;
mod plan;
mod session;
mod snapshot;
mod survey;

use crate::event::{Call, ProcessId, ThreadId};
use crate::journal::JournalWriter;
use crate::kernel::Kernel;
use crate::sys::{Notification, SetupError};
pub use gdb::GdbCommand;
pub use plan::StopPoint;
pub use session::Session;
pub use survey::Survey;

pub enum Debugger {
    Surveying(Survey),
    Debugging(Box<Session>),
}

/// A moment at which every thread waits in a call. Both runs have the same ones.
#[derive(Clone, Copy)]
pub enum Tick<'a> {
    /// The thread's call is about to be served.
    Turn(ThreadId),
    /// The call has been served, and its thread is about to run.
    Release(&'a Call),
    /// The run has stalled, or has its verdict.
    End,
}

impl Debugger {
    /// A run may start again several times, and only its last attempt is debugged.
    pub fn begin_attempt(&mut self) -> Option<&mut Self> {
        match self {
            Self::Surveying(survey) => survey.begin_attempt(),
            Self::Debugging(session) if session.attempts_to_skip > 0 => {
                session.attempts_to_skip -= 1;
                return None;
            }
            Self::Debugging(_) => {}
        }
        Some(self)
    }

    pub fn tick(
        &mut self,
        kernel: &mut Kernel<'_>,
        journal: Option<&mut JournalWriter>,
        tick: Tick<'_>,
    ) -> Result<(), SetupError> {
        match self {
            Self::Surveying(survey) => survey.note(kernel, journal, tick),
            Self::Debugging(session) => session.tick(kernel, tick)?,
        }
        Ok(())
    }

    /// The thread's turn has ended in `next`. The same call may come back under another id.
    pub fn end_turn(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: ThreadId,
        next: &mut Notification,
    ) -> Result<(), SetupError> {
        match self {
            Self::Surveying(_) => Ok(()),
            Self::Debugging(session) => session.end_turn(kernel, id, next),
        }
    }

    pub fn session_of(&mut self, process: ProcessId) -> Option<&mut Session> {
        match self {
            Self::Debugging(session) if session.process == process => Some(session),
            _ => None,
        }
    }
}
