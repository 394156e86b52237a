//! The trace hash, and the checkpoints that tell where a replay left its recording.

use std::borrow::Cow;

use rdmasim_model::{HostId, SimTime};

use crate::Hash64;

/// A run keeps at most this many, evenly spread.
const MAX_CHECKPOINTS: usize = 32;

/// The state of a trace just after one of its events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// How many events there have been, this one included.
    pub event: u64,
    pub time: SimTime,
    pub host: HostId,
    pub call: String,
    pub hash: Hash64,
}

/// The stretch in which a replay first differed from its recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// The last checkpoint at which the two agreed.
    pub agreed: Option<Checkpoint>,
    /// The next checkpoint of the recording, unless the difference came after the last.
    pub expected: Option<Checkpoint>,
    /// What the replay did at that event, unless it ended sooner.
    pub found: Option<Checkpoint>,
}

/// One event, and the trace hash just after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Traced {
    pub time: SimTime,
    pub host: HostId,
    pub call: Cow<'static, str>,
    hash: Hash64,
}

#[derive(Clone)]
pub(super) struct Trace {
    pub(super) every_event: Option<Vec<Traced>>,
    pub(super) hash: Hash64,
    pub(super) events: u64,
    pub(super) checkpoints: Vec<Checkpoint>,
    /// Events between checkpoints: a power of two, doubled whenever there are too many.
    stride: u64,
    pub(super) expected: Vec<Checkpoint>,
    agreed: usize,
    first_difference: Option<Checkpoint>,
}

impl Trace {
    pub(super) fn new(expected: Vec<Checkpoint>) -> Self {
        Self {
            every_event: None,
            hash: Hash64::EMPTY,
            events: 0,
            checkpoints: Vec::new(),
            stride: 1,
            expected,
            agreed: 0,
            first_difference: None,
        }
    }

    pub(super) fn resume(&mut self, earlier: &Self) {
        if self.every_event.is_some() {
            self.every_event.clone_from(&earlier.every_event);
        }
        (self.hash, self.events, self.stride) = (earlier.hash, earlier.events, earlier.stride);
        self.checkpoints.clone_from(&earlier.checkpoints);
    }

    /// Ends an event whose contents are already in the hash. Few are ever described.
    #[inline]
    pub(super) fn end_event(
        &mut self,
        time: SimTime,
        host: HostId,
        name: &'static str,
        describe: impl Fn() -> Cow<'static, str>,
    ) {
        self.hash.add_bytes(name.as_bytes());
        self.hash.add(time.as_nanos());
        self.hash.add(host.0.into());
        self.events += 1;
        if let Some(all) = &mut self.every_event {
            all.push(Traced { time, host, call: describe(), hash: self.hash });
        }
        let keep = self.events & (self.stride - 1) == 0;
        let compare = self.expected.get(self.agreed).is_some_and(|next| next.event == self.events);
        if keep || compare {
            let call = describe().into_owned();
            let here = Checkpoint { event: self.events, time, host, call, hash: self.hash };
            if compare {
                self.compare(&here);
            }
            if keep {
                self.keep(here);
            }
        }
    }

    #[cold]
    fn compare(&mut self, here: &Checkpoint) {
        if self.expected[self.agreed].hash == here.hash {
            self.agreed += 1;
        } else {
            self.first_difference = Some(here.clone());
        }
    }

    #[cold]
    fn keep(&mut self, here: Checkpoint) {
        self.checkpoints.push(here);
        if self.checkpoints.len() > MAX_CHECKPOINTS {
            self.stride *= 2;
            self.checkpoints.retain(|checkpoint| checkpoint.event.is_multiple_of(self.stride));
        }
    }

    /// Meaningful only if the final hashes differ.
    pub(super) fn divergence(&self) -> Divergence {
        Divergence {
            agreed: self.expected[..self.agreed].last().cloned(),
            expected: self.expected.get(self.agreed).cloned(),
            found: self.first_difference.clone(),
        }
    }
}
