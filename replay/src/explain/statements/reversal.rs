//! Two events that a needed choice or fault makes change places.

use std::cmp::Reverse;

use rdmasim_model::{Note, Side};

use super::contrast::{Contrast, is_alike};
use super::{Mark, Standing, Statement, lessons};
use crate::explain::view::{View, qp_of};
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

fn conflict(one: &Event, other: &Event) -> Option<Conflict> {
    let qp = |event: &Event| event.changed_qp().or(event.request().and_then(qp_of));
    let post = |event: &Event| event.posted().map(|(request, _)| request.queue);
    Some(match [one, other].iter().filter(|event| event.lane.is_thread()).count() {
        _ if one.lane.host() != other.lane.host() => return None,
        2 if one.lane == other.lane => {
            (one.what.is_input() && other.what.is_input()).then_some(Conflict::TwoInputs)?
        }
        2 if post(one).is_some() && post(one) == post(other) => Conflict::TwoPosters,
        1.. if qp(one).is_some() && qp(one) == qp(other) => Conflict::OneQp,
        2 => Conflict::TwoThreads,
        1 => Conflict::ThreadAndNic,
        _ => return None,
    })
}

/// Of the pairs that change places before the runs part, the first of those that conflict most.
pub(super) fn find<'a>(contrast: &Contrast<'a>) -> Option<Statement<'a>> {
    let &Contrast { case, rerun, ref failing, ref other, parting } = contrast;
    // For each event of the rerun, the place of the same one in the failing run.
    let wr_id = |view: &View, it: &Event| Some(view.request(it.request()?)?.work.wr_id);
    let mut unmatched = Vec::from_iter(failing.iter().map(|&it| Some((it, wr_id(case, it)))));
    let positions = Vec::from_iter(other.iter().map(|event| {
        let own = wr_id(rerun, event);
        let is_it =
            |it: &Option<(&Event, _)>| it.is_some_and(|(it, id)| id == own && is_alike(it, event));
        unmatched.iter().position(is_it).inspect(|&at| unmatched[at] = None)
    }));
    let end =
        parting.map_or(failing.len(), |(at, _)| at + usize::from(failing[at].what.is_input()));
    // What the failing run never gets to counts only if it was to come next.
    let may_lose = Vec::from_iter(other.iter().enumerate().map(|(index, event)| {
        let is_next =
            || (0..index).all(|it| other[it].lane != event.lane || positions[it].is_some());
        let request = event.request().filter(|_| !event.lane.is_thread());
        positions[index].is_some() || request.map_or_else(is_next, |it| case.request(it).is_some())
    }));
    let mut best = None;
    for (index, at) in positions.iter().enumerate() {
        let Some(at) = at.filter(|&at| at < end) else { continue };
        for it in
            (0..index).filter(|&it| may_lose[it] && positions[it].is_none_or(|late| late > at))
        {
            best = best.max(conflict(failing[at], other[it]).map(|kind| (kind, Reverse((at, it)))));
        }
    }
    let (conflict, Reverse((at, loser))) = best?;
    let (winner, late, loser) = (failing[at], positions[loser].map(|at| failing[at]), other[loser]);
    let text = match (case.sentence(winner), late.map(|it| case.sentence(it))) {
        (one, Some(other)) => {
            format!("so {one} before {other}; in the rerun it is the other way round")
        }
        (one, None) => format!("so {one}; in the rerun, {} before that", rerun.sentence(loser)),
    };
    let request =
        [winner, loser].into_iter().find(|it| !it.lane.is_thread()).and_then(Event::request);
    // Two threads may post from one function, which then is where they race.
    let own = |view: &View<'a>, event| {
        view.places.frames(event).into_iter().find(|it| !it.is_in_header())
    };
    let shared = own(case, winner)
        .filter(|&it| conflict == Conflict::TwoPosters && Some(it) == own(rerun, loser));
    let it = Statement::seen(case, text)
        .with(Mark::new(case, winner, "both threads post here").at(shared))
        .mark(winner, "this comes first")
        .mark(late, "this comes second")
        .with(late.is_none().then(|| Mark::new(rerun, loser, "the rerun has this before")))
        .mark(case.posting(request), "the request that the NIC works on")
        .steps([case.origin(winner)]);
    let side = |event: &Event| match event.note()? {
        Note::Polled { completion, .. } => completion.cause.is_none().then_some(completion.side),
        _ => None,
    };
    let is_cm = [winner, loser].iter().any(|event| matches!(event.what, What::CmEvent { .. }));
    let lesson = match (conflict, side(loser), side(winner)) {
        (Conflict::TwoPosters, ..) => lessons::TWO_POSTERS,
        (Conflict::TwoInputs, Some(Side::Send), Some(Side::Receive)) => lessons::REPLY_FIRST,
        (Conflict::TwoInputs, Some(_), Some(_)) => lessons::TWO_QUEUES,
        (Conflict::TwoInputs, ..) if is_cm => lessons::CM_ORDER,
        _ => return Some(it),
    };
    Some(it.standing(Standing::Cause).lesson(lesson))
}
