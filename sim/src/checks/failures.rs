//! Requests that fail or never finish, traced to their post: `cq-overrun`, `missing-receive`,
//! and what the NIC finds of `limit-exceeded` and `swapped-keys`.

use rdmasim_model::{Cause, Completion, KeyFault, KeyProblem, Qpn, RequestFault, Status};
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::ANY_SUBJECT;
use crate::event::{Event, WorkRequest};
use crate::verdict::Failure;

#[derive(Clone, Default)]
pub struct Failures;

impl Checker for Failures {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match event {
            Event::RequestFailed { queue: Some(queue), completion, .. } => {
                if let Some(request) = cx.requests().find(*queue, completion.sequence)
                    && let Some(cause) = completion.cause.as_deref()
                {
                    check_failure(request, completion.qp_num, cause, cx);
                }
            }
            Event::CqOverrun { depth, queue, lost } => {
                if let Some(request) = cx.requests().find(*queue, lost.sequence) {
                    check_overrun(request, *depth, lost, cx);
                }
            }
            _ => {}
        }
    }

    fn conclude(&mut self, failure: Option<&Failure>, cx: &mut Context<'_, '_>) {
        if failure.is_some()
            && !cx.findings.has_an_error()
            && let Some((queue, request, peer)) = cx.world.starved_send()
        {
            let deed = format!(
                "posted {request} to {}, and peer {peer} has no receive for it",
                cx.requests().name(queue)
            );
            cx.report(Check::MissingReceive, ("posted", request.site), &deed);
        }
    }
}

/// What was wrong with a key, if that is why a request failed.
pub(super) fn key_fault(cause: &Cause) -> Option<&KeyFault> {
    match cause {
        Cause::LocalKey(_, key)
        | Cause::Refused { fault: RequestFault::Key(key), .. }
        | Cause::BadRequest { fault: RequestFault::ReceiveKey(key), .. } => Some(key),
        _ => None,
    }
}

fn check_failure(request: &WorkRequest, qpn: Qpn, cause: &Cause, cx: &mut Context<'_, '_>) {
    let check = match cause {
        Cause::NoReceive { .. } => Check::MissingReceive,
        Cause::TooLong { .. }
        | Cause::DatagramTooLong { .. }
        | Cause::Refused { fault: RequestFault::TooManyFetches { .. }, .. } => Check::LimitExceeded,
        _ if key_fault(cause).is_some_and(|key| key.problem == KeyProblem::WrongKind) => {
            Check::SwappedKeys
        }
        _ => return,
    };
    let deed = format!("posted {request} to QP {qpn}, which failed: {cause}");
    let finding = cx.finding(check, ("posted", request.site), &deed);
    match check {
        Check::SwappedKeys => cx.findings.report(finding),
        _ => cx.findings.report_if_failed(ANY_SUBJECT, finding),
    }
}

/// A program that is tearing down may not care that its flushes overrun (OK-4).
fn check_overrun(request: &WorkRequest, depth: u32, lost: &Completion, cx: &mut Context<'_, '_>) {
    let is_flush = lost.status == Status::Flushed;
    let deed = format!(
        "posted {request} to QP {}, whose {} found its CQ full (depth {depth})",
        lost.qp_num,
        if is_flush { "flush" } else { "completion" }
    );
    let finding = cx.finding(Check::CqOverrun, ("posted", request.site), &deed);
    if is_flush {
        cx.findings.report_if_failed(ANY_SUBJECT, finding)
    } else {
        cx.findings.report(finding)
    }
}

#[cfg(test)]
mod tests {
    use rdmasim_model::Opcode;

    use super::*;
    use crate::checks::rig::*;

    fn posted() -> Rig<Failures> {
        Rig::new().post(SENDS, send(1))
    }

    #[test]
    fn an_overrun_by_a_flush_counts_only_if_the_program_fails() {
        let overrun = |status| {
            posted().see(Event::CqOverrun { depth: 1, queue: SENDS, lost: completion(1, status) })
        };
        assert_eq!(overrun(Status::Success).pass(), Found::Reported(Check::CqOverrun));
        assert_eq!(overrun(Status::Flushed).pass(), Found::Nothing);
        assert_eq!(overrun(Status::Flushed).fail(), Found::Reported(Check::CqOverrun));
    }

    #[test]
    fn swapped_keys_are_certain_and_a_long_message_may_be_a_probe() {
        let fault = KeyFault {
            through: None,
            remote: false,
            key: 1,
            addr: BUFFER,
            length: 64,
            problem: KeyProblem::WrongKind,
        };
        assert_eq!(
            posted().fail_request(SENDS, 1, Cause::LocalKey(Opcode::Send, fault)).pass(),
            Found::Reported(Check::SwappedKeys)
        );
        let too_long =
            || posted().fail_request(SENDS, 1, Cause::TooLong { length: 1 << 32, limit: 1 << 30 });
        assert_eq!(too_long().pass(), Found::Nothing);
        assert_eq!(too_long().fail(), Found::Reported(Check::LimitExceeded));
    }
}
