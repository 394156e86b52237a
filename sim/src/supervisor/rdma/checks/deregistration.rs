//! `deregistered-in-use`: a request fails because its region was deregistered (MR-7).
//!
//! Teardown in any order is legal (OK-3, OK-9), so it counts once the program polls the failure.
//! Posting with a dead key, and revoking a peer's, count only if the program then fails.

use std::collections::VecDeque;

use rdmasim_model::{Completion, Lkey, Status, WorkQueue};
use rdmasim_replay::Check;

use super::super::Rdma;
use super::ledger::Posted;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::Site;

const KEPT: usize = 1024;

/// The latest first.
#[derive(Default)]
pub struct Deregistered(VecDeque<(Lkey, Site)>);

impl Deregistered {
    pub fn add(&mut self, lkey: Lkey, site: Site) {
        self.0.truncate(KEPT - 1);
        self.0.push_front((lkey, site));
    }

    /// A region's two keys differ only in their low byte.
    fn site_of(&self, key: u32) -> Option<Site> {
        self.0.iter().find(|(lkey, _)| lkey.0 >> 8 == key >> 8).map(|&(_, site)| site)
    }
}

impl Rdma {
    pub(super) fn check_revoked(
        &mut self,
        machine: &mut Machine<'_>,
        (queue, posted): (WorkQueue, &Posted),
        key: u32,
        completion: &Completion,
    ) {
        let Some(site) = self.checks.deregistered.site_of(key) else { return };
        let is_remote = completion.status == Status::RemoteAccess;
        let was_in_flight = posted.site < site;
        let deed = format!(
            "deregistered a region {} {posted} on {}QP {}, which failed for that",
            if was_in_flight { "under" } else { "before the post of" },
            if is_remote { "the peer's " } else { "" },
            completion.qp_num,
        );
        let finding = machine.blame(Check::DeregisteredInUse, ("deregistered", site), &deed);
        let finding = finding.and("posted", Some(posted.site));
        if was_in_flight && !is_remote {
            self.checks.ledger.mark(queue, posted.sequence, finding.clone());
        }
        machine.suspect(0, finding);
    }
}
