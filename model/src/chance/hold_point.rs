//! Where a thread is held.

use std::fmt;

/// The values of `Choice::ThreadHold`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HoldPoint {
    #[default]
    Nowhere,
    /// Its call has taken effect, and it has run no further.
    Return,
    /// Wherever its turn ends.
    NextStop,
    /// At its next stop, which comes before it posts or polls anything.
    NextPost,
}

impl HoldPoint {
    pub const KINDS: u32 = 4;

    pub fn from_draw(value: u32) -> Self {
        match value {
            0 => Self::Nowhere,
            1 => Self::Return,
            2 => Self::NextStop,
            _ => Self::NextPost,
        }
    }
}

impl fmt::Display for HoldPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nowhere => "nowhere",
            Self::Return => "as its call returns",
            Self::NextStop => "before its next call",
            Self::NextPost => "before its next post or poll",
        })
    }
}
