//! Posts that a queue refuses: `ignored-post-error`, the two overruns, `unsignaled-sends`.
//!
//! A refusal is no mistake (OK-4). It explains a failure if the request was never posted again.
//! That the program ignored it is proved by a run in which the post returns 0.

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::{Opcode, WorkQueue};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::Finding;
use crate::event::{Event, PostFault, RefusedPost, WorkRequest};
use crate::nic::{Alteration, Outstanding};
use crate::verdict::Failure;

/// A run that ends sooner after a refusal does not show what the program makes of it.
const TIME_TO_REACT: Duration = Duration::from_millis(10);

#[derive(Clone)]
struct Refused {
    request: WorkRequest,
    /// What is wrong with the request, unless it is the QP's state or an injected fault.
    check: Option<Check>,
    /// As in "to QP 0x111, which ibv_post_send refused (send queue is full: depth 8)".
    story: String,
    /// If so, dropping it only explains a failure.
    is_heartbeat: bool,
    /// Whether the program has posted to that queue since, or tried to.
    went_on: bool,
    /// Whether a like request for other bytes has been accepted since.
    was_passed: bool,
}

#[derive(Clone, Default)]
pub struct Refusals {
    first: Option<Refused>,
    /// For each queue that has refused any, the oldest that has not been accepted since. A
    /// heartbeat gives way to any other request.
    dropped: BTreeMap<WorkQueue, Option<Refused>>,
    /// The first that others passed before its bytes were posted. That may have been a retry, or the
    /// next lap of a ring.
    passed: Option<Refused>,
}

impl Checker for Refusals {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match event {
            Event::PostRefused(refused) => self.note_refusal(refused, cx.requests()),
            Event::Posted { queue, request, .. } => {
                if let Some(dropped) = self.dropped.get_mut(queue) {
                    let ended = dropped.take_if(|refused| stands_in_for(request, &refused.request));
                    self.passed = self
                        .passed
                        .take()
                        .or(ended.filter(|it| it.was_passed && !is_word(&it.request)));
                    if let Some(refused) = dropped {
                        refused.went_on = true;
                        refused.was_passed |= is_alike(request, &refused.request);
                    }
                }
            }
            _ => {}
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        let has_failed = failure.is_some();
        let dropped = self.dropped.values().flatten();
        let is_suspect = |it: &&Refused| it.went_on && it.check.is_some() && !it.is_heartbeat;
        let suspects = dropped.filter(|it| has_failed || is_suspect(it));
        let oldest = suspects.min_by_key(|refused| refused.request.site);
        // Requests that all look alike seem to have been retried.
        if let Some(refused) = oldest
            .or(self.passed.as_ref().filter(is_suspect))
            .or(self.first.as_ref().filter(|_| has_failed))
            && (refused.went_on || cx.now - refused.request.site.at >= TIME_TO_REACT)
        {
            let alteration = Alteration::HideRefusal(refused.request.site);
            let sequel = ", and went on exactly as if it had been accepted";
            cx.findings.report_if_confirmed(
                refused.finding(cx, Check::IgnoredPostError, sequel),
                alteration,
            );
        }
        if let Some(refused @ &Refused { check: Some(check), .. }) = oldest
            && has_failed
            && (check == Check::UnsignaledSends || !cx.findings.has_an_error())
        {
            let sequel = match check {
                Check::UnsignaledSends => "; every send in the queue is unsignaled",
                _ => "; it was never accepted",
            };
            cx.findings.report(refused.finding(cx, check, sequel));
        }
    }
}

impl Refusals {
    fn note_refusal(&mut self, refused: &RefusedPost, requests: &Outstanding) {
        let &RefusedPost { call, queue, ref request, fault, ref reason, .. } = refused;
        let is_heartbeat = is_heartbeat(request, requests.latest(queue));
        let dropped = self.dropped.entry(queue).or_default();
        if let Some(earlier) = dropped.as_mut().filter(|it| is_heartbeat || !it.is_heartbeat) {
            earlier.went_on = true;
            return;
        }
        let check = match (fault, queue) {
            (PostFault::QueueFull, WorkQueue::Send(_))
                if requests.of(queue).any(|it| it.is_signaled) =>
            {
                Some(Check::SendQueueOverrun)
            }
            (PostFault::QueueFull, WorkQueue::Send(_)) => Some(Check::UnsignaledSends),
            (PostFault::QueueFull, _) => Some(Check::ReceiveQueueOverrun),
            (PostFault::TooLarge, _) => Some(Check::LimitExceeded),
            (PostFault::Other, _) => None,
        };
        let story = format!("to {}, which {call} refused ({reason})", requests.name(queue));
        let refused = dropped.insert(Refused {
            request: request.clone(),
            check,
            story,
            is_heartbeat,
            went_on: false,
            was_passed: false,
        });
        self.first.get_or_insert_with(|| refused.clone());
    }
}

