//! `replay --gdb`: the supervisor acts as gdb's remote stub for one guest process.
//!
//! If gdb attached by itself, each of its stops would cancel the calls in which threads wait, and
//! it could not tell its own traps from the runtime's. Here it never touches the guest. A first run
//! is surveyed, to learn where to stop; the second is debugged.

mod debuggee;
mod gdb;
mod halts;
mod plan;
mod session;
mod snapshot;
mod survey;

use super::SetupError;
use super::protocol::stepped;
use super::run::{Run, Stop};
use super::spin::Lookout;
use super::sys::Notification;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::threads::ThreadId;
pub use gdb::GdbCommand;
pub use plan::Stopover;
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
    pub(super) fn begin_attempt(&mut self) -> Option<&mut Self> {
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
}

impl Run<'_> {
    #[inline]
    pub fn tick(&mut self, tick: Tick<'_>) -> Result<(), SetupError> {
        match self.debugger.as_deref_mut() {
            None => {}
            Some(Debugger::Surveying(survey)) => survey.note(&mut self.machine, tick),
            Some(Debugger::Debugging(session)) => session.tick(&mut self.machine, tick)?,
        }
        Ok(())
    }

    /// The thread's turn has ended in `next`. The same call may come back under another id.
    #[inline]
    pub fn debug_turn_end(
        &mut self,
        id: ThreadId,
        mut next: Option<Notification>,
    ) -> Result<Option<Notification>, SetupError> {
        if let (Some(Debugger::Debugging(session)), Some(next)) = (&mut self.debugger, &mut next) {
            session.end_turn(&mut self.machine, id, next)?;
        }
        Ok(next)
    }

    /// As [`Self::stepped`], with the debugger looking on.
    pub fn halted(
        &mut self,
        lookout: &mut Lookout,
        call: &Notification,
        args: [u64; 6],
    ) -> Result<Option<i64>, Stop> {
        let process = self.machine.threads[lookout.thread].process;
        let mut debugger = self.debugger.take();
        let answer = match (debugger.as_deref_mut(), args[1]) {
            (Some(Debugger::Debugging(session)), _) if session.process == process => {
                session.halt(self, lookout, call, args)
            }
            (_, stepped::BY_FAULT) => Ok(Some(stepped::NOT_OURS)),
            (_, stepped::BY_WATCH) => Ok(Some(stepped::RUN_ON)),
            _ => self.stepped(lookout, args),
        };
        let is_debugging = matches!(debugger, Some(Debugger::Debugging(_)));
        self.debugger = debugger;
        match answer {
            // The survey has shown that the run does not need what a probe has just learnt.
            Err(Stop::StartAgain) if is_debugging => Ok(Some(stepped::RUN_ON)),
            answer => answer,
        }
    }
}
