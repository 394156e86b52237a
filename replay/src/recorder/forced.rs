//! Draws that a scenario's script decides. They are not recorded, since the script is.

use std::time::Duration;

use rdmasim_model::{Choice, HostId};

/// The outcome of a host's next draws of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Forced {
    pub choice: Choice,
    pub host: HostId,
    /// Cut down to the highest that a draw allows.
    pub value: u32,
    /// For a choice that is about time.
    pub delay: Duration,
    pub times: u64,
}

#[derive(Clone, Default)]
pub(super) struct ForcedDraws(Vec<Forced>);

impl ForcedDraws {
    pub(super) fn add(&mut self, forced: Forced) {
        self.0.push(forced);
    }

    #[inline]
    pub(super) fn take(&mut self, choice: Choice, host: HostId) -> Option<Forced> {
        let index = self.0.iter().position(|it| (it.choice, it.host) == (choice, host))?;
        self.0[index].times -= 1;
        Some(if self.0[index].times == 0 { self.0.remove(index) } else { self.0[index] })
    }
}
