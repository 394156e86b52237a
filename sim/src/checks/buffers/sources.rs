//! `source-reuse`: a SEND's or WRITE's buffer changes while the NIC may still read it (BUF-1).
//!
//! A program may reuse a buffer once the peer has answered, since only a duplicate could then
//! carry the new bytes (BUF-2). So a watch ends when any news arrives after the NIC's read.

use std::time::Duration;

use rdmasim_model::{HostId, Opcode, RequestId, SimTime, SpaceId, WorkQueue};
use rdmasim_replay::Check;

use super::is_retired;
use super::mirrors::{Mirrors, Route};
use super::verifier::{Moment, Suspicion};
use crate::event::{Span, WorkRequest};
use crate::nic::Outstanding;
use crate::sys::GuestMemory;

/// The last place goes to the latest post, since the oldest and the latest are the ones that get reused.
const MOST_WATCHED: usize = 5;
/// Of a longer source, only this much of each end is compared.
const BYTES_COMPARED: u64 = 128 << 10;
/// A request may never be retired, yet the NIC is done with it soon after its read.
const GRACE: Duration = Duration::from_micros(100);
/// A host that does so much and never polls the request does not care about it.
const MOST_TURNS: u64 = 256;

#[derive(Clone)]
pub(super) struct Post {
    pub id: RequestId,
    /// As in "QP 0x111".
    pub queue_name: String,
    pub is_signaled: bool,
    /// The host's turn that made it.
    pub turn: u64,
    pub route: Option<Route>,
}

#[derive(Clone)]
struct SentBuffer {
    whole: Span,
    post: Post,
    /// Where a WRITE of one word goes.
    word_target: Option<u64>,
    /// The address and the posted bytes of each part that is compared.
    parts: Vec<(u64, Vec<u8>)>,
    read_at: Option<SimTime>,
}

/// A change that is harmless unless the program goes on to do this.
#[derive(Clone)]
enum Unless {
    /// A counter may be sent from the live variable, since either value is whole (MSG-5). Then
    /// each WRITE of it has the same target.
    SentElsewhere(u64),
    /// It waited, and may be done with the request for good (OK-3).
    Polled,
}

#[derive(Clone, Default)]
pub(super) struct Sources {
    watched: Vec<SentBuffer>,
    doubtful: Option<(SentBuffer, Unless, Suspicion)>,
    /// Unretired WRITEs whose source has changed since the last news.
    changed: Vec<(Span, Route, RequestId)>,
    mirrors: Mirrors,
    spare: Vec<u8>,
}

impl Sources {
    pub fn add(&mut self, span: &Span, post: Post, request: &WorkRequest, memory: GuestMemory) {
        let (start, length) = (span.bytes.start, span.length());
        if length == 0
            || post.route.is_some_and(|route| self.mirrors.covers(span, route))
            || self.watched.iter().any(|known| known.whole.overlaps(span))
        {
            return;
        }
        let read = |address, length| {
            let mut bytes = vec![0; length as usize];
            memory.read_into(address, &mut bytes).ok().map(|()| (address, bytes))
        };
        let parts = if length <= 2 * BYTES_COMPARED {
            Vec::from_iter(read(start, length))
        } else {
            let ends = [start, span.bytes.end - BYTES_COMPARED];
            ends.into_iter().filter_map(|address| read(address, BYTES_COMPARED)).collect()
        };
        let is_word =
            request.opcode == Some(Opcode::Write) && length <= 8 && request.sges.len() == 1;
        let word_target = is_word.then_some(request.remote_address);
        self.watched.truncate(MOST_WATCHED - 1);
        self.watched.push(SentBuffer {
            whole: span.clone(),
            post,
            word_target,
            parts,
            read_at: None,
        });
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    /// Whether this WRITE shows that any change to its source was meant. A mirror is not watched again.
    pub fn sends_again(
        &mut self,
        span: &Span,
        route: Route,
        sequence: u64,
        requests: &Outstanding,
    ) -> bool {
        // A WRITE of further bytes is another message, and no newer version of the first.
        let is_it = |other: &Span, its_route| {
            its_route == Some(route)
                && other.overlaps(span)
                && other.bytes.start <= span.bytes.start
                && span.bytes.end <= other.bytes.end
        };
        let is_mirror = self.mirrors.repeats(span, route, sequence, requests)
            || self.watched.iter().any(|source| is_it(&source.whole, source.post.route))
            || self.changed.iter().any(|(other, route, _)| is_it(other, Some(*route)));
        if is_mirror {
            self.mirrors.add(span, route);
            self.watched.retain(|source| !is_it(&source.whole, source.post.route));
            self.doubtful.take_if(|(source, ..)| is_it(&source.whole, source.post.route));
        }
        is_mirror
    }

    pub fn note_repost(
        &mut self,
        span: &Span,
        queue: WorkQueue,
        request: &WorkRequest,
    ) -> Option<Suspicion> {
        self.settle_doubt(|source, unless| {
            matches!(*unless, Unless::SentElsewhere(target) if target != request.remote_address)
                && request.opcode == Some(Opcode::Write)
                && (&source.whole, source.post.id.queue) == (span, queue)
        })
    }

    pub fn retire(&mut self, last: RequestId) -> Option<Suspicion> {
        self.watched.retain(|source| !is_retired(source.post.id, last));
        self.changed.retain(|&(.., id)| !is_retired(id, last));
        self.settle_doubt(|source, unless| {
            matches!(unless, Unless::Polled) && is_retired(source.post.id, last)
        })
    }

    fn settle_doubt(
        &mut self,
        is_proof: impl Fn(&SentBuffer, &Unless) -> bool,
    ) -> Option<Suspicion> {
        let proven = self.doubtful.take_if(|(source, unless, _)| is_proof(source, unless));
        proven.map(|(.., suspicion)| suspicion)
    }

    pub fn forget(&mut self, queue: WorkQueue) {
        self.watched.retain(|source| source.post.id.queue != queue);
        self.doubtful.take_if(|(source, ..)| source.post.id.queue == queue);
    }

    pub fn forget_span(&mut self, span: &Span) {
        self.watched.retain(|source| !source.whole.overlaps(span));
    }

    pub fn note_read(&mut self, span: &Span, now: SimTime) {
        for source in self.watched.iter_mut().filter(|source| source.whole.overlaps(span)) {
            source.read_at.get_or_insert(now);
        }
    }

    pub fn note_news(&mut self) {
        self.changed.clear();
        self.mirrors.note_news();
        self.watched.retain(|source| source.read_at.is_none());
    }

    /// Compares the sources in one process, after the host's turn number `turn` there.
    pub fn check(
        &mut self,
        (host, turn): (HostId, u64),
        (space, memory): (SpaceId, GuestMemory),
        now: SimTime,
    ) -> Option<Suspicion> {
        let is_late = |source: &SentBuffer| source.read_at.is_some_and(|read| now >= read + GRACE);
        self.watched.retain(|source| {
            turn - source.post.turn < MOST_TURNS
                && (!is_late(source) || source.post.is_signaled && source.word_target.is_none())
        });
        let index = self.watched.iter().position(|source| {
            source.whole.space == space && source.has_changed(memory, &mut self.spare)
        })?;
        let source = self.watched.remove(index);
        let suspicion = source.suspect(host, turn);
        self.changed.truncate(MOST_WATCHED);
        self.changed.splice(
            ..0,
            source.post.route.map(|route| (source.whole.clone(), route, source.post.id)),
        );
        let unless = match source.word_target {
            Some(target) => Unless::SentElsewhere(target),
            None if is_late(&source) => Unless::Polled,
            None => return Some(suspicion),
        };
        self.doubtful = Some((source, unless, suspicion));
        None
    }
}

impl SentBuffer {
    fn has_changed(&self, memory: GuestMemory, spare: &mut Vec<u8>) -> bool {
        self.parts.iter().any(|(address, posted)| {
            spare.resize(posted.len(), 0);
            memory.read_into(*address, spare).is_ok() && spare != posted
        })
    }

