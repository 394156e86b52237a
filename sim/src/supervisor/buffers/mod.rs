//! Checks on what a CPU does to memory that a NIC is working on. See `docs/findings.md`.
//!
//! They cost page faults and hand-overs, so a draw decides for each host whether it is watched.

mod results;
mod sources;
mod traps;
mod unplaced;

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{
    Chance, Choice, Completion, Entity, HostId, Opcode, Payload, QpId, Qpn, SendWr, Sge, SimTime,
    SpaceId, Status, UnplacedWrite, WorkQueue,
};
use rdmasim_replay::Check;

use super::backtrace::Backtrace;
use super::machine::Machine;
use super::processes::{Dma, ProcessId};
use super::threads::ThreadId;
use results::Results;
use sources::Sources;
use traps::Traps;
pub use traps::touched;
use unplaced::Unplaced;

/// After this many posts a host is no longer stopped at each.
const MOST_POSTS_FOLLOWED: u32 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    space: SpaceId,
    bytes: Range<u64>,
}

impl Span {
    fn of(space: SpaceId, sge: &Sge) -> Self {
        Self { space, bytes: sge.addr..sge.addr.saturating_add(sge.length.into()) }
    }

    fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.space == other.space
            && self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }
}

/// A load or store that a trap caught.
struct Touch {
    /// Its first byte.
    span: Span,
    is_store: bool,
    /// As in "host1's main thread".
    who: String,
    backtrace: Backtrace,
    /// If it is a load in libc, the first two argument registers.
    libc_arguments: Option<[u64; 2]>,
}

impl Touch {
    /// String functions load whole vectors, and so read a little past their string at either end.
    fn may_stray_into(&self, span: &Span) -> bool {
        const REACH: u64 = 256;
        let (address, Range { start, end }) = (self.span.bytes.start, span.bytes.clone());
        self.libc_arguments.is_some_and(|arguments| {
            let is_near_an_end = address < start + REACH || address + REACH > end;
            is_near_an_end && !(address == start && arguments.contains(&start))
        })
    }
}

/// A finding, less its host.
struct Mistake {
    check: Check,
    text: String,
    touch: Option<Touch>,
}

/// A request is retired once its queue has had more completions polled than `signals_before`.
#[derive(Clone, Copy)]
struct Turn {
    queue: WorkQueue,
    signals_before: u64,
}

#[derive(Default)]
struct Counts {
    signals: u64,
    polled: u64,
}

/// One host's watches.
#[derive(Default)]
pub struct Watcher {
    watches_writes: bool,
    posts_left: u32,
    counts: BTreeMap<WorkQueue, Counts>,
    sources: Sources,
    results: Results,
    unplaced: Unplaced,
    traps: Traps,
    /// When something last came from outside, and how often.
    news_at: Option<SimTime>,
    messages: u64,
    has_fresh_news: bool,
    /// Whose turn has ended last.
    last_thread: Option<ThreadId>,
}

impl Watcher {
    /// Whether its threads yield right after each post and poll, so that watches begin and end
    /// exactly there.
    pub fn follows_posts(&self) -> bool {
        self.posts_left > 0
    }

    fn take_turn(&mut self, queue: WorkQueue, is_signaled: bool) -> Turn {
        let counts = self.counts.entry(queue).or_default();
        let turn = Turn { queue, signals_before: counts.signals };
        counts.signals += u64::from(is_signaled);
        self.posts_left -= 1;
        turn
    }

    fn stop_following_posts(&mut self) {
        (self.posts_left, self.sources, self.results) = Default::default();
    }

    fn hear_news(&mut self, now: SimTime) {
        (self.news_at, self.has_fresh_news) = (Some(now), true);
    }

    /// A thread is about to run while this WRITE is still on its way to memory.
    pub fn see_unplaced(&mut self, write: &UnplacedWrite) {
        if self.watches_writes && self.has_fresh_news && write.retired {
            self.unplaced.add(write);
        }
    }
}