fn is_alike(one: &WorkRequest, other: &WorkRequest) -> bool {
    (one.opcode, one.length) == (other.opcode, other.length)
}

/// MSG-5: it holds a value, of which only the latest counts.
fn is_word(request: &WorkRequest) -> bool {
    request.opcode == Some(Opcode::Write) && request.length <= 8
}

/// A second attempt may have a fresh `wr_id`, and a WRITE to the same place a newer value.
fn stands_in_for(request: &WorkRequest, refused: &WorkRequest) -> bool {
    request.opcode == Some(Opcode::Write)
        && is_alike(request, refused)
        && request.remote_address == refused.remote_address
        || request.moves_same_bytes(refused)
            && (request.has_buffer() || request.wr_id == refused.wr_id)
}

/// One that only repeats those of its kind before it, which a program may well send at best effort.
fn is_heartbeat<'a>(refused: &WorkRequest, earlier: impl Iterator<Item = &'a WorkRequest>) -> bool {
    let alike = Vec::from_iter(earlier.filter(|request| is_alike(request, refused)));
    let repeats = alike.iter().filter(|request| stands_in_for(request, refused)).count();
    refused.opcode.is_some_and(|opcode| !opcode.fetches())
        && repeats > 0
        && (repeats == alike.len() || is_word(refused))
}

impl Refused {
    fn finding(&self, cx: &Context<'_, '_>, check: Check, sequel: &str) -> Finding {
        let deed = format!("posted {} {}{sequel}", self.request, self.story);
        cx.finding(check, ("posted", self.request.site), &deed)
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::checks::rig::*;

    fn refused_behind(held: WorkRequest) -> Rig<Refusals> {
        Rig::new().post(SENDS, held).refuse(SENDS, send(2), PostFault::QueueFull, 0)
    }

    #[test]
    fn a_refusal_that_is_retried_is_no_mistake() {
        assert_eq!(refused_behind(send(1)).post(SENDS, send(2)).pass(), Found::Nothing);
    }

    #[test]
    fn a_dropped_request_explains_a_failure() {
        assert_eq!(refused_behind(send(1)).fail(), Found::Reported(Check::SendQueueOverrun));
        let unsignaled = WorkRequest { is_signaled: false, ..send(1) };
        assert_eq!(refused_behind(unsignaled).fail(), Found::Reported(Check::UnsignaledSends));
    }

    #[test]
    fn the_next_lap_of_a_ring_may_be_no_retry() {
        let slot = |index: u64| WorkRequest {
            remote_address: 64 * index,
            ..request(Some(Opcode::Write), index)
        };
        let refused = || {
            Rig::<Refusals>::new().post(SENDS, slot(0)).refuse(
                SENDS,
                slot(1),
                PostFault::QueueFull,
                0,
            )
        };
        assert_eq!(refused().post(SENDS, slot(1)).post(SENDS, slot(2)).pass(), Found::Nothing);
        let lapped = refused().post(SENDS, slot(2)).post(SENDS, slot(1)).pass();
        assert!(matches!(lapped, Found::IfConfirmed(Check::IgnoredPostError, _)));
    }

    #[test]
    fn going_on_without_the_request_needs_a_rerun() {
        let read = |wr_id| request(Some(Opcode::Read), wr_id);
        assert_eq!(
            refused_behind(send(1)).post(SENDS, read(3)).pass(),
            Found::Nothing,
            "it only repeats"
        );
        let found = refused_behind(read(1)).post(SENDS, read(3)).pass();
        assert!(matches!(
            found,
            Found::IfConfirmed(Check::IgnoredPostError, Alteration::HideRefusal(_))
        ));
    }
}
