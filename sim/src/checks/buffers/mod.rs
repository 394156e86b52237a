//! Checks on what a CPU does to memory that a NIC is working on. See `docs/findings.md`.
//!
//! They cost page faults and hand-overs, so a draw decides for each host whether it is watched.
//! What the watches see is only a suspicion, which a [`Verifier`] then proves or drops.

mod fences;
mod mirrors;
mod rerun;
mod results;
mod sample_windows;
mod shared;
mod snapshot;
mod sources;
mod touch;
mod traps;
mod unplaced;
mod verifier;

use fences::Fences;
use rdmasim_model::{Completion, HostId, RequestId, SimTime, Status, WorkQueue};
use rdmasim_replay::Check;
use rerun::SuspectAccess;
use results::Results;
use sample_windows::SampleWindows;
use shared::SharedBuffers;
use sources::{Post, Sources};
use syscalls::Sysno;
use traps::TrapBudget;
use unplaced::Unplaced;

use super::context::Context;
use super::findings::Findings;
use crate::abi::{op, stop};
use crate::event::{Dma, Event, Site, Span, ThreadId, WorkRequest};
use crate::kernel::TurnLimits;
use crate::sys::Request;
pub use rerun::Extent;
pub(super) use snapshot::SavedBuffers;
pub use verifier::Verifier;

/// The least value of [`Choice::Watch`] that has posts followed too. The rest pick other phases.
pub const WATCH_ALL: u32 = 2;

/// One host's watches.
#[derive(Clone, Default)]
struct Watcher {
    watches_writes: bool,
    windows: SampleWindows,

    shared: SharedBuffers,
    sources: Sources,
    results: Results,
    unplaced: Unplaced,
    fences: Fences,
    traps: TrapBudget,
    /// How many turns the host's threads have begun.
    turns: u64,
    /// Whether the present turn ends at each post, so that watches begin and end exactly there.
    is_stopping: bool,
}

