//! An rdma_cm connection is not made.

use rdmasim_model::{CmKind, Note};

use super::Story;
use crate::explain::case::Case;
use crate::journal::{Event, What};

fn is_attempt(event: &&Event) -> bool {
    let What::Called(call) = event.what else { return false };
    call == "rdma_connect" || call.starts_with("rdma_resolve")
}

/// The failing host's last rdma_cm event reports an error.
pub(super) fn refused_connection<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let mut events =
        case.all().filter(|it| matches!(it.what, What::CmEvent { .. }) && case.past.contains(it));
    let event = events.rfind(|it| case.failing_host().is_none_or(|host| host == it.lane.host()))?;
    let What::CmEvent { cause: Some(cause), .. } = &event.what else { return None };
    let host = event.lane.host();
    let attempt_before = |event: &Event| case.before_on(event.lane.host(), event).find(is_attempt);
    let answer = case
        .origin(event)
        .filter(|it| it.lane.host() != host && matches!(it.what, What::Called(_)));
    let story = Story::new(format!("{}: {cause}", case.sentence(event)));
    let story = story
        .mark(answer, "the peer refuses here")
        .mark(attempt_before(event), "this attempt fails")
        .steps([event]);
    let is_peers_request = |note: &Note| {
        let Note::CmSent { message, .. } = note else { return false };
        matches!(message.kind, CmKind::Request { .. })
            && message.to.nic.host == host
            && message.from.nic.host != host
    };
    Some(match answer.and_then(attempt_before).or(case.note_before(event, is_peers_request)) {
        Some(crossing) => story
            .mark(crossing, "the peer is connecting too")
            .rule(
                "CM-2: requests in the two directions are separate connections, and \
                 may cross",
            )
            .assumed("that the two sides never connect at the same time")
            .fix(
                "break the tie the same way on both sides, for example by address: \
                 the loser accepts the winner's request, and expects its own to be \
                 rejected",
            ),
        None => story
            .rule(
                "CM-7, CM-8: a request is rejected if nothing listens or the peer \
                 refuses, and is unreachable if nothing answers",
            )
            .assumed("that the peer listens, and accepts, by the time that the request arrives")
            .fix(
                "listen before telling the peer to connect; on REJECTED or \
                 UNREACHABLE destroy the id, and try again with a new one",
            ),
    })
}
