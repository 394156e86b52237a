//! Which bytes of a message are placed or sampled after the others (MSG-1, MSG-2, MSG-4).

use std::fmt;
use std::ops::Range;

/// The values of `Choice::PlacementPart` and `Choice::ReadSplit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LatePart {
    Whole,
    End,
    Tail,
    SecondHalf,
    Start,
    FirstHalf,
    AllButEnd,
    Middle,
}

impl LatePart {
    /// The values below this keep rising address order.
    pub const IN_ORDER: u32 = 4;
    pub const ANY_ORDER: u32 = 8;

    pub fn from_draw(value: u32) -> Self {
        match value {
            0 => Self::Whole,
            1 => Self::End,
            2 => Self::Tail,
            3 => Self::SecondHalf,
            4 => Self::Start,
            5 => Self::FirstHalf,
            6 => Self::AllButEnd,
            _ => Self::Middle,
        }
    }

    /// The late offsets of a message at `addr`. No aligned block of `unit` bytes is cut (MSG-5).
    pub fn offsets(self, addr: u64, length: u32, unit: u64) -> Range<u32> {
        let skew = addr % unit;
        let blocks = (skew + u64::from(length)).div_ceil(unit);
        let late = match self {
            _ if blocks < 2 => 0..blocks,
            Self::Whole => 0..blocks,
            Self::End => blocks - 1..blocks,
            Self::Tail => blocks - blocks.div_ceil(8)..blocks,
            Self::SecondHalf => blocks / 2..blocks,
            Self::Start => 0..1,
            Self::FirstHalf => 0..blocks / 2,
            Self::Middle if blocks > 2 => 1..blocks - 1,
            Self::AllButEnd | Self::Middle => 0..blocks - 1,
        };
        let offset = |block: u64| (block * unit).saturating_sub(skew).min(length.into()) as u32;
        offset(late.start)..offset(late.end)
    }
}

impl fmt::Display for LatePart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Whole => "the whole message",
            Self::End => "the last few bytes",
            Self::Tail => "the last eighth",
            Self::SecondHalf => "the second half",
            Self::Start => "the first few bytes",
            Self::FirstHalf => "the first half",
            Self::AllButEnd => "all but the last few bytes",
            Self::Middle => "all but the first and last few bytes",
        })
    }
}
