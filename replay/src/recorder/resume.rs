//! Runs that begin alike, so that one can go on from a snapshot of another.

use std::collections::BTreeSet;

use super::{Recorder, Source};
use crate::draws::Draw;

/// The first two of so many seeds vary their start, however long it is. Whoever runs one seed mostly
/// picks 0 or 1, and then pays for no snapshot.
const ALWAYS_VARIED: u64 = 32;
/// The first two of so many vary it if it is short.
const VARIED_IF_SHORT: u64 = 8;

/// Whether a run should leave nothing to chance until its RDMA traffic begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Varied,
    /// Varying a short start costs little, and connection races live there.
    QuietIfLong,
    Quiet,
}

impl Recorder {
    /// What the source wishes for, once the recorder follows its scenario. Recorded draws have no
    /// wish, since they say how their run began.
    pub fn opening(&self) -> Opening {
        match self.source {
            Source::Seeded(seed) if seed % ALWAYS_VARIED < 2 => Opening::Varied,
            _ if self.harm.as_ref().is_some_and(|harm| harm.aims_at_set_up()) => Opening::Varied,
            Source::Seeded(seed) if seed % VARIED_IF_SHORT < 2 => Opening::QuietIfLong,
            Source::Seeded(_) => Opening::Quiet,
            Source::Ruled(ref rules) if rules.has_quiet_start() => Opening::Quiet,
            Source::Ruled(_) | Source::Ideal | Source::Recorded(_) => Opening::Varied,
        }
    }

    /// Only the script decides anything, until [`Self::end_quiet_start`].
    pub fn begin_quietly(&mut self, sends: u32) {
        (self.quiet_sends, self.is_quiet) = (Some(sends), true);
    }

    /// See [`crate::Draws::quiet_sends`].
    pub fn quiet_sends(&self) -> Option<u32> {
        self.quiet_sends
    }

    pub fn end_quiet_start(&mut self) {
        self.is_quiet = false;
    }

    /// Whether it compares the run with checkpoints, which begin at the start.
    pub fn is_replaying(&self) -> bool {
        !self.trace.expected.is_empty()
    }

    /// Whether this recorder, which has yet to be used, would have answered as `earlier` has.
    pub fn agrees_with(&self, earlier: &Self) -> bool {
        let wants_all = self.is_replaying()
            || self.trace.every_event.is_some() && earlier.trace.every_event.is_none();
        if wants_all || self.quiet_sends != earlier.quiet_sends {
            return false;
        }
        let (Source::Recorded(own), Source::Recorded(others), false) =
            (&self.source, &earlier.source, earlier.is_quiet)
        else {
            return earlier.is_quiet;
        };
        let is_past = |draw: &&Draw| {
            earlier.streams.count(draw.choice, draw.entity).is_none_or(|count| draw.ordinal < count)
        };
        let keyed = |draw: &Draw| (draw.key(), draw.value);
        let applied = earlier.applied.iter().filter(|it| !others.unlisted.contains(&it.choice));
        (own.seed, &own.unlisted) == (others.seed, &others.unlisted)
            && own.listed.iter().filter(is_past).map(keyed).collect::<BTreeSet<_>>()
                == applied.map(keyed).collect()
    }

    /// Goes on from where `earlier` is, with which it agrees.
    pub fn resume(&mut self, earlier: &Self) {
        self.trace.resume(&earlier.trace);
        self.forced.clone_from(&earlier.forced);
        self.fired.clone_from(&earlier.fired);
        self.harms.clone_from(&earlier.harms);
        if let (Some(own), Some(earlier)) = (&mut self.harm, &earlier.harm) {
            own.resume(earlier);
        }
        (self.is_quiet, self.is_calm) = (earlier.is_quiet, earlier.is_calm);
        if !earlier.is_quiet {
            self.streams.clone_from(&earlier.streams);
            self.counts.clone_from(&earlier.counts);
            self.applied.clone_from(&earlier.applied);
            self.unlisted.clone_from(&earlier.unlisted);
            self.latest.clone_from(&earlier.latest);
            earlier.applied.iter().for_each(|draw| _ = self.pending.remove(&draw.key()));
        }
    }

    /// So that a run with recorded draws of any kind can go on from this one.
    pub fn count_every_kind(&mut self) {
        self.streams.count_every_kind(&self.source);
    }
}
