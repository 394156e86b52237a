//! Chooses the inputs that are most worth building on.
//!
//! libFuzzer keeps an input for each new count of an edge, and spreads its effort over them all.
//! The few that reach a program's recovery would get little of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdmasim_replay::{Asked, Recording, Rules};

/// An input that has been run.
#[derive(Default)]
pub(super) struct Tried {
    pub(super) rules: Rules,
    pub(super) asked: Asked,
    /// Its harsh faults, and then its length. In the simplest input the last fault is a needed one.
    complexity: (usize, usize),
}

impl Tried {
    pub(super) fn new(rules: Rules, recording: &Recording) -> Self {
        let faults = recording.draws.listed.iter().filter(|draw| draw.choice.is_harsh()).count();
        let complexity = (faults, rules.to_bytes().len());
        Self { rules, asked: recording.asked.clone(), complexity }
    }
}

/// An edge or a pair of states that some run has reached.
struct Goal {
    simplest: Arc<Tried>,
    /// The runs that have reached it, and those that set out from it.
    effort: u64,
}

#[derive(Default)]
pub(super) struct Frontier(BTreeMap<u64, Goal>);

impl Frontier {
    pub(super) fn add(&mut self, tried: &Arc<Tried>, goals: impl IntoIterator<Item = u64>) {
        for key in goals {
            let goal =
                self.0.entry(key).or_insert_with(|| Goal { simplest: tried.clone(), effort: 0 });
            goal.effort += 1;
            // An equal takes over, in case this one leads nowhere.
            if tried.complexity <= goal.simplest.complexity {
                goal.simplest = tried.clone();
            }
        }
    }

    /// The simplest input for the goal that has had the least effort.
    pub(super) fn choose(&mut self) -> Option<Arc<Tried>> {
        let goal = self.0.values_mut().min_by_key(|goal| goal.effort)?;
        goal.effort += 1;
        Some(goal.simplest.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_goal_gets_its_simplest_input_until_it_has_caught_up() {
        let mut frontier = Frontier::default();
        let runs: [(_, &[_]); 5] = [(0, &[1]), (3, &[1, 2]), (1, &[1]), (2, &[1, 2]), (1, &[1])];
        for (faults, goals) in runs {
            let tried = Arc::new(Tried { complexity: (faults, 0), ..Tried::default() });
            frontier.add(&tried, goals.iter().copied());
        }
        let chosen = [(); 5].map(|()| frontier.choose().unwrap().complexity.0);
        assert_eq!(chosen, [2, 2, 2, 0, 2]);
    }
}
