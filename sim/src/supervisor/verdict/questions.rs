//! Repeating a run to answer a question about a finding, so that the first run pays for none.

use std::cell::OnceCell;

use rdmasim_model::SimTime;
use rdmasim_replay::Check;

use super::record::{Finding, Verdict};
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::rdma::{OrderRule, leave_room_in_log};
use crate::supervisor::run::{Run, Stop};

/// One call of one run, in program order. Even a post that was only logged has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// Of all threads together, from 1.
    turn: u64,
    /// How many bytes the turn had logged before it.
    logged: u32,
    kind: SiteKind,
    pub thread: ThreadId,
    /// When its turn began.
    pub at: SimTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SiteKind {
    /// It changes a mapping, and the turn goes on.
    Remapping,
    Logged,
    #[default]
    EndOfTurn,
}

impl Site {
    /// Another call of the same turn.
    pub fn within_turn(self, kind: SiteKind, logged: usize) -> Self {
        Self { kind, logged: logged as u32, ..self }
    }
}

/// One difference from a run. If the program does not notice it, it never looked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Experiment {
    /// The refused post returns 0.
    HideRefusal(Site),
    /// The refused post sets `bad_wr` to the head of its list.
    HideBadRequest(Site),
    /// Create calls write back the capacities that were asked for.
    HideGrants,
    /// Failed completions have no junk. The diagnosis of a failure makes this one.
    HonestFields,
    /// The NIC keeps this order. Here the question is whether the run then passes.
    Keep(OrderRule),
}

#[derive(Clone, Debug)]
pub struct Doubt {
    pub finding: Finding,
    pub experiment: Experiment,
}

#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// Ends the run at that call, and gives its source lines, to follow a sentence.
    Locate(Site, &'a OnceCell<String>),
    /// Abandons the run once it has had more than this many events.
    Try(Experiment, u64),
    /// The run as it was, but its doubt of this check is a finding.
    Confirm(Check),
}

impl Machine<'_> {
    pub fn site_of(&self, call: &Call) -> Site {
        self.threads[call.thread].site
    }
}

impl Run<'_> {
    /// The thread is about to run.
    pub fn open_turn(&mut self, thread: ThreadId) -> Result<(), Stop> {
        let turn = self.machine.turn.turn + 1;
        let site = Site {
            turn,
            logged: u32::MAX,
            kind: SiteKind::EndOfTurn,
            thread,
            at: self.machine.now,
        };
        (self.machine.turn, self.machine.threads[thread].site) = (site, site);
        match self.options.question {
            // A guest that finds the log full makes a call instead.
            Some(Question::Locate(wanted, _))
                if (wanted.turn, wanted.kind) == (turn, SiteKind::Logged) =>
            {
                let host = self.machine.threads[thread].host;
                leave_room_in_log(self.machine.arena(host), wanted.logged as usize);
            }
            Some(Question::Try(_, most_events)) if self.machine.recorder.events() > most_events => {
                return Err(Stop::Verdict(Verdict::Abandoned));
            }
            _ => {}
        }
        Ok(())
    }

    /// The running thread waits in `notification`, the call at `site`.
    pub fn stop_if_sought(&mut self, site: Site, notification: u64) -> Result<(), Stop> {
        let Some(Question::Locate(wanted, place)) = self.options.question else { return Ok(()) };
        if site == wanted || site.kind == SiteKind::EndOfTurn && site.turn == wanted.turn {
            let backtrace = self.machine.last_backtrace(site.thread, Some(notification));
            place.get_or_init(|| backtrace.in_brief());
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        Ok(())
    }
}
