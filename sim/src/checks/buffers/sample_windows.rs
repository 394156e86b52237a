//! Which of a host's posts are followed.
//!
//! Following a post costs several hand-overs. So only some seeds follow all. The others follow a
//! window of posts wherever the program does something new, as it does at its start, and one window
//! in every [`PHASES`], which a draw picks.

use rdmasim_model::{Opcode, WorkQueue};

use crate::event::WorkRequest;

const PHASES: u32 = 16;
/// Those from [`PHASES`] up follow every post.
pub(super) const CHOICES: u32 = PHASES + 8;
const POSTS_PER_WINDOW: u64 = 16;
/// Filling a deep receive queue must not use up a window.
const MOST_RECEIVES_IN_A_ROW: u32 = 4;
/// With many queues, a new one is nothing new.
const MOST_KINDS: usize = 64;

/// A post's queue, opcode, signal and order of size.
type Kind = (WorkQueue, Option<Opcode>, bool, u32);

#[derive(Clone, Default)]
pub(super) struct SampleWindows {
    phase: Option<u32>,
    posts: u64,
    receives_in_a_row: u32,
    kinds: Vec<Kind>,
    /// How many posts came before the last of a new kind.
    novelty_at: u64,
}

impl SampleWindows {
    pub fn new(phase: Option<u32>) -> Self {
        Self { phase, ..Self::default() }
    }

    pub fn ever_come(&self) -> bool {
        self.phase.is_some()
    }

    pub fn follow_all(&self) -> bool {
        self.phase >= Some(PHASES)
    }

    fn is_in_phase(&self) -> bool {
        self.phase.map(u64::from) == Some(self.posts / POSTS_PER_WINDOW % u64::from(PHASES))
    }

    /// Whether the next post is followed.
    pub fn is_on(&self) -> bool {
        let is_novel = self.ever_come() && self.posts < self.novelty_at + POSTS_PER_WINDOW;
        self.receives_in_a_row < MOST_RECEIVES_IN_A_ROW
            && (self.follow_all() || is_novel || self.is_in_phase())
    }

    /// Whether the last post was the first of a window.
    pub fn begins_one(&self) -> bool {
        self.posts == self.novelty_at + 1
            || self.is_in_phase() && self.posts % POSTS_PER_WINDOW == 1
    }

    /// How many posts there are to the next window, if one is awaited.
    pub fn posts_to_next(&self) -> Option<u64> {
        let period = u64::from(PHASES) * POSTS_PER_WINDOW;
        let start = u64::from(self.phase.filter(|_| !self.follow_all())?) * POSTS_PER_WINDOW;
        Some(period - (self.posts + period - start) % period)
    }

    pub fn note_kind(&mut self, queue: WorkQueue, request: &WorkRequest) {
        let size = request.length.checked_ilog(8).unwrap_or(0);
        let kind = (queue, request.opcode, request.is_signaled, size);
        if self.kinds.len() < MOST_KINDS && !self.kinds.contains(&kind) {
            self.kinds.push(kind);
            self.novelty_at = self.posts;
        }
    }

    /// Whether it is followed.
    pub fn note_send(&mut self) -> bool {
        self.note_other_work();
        let is_followed = self.is_on();
        self.posts += 1;
        is_followed
    }

    /// Whether it is followed.
    pub fn note_receive(&mut self) -> bool {
        let is_followed = self.is_on();
        if self.receives_in_a_row < MOST_RECEIVES_IN_A_ROW {
            self.receives_in_a_row += 1;
            self.posts += 1;
        }
        is_followed
    }

    pub fn note_other_work(&mut self) {
        self.receives_in_a_row = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::rig::{SENDS, request, send};

    /// Of 300 posts, with a READ at 200.
    fn followed(phase: Option<u32>) -> Vec<u64> {
        let mut windows = SampleWindows::new(phase);
        let follows = |&post: &u64| {
            windows.note_kind(
                SENDS,
                &if post == 200 { request(Some(Opcode::Read), 0) } else { send(0) },
            );
            windows.note_send()
        };
        (0..300).filter(follows).collect()
    }

    #[test]
    fn windows_come_at_the_start_in_their_phase_and_at_anything_new() {
        assert_eq!(
            followed(Some(2)),
            Vec::from_iter([0..16, 32..48, 200..216, 288..300].into_iter().flatten())
        );
        assert_eq!(followed(Some(PHASES)).len(), 300);
        assert_eq!(followed(None), [0; 0]);
    }
}
