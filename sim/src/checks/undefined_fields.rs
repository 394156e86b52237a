//! `undefined-field`: a program acts on the junk in a failed completion (ERR-18).
//!
//! Logging the junk is legal (OK-12). The diagnosis of a failure proves that it mattered.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Status};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Event, Site};
use crate::nic::Alteration;
use crate::verdict::Failure;

/// The last failed completion that each host has polled.
#[derive(Clone, Default)]
pub struct UndefinedFields(BTreeMap<HostId, (Site, Status)>);

impl Checker for UndefinedFields {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Event::Polled { host, queue: Some(_), completion, .. } = event
            && completion.status != Status::Success
        {
            self.0.insert(*host, (cx.site, completion.status));
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        let Some(failure) = failure else { return };
        let own = failure.host.and_then(|host| self.0.get(&host));
        if let Some(&(site, status)) = own.or(self.0.values().max_by_key(|(site, _)| site)) {
            let deed = format!("polled a completion with status {} ({status})", status as u32);
            let finding = cx.finding(Check::UndefinedField, ("polled", site), &deed);
            cx.findings.report_if_confirmed(finding, Alteration::HonestFields);
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn a_failure_after_a_failed_completion_needs_a_rerun() {
        let polled =
            |status| Rig::<UndefinedFields>::new().post(SENDS, send(1)).poll(SENDS, 1, status);
        assert_eq!(
            polled(Status::Flushed).fail(),
            Found::IfConfirmed(Check::UndefinedField, Alteration::HonestFields)
        );
        assert_eq!(polled(Status::Flushed).pass(), Found::Nothing);
        assert_eq!(polled(Status::Success).fail(), Found::Nothing);
    }
}
