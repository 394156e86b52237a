//! Checks on what a CPU does to memory that a NIC is working on. See `docs/findings.md`.
//!
//! They cost page faults and hand-overs, so a draw decides for each host whether it is watched.
//! What the watches see is only a suspicion, which an [`Inquiry`] then proves or drops.

mod fences;
mod inquiry;
mod posted;
mod results;
mod sources;
mod spells;
mod touch;
mod traps;
mod trial;
mod unplaced;

use std::ops::Range;

use rdmasim_model::{
    Chance, Choice, Completion, Entity, HostId, Payload, QpId, Qpn, Rkey, SendWr, Sge, SpaceId,
    Status, UnplacedWrite, WorkQueue,
};
use rdmasim_replay::Check;

use super::protocol::stop;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Dma, ProcessId};
use crate::supervisor::os::threads::ThreadId;
use fences::Fences;
pub use inquiry::Inquiry;
use posted::PostedBuffers;
use results::Results;
use sources::Sources;
use spells::Spells;
pub use touch::touched;
use traps::PageTraps;
use unplaced::Unplaced;

/// The least value of [`Choice::Watch`] that has posts followed too. The rest pick other phases.
pub const WATCH_ALL: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Span {
    space: SpaceId,
    bytes: Range<u64>,
}

impl Span {
    fn new(space: SpaceId, address: u64, length: u64) -> Self {
        Self { space, bytes: address..address.saturating_add(length) }
    }

    fn of(space: SpaceId, sge: &Sge) -> Self {
        Self::new(space, sge.addr, sge.length.into())
    }

    fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.space == other.space
            && self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }
}

/// One host's watches.
#[derive(Default)]
pub struct Watcher {
    watches_writes: bool,
    spells: Spells,
    posted: PostedBuffers,
    sources: Sources,
    results: Results,
    unplaced: Unplaced,
    fences: Fences,
    traps: PageTraps,
    /// How many turns the host's threads have begun, and whose was the last.
    turns: u64,
    running: Option<ThreadId>,
    is_stopping: bool,
}

impl Watcher {
    /// Whether the present turn ends at its [`Self::stops`], so that watches begin and end exactly
    /// there.
    pub fn follows_posts(&self) -> bool {
        self.is_stopping
    }

    /// A poll can only end a watch.
    pub fn stops(&self) -> u64 {
        match (self.is_stopping, self.sources.is_empty() && self.results.is_empty()) {
            (false, _) => 0,
            (true, true) => stop::AFTER_POST,
            (true, false) => stop::AFTER_POST | stop::AFTER_POLL,
        }
    }

    /// After how many more the present turn must end, given what chance `allows`. A post counts
    /// twice, and a poll once.
    pub fn most_calls(&self, allows: u64) -> u64 {
        match self.spells.posts_to_next() {
            _ if self.is_stopping => u64::MAX,
            Some(posts) => allows.min(2 * posts),
            None => allows,
        }
    }

    fn stop_following_posts(&mut self) {
        (self.spells, self.posted, self.sources, self.results) = Default::default();
    }
}

