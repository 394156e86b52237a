//! Interrupting a thread where it makes no call: at a loop round, at an atomic instruction, or at any
//! access to memory that another thread could share.

use rdmasim_model::{Chance, Choice, Entity};

use super::access_search::Wanted::{Any, Reordering, Store, Window};
use super::access_search::{AccessSearch, PendingSearch, Wanted};

/// A draw picks one of the first few occasions of a turn, or one of ever fewer later ones.
const FEW: usize = 16;
/// How many sites a search lets through. Most races open early in a turn.
const SITES: [u32; 16] = [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7];
const WANTED: [Wanted; 8] = [Window, Window, Window, Window, Window, Window, Store, Any];
/// A search for an access may begin further on. Each pair is multiplied: loop rounds, and sites.
const HEAD_STARTS: [(u64, u32); 12] = [
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 0),
    (0, 8),
    (1, 0),
    (61, 0),
];

/// Steps are slow. A thread's first searches get this many, which cover a language's start-up code.
const MOST_STEPS: u32 = 1024;
const LONG_SEARCHES: u32 = 3;

/// How far a thread gets in one turn, if a draw has cut that short.
#[derive(Default)]
pub struct Preemptions {
    pub rounds: Option<u64>,
    pub atomics: Option<u64>,
    /// With the loop rounds that come first.
    pub access: Option<PendingSearch>,
}

impl Preemptions {
    /// `searches` counts those that the thread has had.
    pub fn draw(chance: &mut dyn Chance, thread: Entity, searches: &mut u32) -> Self {
        let mut draw = |choice, count: usize| {
            chance.draw(choice, thread, count as u32 + 1).checked_sub(1).map(|value| value as usize)
        };
        let kinds = SITES.len() * WANTED.len() * HEAD_STARTS.len();
        let rounds = draw(Choice::LoopPreemption, 2 * FEW).map(occasions);
        let atomics = draw(Choice::AtomicPreemption, 2 * FEW).map(occasions);
        let access = draw(Choice::AccessPreemption, kinds).map(|value| (value, None));
        let reordering = draw(Choice::StoreDelay, kinds).map(|value| (value, Some(Reordering)));
        let access = access.or(reordering).map(|(value, wanted)| search(value, wanted, searches));
        Self { rounds, atomics, access }
    }
}

/// Each of the first few, and then about one and a half times as many for each value.
fn occasions(value: usize) -> u64 {
    (FEW..=value).fold(value.min(FEW - 1) as u64, |count, _| count + count / 2)
}

fn search(value: usize, wanted: Option<Wanted>, searches: &mut u32) -> PendingSearch {
    let (sites, rest) = (value % SITES.len(), value / SITES.len());
    let (rounds, more_sites) = HEAD_STARTS[rest / WANTED.len()];
    let multiple = sites as u32 + 1;
    *searches += 1;
    let steps = if *searches <= LONG_SEARCHES { MOST_STEPS } else { MOST_STEPS / 4 };
    let search = AccessSearch::new(
        wanted.unwrap_or(WANTED[rest % WANTED.len()]),
        SITES[sites] + more_sites * multiple,
        steps,
    );
    (rounds * u64::from(multiple), Box::new(search))
}
