//! `source-reuse`: a SEND's or WRITE's buffer changes while the NIC may still read it (BUF-1).
//!
//! Each source is hashed at its post, and again when the program becomes free to change it or posts it
//! anew. It is free once the peer has answered, since only a duplicate could then carry the new bytes
//! (BUF-2). So any news that arrives after the NIC's read frees it too.

use std::time::Duration;

use rdmasim_model::{HostId, Opcode, RequestId, SimTime, Status, WorkQueue};
use rdmasim_replay::Check;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::clocks::Point;
use super::hypothesis::{Case, Hypothesis};
use super::mirrors::{self, Mirrors, Route};
use super::touch::Touch;
use super::verifier::{Moment, Suspicion};
use super::{Buffers, is_retired};
use crate::checks::context::Context;
use crate::event::{Dma, Event, ProcessId, Span, WorkRequest};

/// Past this many on one host, the last place goes to the latest post.
const MOST_FOLLOWED: usize = 1024;
const BYTES_PER_READ: u64 = 128 << 10;
/// A request may never be retired, yet the NIC is done with it soon after its read.
const GRACE: Duration = Duration::from_micros(100);

#[derive(Clone)]
struct Source {
    span: Span,
    hash: u64,
    id: RequestId,
    posted: Point,
    /// As in "QP 0x111".
    queue_name: String,
    is_signaled: bool,
    route: Option<Route>,
    /// Where a WRITE of one word goes.
    word_target: Option<u64>,
    read_at: Option<SimTime>,
    /// It was unchanged when its [`GRACE`] ran out.
    is_late: bool,
}

#[derive(Clone, Default)]
pub(super) struct Sources {
    followed: Vec<Source>,
    /// A change is harmless unless the program goes on to send that word elsewhere, since a counter may
    /// be sent from the live variable (MSG-5). Nor is a late one, unless it polls the request (OK-3).
    doubtful: Option<Source>,
    /// Unretired WRITEs whose source has changed since the last news.
    changed: Vec<Source>,
    mirrors: Mirrors,
    /// Changes that count.
    guilty: Vec<Source>,
}

fn hash(span: &Span, cx: &Context<'_, '_>) -> Option<u64> {
    let memory = cx.world.memory(ProcessId(span.space.0))?;
    let mut bytes = vec![0; span.length().min(BYTES_PER_READ) as usize];
    span.bytes.clone().step_by(BYTES_PER_READ as usize).try_fold(0, |hash, address| {
        let part = &mut bytes[..(span.bytes.end - address).min(BYTES_PER_READ) as usize];
        memory.read_into(address, part).ok().map(|()| xxh3_64_with_seed(part, hash))
    })
}

impl Sources {
    pub fn is_empty(&self) -> bool {
        self.followed.is_empty()
    }

    /// Compares the chosen sources, and stops following those that have changed or that `keeps` not.
    fn compare(
        &mut self,
        is_chosen: impl Fn(&Source) -> bool,
        keeps: impl Fn(&mut Source) -> bool,
        cx: &Context<'_, '_>,
    ) {
        let Self { followed, doubtful, changed, guilty, .. } = self;
        followed.retain_mut(|source| {
            if !is_chosen(source) {
                return true;
            } else if hash(&source.span, cx).is_none_or(|hash| hash == source.hash) {
                return keeps(source);
            }
            changed.extend(source.route.map(|_| source.clone()));
            match source.is_late || source.word_target.is_some() {
                true => *doubtful = Some(source.clone()),
                false => guilty.push(source.clone()),
            }
            false
        });
    }

    /// Whether this WRITE shows that any change to its source was meant. A mirror is not followed again.
    fn sends_again(
        &mut self,
        span: &Span,
        route: Route,
        id: RequestId,
        cx: &Context<'_, '_>,
    ) -> bool {
        // A WRITE of further bytes is another message, and no newer version of the first.
        let is_it = |other: &Source| other.route == Some(route) && other.span.covers(span);
        let is_mirror = self.mirrors.repeats(span, route, id.sequence, cx.requests())
            || self.followed.iter().chain(&self.changed).any(is_it);
        if is_mirror {
            self.mirrors.add(span, route);
            self.followed.retain(|source| !is_it(source));
            self.doubtful.take_if(|source| is_it(source));
        }
        is_mirror
    }

