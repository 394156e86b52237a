//! The one door through which anything left to chance enters a run.

mod delays;
mod hold_point;
mod junk;
mod late_part;
mod row;
mod split;
mod table;

use std::time::Duration;

pub use hold_point::HoldPoint;
pub(crate) use junk::Junk;
pub(crate) use late_part::LatePart;
pub use row::{Class, Family, Part, Victim};
pub(crate) use split::Split;
pub use table::Choice;

use crate::HostId;

/// `Choice::LinkJitter` takes a link's jitter in so many shares.
pub(crate) const JITTER_STEPS: u32 = 4;

/// Whom a draw is about. The [`Choice`] says what `object` numbers: a thread, a QP, a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entity {
    pub host: HostId,
    pub object: u32,
}

/// A source of decisions.
pub trait Chance {
    /// The next value below `bound` for this choice and entity. 0 is always the benign value.
    fn draw(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32;

    /// Draws a choice that is about time.
    fn delay(&mut self, choice: Choice, entity: Entity) -> Duration {
        choice.delay(self.draw(choice, entity, choice.levels()))
    }

    /// Whether a harsh fault happens, and for how long if it lasts. A source that is not asked
    /// for harsh faults makes no draw here.
    fn harm(&mut self, _choice: Choice, _entity: Entity) -> Option<Duration> {
        None
    }
}