impl Machine<'_> {
    pub fn watcher(&mut self, host: HostId) -> &mut Watcher {
        &mut self.host(host).watcher
    }

    pub fn choose_watches(&mut self, host: HostId) {
        let entity = Entity { host, object: 0 };
        let choice = self.recorder.draw(Choice::Watch, entity, WATCH_ALL + spells::PHASES);
        let wants = |checks: &[Check]| checks.iter().any(|&check| self.is_checking(check));
        let watches_writes =
            choice >= 1 && wants(&[Check::StaleRead, Check::LateWrite, Check::MissingFence]);
        let phase = choice.checked_sub(WATCH_ALL);
        let phase = phase.filter(|_| wants(&[Check::SourceReuse, Check::EarlyResult]));
        *self.watcher(host) =
            Watcher { watches_writes, spells: Spells::new(phase), ..Watcher::default() };
    }

    /// The process that made the posts which are being taken in, if any posts are followed.
    fn poster(&mut self, host: HostId) -> Option<ProcessId> {
        let watcher = self.watcher(host);
        let thread = watcher.running.filter(|_| watcher.spells.ever_come())?;
        Some(self.threads[thread].process)
    }

    pub fn watch_send(
        &mut self,
        host: HostId,
        (qp, qpn): (QpId, Qpn),
        request: &SendWr<'_>,
        is_signaled: bool,
    ) {
        if let Some(trial) = self.inquiry.trial() {
            trial.note_post(qp);
        }
        let Some(process) = self.poster(host) else { return };
        let Ok(memory) = self.processes[process].memory() else { return };
        let watcher = &mut self.hosts[host.index()].watcher;
        let slot = watcher.posted.take_slot(WorkQueue::Send(qp), is_signaled);
        let is_followed = watcher.spells.note_send();
        let Payload::Sges(sges) = request.payload else { return };
        for span in sges.iter().map(|sge| Span::of(process.space(), sge)) {
            if request.opcode.fetches() {
                watcher.add_result(span, slot, Some(request.opcode), is_followed);
                continue;
            }
            self.inquiry.raise(watcher.sources.note_repost(&span, qpn, request));
            watcher.results.forget_span(&span);
            if is_followed && !watcher.posted.awaits_result(&span) {
                let post = sources::Post { slot, qpn, is_signaled, turn: watcher.turns };
                watcher.sources.add(&span, post, request, memory);
            }
            watcher.posted.note_shared(span);
        }
    }

    pub fn watch_receive(&mut self, host: HostId, queue: WorkQueue, sges: &[Sge]) {
        let Some(process) = self.poster(host) else { return };
        let watcher = self.watcher(host);
        let slot = watcher.posted.take_slot(queue, true);
        let is_followed = watcher.spells.note_receive();
        for sge in sges {
            watcher.add_result(Span::of(process.space(), sge), slot, None, is_followed);
        }
    }

    pub fn watch_completion(&mut self, host: HostId, queue: WorkQueue, completion: &Completion) {
        let watcher = &mut self.hosts[host.index()].watcher;
        // A program may do as it likes with the buffers of a QP that has failed.
        if completion.status != Status::Success {
            return watcher.stop_following_posts();
        }
        let Some(polled) = watcher.posted.retire(queue) else { return };
        watcher.spells.note_other_work();
        self.inquiry.raise(watcher.sources.retire(queue, polled));
        self.inquiry.raise(watcher.results.retire(queue, polled, completion));
        if !matches!(queue, WorkQueue::Send(_)) {
            watcher.sources.note_news();
        }
    }

    /// Something has come by a socket, or from the connection manager.
    pub fn hear_message(&mut self, host: HostId) {
        self.watcher(host).sources.note_news();
    }

    /// A thread of the host is about to run while these WRITEs are on their way to memory.
    pub fn watch_unplaced(&mut self, host: HostId, writes: &[UnplacedWrite]) {
        let watcher = &mut self.hosts[host.index()].watcher;
        match self.inquiry.trial() {
            Some(trial) => trial.note_unplaced(host, writes),
            None if watcher.watches_writes => watcher.unplaced.choose_targets(writes),
            None => {}
        }
    }

    pub fn watch_registration(&mut self, rkey: Rkey) {
        if let Some(trial) = self.inquiry.trial() {
            trial.note_registration(rkey);
        }
    }

    pub fn watch_dma(&mut self) {
        for Dma { host, space, bytes, is_write } in self.processes.dma.drain(..) {
            let (watcher, span) = (&mut self.hosts[host.index()].watcher, Span { space, bytes });
            if !is_write {
                watcher.sources.note_read(&span, self.now);
                continue;
            }
            // OK-13: it is a target too.
            watcher.sources.forget_span(&span);
            watcher.sources.note_news();
            watcher.results.note_write(&span);
            watcher.unplaced.note_write(&span);
            watcher.fences.note_write(&span);
            if let Some(trial) = self.inquiry.trial() {
                trial.note_write(&span);
            }
        }
    }

    /// The program is done with this memory, so it will never correct what it read there.
    pub fn conclude_watches(&mut self, process: ProcessId, bytes: Range<u64>) {
        let (host, span) = (self.processes[process].host, Span { space: process.space(), bytes });
        let watcher = &mut self.hosts[host.index()].watcher;
        watcher.sources.forget_span(&span);
        watcher.results.forget_span(&span);
        watcher.fences.forget_span(&span);
        self.conclude_cases(host, |case| case.byte.overlaps(&span));
    }

    /// The QP was reset or destroyed.
    pub fn conclude_watches_of(&mut self, host: HostId, (qp, qpn): (QpId, Qpn)) {
        let watcher = self.watcher(host);
        for queue in [WorkQueue::Send(qp), WorkQueue::Receive(qp)] {
            watcher.posted.forget(queue);
            watcher.sources.forget(queue);
            watcher.results.forget(queue);
        }
        self.conclude_cases(host, |case| (case.host, case.qpn) == (host, qpn));
    }

    fn conclude_cases(&mut self, host: HostId, is_over: impl Fn(&trial::Allegation) -> bool) {
        self.hosts[host.index()].watcher.unplaced.conclude(&is_over, self.inquiry);
        if let Some(trial) = self.inquiry.trial() {
            trial.conclude(is_over);
        }
    }
}
