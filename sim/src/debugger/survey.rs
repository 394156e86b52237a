//! Notes on a first run, from which the places to stop the second are worked out.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::HostId;
use syscalls::Sysno;

use super::Tick;
use crate::abi::FIRST_VERBS_CALL;
use crate::event::{ProcessId, ThreadId};
use crate::journal::{JournalWriter, Mark};
use crate::kernel::Kernel;
use crate::sys::{Ending, Request};

#[derive(Default)]
pub struct Survey {
    /// How often the run began.
    pub attempts: usize,
    /// One for each tick, up to the first at which the run had ended.
    pub(super) notes: Vec<TickNote>,
    pub(super) verbs_users: BTreeSet<ProcessId>,
    pub(super) endings: BTreeMap<ProcessId, Ending>,
}

pub(super) struct TickNote {
    /// Absent at the end.
    pub caller: Option<Caller>,
    /// How many the journal had by then.
    pub events: u64,
    /// The posts and polls since the tick before.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub host: HostId,
    pub process: ProcessId,
    pub thread: ThreadId,
    pub ordinal: u32,
    pub request: Request,
    pub is_released: bool,
}

impl Survey {
    pub(super) fn begin_attempt(&mut self) {
        *self = Self { attempts: self.attempts + 1, ..Self::default() };
    }

    pub(super) fn note(
        &mut self,
        kernel: &Kernel<'_>,
        journal: Option<&mut JournalWriter>,
        tick: Tick<'_>,
    ) {
        if self.notes.last().is_some_and(|last| last.caller.is_none()) {
            return;
        }
        let call = match tick {
            Tick::Turn(id) => kernel.thread(id).call(),
            Tick::Release(call) => Some(call),
            Tick::End => None,
        };
        let caller = call.map(|call| Caller {
            host: call.host,
            process: call.process,
            thread: call.thread,
            ordinal: kernel.thread(call.thread).ordinal,
            request: call.request,
            is_released: matches!(tick, Tick::Release(_)),
        });
        match caller {
            Some(Caller { request: Request::Library(FIRST_VERBS_CALL..), process, .. }) => {
                self.verbs_users.insert(process);
            }
            Some(_) => {}
            None => {
                let processes = self.callers(usize::MAX).map(|(_, caller)| caller.process);
                self.endings =
                    processes.filter_map(|id| Some((id, kernel.process(id).ending?))).collect();
            }
        }
        let (events, marks) = journal.map(JournalWriter::take_progress).unwrap_or_default();
        self.notes.push(TickNote { caller, events, marks });
    }

    /// Who acted at each tick before `end`.
    pub(super) fn callers(&self, end: usize) -> impl DoubleEndedIterator<Item = (usize, Caller)> {
        let notes = self.notes.iter().enumerate().take(end);
        notes.filter_map(|(tick, note)| Some((tick, note.caller?)))
    }

    /// The thread that acted last before `tick`, of the wanted ones that still exist then.
    pub(super) fn last_alive(
        &self,
        tick: usize,
        is_wanted: impl Fn(&Caller) -> bool,
    ) -> Option<Caller> {
        let mut seen = BTreeSet::new();
        (self.callers(tick).rev().map(|(_, caller)| caller))
            .filter(|caller| is_wanted(caller) && seen.insert(caller.thread))
            .filter(|caller| caller.request != Request::System(Sysno::exit))
            .find(|caller| self.is_alive(caller.process, tick))
    }

    pub(super) fn is_alive(&self, process: ProcessId, tick: usize) -> bool {
        let mut later = self.notes[tick..].iter().filter_map(|note| note.caller);
        !self.endings.contains_key(&process) || later.any(|caller| caller.process == process)
    }
}
