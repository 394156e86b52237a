//! Keeps a run's journal, if one is wanted. Nothing here reaches the trace or a decision.

mod stacks;

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Model, Note};
use rdmasim_replay::journal::{EventId, Journal, Lane, StackId, What, Writer};

use super::backtrace::Backtrace;
use super::call::Call;
use super::machine::Machine;
use super::processes::{Ending, ProcessId};
use super::record::{Finding, Stream, Verdict};
use super::threads::ThreadId;
use crate::supervisor::calls::signal_name;
pub use stacks::Mark;
use stacks::Stacks;

const LONGEST_OUTPUT: usize = 400;

/// How much of a journal a run keeps. Events have the same numbers with and without stacks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    Nothing,
    Events,
    EventsAndStacks,
}

pub struct Scribe {
    writer: Writer,
    stacks: Stacks,
    /// The thread whose turn it is, and where it is.
    acting: Option<(Lane, Option<StackId>)>,
    /// Where each thread is stopped.
    stopped_at: BTreeMap<ThreadId, StackId>,
    draws_seen: u64,
}

impl Machine<'_> {
    pub fn begin_journal(&mut self, keep: Keep) {
        self.ask_for_marks(keep == Keep::EventsAndStacks);
        self.scribe = (keep != Keep::Nothing).then(|| {
            Box::new(Scribe {
                writer: Writer::new(self.scenario.topology()),
                stacks: Stacks::new(keep == Keep::EventsAndStacks),
                acting: None,
                stopped_at: BTreeMap::new(),
                draws_seen: 0,
            })
        });
    }

    /// The doing of the thread whose turn it is, or else of the host's kernel.
    #[inline]
    pub fn note(&mut self, host: HostId, what: impl FnOnce() -> What) -> Option<EventId> {
        self.note_after(host, None, what)
    }

    #[inline]
    pub fn note_after(
        &mut self,
        host: HostId,
        cause: Option<EventId>,
        what: impl FnOnce() -> What,
    ) -> Option<EventId> {
        let (lane, stack) = self.scribe.as_ref()?.actor_on(host);
        self.write(lane, what(), stack, cause)
    }

    fn write(
        &mut self,
        lane: Lane,
        what: What,
        stack: Option<StackId>,
        cause: Option<EventId>,
    ) -> Option<EventId> {
        self.note_draws();
        Some(self.scribe.as_mut()?.writer.add((self.now, lane), what, stack, cause))
    }

    fn note_draws(&mut self) {
        let Some(scribe) = &mut self.scribe else { return };
        for draw in self.recorder.draws_since(&mut scribe.draws_seen) {
            let place = (self.now, Lane::Host(draw.entity.host));
            scribe.writer.add(place, What::Chose(draw), None, None);
        }
    }

    /// Takes in what the model has done since the last time.
    #[inline]
    pub fn note_model(&mut self, model: &mut Model) {
        if self.scribe.is_some() {
            self.note_draws();
            for (at, note) in model.take_notes() {
                self.note_step(at.unwrap_or(self.now), note);
            }
        }
    }

    fn note_step(&mut self, at: rdmasim_model::SimTime, note: Note) {
        let Some(scribe) = &mut self.scribe else { return };
        let actor = match (scribe.writer.lane_of(&note), scribe.writer.host_of(&note)) {
            (Some(lane), _) => Some((lane, None)),
            (None, Some(host)) => Some(scribe.actor_on(host)),
            (None, None) => scribe.acting,
        };
        if let Some((lane, stack)) = actor {
            scribe.writer.add((at, lane), What::Rdma(note), stack, None);
        }
    }

    /// A thread's turn begins, or with `None` has ended.
    #[inline]
    pub fn note_turn(&mut self, id: Option<ThreadId>) {
        if self.scribe.is_some() {
            self.note_draws();
            let lane = id.map(|id| (self.lane(id), id));
            if let Some(scribe) = &mut self.scribe {
                scribe.acting = lane.map(|(lane, id)| (lane, scribe.stopped_at.get(&id).copied()));
            }
        }
    }

    /// The thread is about to return from `call`.
    #[inline]
    pub fn note_return(&mut self, call: &Call) {
        let latest =
            self.scribe.as_ref().and_then(|it| it.writer.latest_on(self.lane(call.thread)));
        if latest.is_some_and(|event| matches!(event.what, What::Blocked(_))) {
            self.note(call.host, || What::Woken);
        }
    }

    pub fn note_birth(&mut self, id: ThreadId) {
        let Some(scribe) = &self.scribe else { return };
        let creator = scribe.acting.and_then(|(lane, _)| scribe.writer.latest_on(lane));
        self.write(self.lane(id), What::Started, None, creator.map(|event| event.id));
    }

    #[inline]
    pub fn note_output(&mut self, host: HostId, stream: Stream, bytes: &[u8]) {
        self.note(host, || What::Output {
            is_error: stream == Stream::Stderr,
            text: String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_OUTPUT)]).into_owned(),
        });
    }

    pub fn note_end_of(&mut self, id: ProcessId, ending: Ending) {
        let Some(scribe) = &mut self.scribe else { return };
        let process = &self.processes[id];
        let (lane, mut stack) = scribe.actor_on(process.host);
        let (how, fault) = match ending {
            Ending::Exited(status) => (format!("exits with status {status}"), None),
            Ending::Signaled(signal) => {
                let fault = process.last_fault.as_ref().filter(|fault| fault.signal == signal);
                stack = fault.map(|fault| scribe.stacks.intern(&fault.backtrace));
                (format!("is killed by {}", signal_name(signal)), fault.and_then(|it| it.address))
            }
        };
        let (is_clean, is_killed) =
            (ending == Ending::Exited(0), matches!(ending, Ending::Signaled(_)));
        self.write(lane, What::Ended { how, is_clean, is_killed, fault }, stack, None);
    }

    /// Something about a thread that is known to be at `backtrace`.
    pub fn note_at(&mut self, id: ThreadId, backtrace: &Backtrace, what: impl FnOnce() -> What) {
        if let Some(stack) = self.scribe.as_mut().map(|scribe| scribe.stacks.intern(backtrace)) {
            self.write(self.lane(id), what(), Some(stack), None);
        }
    }

    /// A finding may come long after the access that it is about, which its places tell.
    pub fn note_finding(&mut self, finding: &Finding) {
        let Some(scribe) = &self.scribe else { return };
        let mut events = scribe.writer.so_far().events.iter().rev();
        let mut stacks = BTreeMap::new();
        let mut is_the_place = |stack: StackId| {
            *stacks.entry(stack).or_insert_with(|| scribe.stacks[stack].in_full() == finding.places)
        };
        let touch = events.find(|event| {
            matches!(event.what, What::Touched { .. }) && event.stack.is_some_and(&mut is_the_place)
        });
        let &Finding { check, is_error, host, ref text, .. } = finding;
        let (lane, stack) = touch.map_or(scribe.actor_on(host), |touch| (touch.lane, touch.stack));
        let what = What::Finding { check, is_error, text: text.clone() };
        self.write(lane, what, stack, touch.map(|event| event.id));
    }

    pub fn end_journal(&mut self, verdict: &Verdict) -> Option<Journal> {
        if let (Some(scribe), Verdict::Failed(failure)) = (&self.scribe, verdict) {
            let is_cause = |what: &What| match (what, failure.kind) {
                (What::Finding { check, .. }, super::FailureKind::Finding(kind)) => *check == kind,
                (_, super::FailureKind::Finding(_)) => false,
                _ => matches!(what, What::Ended { is_clean: false, .. }),
            };
            let mut events = scribe.writer.so_far().events.iter().rev();
            let cause =
                events.find(|it| Some(it.lane.host()) == failure.host && is_cause(&it.what));
            let lane = cause.map_or(Lane::Host(failure.host.unwrap_or(HostId(0))), |it| it.lane);
            self.write(lane, What::Failed(failure.summary.clone()), None, cause.map(|it| it.id));
        }
        let scribe = self.scribe.take()?;
        Some(scribe.writer.finish(scribe.stacks.into_places()))
    }

    fn lane(&self, id: ThreadId) -> Lane {
        Lane::Thread(self.threads[id].host, self.threads[id].ordinal)
    }
}

impl Scribe {
    fn actor_on(&self, host: HostId) -> (Lane, Option<StackId>) {
        self.acting.filter(|(lane, _)| lane.host() == host).unwrap_or((Lane::Host(host), None))
    }
}