    fn suspect(&self, host: HostId, turn: u64) -> Suspicion {
        let deed = format!(
            "changed the {} bytes at {:#x} while they were the source of an unfinished request on {}",
            self.whole.length(),
            self.whole.bytes.start,
            self.post.queue_name,
        );
        // A call such as `read` is made in one turn, and stores at the start of the next.
        let turns = (self.post.turn + 1).max(turn - 1)..=turn;
        let moment = Moment::Store { span: self.whole.clone(), turns };
        Suspicion {
            check: Check::SourceReuse,
            host,
            moment,
            deed,
            site: self.whole.bytes.start,
            case: None,
            is_only_a_cause: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::rig::{HOST, SENDS, own_memory, request};

    const ROUTE: Route = (SENDS, 0);

    /// Sends from the test's own memory.
    #[derive(Default)]
    struct Sender {
        sources: Sources,
        posts: u64,
    }

    fn span_of(bytes: &[u8; 64]) -> Span {
        Span::new(SpaceId(0), bytes.as_ptr().expose_provenance() as u64, 64)
    }

    impl Sender {
        fn post(&mut self, bytes: &[u8; 64]) {
            self.posts += 1;
            let id = RequestId { queue: SENDS, sequence: self.posts };
            let post = Post {
                id,
                queue_name: String::new(),
                is_signaled: true,
                turn: 0,
                route: Some(ROUTE),
            };
            self.sources.add(&span_of(bytes), post, &request(Some(Opcode::Write), 0), own_memory());
        }

        fn suspects_change_to(&mut self, bytes: &mut [u8; 64]) -> bool {
            bytes[9] += 1;
            std::hint::black_box(bytes);
            self.sources.check((HOST, 1), (SpaceId(0), own_memory()), SimTime::ZERO).is_some()
        }
    }

    #[test]
    fn the_oldest_and_the_latest_source_are_watched_until_they_are_retired() {
        let (mut sender, mut buffers) = (Sender::default(), [[0; 64]; 10]);
        buffers.iter().for_each(|bytes| sender.post(bytes));
        assert!(sender.suspects_change_to(&mut buffers[0]));
        assert!(sender.suspects_change_to(&mut buffers[9]));
        sender.sources.retire(RequestId { queue: SENDS, sequence: 2 });
        assert!(!sender.suspects_change_to(&mut buffers[1]));
    }

    #[test]
    fn a_longer_write_to_the_same_place_does_not_excuse_a_change() {
        let (mut sender, mut bytes) = (Sender::default(), [0; 64]);
        sender.post(&bytes);
        assert!(sender.suspects_change_to(&mut bytes));
        let longer = Span::new(SpaceId(0), span_of(&bytes).bytes.start, 65);
        assert!(!sender.sources.sends_again(&longer, ROUTE, 2, &Outstanding::default()));
    }

    #[test]
    fn a_change_was_meant_if_it_is_sent_to_the_same_place_before_any_news() {
        for (route, has_news, is_meant) in
            [(ROUTE, false, true), (ROUTE, true, false), ((SENDS, 64), false, false)]
        {
            let (mut sender, mut bytes) = (Sender::default(), [0; 64]);
            sender.post(&bytes);
            assert!(sender.suspects_change_to(&mut bytes));
            if has_news {
                sender.sources.note_news();
            }
            assert_eq!(
                sender.sources.sends_again(&span_of(&bytes), route, 2, &Outstanding::default()),
                is_meant
            );
        }
    }
}
