//! `reposted-list`: a list that was refused midway is posted again from its head (POST-1).
//!
//! A program may rebuild the same list for other data. That it never read `bad_wr` is proved by a
//! run in which `bad_wr` is wrong.

use rdmasim_model::WorkQueue;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Event, RefusedPost, Site, WorkRequest};
use crate::nic::Alteration;
use crate::verdict::Failure;

#[derive(Clone)]
struct List {
    queue: WorkQueue,
    head: WorkRequest,
    refused: WorkRequest,
    accepted: usize,
}

#[derive(Clone, Default)]
pub struct Reposts {
    /// Those whose queue has seen no post since.
    refused: Vec<List>,
    first: Option<(List, Site)>,
}

impl Checker for Reposts {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match event {
            Event::Posted { queue, request, .. } => self.note_attempt(*queue, request),
            Event::PostRefused(post) => {
                let RefusedPost { queue, accepted, .. } = **post;
                self.note_attempt(queue, &post.request);
                // The accepted part of its list is the last that the queue holds.
                let head =
                    accepted.checked_sub(1).and_then(|last| cx.requests().of(queue).nth_back(last));
                if let Some(head) = head.filter(|_| self.first.is_none()) {
                    self.refused.push(List {
                        queue,
                        head: head.clone(),
                        refused: post.request.clone(),
                        accepted,
                    });
                }
            }
            _ => {}
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        let Some((List { head, refused, accepted, .. }, site)) = &self.first else { return };
        let deed = format!(
            "posted a list again from its head, {head}, although the first {accepted} of its \
             requests had been accepted"
        );
        let finding = cx.finding(Check::RepostedList, ("posted again", *site), &deed);
        let finding = finding.and("refused", Some(refused.site));
        match (failure.is_some(), head.repeats(refused)) {
            (true, false) => cx.findings.report(finding),
            (false, true) => {}
            _ => cx.findings.report_if_confirmed(finding, Alteration::HideBadRequest(refused.site)),
        }
    }
}

impl Reposts {
    fn note_attempt(&mut self, queue: WorkQueue, request: &WorkRequest) {
        if let Some(index) = self.refused.iter().position(|list| list.queue == queue) {
            let list = self.refused.swap_remove(index);
            if list.head.repeats(request) {
                self.first.get_or_insert((list, request.site));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::PostFault;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn only_posting_the_accepted_head_again_counts() {
        let refused = || {
            Rig::<Reposts>::new().post(SENDS, send(1)).refuse(
                SENDS,
                send(2),
                PostFault::QueueFull,
                1,
            )
        };
        assert_eq!(refused().post(SENDS, send(2)).fail(), Found::Nothing);
        assert_eq!(refused().post(SENDS, send(1)).fail(), Found::Reported(Check::RepostedList));
        let found = refused().post(SENDS, send(1)).pass();
        assert!(matches!(
            found,
            Found::IfConfirmed(Check::RepostedList, Alteration::HideBadRequest(_))
        ));
    }
}
