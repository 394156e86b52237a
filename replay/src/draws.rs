//! Draws as data.

use std::collections::BTreeSet;

use rdmasim_model::{Choice, Entity};

/// One non-zero decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    pub choice: Choice,
    pub entity: Entity,
    /// How many draws of this choice about this entity came before.
    pub ordinal: u64,
    pub value: u32,
}

impl Draw {
    pub(crate) fn is_about_a_thread(&self) -> bool {
        use Choice::{Demotion, Preemption, Priority, ThreadDelay};
        matches!(self.choice, ThreadDelay | Preemption | Priority | Demotion)
    }

    /// Whether it delays or harms something, rather than sets the run up or watches it.
    pub fn disturbs(&self) -> bool {
        !matches!(self.choice, Choice::Entropy | Choice::Watch)
    }

    pub(crate) fn key(&self) -> (Choice, Entity, u64) {
        (self.choice, self.entity, self.ordinal)
    }
}

/// All the non-zero decisions of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Draws {
    pub listed: Vec<Draw>,
    /// Kinds with too many draws to keep. They are drawn from `seed` again.
    pub unlisted: Vec<Choice>,
    pub seed: u64,
}

impl Draws {
    pub fn kinds(&self) -> Vec<Choice> {
        let listed = self.listed.iter().map(|draw| &draw.choice);
        BTreeSet::from_iter(listed.chain(&self.unlisted).copied()).into_iter().collect()
    }

    /// The same, with every draw of the kinds that match at 0.
    pub fn without(&self, matches: impl Fn(Choice) -> bool) -> Self {
        let mut rest = self.clone();
        rest.listed.retain(|draw| !matches(draw.choice));
        rest.unlisted.retain(|&choice| !matches(choice));
        rest
    }
}

/// Kinds of choice that a seed treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Always a uniform value.
    Entropy,
    /// When the bytes of an accepted WRITE reach memory. The top value is the latest.
    Placement,
    /// Kept rare, or runs would be little but retransmissions.
    Loss,
    /// The values are alternatives and not amounts, so a seed takes them all alike.
    Shape,
    Timing,
    /// Which thread runs first.
    Priority,
    /// A seed makes only a few of these non-zero, and only under `harsh`.
    Harsh,
}

impl Family {
    pub fn of(choice: Choice) -> Self {
        match choice {
            Choice::Entropy => Self::Entropy,
            Choice::PlacementDelay => Self::Placement,
            Choice::PlacementPart | Choice::Watch | Choice::ErrorJunk | Choice::LinkJitter => {
                Self::Shape
            }
            Choice::Priority | Choice::Demotion => Self::Priority,
            _ if choice.is_harsh() => Self::Harsh,
            _ if choice.is_rare() => Self::Loss,
            _ => Self::Timing,
        }
    }
}
