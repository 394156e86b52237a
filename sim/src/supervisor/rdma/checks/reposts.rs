//! `reposted-list`: a list that was refused midway is posted again from its head (POST-1).
//!
//! A program may rebuild the same list for other data. That it never read `bad_wr` is proved by a
//! run in which `bad_wr` is wrong.

use rdmasim_model::WorkQueue;
use rdmasim_replay::Check;

use super::ledger::{Account, Posted};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::{Experiment, Site};

struct List {
    queue: WorkQueue,
    head: Posted,
    refused: Posted,
    accepted: usize,
}

#[derive(Default)]
pub struct Reposts {
    /// Those whose queue has seen no post since.
    refused: Vec<List>,
    first: Option<(List, Site)>,
}

impl Reposts {
    /// The `accepted` requests before this one in its list are the last that the queue holds.
    pub fn note_refusal(
        &mut self,
        queue: WorkQueue,
        account: &Account,
        refused: &Posted,
        accepted: usize,
    ) {
        let head = account.held.len().checked_sub(accepted).and_then(|at| account.held.get(at));
        if let Some(&head) = head.filter(|_| self.first.is_none()) {
            self.refused.push(List { queue, head, refused: *refused, accepted });
        }
    }

    pub fn note_attempt(&mut self, queue: WorkQueue, request: &Posted) {
        if let Some(index) = self.refused.iter().position(|list| list.queue == queue) {
            let list = self.refused.swap_remove(index);
            if list.head.repeats(request) {
                self.first.get_or_insert((list, request.site));
            }
        }
    }

    pub fn conclude(&self, machine: &mut Machine<'_>, has_failed: bool) {
        let Some((List { head, refused, accepted, .. }, site)) = &self.first else { return };
        let deed = format!(
            "posted a list again from its head, {head}, although the first {accepted} of its \
             requests had been accepted"
        );
        let finding = machine.blame(Check::RepostedList, ("posted again", *site), &deed);
        let finding = finding.and("refused", Some(refused.site));
        match (has_failed, head.repeats(refused)) {
            (true, false) => machine.accuse(finding),
            (false, true) => {}
            _ => machine.doubt(finding, Experiment::HideBadRequest(refused.site)),
        }
    }
}
