//! Which of a host's posts are followed.
//!
//! Following a post costs several hand-overs, so a run follows the first few and then one window in
//! every [`PHASES`]. A draw picks which, so that between them the seeds cover the longest run.

pub(super) const PHASES: u32 = 16;
const POSTS_PER_WINDOW: u64 = 16;
/// Filling a deep receive queue must not use up a window.
const MOST_RECEIVES_IN_A_ROW: u32 = 4;

#[derive(Default)]
pub(super) struct SampleWindows {
    phase: Option<u32>,
    posts: u64,
    receives_in_a_row: u32,
}

impl SampleWindows {
    pub fn new(phase: Option<u32>) -> Self {
        Self { phase, ..Self::default() }
    }

    pub fn ever_come(&self) -> bool {
        self.phase.is_some()
    }

    /// Whether the next post is followed.
    pub fn is_on(&self) -> bool {
        let window = self.posts / POSTS_PER_WINDOW;
        self.receives_in_a_row < MOST_RECEIVES_IN_A_ROW
            && self
                .phase
                .is_some_and(|phase| window == 0 || window % u64::from(PHASES) == u64::from(phase))
    }

    /// How many posts there are to the next window, if one is awaited.
    pub fn posts_to_next(&self) -> Option<u64> {
        let period = u64::from(PHASES) * POSTS_PER_WINDOW;
        let start = u64::from(self.phase?) * POSTS_PER_WINDOW;
        Some(period - (self.posts + period - start) % period)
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
