//! Answers a run's draws and keeps what is needed to repeat the run.

mod aim;
mod answers;
mod forced;
mod harm;
mod recording;
mod resume;
mod rules;
mod seeded;
mod source;
#[cfg(test)]
mod tests;
mod trace;

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rdmasim_model::{Choice, Entity, HostId, SimTime};
use rustc_hash::FxHashMap;

use crate::draws::{Draw, Draws};
use crate::{Faults, Scenario};
use aim::Aim;
pub use aim::{Occasions, Stage};
pub use forced::Forced;
use forced::ForcedDraws;
use harm::Harm;
pub use recording::Recording;
pub use resume::Opening;
pub use rules::{Asked, Rules};
pub use seeded::Strategy;
pub use source::Source;
use source::Streams;
use trace::Trace;
pub use trace::{Checkpoint, Divergence, Traced};

/// A choice source together with the trace of one run.
#[derive(Clone)]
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
    harm: Option<Box<Harm>>,
    is_calm: bool,
    quiet_sends: Option<u32>,
    /// Whether the quiet start still lasts.
    is_quiet: bool,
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
        let quiet_sends =
            if let Source::Recorded(draws) = &source { draws.quiet_sends } else { None };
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
            harm: None,
            is_calm: false,
            quiet_sends,
            is_quiet: quiet_sends.is_some(),
            harms: Vec::new(),
        }
    }

    /// Whether [`Self::follow`] needs the occasions of a run without faults.
    pub fn aims(&self) -> bool {
        matches!(self.source, Source::Seeded(_))
    }

    /// Whether the draws are those of an earlier run.
    pub fn repeats(&self) -> bool {
        matches!(self.source, Source::Recorded(_))
    }

    /// Draws the scenario's faults, and no others. Until then no harsh fault is drawn.
    pub fn follow(&mut self, scenario: &Scenario, expected: &Occasions) {
        scenario.barred_choices().for_each(|choice| self.streams.bar(choice));
        let level = scenario.fault_level();
        self.harm = (level > Faults::Legal).then(|| {
            let aim = self.aims().then(|| Aim::new(self.source.seed(), expected.clone()));
            Box::new(Harm::new(aim, level == Faults::Transient))
        });
    }

    /// Whether any draw of this kind could be other than 0.
    pub fn may_draw(&mut self, choice: Choice) -> bool {
        self.streams.is_drawn(&self.source, choice)
    }

    /// Transient faults strike only a host that has made a QP.
    pub fn note_qp(&mut self, host: HostId) {
        if let Some(harm) = &mut self.harm {
            harm.note_qp(host);
        }
    }

    /// While it is calm, seeds and rules draw no legal fault. Recorded draws still apply.
    pub fn set_calm(&mut self, is_calm: bool) {
        self.is_calm = is_calm;
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm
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

    /// Forgets all events so far, and answers with these draws.
    pub fn start_again(&mut self, draws: Draws) {
        let every_event = self.trace.every_event.as_ref().map(|_| Vec::new());
        *self = Self::replaying(Source::Recorded(draws), std::mem::take(&mut self.trace.expected));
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

    /// Of the trace so far.
    pub fn trace_hash(&self) -> crate::Hash64 {
        self.trace.hash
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
            occasions: self.harm.map(|harm| harm.occasions).unwrap_or_default(),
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
                quiet_sends: self.quiet_sends,
            },
        }
    }
}
