//! Whether a polling thread does anything about a SEND's completion before the reply has come.
//!
//! One that twice in a row did not is next woken for both at once, which halves its turns. The
//! completions of WRITEs and READs are never held back, since races hang on them.

use std::time::Duration;

use rdmasim_model::SimTime;

use crate::abi::op;
use crate::sys::Request;

const ROUNDS_TO_LEARN: u32 = 2;

/// What has happened on a thread's host.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    SendCompleted,
    Other,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Unknown,
    /// Nothing has happened since it posted.
    Posted,
    /// Only that a SEND has completed.
    Completed,
    /// It has seen that, and has done nothing but poll since this time.
    Unmoved(SimTime),
}

#[derive(Default)]
pub struct Replies {
    phase: Phase,
    /// How many times in a row other news has found it unmoved, and how long that took at most.
    rounds: u32,
    longest_gap: Duration,
}

impl Replies {
    /// How long the thread may sleep on in spite of the news.
    pub fn hear(&mut self, news: News, now: SimTime) -> Duration {
        match (std::mem::take(&mut self.phase), news) {
            (Phase::Posted, News::SendCompleted) => {
                self.phase = Phase::Completed;
                if self.rounds >= ROUNDS_TO_LEARN {
                    return 2 * self.longest_gap;
                }
            }
            (Phase::Unmoved(since), News::Other) => {
                self.rounds += 1;
                self.longest_gap = self.longest_gap.max(now - since);
            }
            (Phase::Unmoved(_), News::SendCompleted) => self.rounds = 0,
            _ => {}
        }
        Duration::ZERO
    }

    /// Its turn has ended in `next`.
    pub fn note_turn(&mut self, has_posted: bool, next: Request, now: SimTime) {
        let is_polling = next == Request::Library(op::IDLE);
        let has_acted = has_posted || !is_polling && next != Request::Library(op::PREEMPTED);
        match self.phase {
            Phase::Completed | Phase::Unmoved(_) if has_acted => self.rounds = 0,
            Phase::Completed if is_polling => {
                self.phase = Phase::Unmoved(now);
                // It has slept on in vain.
                if self.rounds >= ROUNDS_TO_LEARN {
                    self.rounds = 0;
                }
            }
            _ => {}
        }
        if has_acted {
            self.phase = if has_posted { Phase::Posted } else { Phase::Unknown };
        }
    }
}
