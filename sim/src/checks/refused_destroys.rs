//! `refused-destroy`: a destroy call returned EBUSY, and the object was never destroyed after that.

use std::collections::BTreeMap;

use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::{Finding, Subject};
use crate::event::Event;
use crate::verdict::Failure;

/// The first refusal for each object that is still there, by host and handle.
#[derive(Clone, Default)]
pub struct RefusedDestroys(BTreeMap<Subject, Finding>);

impl Checker for RefusedDestroys {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::DestroyRefused { host, verb, handle, ref reason } => {
                let deed = format!(
                    "called {}, which returned EBUSY ({reason}), and never destroyed the object",
                    verb.name()
                );
                let finding = cx.finding(Check::RefusedDestroy, ("called", cx.site), &deed);
                self.0.entry((host, handle)).or_insert(finding);
            }
            Event::Destroyed { host, handle, .. } => _ = self.0.remove(&(host, handle)),
            _ => {}
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        // A failure has cut the run short, perhaps before the call was repeated.
        let first = self.0.values().filter(|_| failure.is_none()).min_by_key(|finding| finding.at);
        first.into_iter().for_each(|finding| cx.findings.report(finding.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::Verb;
    use crate::checks::rig::*;

    #[test]
    fn only_destroying_that_same_object_makes_up_for_a_refusal() {
        let (host, verb) = (HOST, Verb::DestroyCq);
        for (handle, found) in [(1, Found::Nothing), (2, Found::Reported(Check::RefusedDestroy))] {
            let refusal = Event::DestroyRefused { host, verb, handle: 1, reason: String::new() };
            let rig = Rig::<RefusedDestroys>::new().see(refusal);
            assert_eq!(rig.see(Event::Destroyed { host, verb, handle }).pass(), found);
        }
    }

    #[test]
    fn a_program_that_fails_may_have_meant_to_try_again() {
        let (host, verb) = (HOST, Verb::DestroyCq);
        let refusal = Event::DestroyRefused { host, verb, handle: 1, reason: String::new() };
        assert_eq!(Rig::<RefusedDestroys>::new().see(refusal).fail(), Found::Nothing);
    }
}
