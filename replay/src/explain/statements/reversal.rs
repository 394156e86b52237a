//! Two events that a needed choice or fault makes change places.

use std::cmp::Reverse;

use rdmasim_model::{Note, QpId, Side};

use super::contrast::Contrast;
use super::{Standing, Statement};
use crate::explain::view::qp_of;
use crate::journal::{Event, What};

/// Two events that a program may need in one order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Conflict {
    ThreadAndNic,
    TwoThreads,
    OneQp,
    TwoInputs,
    TwoPosters,
}

fn qp(event: &Event) -> Option<QpId> {
    match event.note()? {
        &(Note::QpChanged { qp, .. } | Note::QpDestroyed(qp)) => Some(qp),
        _ => event.request().and_then(qp_of),
    }
}

fn conflict(one: &Event, other: &Event) -> Option<Conflict> {
    let is_post = |event: &Event| matches!(event.note(), Some(Note::Posted { .. }));
    let queue = |event: &Event| event.request().map(|request| request.queue);
    let threads = [one, other].iter().filter(|event| event.lane.is_thread()).count();
    Some(match threads {
        _ if one.lane.host() != other.lane.host() => return None,
        2 if one.lane == other.lane && one.what.is_input() && other.what.is_input() => {
            Conflict::TwoInputs
        }
        2 if one.lane == other.lane => return None,
        2 if is_post(one) && is_post(other) && queue(one) == queue(other) => Conflict::TwoPosters,
        1.. if qp(one).is_some() && qp(one) == qp(other) => Conflict::OneQp,
        2 => Conflict::TwoThreads,
        1 => Conflict::ThreadAndNic,
        _ => return None,
    })
}

/// Of the pairs that change places before the runs part, the first of those that conflict most.
pub(super) fn find<'a>(contrast: &Contrast<'a>) -> Option<Statement<'a>> {
    let &Contrast { case, rerun, ref failing, ref other, parting } = contrast;
    let positions = contrast.positions();
    let end = parting
        .map_or(failing.len(), |(index, _)| index + usize::from(failing[index].what.is_input()));
    // What the failing run never gets to counts only if it was to come next.
    let is_next = |index: usize| {
        let mut earlier = (0..index).filter(|&it| other[it].lane == other[index].lane);
        match other[index].request().filter(|_| !other[index].lane.is_thread()) {
            Some(request) => case.request(request).is_some(),
            None => earlier.all(|it| positions[it].is_some()),
        }
    };
    let mut best: Option<(Conflict, Reverse<usize>, usize)> = None;
    for (index, position) in positions.iter().enumerate() {
        let Some(position) = position.filter(|&position| position < end) else { continue };
        for loser in (0..index).filter(|&it| positions[it].is_none_or(|late| late > position)) {
            let found =
                conflict(failing[position], other[loser]).map(|it| (it, Reverse(position), loser));
            if found.map(|it| (it.0, it.1)) > best.map(|it| (it.0, it.1))
                && (positions[loser].is_some() || is_next(loser))
            {
                best = found;
            }
        }
    }
    let (conflict, Reverse(position), loser) = best?;
    let (winner, late, loser) =
        (failing[position], positions[loser].map(|at| failing[at]), other[loser]);
    let second = late.map_or_else(|| rerun.sentence(loser), |late| case.sentence(late));
    let text = format!(
        "so {} before {second}; in the rerun it is the other way round",
        case.sentence(winner)
    );
    let lesson = lesson(conflict, winner, loser);
    let standing = if lesson.is_some() { Standing::Cause } else { Standing::Seen };
    let statement = Statement::new(case, standing, text)
        .mark(Some(winner).filter(|it| it.lane.is_thread()), "this comes first");
    let statement = match late {
        Some(late) => {
            statement.mark(Some(late).filter(|it| it.lane.is_thread()), "this comes second")
        }
        None => statement.mark_in(
            rerun,
            Some(loser).filter(|it| it.lane.is_thread()),
            "this has yet to come",
        ),
    };
    let request =
        [winner, loser].into_iter().find(|it| !it.lane.is_thread()).and_then(Event::request);
    let statement = statement
        .mark(request.and_then(|it| case.posting(it)), "the request that the NIC works on")
        .steps([Some(winner), late, case.origin(winner)]);
    Some(match lesson {
        Some((rule, help)) => statement.rule(rule).help(help),
        None => statement,
    })
}

/// The rule and the fix, if these two are known to have no order.
fn lesson(
    conflict: Conflict,
    winner: &Event,
    loser: &Event,
) -> Option<(&'static str, &'static str)> {
    let polled = |event: &Event| match event.note()? {
        Note::Polled { completion, .. } => completion.cause.is_none().then_some(completion.side),
        _ => None,
    };
    let is_cm = |event: &Event| matches!(event.what, What::CmEvent { .. });
    Some(match (conflict, polled(loser), polled(winner)) {
        (Conflict::TwoPosters, ..) => (
            "requests enter a queue in the order of their posts, and a thread may lose its CPU at \
             any time",
            "hold one lock from where a thread fixes its message's place in the order to its post",
        ),
        (Conflict::TwoInputs, Some(Side::Send), Some(Side::Receive)) => (
            "CQ-1: each work queue completes in order, but different queues have no order, so a \
             reply's receive may complete before the send that it answers",
            "retire a request, reuse its buffer and reopen the send window only once both its own \
             send completion and the reply have been polled",
        ),
        (Conflict::TwoInputs, Some(_), Some(_)) => (
            "CQ-1, XQP-1: each work queue completes in order, but different queues have no order",
            "tell completions apart by wr_id and accept them in any order, or put what must stay \
             in order on one queue",
        ),
        (Conflict::TwoInputs, ..) if is_cm(loser) || is_cm(winner) => (
            "CM-4, CM-11: rdma_cm events come in no order with completions, sockets or the peer's \
             own calls; data may arrive even before ESTABLISHED",
            "keep a state for each connection from rdma_accept or rdma_connect on, and handle \
             every event and completion in every state that it can meet",
        ),
        _ => return None,
    })
}
