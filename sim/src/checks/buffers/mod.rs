//! Checks on what a CPU does to memory that a NIC is working on. See `docs/findings.md`.
//!
//! They cost page faults, hand-overs and a second run, so a draw decides what a seed watches. What the
//! watches see is only a suspicion, which a [`Verifier`] then proves or drops.

mod clocks;
mod dumps;
mod evidence;
mod fences;
mod hazards;
mod hypothesis;
mod mirrors;
mod rerun;
mod resends;
mod shared;
mod sighting;
mod snapshot;
mod sources;
mod span_map;
mod spoils;
mod survey;
mod tails;
mod touch;
mod traffic;
mod traps;
mod verifier;
mod watch;

use clocks::Point;
use fences::Fences;
use rdmasim_model::{HostId, RequestId, SimTime, WorkQueue};
use rdmasim_replay::Check;
use shared::SharedBuffers;
use sources::Sources;
use survey::Survey;
use touch::Code;
use watch::Watch;

use super::context::Context;
use super::findings::Findings;
use crate::abi::{op, stop};
use crate::event::Event;
use crate::kernel::TurnLimits;
use crate::sys::Request;
pub use rerun::Extent;
pub(super) use snapshot::SavedBuffers;
pub use verifier::Verifier;

/// The even values of [`rdmasim_model::Choice::Watch`] follow sources, and this is the first. The odd
/// ones watch hazards, each in a phase of its own.
pub const WATCH_SOURCES: u32 = 2;

pub struct Buffers<'a> {
    verifier: &'a mut Verifier,
    /// The last turn that has ended.
    turn: u64,
    is_watching: bool,
    shared: SharedBuffers,
    /// By host, if they are followed.
    sources: Vec<Sources>,
    survey: Option<Box<Survey>>,
    /// Whether the survey has seen a request pass a READ or an atomic.
    was_overtaken: bool,
    watch: Option<Box<Watch>>,
    fences: Fences,
    code: Code,
}

/// Whether the completion of request `last` retires this one too.
fn is_retired(request: RequestId, last: RequestId) -> bool {
    request == last
        || request.queue == last.queue
            && matches!(last.queue, WorkQueue::Send(_))
            && request.sequence < last.sequence
}

impl<'a> Buffers<'a> {
    /// The bound of [`rdmasim_model::Choice::Watch`].
    pub const CHOICES: u32 = 65;

    pub(super) fn new(verifier: &'a mut Verifier) -> Self {
        Self {
            is_watching: verifier.hypothesis().is_some(),
            verifier,
            turn: 0,
            shared: SharedBuffers::default(),
            sources: Vec::new(),
            survey: None,
            was_overtaken: false,
            watch: None,
            fences: Fences::default(),
            code: Code::default(),
        }
    }

    /// The run has drawn `choice`. Gives whether the checks need the model's notes.
    pub(super) fn watch(&mut self, choice: u32, findings: &Findings<'_>) -> bool {
        use Check::{DataRace, EarlyResult, LateWrite, MissingFence, SourceReuse, StaleRead};
        let wants = |checks: &[Check]| checks.iter().any(|&check| findings.is_checking(check));
        let (hosts, phase) = (findings.scenario().hosts.len(), u64::from(choice / 2));
        if choice != 0 && choice.is_multiple_of(2) && wants(&[SourceReuse]) {
            self.sources.resize_with(hosts, Sources::default);
        }
        let watches_hazards =
            choice % 2 == 1 && wants(&[EarlyResult, StaleRead, LateWrite, DataRace, MissingFence]);
        if watches_hazards && self.verifier.is_surveying() {
            self.survey = Some(Box::new(Survey::new(hosts, self.turn, phase)));
        }
        let hazards = self.verifier.hazards().filter(|_| watches_hazards);
        self.watch = hazards.map(|it| Box::new(Watch::new(it, hosts, phase)));
        self.is_watching |= watches_hazards || !self.sources.is_empty();
        self.survey.is_some() || self.verifier.rerun().is_some()
    }

    /// A source is followed from exactly its post to exactly its poll, so turns end at those.
    pub fn turn_limits(&self, host: HostId) -> TurnLimits {
        let stops = match self.sources.get(host.index()) {
            None => 0,
            Some(sources) if sources.is_empty() => stop::AFTER_POST,
            Some(_) => stop::AFTER_POST | stop::AFTER_POLL,
        };
        TurnLimits { is_exact: stops != 0, stops }
    }

    /// Whether this run tests a hypothesis, and has its answer.
    pub fn has_answer(&mut self, now: SimTime, delayed_until: SimTime) -> bool {
        self.verifier.rerun().is_some_and(|rerun| rerun.has_answer(now, delayed_until))
    }

    /// Whether this run tests what happens if the thread that is about to run never does.
    pub fn stops_next_turn(&mut self, now: SimTime) -> bool {
        self.verifier.rerun().is_some_and(|rerun| rerun.stops(self.turn + 1, now))
    }

    #[inline]
    pub(super) fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Event::Stopped = event {
            self.turn = cx.site.turn;
        }
        if self.is_watching {
            self.observe_closely(event, cx);
        }
    }

    fn observe_closely(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match event {
            Event::Serving(call) if call.request == Request::Library(op::TOUCHED) => {
                self.report_touch(call, cx)
            }
            Event::Posted { queue, request, .. } => {
                self.shared.note_post(*queue, request, cx.requests())
            }
            Event::Overtaken { .. } => self.was_overtaken = true,
            _ => {}
        }
        if !self.sources.is_empty() {
            self.follow_sources(event, cx);
        }
        if let Some(rerun) = self.verifier.rerun() {
            rerun.observe(event, cx);
        } else if let Some(survey) = &mut self.survey {
            survey.observe(event, &self.shared, cx);
        } else if let Some(watch) = &mut self.watch {
            self.fences.observe(event, cx);
            match event {
                Event::Unplaced { host, writes, .. } => watch.note_unplaced(*host, writes),
                &Event::Polled { host, queue: Some(queue), ref completion, .. } => {
                    let last = RequestId { queue, sequence: completion.sequence };
                    watch.retire(host, last, Point::after(cx.site), completion)
                }
                _ => {}
            }
        }
    }

    /// The run is over.
    pub(super) fn conclude(&mut self, findings: &Findings<'_>) {
        if let Some(hazards) = self.survey.take().map(|survey| survey.finish(&self.shared))
            && (self.was_overtaken || !hazards.is_empty())
        {
            self.verifier.await_watch(hazards);
        }
        if let Some(watch) = self.watch.take() {
            self.verifier.raise(watch.finish(findings.scenario()));
        }
    }
}
