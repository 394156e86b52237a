//! `undefined-field`: a program acts on the junk in a failed completion (ERR-18).
//!
//! Logging the junk is legal (OK-12). The diagnosis of a failure proves that it mattered.

use std::collections::BTreeMap;

use rdmasim_model::{Completion, HostId, Status};
use rdmasim_replay::Check;

use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::{Experiment, Site};

/// The last of each host.
#[derive(Default)]
pub struct FailedPolls(BTreeMap<HostId, (Site, Status)>);

impl FailedPolls {
    pub fn note(&mut self, site: Site, machine: &Machine<'_>, completion: &Completion) {
        self.0.insert(machine.threads[site.thread].host, (site, completion.status));
    }

    /// The run has failed, maybe by the fault of `host`.
    pub fn conclude(&self, machine: &mut Machine<'_>, host: Option<HostId>) {
        let own = host.and_then(|host| self.0.get(&host));
        if let Some(&(site, status)) = own.or(self.0.values().max_by_key(|(site, _)| site)) {
            let deed = format!("polled a completion with status {} ({status})", status as u32);
            let finding = machine.blame(Check::UndefinedField, ("polled", site), &deed);
            machine.doubt(finding, Experiment::HonestFields);
        }
    }
}
