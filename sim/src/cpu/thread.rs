//! All that the CPU knows of one thread between its turns.

use std::time::Duration;

use super::access_search::{Loaded, PendingSearch};
use super::loops::{Guess, Loop};
use super::meter::Meter;
use super::probe::Parked;
use super::store_buffer::StoreBuffer;
use crate::kernel::{LONG_QUIET, Rest, RestKind};
use crate::sys::GuestMemory;

/// How long a parked loop rests that may yet end by itself.
const REST_IN_DOUBT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct ThreadState {
    pub meter: Meter,
    /// What the instruction at which it was preempted has loaded.
    pub loaded: Option<Loaded>,
    /// Those that other threads do not see while it is preempted.
    pub hidden_stores: Option<StoreBuffer>,
    /// How many draws have looked for such an instruction.
    pub searches: u32,
    /// One that its last turn has left unfinished.
    pub search: Option<PendingSearch>,
    /// The last loop that a probe has parked it in.
    parked: Option<Box<Parked>>,
    is_parked: bool,
    /// The processor time that it has used in a loop that is parked again and again.
    silence: Duration,
}

impl ThreadState {
    /// The loop that it rests in, if that is known to wait.
    pub fn wait(&self) -> Option<&Loop> {
        let parked = self.parked.as_ref().filter(|_| self.is_parked);
        parked.map(|parked| &parked.wait).or(self.meter.proven_wait())
    }

    pub fn silent_rounds(&self) -> u64 {
        self.meter.silent_rounds()
    }

    pub fn waited(&self) -> Duration {
        if self.is_parked { LONG_QUIET } else { self.meter.waited() }
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked
    }

    pub fn last_parked(&self) -> Option<&Parked> {
        self.parked.as_deref()
    }

    /// Whether another thread or a NIC has changed what it waits on.
    pub fn sees_news(&mut self, memory: GuestMemory) -> bool {
        let Some(parked) = self.parked.as_mut().filter(|_| self.is_parked) else {
            return self.meter.sees_news(memory);
        };
        let has_changed = parked.watched.refresh(memory);
        if has_changed {
            self.silence = Duration::ZERO;
        }
        has_changed
    }

    /// A probe has found it to wait, after this much processor time.
    pub fn park(
        &mut self,
        mut parked: Box<Parked>,
        memory: GuestMemory,
        silence: Duration,
    ) -> Rest {
        parked.watched.refresh(memory);
        let (rest, silence) = match parked.wait.guess {
            Guess::MayWait => {
                (Rest { kind: RestKind::MaybeWaiting, length: REST_IN_DOUBT }, silence)
            }
            _ => (Rest::PARKED, Duration::ZERO),
        };
        self.meter.end_stretch();
        (self.parked, self.is_parked) = (Some(parked), true);
        self.silence += silence;
        rest
    }

    /// It goes on. Gives the processor time that it has already used in the loop that it is in.
    pub fn unpark(&mut self) -> Duration {
        if !std::mem::take(&mut self.is_parked) {
            self.silence = Duration::ZERO;
        }
        self.silence
    }
}
