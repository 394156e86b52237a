//! What a run asked for just after its last harsh fault, which is where a program recovers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rdmasim_model::{Choice, Entity};

/// How many occasions of each kind count as just after.
const KEPT: usize = 32;

/// The entity and ordinal of each kind's draws, in the order of the run.
type Following = BTreeMap<Choice, Vec<(Entity, u64)>>;

/// Clones share it, so whoever gave a run its rules has what the run noted. `None` before a fault.
#[derive(Clone, Debug, Default)]
pub(super) struct Aftermath(Arc<Mutex<Option<Following>>>);

impl Aftermath {
    pub(super) fn note(&self, choice: Choice, entity: Entity, ordinal: u64, value: u32) {
        let mut following = self.following();
        if value != 0 && choice.is_harsh() {
            *following = Some(Following::new());
        } else if let Some(following) = following.as_mut() {
            let occasions = following.entry(choice).or_default();
            if occasions.len() < KEPT {
                occasions.push((entity, ordinal));
            }
        }
    }

    pub(super) fn following(&self) -> MutexGuard<'_, Option<Following>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Rules are the same whether or not they have been run.
impl PartialEq for Aftermath {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Aftermath {}
