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
    pub rules: Rules,
    pub asked: Asked,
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
struct Place {
    simplest: Arc<Tried>,
    /// The runs that have reached it, and those that set out from it.
    effort: u64,
}

#[derive(Default)]
pub(super) struct Frontier(BTreeMap<u64, Place>);

impl Frontier {
    pub(super) fn add(&mut self, tried: &Arc<Tried>, places: impl IntoIterator<Item = u64>) {
        for key in places {
            let place =
                self.0.entry(key).or_insert_with(|| Place { simplest: tried.clone(), effort: 0 });
            place.effort += 1;
            // An equal takes over, in case this one leads nowhere.
            if tried.complexity <= place.simplest.complexity {
                place.simplest = tried.clone();
            }
        }
    }

    /// The simplest input for the place that has had the least effort.
    pub(super) fn choose(&mut self) -> Option<Arc<Tried>> {
        let place = self.0.values_mut().min_by_key(|place| place.effort)?;
        place.effort += 1;
        Some(place.simplest.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_place_gets_its_simplest_input_until_it_has_caught_up() {
        let mut frontier = Frontier::default();
        let runs: [(_, &[_]); 5] = [(0, &[1]), (3, &[1, 2]), (1, &[1]), (2, &[1, 2]), (1, &[1])];
        for (faults, places) in runs {
            let tried = Arc::new(Tried { complexity: (faults, 0), ..Tried::default() });
            frontier.add(&tried, places.iter().copied());
        }
        let chosen = [(); 5].map(|()| frontier.choose().unwrap().complexity.0);
        assert_eq!(chosen, [2, 2, 2, 0, 2]);
    }
}
