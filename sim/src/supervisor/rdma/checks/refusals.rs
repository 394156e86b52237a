//! Posts that a queue refuses: `ignored-post-error`, the two overruns, `unsignaled-sends`.
//!
//! A refusal is no mistake (OK-4). It explains a failure if the request was never posted again.
//! That the program ignored it is proved by a run in which the post returns 0.

use std::collections::BTreeMap;
use std::time::Duration;

use rdmasim_model::{Opcode, WorkQueue};
use rdmasim_replay::Check;
use rustix::io::Errno;

use super::super::Rdma;
use super::super::denial::Denial;
use super::super::log::records;
use super::super::posts::records_of;
use super::super::wire::{self, Call as Verb};
use super::Checks;
use super::ledger::{Account, Posted};
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::Experiment;
use crate::supervisor::verdict::record::Finding;

/// A run that ends sooner after a refusal does not show what the program makes of it.
const TIME_TO_REACT: Duration = Duration::from_millis(10);
const HEARTBEAT_BYTES: u64 = 16;

#[derive(Clone)]
struct Refused {
    request: Posted,
    /// What is wrong with the request, unless it is the QP's state or an injected fault.
    check: Option<Check>,
    /// As in "to QP 0x111, which ibv_post_send refused (send queue is full: depth 8)".
    story: String,
    /// If so, dropping it only explains a failure.
    is_heartbeat: bool,
    /// Whether the program has posted to that queue since, or tried to.
    went_on: bool,
}

#[derive(Default)]
pub struct Refusals {
    first: Option<Refused>,
    /// For each queue that has refused any, the oldest that has not been accepted since. A
    /// heartbeat gives way to any other request.
    dropped: BTreeMap<WorkQueue, Option<Refused>>,
}

impl Rdma {
    pub(super) fn check_refusal(
        &mut self,
        machine: &mut Machine<'_>,
        (call, verb): (&Call, Verb),
        denial: &Denial,
    ) -> Option<()> {
        let Denial::Refused(errno, reason) = denial else { return None };
        let bytes = records_of(call).ok()?;
        let record = records(&bytes).next()?.ok()?;
        self.check_handle(machine, call.host, record.header.handle.into(), verb.name());
        let queue = self.queue_named_by(call.host, &record).ok()?;
        self.conceal_refusal(call)?;

        let request = Posted::of(&record, self.checks.site)?;
        let limits = self.model.post_limits(queue).ok()?;
        let Checks { ledger, reposts, refusals, .. } = &mut self.checks;
        let is_heartbeat = is_heartbeat(&request, ledger.latest(queue));
        let account = ledger.account(queue)?;
        reposts.note_attempt(queue, &request);
        reposts.note_refusal(queue, account, &request, call.args[2] as usize);
        let dropped = refusals.dropped.entry(queue).or_default();
        if let Some(earlier) = dropped.as_mut().filter(|it| is_heartbeat || !it.is_heartbeat) {
            earlier.went_on = true;
            return None;
        }
        let is_full = *errno == Errno::NOMEM
            && !account.held.is_empty()
            && (limits.free_slots as usize) < records(&bytes).count();
        let is_too_large = record.header.count > limits.max_sge
            || request.buffers[0].length == 0 && request.length > limits.max_inline.into();
        let check = match is_full {
            true => Some(overrun_of(queue, account)),
            false => is_too_large.then_some(Check::LimitExceeded),
        };
        let story = format!("to {}, which {} refused ({reason})", account.name(), verb.name());
        let refused =
            dropped.insert(Refused { request, check, story, is_heartbeat, went_on: false });
        refusals.first.get_or_insert_with(|| refused.clone());
        None
    }

    /// Tells the guest library what this run's experiment keeps from the program, if anything.
    fn conceal_refusal(&self, call: &Call) -> Option<()> {
        let site = self.checks.site;
        let concealment = match self.checks.experiment {
            Some(Experiment::HideRefusal(wanted)) if wanted == site => wire::HIDE_REFUSAL,
            Some(Experiment::HideBadRequest(wanted)) if wanted == site => wire::HIDE_BAD_REQUEST,
            _ => return Some(()),
        };
        call.memory.write(call.args[3], &concealment).ok()
    }
}

/// What is wrong with a program that finds this queue full.
fn overrun_of(queue: WorkQueue, account: &Account) -> Check {
    match queue {
        WorkQueue::Send(_) if account.held.iter().any(|held| held.is_signaled) => {
            Check::SendQueueOverrun
        }
        WorkQueue::Send(_) => Check::UnsignaledSends,
        _ => Check::ReceiveQueueOverrun,
    }
}

/// A second attempt may have a fresh `wr_id`, and a word such as a heartbeat a newer value.
fn stands_in_for(request: &Posted, refused: &Posted) -> bool {
    let target = |posted: &Posted| (posted.opcode, posted.remote_address, posted.length);
    let is_word = request.opcode == Some(Opcode::Write) && request.length <= 8;
    let has_buffer = request.buffers[0].length != 0;
    let wr_id = if has_buffer { refused.wr_id } else { request.wr_id };
    is_word && target(request) == target(refused) || refused.repeats(&Posted { wr_id, ..*request })
}

/// A few bytes that have gone the same way before, which a program may well send at best effort.
fn is_heartbeat<'a>(refused: &Posted, mut earlier: impl Iterator<Item = &'a Posted>) -> bool {
    refused.opcode.is_some_and(|opcode| !opcode.fetches())
        && refused.length <= HEARTBEAT_BYTES
        && earlier.any(|request| stands_in_for(request, refused))
}

impl Refusals {
    pub fn note_accepted(&mut self, queue: WorkQueue, request: &Posted) {
        if let Some(dropped) = self.dropped.get_mut(&queue) {
            dropped.take_if(|refused| stands_in_for(request, &refused.request));
            dropped.iter_mut().for_each(|refused| refused.went_on = true);
        }
    }

    pub fn has_refused(&self, queue: WorkQueue) -> bool {
        self.dropped.contains_key(&queue)
    }

    pub fn conclude(&self, machine: &mut Machine<'_>, has_failed: bool) {
        let dropped = self.dropped.values().flatten();
        let is_suspect = |it: &&Refused| it.went_on && it.check.is_some() && !it.is_heartbeat;
        let suspects = dropped.filter(|it| has_failed || is_suspect(it));
        let oldest = suspects.min_by_key(|refused| refused.request.site);
        // Requests that all look alike seem to have been retried.
        if let Some(refused) = oldest.or(self.first.as_ref().filter(|_| has_failed))
            && (refused.went_on || machine.now - refused.request.site.at >= TIME_TO_REACT)
        {
            let experiment = Experiment::HideRefusal(refused.request.site);
            let sequel = ", and went on exactly as if it had been accepted";
            machine.doubt(refused.blame(machine, Check::IgnoredPostError, sequel), experiment);
        }
        if let Some(refused @ &Refused { check: Some(check), .. }) = oldest
            && has_failed
            && (check == Check::UnsignaledSends || !machine.has_found_an_error())
        {
            let sequel = match check {
                Check::UnsignaledSends => "; every send in the queue is unsignaled",
                _ => "; it was never accepted",
            };
            machine.accuse(refused.blame(machine, check, sequel));
        }
    }
}

impl Refused {
    fn blame(&self, machine: &Machine<'_>, check: Check, sequel: &str) -> Finding {
        let deed = format!("posted {} {}{sequel}", self.request, self.story);
        machine.blame(check, ("posted", self.request.site), &deed)
    }
}