    fn follow(&mut self, span: Span, id: RequestId, request: &WorkRequest, cx: &Context<'_, '_>) {
        let route = mirrors::route(id.queue, request, &span);
        let is_repeated = |it: &Source| (&it.span, it.id.queue) == (&span, id.queue);
        self.compare(is_repeated, |_| false, cx);
        let is_write = request.opcode == Some(Opcode::Write);
        self.guilty.extend(self.doubtful.take_if(|it| {
            is_write
                && is_repeated(it)
                && it.word_target.is_some_and(|to| to != request.remote_address)
        }));
        if span.length() > 0
            && !route.is_some_and(|route| self.mirrors.covers(&span, route))
            && let Some(hash) = hash(&span, cx)
        {
            let is_word = is_write && span.length() <= 8 && request.sges.len() == 1;
            self.followed.truncate(MOST_FOLLOWED - 1);
            self.followed.push(Source {
                span,
                hash,
                id,
                posted: Point::after(request.site),
                queue_name: cx.requests().name(id.queue),
                is_signaled: request.is_signaled,
                route,
                word_target: is_word.then_some(request.remote_address),
                read_at: None,
                is_late: false,
            });
        }
    }

    fn retire(&mut self, last: RequestId, cx: &Context<'_, '_>) {
        self.compare(|source| is_retired(source.id, last), |_| false, cx);
        self.changed.retain(|source| !is_retired(source.id, last));
        let is_polled = |it: &mut Source| it.word_target.is_none() && is_retired(it.id, last);
        self.guilty.extend(self.doubtful.take_if(is_polled));
    }

    fn note_news(&mut self, cx: &Context<'_, '_>) {
        self.compare(|source| source.read_at.is_some(), |_| false, cx);
        self.changed.clear();
        self.mirrors.note_news();
    }

    fn begin_turn(&mut self, cx: &Context<'_, '_>) {
        let turns_late =
            |it: &Source| !it.is_late && it.read_at.is_some_and(|at| cx.now >= at + GRACE);
        let may_be_polled = |it: &mut Source| {
            it.is_late = true;
            it.is_signaled && it.word_target.is_none()
        };
        self.compare(turns_late, may_be_polled, cx);
    }

    fn forget(&mut self, is_over: impl Fn(&Source) -> bool) {
        self.followed.retain(|source| !is_over(source));
    }

    fn note_dma(&mut self, Dma { span, is_write, .. }: &Dma, cx: &Context<'_, '_>) {
        if *is_write {
            // OK-13: it is a target too.
            self.forget(|source| source.span.overlaps(span));
            return self.note_news(cx);
        }
        for source in self.followed.iter_mut().filter(|source| source.span.overlaps(span)) {
            source.read_at.get_or_insert(cx.now);
        }
    }
}

