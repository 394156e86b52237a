//! Answers a run's draws and keeps what is needed to repeat the run.

mod aim;
mod forced;
mod rules;
mod seeded;
mod source;
#[cfg(test)]
mod tests;
mod trace;

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};
use rustc_hash::FxHashMap;

use crate::Hash64;
use crate::draws::{Draw, Draws};
use aim::Aim;
pub use aim::Occasions;
pub use forced::Forced;
use forced::ForcedDraws;
pub use rules::{Asked, Rules};
pub use seeded::Strategy;
pub use source::Source;
use source::{Streams, Values, entity_word};
use trace::Trace;
pub use trace::{Checkpoint, Divergence, Traced};

/// A seed's draws of one kind are listed up to this many, and past it left to the seed.
const MAX_LISTED_PER_KIND: u64 = 20_000;
const MAX_LATEST: usize = 4096;

/// What a finished run leaves behind.
#[derive(Clone, Debug)]
pub struct Recording {
    pub trace_hash: Hash64,
    pub events: u64,
    pub checkpoints: Vec<Checkpoint>,
    /// How many non-zero draws there were, listed or not.
    pub choices: u64,
    /// How many of each kind took effect, with the scripted faults.
    pub fired: BTreeMap<Choice, u64>,
    pub occasions: Occasions,
    /// Absent unless a seed decided the run.
    pub strategy: Option<Strategy>,
    /// Empty unless [`Recorder::keep_every_event`] was called.
    pub every_event: Vec<Traced>,
    /// The non-zero draws, in the order in which the run made them.
    pub draws: Draws,
    /// The last of them, listed or not.
    pub latest: Vec<Draw>,
    /// Empty unless the source is [`Source::Ruled`].
    pub asked: Asked,
    /// Recorded draws that the run never asked for, or whose value was past its bound.
    pub unapplied: Vec<Draw>,
    /// Where the run left the checkpoints given to [`Recorder::replaying`], if its hash differs.
    pub divergence: Divergence,
}

/// A choice source together with the trace of one run.
pub struct Recorder {
    source: Source,
    /// Recorded draws that have yet to be applied, as indices into the source's list.
    pending: FxHashMap<(Choice, Entity, u64), usize>,
    streams: Streams,
    counts: BTreeMap<Choice, u64>,
    applied: Vec<Draw>,
    unlisted: Vec<Choice>,
    latest: VecDeque<Draw>,
    trace: Trace,
    forced: ForcedDraws,
    /// Besides those in `counts`.
    fired: BTreeMap<Choice, u64>,
    /// `None` unless harsh faults are drawn.
    occasions: Option<Occasions>,
    aim: Option<Box<Aim>>,
    /// Harsh faults that the caller has yet to hear of.
    harms: Vec<(Choice, HostId, Duration)>,
}

impl Recorder {
    pub fn new(source: Source) -> Self {
        Self::replaying(source, Vec::new())
    }

    pub fn of_draws(draws: Draws) -> Self {
        Self::new(Source::Recorded(draws))
    }

    /// A recorder that also compares the run with an earlier one's checkpoints.
    pub fn replaying(source: Source, checkpoints: Vec<Checkpoint>) -> Self {
        let pending =
            (source.listed().iter().enumerate()).map(|(index, draw)| (draw.key(), index)).collect();
        Self {
            source,
            pending,
            streams: Streams::default(),
            counts: BTreeMap::new(),
            applied: Vec::new(),
            unlisted: Vec::new(),
            latest: VecDeque::new(),
            trace: Trace::new(checkpoints),
            forced: ForcedDraws::default(),
            fired: BTreeMap::new(),
            occasions: None,
            aim: None,
            harms: Vec::new(),
        }
    }

    /// Whether [`Self::allow_harm`] needs the occasions of a run without faults.
    pub fn aims(&self) -> bool {
        matches!(self.source, Source::Seeded(_))
    }

    /// Whether the draws are those of an earlier run.
    pub fn repeats(&self) -> bool {
        matches!(self.source, Source::Recorded(_))
    }

    /// Harsh faults are drawn from now on.
    pub fn allow_harm(&mut self, expected: &Occasions) {
        self.occasions = Some(Occasions::new());
        self.aim = self.aims().then(|| Box::new(Aim::new(self.source.seed(), expected.clone())));
    }

    /// The harsh faults since the last call, each with its length.
    pub fn take_harms(&mut self) -> Vec<(Choice, HostId, Duration)> {
        std::mem::take(&mut self.harms)
    }

    pub fn force(&mut self, forced: Forced) {
        self.forced.add(forced);
    }

    /// Counts a fault that needed no draw, or one that [`Choice::may_fizzle`] and did not.
    pub fn count_fired(&mut self, choice: Choice) {
        *self.fired.entry(choice).or_default() += 1;
    }

    /// Forgets all draws and events so far.
    pub fn start_again(&mut self) {
        let every_event = self.trace.every_event.as_ref().map(|_| Vec::new());
        *self = Self::replaying(self.source.clone(), std::mem::take(&mut self.trace.expected));
        self.trace.every_event = every_event;
    }

    /// So that two runs can be compared event by event.
    pub fn keep_every_event(&mut self) {
        self.trace.every_event = Some(Vec::new());
    }

    /// Adds a call or a completion to the trace. `words` must not hold payload bytes.
    #[inline]
    pub fn event(&mut self, time: SimTime, host: HostId, name: &'static str, words: &[u64]) {
        self.described_event(time, host, name, words, || name.into());
    }

