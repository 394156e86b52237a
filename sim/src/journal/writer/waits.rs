//! A thread that waits again and again, and does nothing in between, gets one event for all of that.

use std::collections::BTreeMap;

use rdmasim_replay::journal::{Lane, What};

/// So many waits in a row are told one by one.
const MOST_TOLD: u32 = 4;

#[derive(Default)]
pub(super) struct Waits(BTreeMap<Lane, Streak>);

#[derive(Default)]
struct Streak {
    told: u32,
    /// The thread's last event is a [`What::Polling`], or a refusal that it may be retrying.
    is_polling: bool,
    /// The thread's return from its call is an event.
    is_blocked: bool,
}

impl Waits {
    /// Any deed of a thread's ends its streak.
    pub fn observe(&mut self, lane: Lane, what: &What) {
        if lane.is_thread() && !what.is_wait() && !matches!(what, What::Woken) {
            let is_polling = matches!(what, What::Refused { .. });
            self.0.insert(lane, Streak { is_polling, ..Streak::default() });
        }
    }

    /// The event to write for this wait, if any.
    pub fn begin(&mut self, lane: Lane, wait: What) -> Option<What> {
        let streak = self.0.entry(lane).or_default();
        let wait = if streak.told < MOST_TOLD { wait } else { What::Polling };
        let is_polling = matches!(wait, What::Polling);
        if is_polling && streak.is_polling {
            return None;
        }
        *streak = Streak { told: streak.told + 1, is_polling, is_blocked: !is_polling };
        Some(wait)
    }

    /// Another thread ends the wait, which is then worth telling however long it was.
    pub fn wake(&mut self, lane: Lane) {
        self.0.insert(lane, Streak { is_blocked: true, ..Streak::default() });
    }

    /// The thread returns from a call. Gives whether that ends a wait that was told.
    pub fn ends(&mut self, lane: Lane) -> bool {
        self.0.get_mut(&lane).is_some_and(|streak| std::mem::take(&mut streak.is_blocked))
    }

    /// Whether the thread's next wait will have no event, and so needs no stack.
    pub fn is_long(&self, lane: Lane) -> bool {
        self.0.get(&lane).is_some_and(|streak| streak.is_polling && streak.told > MOST_TOLD)
    }

    /// The same, if that wait is one more empty poll.
    pub fn is_polling(&self, lane: Lane) -> bool {
        self.0.get(&lane).is_some_and(|streak| streak.is_polling)
    }
}
