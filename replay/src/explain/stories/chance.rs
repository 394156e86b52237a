//! What each kind of choice is allowed to do, and what a program should do about it.

use std::time::Duration;

use rdmasim_model::{Choice, Content, Note};

use super::Story;
use crate::Draw;
use crate::explain::case::Case;
use crate::journal::Event;

/// The rule that permits a choice, and the usual fix.
pub(super) fn lesson(choice: Choice) -> (&'static str, &'static str) {
    use Choice::*;
    match choice {
        SourceDelay => (
            "BUF-1: the NIC may start a request late, and read its buffer at any \
             time until it is retired",
            "poll the request's completion before changing its buffer or relying \
             on its effect, or send it inline",
        ),
        RequestLoss | AckLoss | Duplicate | Reorder => (
            "RC-5, BUF-2: what is lost is sent again, later and from the same buffer",
            "keep a buffer and its region as they are until the send's own \
             completion, and allow for delays of milliseconds",
        ),
        AckDelay | CompletionDelay | EventDelay => (
            "CQ-1, VIS-2: a completion may come long after its request has taken \
             effect, and in no order with other queues",
            "wait for the completion itself, and never infer it from a reply or \
             from the time that has passed",
        ),
        PlacementDelay | PlacementPart => (
            "VIS-2, VIS-3: a message that the peer has acknowledged may not be in \
             its memory yet; only the receive's completion says so",
            "poll the receive's completion before using its data",
        ),
        ReadSplit => (
            "MSG-4: a READ is no snapshot: it samples cache lines at different \
             times, in any order",
            "guard the data by a checksum or a version in each cache line, and \
             READ again on a mismatch",
        ),
        AtomicGap => (
            "ATM-2: a NIC's atomic excludes other atomics through the same NIC, \
             but not CPUs, other NICs or WRITEs",
            "update the word only by atomics through one NIC, with a loopback QP \
             on its own host",
        ),
        CmDelay => (
            "CM-4, CM-11: rdma_cm events come in no order with completions, \
             sockets or the peer's own calls",
            "keep a state for each connection, and handle every event in every \
             state that it can meet",
        ),
        TcpSplit => (
            "TCP is a stream, so a read may return only a part of a write",
            "read in a loop until the whole message is there",
        ),
        Congestion | LinkJitter | TcpDelay | PortPause => (
            "XQP-1: different QPs and sockets have no order, and any message may be late",
            "send what must stay in order on one QP, or wait for an answer in between",
        ),
        _ => (
            "any thread, message or completion may be late",
            "wait for the event itself, rather than for some time or for a sign of it",
        ),
    }
}

/// All that is known is that the failure needs this choice.
pub(super) fn needed<'a>(case: &Case<'a>, draw: Draw) -> Story<'a> {
    let (rule, fix) = lesson(draw.choice);
    let (host, what) = (case.host_name(draw.entity.host), draw.choice.describe(draw.value));
    let struck = case.struck_by(draw.choice);
    if let Some(story) = struck.and_then(|struck| outlasted_deadline(case, draw, struck)) {
        return story;
    }
    let call = struck.and_then(|it| if it.lane.is_thread() { Some(it) } else { case.origin(it) });
    let story = Story::new(format!("the failure happens only when, on {host}, {what}"));
    story
        .mark(call, "the choice befalls this")
        .mark(case.symptom(), "the failure shows here")
        .steps([struck])
        .rule(rule)
        .fix(fix)
}

/// A delay that matters although it reorders nothing has outlasted a deadline of the program's.
fn outlasted_deadline<'a>(case: &Case<'a>, draw: Draw, struck: &'a Event) -> Option<Story<'a>> {
    const SHORTEST_DEADLINE: Duration = Duration::from_micros(15);
    let delay = Some(draw.choice.delay(draw.value)).filter(|&delay| delay >= SHORTEST_DEADLINE)?;
    let request = struck
        .request()
        .filter(|_| !struck.lane.is_thread() || draw.choice == Choice::SourceDelay)?;
    let posted = case.posting(request).filter(|it| Some(it.lane.host()) == case.failing_host())?;
    let cause = format!(
        "a {} takes {} µs longer, and no two events change places, so {} has \
         probably given up on it at a deadline, while the NIC still holds it",
        case.kind_of(request),
        delay.as_micros(),
        case.host(posted)
    );
    let story = Story::new(cause)
        .mark(posted, "this request outlasts the deadline")
        .mark(case.polling(request), "its completion still comes")
        .mark(case.symptom(), "the failure shows here")
        .steps([case.event(case.request(request)?.placed)])
        .rule(
            "BUF-4: a posted request cannot be cancelled; the NIC owns its \
             buffer, and returns its wr_id, however long that takes",
        )
        .assumed("that a request is over once the program stops waiting for it");
    Some(story.fix(
        "after a timeout keep the buffer, its region and whatever wr_id \
         points to until the completion is polled; move the QP to ERR to \
         hasten that",
    ))
}

/// The NIC reads or updates memory in two steps, and a CPU comes between them.
pub(super) fn split_access<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (_, draw) = case
        .choices()
        .rfind(|(_, it)| matches!(it.choice, Choice::AtomicGap | Choice::ReadSplit))?;
    let struck = case.struck_by(draw.choice)?;
    let request = struck.request()?;
    let (target, (rule, fix)) = (case.host(struck), lesson(draw.choice));
    let end = case.note_after(struck, |note| match note {
        Note::Placed { request: placed, .. } => *placed == request,
        Note::Sent(burst) => burst.request == request && burst.content == Content::ReadData,
        _ => false,
    });
    let (cause, assumed) = match draw.choice {
        Choice::AtomicGap => (
            format!(
                "something on {target} changes a word between the load and the store \
                 of a NIC's atomic, so one update is lost"
            ),
            "that the NIC's atomic is atomic against the CPU",
        ),
        _ => (
            format!(
                "{target}'s memory changes while a READ samples it, so the result \
                 mixes old and new bytes"
            ),
            "that a READ sees all its bytes at one instant",
        ),
    };
    let story = Story::new(cause)
        .mark(case.posting(request), "this is not one step")
        .steps([Some(struck), end]);
    Some(story.rule(rule).assumed(assumed).fix(fix))
}