pub struct Buffers<'a> {
    /// By host.
    watchers: Vec<Watcher>,
    verifier: &'a mut Verifier,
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
    pub const CHOICES: u32 = WATCH_ALL + sample_windows::CHOICES;

    pub(super) fn new(hosts: usize, verifier: &'a mut Verifier) -> Self {
        Self { watchers: (0..hosts).map(|_| Watcher::default()).collect(), verifier }
    }

    /// The host starts, and has drawn `choice`.
    pub(super) fn watch(&mut self, host: HostId, choice: u32, findings: &Findings<'_>) {
        let wants = |checks: &[Check]| checks.iter().any(|&check| findings.is_checking(check));
        let watches_writes =
            choice >= 1 && wants(&[Check::StaleRead, Check::LateWrite, Check::MissingFence]);
        let phase = choice.checked_sub(WATCH_ALL);
        let phase = phase.filter(|_| wants(&[Check::SourceReuse, Check::EarlyResult]));
        self.watchers[host.index()] =
            Watcher { watches_writes, windows: SampleWindows::new(phase), ..Watcher::default() };
    }

    /// Where the turn that [`Self::plan_turn`] has planned must end.
    pub fn turn_limits(&self, host: HostId) -> TurnLimits {
        let Watcher { is_stopping, sources, results, windows, .. } = &self.watchers[host.index()];
        // A poll can only end a watch.
        let stops = match (is_stopping, sources.is_empty() && results.is_empty()) {
            (false, _) => 0,
            (true, true) => stop::AFTER_POST,
            (true, false) => stop::AFTER_POST | stop::AFTER_POLL,
        };
        TurnLimits {
            is_exact: *is_stopping,
            stops,
            most_calls: windows.posts_to_next().map_or(u64::MAX, |posts| 2 * posts),
        }
    }

    /// Whether this run tests a hypothesis, and has its answer.
    pub fn has_answer(&mut self, now: SimTime, delayed_until: SimTime) -> bool {
        self.verifier.rerun().is_some_and(|rerun| rerun.has_answer(now, delayed_until))
    }

    #[inline]
    pub(super) fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Some(rerun) = self.verifier.rerun() {
            rerun.observe(event, cx.now);
        }
        match event {
            Event::Serving(call) => match call.request {
                Request::Library(op::TOUCHED) => self.touch(call, cx),
                Request::System(Sysno::exit_group) => {
                    self.conclude_span(call.host, Span::new(call.process.space(), 0, u64::MAX))
                }
                _ => {}
            },
            // Unless the turn has ended at its first poll, only its log tells which sources it was
            // free to change.
            &Event::Stopped(thread) => self.check_sources(thread, true, cx),
            &Event::LogTaken(thread) => self.check_sources(thread, false, cx),
            Event::Posted { queue, request, .. } => self.post(*queue, request, cx),
            &Event::Polled { host, queue: Some(queue), ref completion, ref retired, .. } => {
                self.retire(host, queue, completion, retired)
            }
            Event::Dropped { host, queue, requests } => {
                let watcher = &mut self.watchers[host.index()];
                watcher.shared.release(requests);
                watcher.sources.forget(*queue);
                watcher.results.forget(*queue);
            }
            &Event::QpEmptied { host, qpn, .. } => {
                self.conclude_cases(host, |case| (case.host, case.qpn) == (host, qpn))
            }
            Event::Deregistered(region) => self.conclude_span(
                cx.site.host,
                Span::new(region.process.space(), region.address, region.length),
            ),
            Event::SocketNotified { host, .. } => self.watchers[host.index()].sources.note_news(),
            Event::CmEventFetched(event) => {
                self.watchers[event.id.host.index()].sources.note_news()
            }
            Event::Unplaced { host, writes, .. }
                if self.watchers[host.index()].watches_writes
                    && self.verifier.rerun().is_none() =>
            {
                self.watchers[host.index()].unplaced.choose_targets(writes)
            }
            Event::Overtaken { overtaking, result } => {
                self.watch_overtaking(overtaking, result.as_ref(), cx)
            }
            Event::Dma(dma) => self.watchers[dma.host.index()].note_dma(dma, cx.now),
            _ => {}
        }
    }

    fn post(&mut self, queue: WorkQueue, request: &WorkRequest, cx: &Context<'_, '_>) {
        let watcher = &mut self.watchers[request.site.host.index()];
        if !watcher.windows.ever_come() {
            return;
        }
        let id = RequestId { queue, sequence: request.sequence };
        watcher.windows.note_kind(queue, request);
        let is_followed = if request.opcode.is_some() {
            watcher.windows.note_send()
        } else {
            watcher.windows.note_receive()
        };
        if watcher.windows.begins_one() {
            watcher.traps.forgive();
        }
        for span in request.buffers() {
            watcher.results.forget_span(&span);
            if request.has_result() {
                watcher.sources.forget_span(&span);
                if is_followed && watcher.traps.is_affordable() && !watcher.shared.is_shared(&span)
                {
                    watcher.results.add(span.clone(), id, request.opcode);
                }
                watcher.shared.add_result(span);
                continue;
            }
            self.verifier.raise(watcher.sources.note_repost(&span, queue, request));
            let route = mirrors::route(queue, request, &span);
            if route.is_some_and(|route| {
                watcher.sources.sends_again(&span, route, id.sequence, cx.requests())
            }) {
                self.verifier.withdraw_store(request.site.host, &span);
            }
            if is_followed
                && !watcher.shared.awaits_result(&span)
                && let Some(memory) = cx.world.memory(request.site.process)
            {
                let post = Post {
                    id,
                    queue_name: cx.requests().name(queue),
                    is_signaled: request.is_signaled,
                    turn: watcher.turns,
                    route,
                };
                watcher.sources.add(&span, post, request, memory);
            }
            watcher.shared.note_shared(span);
        }
    }

    fn retire(
        &mut self,
        host: HostId,
        queue: WorkQueue,
        completion: &Completion,
        retired: &[WorkRequest],
    ) {
        let watcher = &mut self.watchers[host.index()];
        // A program may do as it likes with the buffers of a QP that has failed.
        if completion.status != Status::Success {
            (watcher.windows, watcher.shared, watcher.sources, watcher.results) =
                Default::default();
        }
        if !watcher.windows.ever_come() || retired.is_empty() {
            return;
        }
        let last = RequestId { queue, sequence: completion.sequence };
        watcher.shared.release(retired);
        watcher.windows.note_other_work();
        self.verifier.raise(watcher.sources.retire(last));
        self.verifier.raise(watcher.results.retire(last, completion));
        if !matches!(queue, WorkQueue::Send(_)) {
            watcher.sources.note_news();
        }
    }

    /// Compares the watched sources after a turn, if `is_stopping` describes that turn.
    fn check_sources(&mut self, thread: ThreadId, is_stopping: bool, cx: &mut Context<'_, '_>) {
        let Site { host, process, .. } = cx.site;
        let watcher = &mut self.watchers[host.index()];
        if watcher.is_stopping != is_stopping || watcher.sources.is_empty() {
            return;
        }
        let Some(memory) = cx.world.memory(process) else { return };
        let Some(suspicion) =
            watcher.sources.check((host, watcher.turns), (process.space(), memory), cx.now)
        else {
            return;
        };
        // No trap has caught the store, so the finding has no place.
        if self.verifier.awaited_store(host, watcher.turns).is_some()
            && let Some((check, deed)) = self.verifier.take_proven(host)
        {
            cx.report_access(
                check,
                host,
                format!("{} {deed}", cx.world.describe(thread)),
                Vec::new(),
            );
        }
        self.verifier.raise(Some(suspicion));
    }

    /// The program is done with this memory, so it will never correct what it read there.
    fn conclude_span(&mut self, host: HostId, span: Span) {
        let watcher = &mut self.watchers[host.index()];
        watcher.sources.forget_span(&span);
        watcher.results.forget_span(&span);
        watcher.fences.forget_span(&span);
        self.conclude_cases(host, |case| case.byte.overlaps(&span));
    }

    fn conclude_cases(&mut self, host: HostId, is_over: impl Fn(&SuspectAccess) -> bool) {
        self.watchers[host.index()].unplaced.conclude(&is_over, self.verifier);
        if let Some(rerun) = self.verifier.rerun() {
            rerun.conclude(is_over);
        }
    }
}

impl Watcher {
    fn note_dma(&mut self, Dma { span, is_write, .. }: &Dma, now: SimTime) {
        if !is_write {
            return self.sources.note_read(span, now);
        }
        // OK-13: it is a target too.
        self.sources.forget_span(span);
        self.sources.note_news();
        self.results.note_write(span);
        self.unplaced.note_write(span);
        self.fences.note_write(span);
    }
}
