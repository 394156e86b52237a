//! Draws as data.

use std::collections::BTreeSet;

pub use rdmasim_model::Family;
use rdmasim_model::{Choice, Entity, Victim};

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
        self.choice.victim() == Victim::Thread
    }

    /// Whether it delays or harms something, rather than sets the run up or watches it.
    pub fn disturbs(&self) -> bool {
        self.choice.victim() != Victim::Nobody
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
    /// If the run has a quiet start, how many sends that holds. Until the next one nothing is drawn,
    /// nor counted in an ordinal.
    pub quiet_sends: Option<u32>,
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