impl Buffers<'_> {
    pub(super) fn follow_sources(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        let host = match *event {
            Event::Resuming(thread) => cx.world.site_of(thread).host,
            Event::Posted { ref request, .. } => request.site.host,
            Event::Dma(Dma { host, .. })
            | Event::Polled { host, .. }
            | Event::SendInRing { host, .. }
            | Event::Dropped { host, .. }
            | Event::SocketNotified { host, .. } => host,
            Event::CmEventFetched(ref event) => event.id.host,
            Event::Deregistered(_) => cx.site.host,
            _ => return,
        };
        let sources = &mut self.sources[host.index()];
        match event {
            Event::Resuming(_) => sources.begin_turn(cx),
            Event::Posted { queue, request, .. } => self.post(*queue, request, cx),
            Event::Dma(dma) => sources.note_dma(dma, cx),
            // A program may do as it likes with the buffers of a QP that has failed.
            Event::Polled { completion, .. } if completion.status != Status::Success => {
                *sources = Sources::default()
            }
            &Event::Polled { queue: Some(queue @ WorkQueue::Send(_)), ref completion, .. } => {
                sources.retire(RequestId { queue, sequence: completion.sequence }, cx)
            }
            Event::Polled { queue: None, .. } => {}
            // No turn ends at a poll of a ring, so a later look would see what was stored after it.
            Event::SendInRing { has_failed: true, .. } => *sources = Sources::default(),
            &Event::SendInRing { request, .. } => sources.retire(request, cx),
            Event::Dropped { queue, .. } => {
                sources.forget(|source| source.id.queue == *queue);
                sources.doubtful.take_if(|source| source.id.queue == *queue);
            }
            Event::Deregistered(region) => {
                let span = Span::new(region.process.space(), region.address, region.length);
                sources.forget(|source| source.span.overlaps(&span));
            }
            _ => sources.note_news(cx),
        }
        for source in std::mem::take(&mut self.sources[host.index()].guilty) {
            self.suspect(host, &source, cx);
        }
    }

    fn post(&mut self, queue: WorkQueue, request: &WorkRequest, cx: &Context<'_, '_>) {
        let sources = &mut self.sources[request.site.host.index()];
        let id = RequestId { queue, sequence: request.sequence };
        for span in request.buffers() {
            if request.has_result() || self.shared.awaits_result(&span, cx.requests()) {
                sources.forget(|source| source.span.overlaps(&span));
                continue;
            }
            let route = mirrors::route(queue, request, &span);
            if route.is_some_and(|route| sources.sends_again(&span, route, id, cx)) {
                self.verifier.withdraw_change(&span);
            }
            sources.follow(span, id, request, cx);
        }
    }

    fn suspect(&mut self, host: HostId, source: &Source, cx: &mut Context<'_, '_>) {
        let Source { span, posted, queue_name, .. } = source;
        let deed = format!(
            "changed some of the {} bytes at {:#x} while they were the source of an unfinished request on {queue_name}",
            span.length(),
            span.bytes.start,
        );
        // No trap has caught the store, so the finding has no place.
        if self
            .verifier
            .proven()
            .is_some_and(|it| (&it.moment.span, it.moment.from) == (span, *posted))
        {
            self.verifier.take_proven();
            cx.report_access(
                Check::SourceReuse,
                host,
                format!("{} {deed}", cx.host_name(host)),
                Vec::new(),
            );
        }
        let moment =
            Moment { span: span.clone(), from: *posted, last_turn: self.turn, stores_only: true };
        let touch = Touch::change_of(host, span.clone(), cx.now);
        let case = source.route.map(|_| Case::of(touch, source.id, &[Hypothesis::Resent]));
        let suspicion = Suspicion::new(Check::SourceReuse, host, moment, deed, span.bytes.start);
        self.verifier.raise([Suspicion { case, ..suspicion }]);
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::SpaceId;
    use rdmasim_replay::Scenario;

    use super::*;
    use crate::checks::Checkers;
    use crate::checks::findings::Findings;
    use crate::checks::rig::{Rig, SENDS, request};

    fn id(sequence: u64) -> RequestId {
        RequestId { queue: SENDS, sequence }
    }

    fn span_of(bytes: &[u8; 64]) -> Span {
        Span::new(SpaceId(0), bytes.as_ptr().expose_provenance() as u64, 64)
    }

    /// The buffers are the test's own memory. Each is sent by a WRITE to address 0, and the one at
    /// `index` is then changed.
    fn after_change(index: usize, then: impl FnOnce(&mut Sources, Span, &Context<'_, '_>)) {
        let (rig, scenario) = (Rig::<Checkers>::new(), Scenario::default());
        let findings = &mut Findings::new(&scenario, None);
        let (cx, mut sources, mut buffers) =
            (&Context::new(&rig.world, findings), Sources::default(), [[0; 64]; 40]);
        for (sequence, bytes) in (1..).zip(&buffers) {
            let mut write = request(Some(Opcode::Write), 0);
            write.sges.clear();
            sources.follow(span_of(bytes), id(sequence), &write, cx);
        }
        buffers[index][9] += 1;
        then(&mut sources, span_of(&std::hint::black_box(&buffers)[index]), cx);
    }

    #[test]
    fn a_change_to_any_source_counts_when_that_is_retired() {
        after_change(20, |sources, _, cx| {
            sources.retire(id(20), cx);
            assert!(sources.guilty.is_empty());
            sources.retire(id(21), cx);
            assert_eq!(sources.guilty.len(), 1);
        });
    }

    #[test]
    fn a_change_was_meant_if_the_same_bytes_are_sent_to_the_same_place_before_any_news() {
        for (length, target, has_news, is_meant) in [
            (64, 0u64, false, true),
            (64, 0, true, false),
            (64, 64, false, false),
            (65, 0, false, false),
        ] {
            after_change(0, |sources, span, cx| {
                sources.note_dma(
                    &Dma { host: HostId(0), span: span.clone(), is_write: false, freed_at: None },
                    cx,
                );
                if has_news {
                    sources.note_news(cx);
                }
                let (again, route) = (
                    Span::new(span.space, span.bytes.start, length),
                    (SENDS, target.wrapping_sub(span.bytes.start)),
                );
                assert_eq!(sources.sends_again(&again, route, id(41), cx), is_meant);
            });
        }
    }
}
