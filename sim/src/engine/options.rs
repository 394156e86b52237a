//! What a run is given besides its draws.

use std::time::Duration;

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Forced};

use crate::checks::Verifier;
use crate::debugger::Debugger;
use crate::event::Site;
use crate::journal::{Focus, Keep};
use crate::kernel::{Intrusion, OutputLine};
use crate::nic::Alteration;

#[derive(Clone)]
pub struct RunOptions<'a> {
    pub alteration: Option<Alteration>,
    /// Draws that are made in place of the recorder's own.
    pub forced: Vec<Forced>,
    /// The [`super::RunRecord::clients`] of a run without faults.
    pub clients: Vec<HostId>,
    pub journal: Keep,
    pub focus: Focus,
    /// Gets each line that a guest prints, at once.
    pub echo: Option<&'a dyn Fn(&OutputLine)>,
    pub question: Option<Question>,
    /// The most by which time is hurried at once, for threads that wait.
    pub longest_stretch: Option<Duration>,
    pub without: Option<Intrusion>,
    /// No snapshot is used.
    pub from_start: bool,
    /// Asked now and then whether the run is still wanted.
    pub abandon: &'a dyn Fn() -> bool,
}

impl RunOptions<'_> {
    /// How the NICs differ from those of an ordinary run.
    pub(super) fn alterations(&self, verifier: &mut Verifier) -> Vec<Alteration> {
        self.alteration.into_iter().chain(verifier.alteration()).collect()
    }

    /// A journal must see the whole run, and the other options may change any of it.
    pub fn allows_snapshots(&self) -> bool {
        !self.from_start
            && self.journal == Keep::Nothing
            && self.forced.is_empty()
            && self.longest_stretch.is_none()
            && self.without.is_none()
    }

    /// Whether the run goes as any other with its draws would, as far as it gets.
    pub(super) fn is_plain(&self, verifier: &Verifier) -> bool {
        self.alteration.is_none()
            && verifier.is_surveying()
            && matches!(self.question, None | Some(Question::Try { .. }))
    }
}

impl Default for RunOptions<'_> {
    fn default() -> Self {
        Self {
            alteration: None,
            forced: Vec::new(),
            clients: Vec::new(),
            journal: Keep::Nothing,
            focus: Focus::default(),
            echo: None,
            question: None,
            longest_stretch: None,
            without: None,
            from_start: false,
            abandon: &|| false,
        }
    }
}

/// A run is repeated to answer a question about a finding, so that the first run pays for none.
#[derive(Clone, Copy)]
pub enum Question {
    /// Ends the run at that call, and gives its source lines.
    Locate(Site),
    /// Ends the run once the thread has acted on that call's result, and gives its memory.
    CopyAfter(Site),
    /// Tries the run's alteration. It is abandoned after this many events.
    Try { most_events: u64 },
    /// The run as it was, but its unconfirmed finding of this check counts.
    Confirm(Check),
}

/// What takes part in a run and outlasts it.
pub struct Onlookers<'a> {
    pub verifier: &'a mut Verifier,
    pub debugger: Option<&'a mut Debugger>,
}
