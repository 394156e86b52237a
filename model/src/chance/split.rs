//! Where a message of several packets is parted.

use std::fmt;

/// The values of `Choice::MessageSplit`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Split {
    Nowhere,
    AfterFirst,
    InHalf,
    BeforeLast,
}

impl Split {
    pub const KINDS: u32 = 4;

    pub fn from_draw(value: u32) -> Self {
        match value {
            0 => Self::Nowhere,
            1 => Self::AfterFirst,
            2 => Self::InHalf,
            _ => Self::BeforeLast,
        }
    }

    /// How many of two or more packets go first.
    pub fn head(self, packets: u32) -> u32 {
        match self {
            Self::Nowhere => packets,
            Self::AfterFirst => 1,
            Self::InHalf => packets / 2,
            Self::BeforeLast => packets - 1,
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nowhere => "the last",
            Self::AfterFirst => "the first",
            Self::InHalf => "the first half",
            Self::BeforeLast => "the last but one",
        })
    }
}