impl Machine<'_> {
    pub fn watcher(&mut self, host: HostId) -> &mut Watcher {
        &mut self.host(host).watcher
    }

    pub fn choose_watches(&mut self, host: HostId) {
        let choice = self.recorder.draw(Choice::Watch, Entity { host, object: 0 }, 3);
        let wants = |checks: [Check; 2]| checks.into_iter().any(|check| self.is_checking(check));
        let watches_writes = choice >= 1 && wants([Check::StaleRead, Check::LateWrite]);
        let follows_posts = choice >= 2 && wants([Check::SourceReuse, Check::EarlyResult]);
        let posts_left = if follows_posts { MOST_POSTS_FOLLOWED } else { 0 };
        *self.watcher(host) = Watcher { watches_writes, posts_left, ..Watcher::default() };
    }

    /// The process that made the posts which are being taken in, if they are followed.
    fn poster(&mut self, host: HostId) -> Option<ProcessId> {
        let watcher = self.watcher(host);
        let thread = watcher.last_thread.filter(|_| watcher.follows_posts())?;
        Some(self.threads[thread].process)
    }

    pub fn watch_send(
        &mut self,
        host: HostId,
        (qp, qpn): (QpId, Qpn),
        request: &SendWr<'_>,
        is_signaled: bool,
    ) {
        let Some(process) = self.poster(host) else { return };
        let Ok(memory) = self.processes[process].memory() else { return };
        let watcher = self.watcher(host);
        let turn = watcher.take_turn(WorkQueue::Send(qp), is_signaled);
        let Payload::Sges(sges) = request.payload else { return };
        for span in sges.iter().map(|sge| Span::of(process.space(), sge)) {
            match request.opcode {
                Opcode::Read => watcher.results.add(span, turn, results::Kind::Read),
                Opcode::CompareSwap | Opcode::FetchAdd => {
                    watcher.results.add(span, turn, results::Kind::Atomic);
                }
                _ => {
                    watcher.results.share_with_source(&span);
                    // A counter may be sent from the live variable: either value is whole (MSG-5).
                    if !(request.opcode == Opcode::Write && span.length() <= 8) {
                        watcher.sources.add(span, turn, qpn, memory);
                    }
                }
            }
        }
    }

    pub fn watch_receive(&mut self, host: HostId, queue: WorkQueue, sges: &[Sge]) {
        let Some(process) = self.poster(host) else { return };
        let watcher = self.watcher(host);
        let turn = watcher.take_turn(queue, true);
        for sge in sges {
            watcher.results.add(Span::of(process.space(), sge), turn, results::Kind::Receive);
        }
    }

    pub fn watch_completion(&mut self, host: HostId, queue: WorkQueue, completion: &Completion) {
        if !matches!(queue, WorkQueue::Send(_)) {
            self.hear_message(host);
        }
        let watcher = self.watcher(host);
        // A program may do as it likes with the buffers of a QP that has failed.
        if completion.status != Status::Success {
            return watcher.stop_following_posts();
        }
        let Some(counts) = watcher.counts.get_mut(&queue) else { return };
        counts.polled += 1;
        watcher.sources.retire(queue, counts.polled);
        let mistake = watcher.results.retire(queue, counts.polled, completion);
        self.report_mistake(host, mistake);
    }

    /// Bytes have come by a socket, or a receive has been polled.
    pub fn hear_message(&mut self, host: HostId) {
        let now = self.now;
        self.watcher(host).hear_news(now);
        self.watcher(host).messages += 1;
    }

    pub fn watch_dma(&mut self) {
        for Dma { host, space, bytes, is_write } in self.processes.dma.drain(..) {
            let (watcher, span) = (&mut self.hosts[host.index()].watcher, Span { space, bytes });
            watcher.sources.note_dma(&span, is_write, self.now);
            if is_write {
                watcher.results.note_write(&span);
                watcher.unplaced.note_write(&span);
                watcher.hear_news(self.now);
            }
        }
    }

    /// A thread has stopped, and what it posted and polled has yet to be taken in.
    pub fn check_sources(&mut self, id: ThreadId) {
        let thread = &self.threads[id];
        let (host, process) = (thread.host, thread.process);
        let watcher = &mut self.hosts[host.index()].watcher;
        (watcher.last_thread, watcher.has_fresh_news) = (Some(id), false);
        let (true, Ok(memory)) = (watcher.follows_posts(), self.processes[process].memory()) else {
            return watcher.stop_following_posts();
        };
        if let Some(changed) =
            watcher.sources.take_changed(process.space(), memory, self.now, watcher.news_at)
        {
            let mistake = changed.blame(self.describe(&self.threads[id]));
            self.report_mistake(host, Some(mistake));
        }
    }

    /// The program is done with this memory, so it will never correct what it read there.
    pub fn conclude_watches(&mut self, process: ProcessId, bytes: Range<u64>) {
        let (host, span) = (self.processes[process].host, Span { space: process.space(), bytes });
        let watcher = self.watcher(host);
        watcher.sources.forget(&span);
        watcher.results.forget_span(&span);
        let mistake = watcher.unplaced.conclude(|target, _| target.overlaps(&span));
        self.report_mistake(host, mistake);
    }

    /// The QP was reset or destroyed.
    pub fn conclude_watches_of(&mut self, host: HostId, (qp, qpn): (QpId, Qpn)) {
        let watcher = self.watcher(host);
        for queue in [WorkQueue::Send(qp), WorkQueue::Receive(qp)] {
            watcher.counts.remove(&queue);
            watcher.sources.retire(queue, u64::MAX);
            watcher.results.forget(queue);
        }
        let mistake = watcher.unplaced.conclude(|_, other| other == qpn);
        self.report_mistake(host, mistake);
    }

    fn report_mistake(&mut self, host: HostId, mistake: Option<Mistake>) {
        if let Some(Mistake { check, text, touch }) =
            mistake.filter(|mistake| self.is_checking(mistake.check))
        {
            self.report(
                check,
                host,
                text,
                touch.map(|touch| touch.backtrace.in_full()).unwrap_or_default(),
            );
        }
    }
}