    /// As [`Self::event`]. The report of a divergence calls it what `describe` gives, which is not hashed.
    #[inline]
    pub fn described_event(
        &mut self,
        time: SimTime,
        host: HostId,
        name: &'static str,
        words: &[u64],
        describe: impl Fn() -> Cow<'static, str>,
    ) {
        for &word in words {
            self.trace.hash.add(word);
        }
        self.trace.end_event(time, host, name, describe);
    }

    /// Adds a guest's output to the trace.
    pub fn output(&mut self, time: SimTime, host: HostId, bytes: &[u8]) {
        self.trace.hash.add_bytes(bytes);
        self.trace.end_event(time, host, "output", || "output".into());
    }

    /// How many events the trace holds so far.
    pub fn events(&self) -> u64 {
        self.trace.events
    }

    /// The non-zero draws after the first `seen`, which it then counts too.
    pub fn draws_since(&self, seen: &mut u64) -> impl Iterator<Item = Draw> + use<'_> {
        let count = self.counts.values().sum();
        let new = (count - std::mem::replace(seen, count)) as usize;
        self.latest.range(self.latest.len().saturating_sub(new)..).copied()
    }

    pub fn finish(self) -> Recording {
        let mut unapplied: Vec<usize> = self.pending.values().copied().collect();
        unapplied.sort_unstable();
        let strategy = self.aims().then(|| Strategy::of(self.source.seed()));
        let mut fired = self.fired;
        for (&choice, count) in self.counts.iter().filter(|(choice, _)| !choice.may_fizzle()) {
            *fired.entry(choice).or_default() += count;
        }
        Recording {
            fired,
            strategy,
            occasions: self.occasions.unwrap_or_default(),
            divergence: self.trace.divergence(),
            every_event: self.trace.every_event.unwrap_or_default(),
            trace_hash: self.trace.hash,
            events: self.trace.events,
            checkpoints: self.trace.checkpoints,
            latest: self.latest.into(),
            asked: self.streams.asked(),
            choices: self.counts.values().sum(),
            unapplied: unapplied.into_iter().map(|index| self.source.listed()[index]).collect(),
            draws: Draws {
                listed: self.applied,
                unlisted: self.unlisted,
                seed: self.source.seed(),
            },
        }
    }

    fn keep(&mut self, draw: Draw, from_seed: bool) {
        if self.latest.len() == MAX_LATEST {
            self.latest.pop_front();
        }
        self.latest.push_back(draw);
        let count = self.counts.entry(draw.choice).or_default();
        *count += 1;
        if !from_seed || *count <= MAX_LISTED_PER_KIND {
            self.applied.push(draw);
        } else if *count == MAX_LISTED_PER_KIND + 1 {
            self.applied.retain(|kept| kept.choice != draw.choice);
            self.unlisted.push(draw.choice);
        }
    }

    #[inline]
    fn forced(&mut self, choice: Choice, host: HostId) -> Option<Forced> {
        let forced = self.forced.take(choice, host)?;
        if !choice.may_fizzle() {
            self.count_fired(choice);
        }
        Some(forced)
    }

    fn draw_freely(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32 {
        let Some(stream) = self.streams.of(&self.source, choice, entity) else { return 0 };
        let ordinal = stream.next_ordinal;
        stream.next_ordinal += 1;
        let value = match &mut stream.values {
            Values::Zero => 0,
            Values::Seeded(values) => values.next(ordinal, bound),
            Values::Aimed => self.aim.as_mut().map_or(0, |aim| aim.next(choice, bound)),
            Values::Ruled(values) => match values.next(ordinal, bound) {
                1.. if rules::is_one_too_many(choice, &self.counts) => 0,
                value => value,
            },
            Values::Listed => {
                let key = (choice, entity, ordinal);
                let listed = self.pending.get(&key).map(|&index| self.source.listed()[index].value);
                let value = listed.filter(|&value| value < bound);
                value.inspect(|_| _ = self.pending.remove(&key)).unwrap_or(0)
            }
        };
        if value != 0 {
            for word in [stream.label, entity_word(entity), ordinal, value.into()] {
                self.trace.hash.add(word);
            }
            let from_seed = matches!(stream.values, Values::Seeded(_));
            self.keep(Draw { choice, entity, ordinal, value }, from_seed);
        }
        value
    }
}

impl Chance for Recorder {
    fn draw(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32 {
        match self.forced(choice, entity.host) {
            Some(forced) => forced.value.min(bound.saturating_sub(1)),
            None => self.draw_freely(choice, entity, bound),
        }
    }

    fn delay(&mut self, choice: Choice, entity: Entity) -> Duration {
        match self.forced(choice, entity.host) {
            Some(forced) => forced.delay,
            None => match self.draw_freely(choice, entity, choice.levels()) {
                0 => Duration::ZERO,
                value => choice.delay(value),
            },
        }
    }

    fn harm(&mut self, choice: Choice, entity: Entity) -> Option<Duration> {
        let length = match self.forced(choice, entity.host) {
            Some(forced) => forced.delay,
            None => {
                *self.occasions.as_mut()?.entry(choice).or_default() += 1;
                let value = self.draw_freely(choice, entity, choice.levels());
                (value != 0).then(|| choice.delay(value))?
            }
        };
        self.harms.push((choice, entity.host, length));
        Some(length)
    }
}
