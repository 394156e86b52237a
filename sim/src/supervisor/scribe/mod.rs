//! Keeps a run's journal, if one is wanted. Nothing here reaches the trace or a decision.

mod outcome;
mod stacks;
mod turns;

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Model, Note, SimTime};
use rdmasim_replay::journal::{EventId, Lane, StackId, What, Writer};

use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::verdict::questions::Site;
use stacks::Stacks;
pub use turns::Mark;
use turns::Turns;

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
    turns: Turns,
    /// The thread whose turn it is.
    acting: Option<Actor>,
    /// The event of each call that has one.
    calls: BTreeMap<Site, EventId>,
    /// Findings, each with the calls that it names.
    findings: Vec<(EventId, Vec<(&'static str, Site)>)>,
    draws_seen: u64,
}

/// Who acts, and where in its program.
#[derive(Clone, Copy)]
struct Actor {
    lane: Lane,
    stack: Option<StackId>,
    site: Option<Site>,
}

impl From<Lane> for Actor {
    fn from(lane: Lane) -> Self {
        Self { lane, stack: None, site: None }
    }
}

impl Scribe {
    fn actor_on(&self, host: HostId) -> Actor {
        self.acting.filter(|actor| actor.lane.host() == host).unwrap_or(Lane::Host(host).into())
    }

    fn write(&mut self, at: SimTime, actor: Actor, what: What, cause: Option<EventId>) -> EventId {
        let is_the_call = matches!(what, What::Rdma(_) | What::Refused { .. });
        let id = self.writer.add((at, actor.lane), what, actor.stack, cause);
        if let Some(site) = actor.site {
            let known = self.calls.entry(site).or_insert(id);
            *known = if is_the_call { id } else { *known };
        }
        id
    }
}

impl Machine<'_> {
    pub fn begin_journal(&mut self, keep: Keep) {
        self.ask_for_marks(keep == Keep::EventsAndStacks);
        self.scribe = (keep != Keep::Nothing).then(|| {
            Box::new(Scribe {
                writer: Writer::new(self.scenario.topology()),
                stacks: Stacks::new(keep == Keep::EventsAndStacks),
                turns: Turns::default(),
                acting: None,
                calls: BTreeMap::new(),
                findings: Vec::new(),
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
        let actor = self.scribe.as_ref()?.actor_on(host);
        self.write(actor, what(), cause)
    }

    /// A call has succeeded. That says nothing new if the model has noted what it did.
    #[inline]
    pub fn note_success(&mut self, host: HostId, call: &'static str) {
        let Some(scribe) = &self.scribe else { return };
        if scribe.actor_on(host).site.is_none_or(|site| !scribe.calls.contains_key(&site)) {
            self.note(host, || What::Called(call));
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

    fn note_step(&mut self, at: SimTime, note: Note) {
        let Some(scribe) = &mut self.scribe else { return };
        let actor = match (scribe.writer.lane_of(&note), scribe.writer.host_of(&note)) {
            (Some(lane), _) => Some(lane.into()),
            (None, Some(host)) => Some(scribe.actor_on(host)),
            (None, None) => scribe.acting,
        };
        if let Some(actor) = actor {
            scribe.write(at, actor, What::Rdma(note), None);
        }
    }

    fn write(&mut self, actor: Actor, what: What, cause: Option<EventId>) -> Option<EventId> {
        self.note_draws();
        Some(self.scribe.as_mut()?.write(self.now, actor, what, cause))
    }

    fn note_draws(&mut self) {
        let Some(scribe) = &mut self.scribe else { return };
        for draw in self.recorder.draws_since(&mut scribe.draws_seen) {
            scribe.write(self.now, Lane::Host(draw.entity.host).into(), What::Chose(draw), None);
        }
    }

    fn lane(&self, id: ThreadId) -> Lane {
        Lane::Thread(self.threads[id].host, self.threads[id].ordinal)
    }
}
