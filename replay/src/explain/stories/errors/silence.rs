//! The peer does not answer, or has no receive: the causes of status 12 and 13.

use rdmasim_model::{Mtu, Note, QpName, QpState, Silence, WorkQueue};

use super::{Story, Victim};
use crate::journal::{Event, What};

const DROPS: &str = "RC-18: a packet is dropped without a word if its QP is absent, connected \
    elsewhere, or in RESET, INIT or ERR";

impl<'a> Victim<'_, 'a> {
    /// The causes of status 12.
    pub fn silence(&self, story: Story<'a>, silence: &Silence) -> Story<'a> {
        match silence {
            Silence::Oversize { path_mtu, active_mtu, .. } => {
                self.oversize(story, *path_mtu, *active_mtu)
            }
            Silence::Lost { .. } | Silence::Jammed { .. } => self.lost(story),
            Silence::PeerState(peer, state @ (QpState::Reset | QpState::Init)) => {
                self.unready_peer(story, peer, *state)
            }
            Silence::PeerDestroyed(peer) | Silence::PeerState(peer, _) => {
                self.stopped_peer(story, peer)
            }
            Silence::WrongPsn { .. } => {
                self.misaddressed(story).rule("RC-1: sq_psn must equal the peer's rq_psn")
            }
            _ => self.misaddressed(story).rule(DROPS),
        }
    }

    fn oversize(&self, story: Story<'a>, path_mtu: Mtu, active_mtu: Mtu) -> Story<'a> {
        let moments = self.case.request(self.request);
        let is_the_answer =
            moments.is_some_and(|it| it.accepted.is_some() && it.source_read.is_none());
        let setting = self.peers(QpState::Rtr).filter(|_| is_the_answer).or(self.own(QpState::Rtr));
        story
            .mark(setting, format!("path_mtu is set to {path_mtu} here"))
            .rule(
                "RC-16: ibv_modify_qp takes a path MTU above the port's active MTU, and packets \
                 that are too large then vanish; small messages still work",
            )
            .assumed(format!(
                "that the path carries packets of {path_mtu} bytes, where it carries {active_mtu}"
            ))
            .fix(
                "set path_mtu on both sides to the smaller active_mtu (ibv_query_port) of the two \
                 ports",
            )
    }

    fn lost(&self, story: Story<'a>) -> Story<'a> {
        story
            .mark(self.case.posting(self.request), "every try of this is lost")
            .steps([self.own(QpState::Rts)])
            .rule(
                "RC-7: once retry_cnt retries have timed out, the request fails and its QP enters \
                 ERR",
            )
            .assumed(
                "that the link delivers again within timeout and retry_cnt; both QPs are set up \
                 correctly",
            )
            .fix(
                "mend the link; to outlast an outage raise timeout or retry_cnt, or handle status \
                 12 by connecting a new QP and sending again",
            )
    }

    fn unready_peer(&self, story: Story<'a>, peer: &QpName, state: QpState) -> Story<'a> {
        let (case, host) = (self.case, &peer.host);
        let qp = case.qp_named(peer, self.at);
        let left = qp.and_then(|qp| case.entering(qp, state, self.at).or(case.creation(qp)));
        story
            .mark(left, format!("the peer's QP is left in {state}"))
            .mark(self.go_ahead(peer), format!("yet {host} lets the sender go ahead"))
            .rule(DROPS)
            .assumed("that the peer's QP reaches RTR before the first request is sent to it")
            .fix(format!(
                "on {host}, move that QP to RTR (and RTS) before telling the sender that it is \
                 ready"
            ))
    }

    fn stopped_peer(&self, story: Story<'a>, peer: &QpName) -> Story<'a> {
        let qp = self.case.qp_named(peer, self.at);
        let end = self.case.note_before(self.at, |note| match *note {
            Note::QpChanged { qp: it, state: QpState::Err | QpState::Reset, .. } => Some(it) == qp,
            _ => false,
        });
        let exit = end.filter(|end| !end.lane.is_thread()).and_then(|end| {
            self.case.before(end).next().filter(|it| matches!(it.what, What::Ended { .. }))
        });
        story
            .mark(exit.or(end), "the peer's QP stops here")
            .rule(DROPS)
            .assumed("that the peer keeps its QP until the request has completed")
            .fix(
                "agree on the end (a last message, or a barrier) before either side destroys its \
                 QP or exits, or treat status 12 as the peer having gone",
            )
    }

    fn misaddressed(&self, story: Story<'a>) -> Story<'a> {
        story
            .mark(self.own(QpState::Rtr), "the peer's address and QP number are set here")
            .mark(self.peers(QpState::Rtr), "the peer's side is set here")
            .assumed("that each QP holds the other's present GID or LID, QP number and PSN")
            .fix(
                "query these anew for each connection, exchange them, and give each side the \
                 other's values",
            )
    }

    /// The last message by which the peer's host let the sender go ahead.
    fn go_ahead(&self, peer: &QpName) -> Option<&'a Event> {
        let posted = self.case.posting(self.request)?;
        let past = self.case.graph.past_of(posted);
        let is_message = |event: &&Event| match &event.what {
            What::Rdma(Note::Posted { work, .. }) => work.opcode.is_some(),
            what => matches!(what, What::SegmentSent(_)),
        };
        self.case.before(posted).filter(is_message).find(|event| {
            event.lane.is_thread() && self.case.host(event) == &*peer.host && past.contains(event)
        })
    }

    /// The cause of status 13.
    pub fn no_receive(&self, story: Story<'a>, peer: &QpName) -> Story<'a> {
        let queue = self.case.qp_named(peer, self.at).map(WorkQueue::Receive);
        let late = self.setback().and_then(|nak| {
            self.case.note_after(
                nak,
                |note| matches!(note, Note::Posted { request, .. } if Some(request.queue) == queue),
            )
        });
        let setting = self.own(QpState::Rts).filter(|event| {
            matches!(event.note(), Some(Note::QpChanged { attr, .. }) if attr.rnr_retry < 7)
        });
        story
            .mark(setting.filter(|_| late.is_some()), "rnr_retry is set here")
            .mark(self.case.posting(self.request), "no receive is posted for this")
            .mark(late, "this receive comes too late")
            .mark(setting, "rnr_retry is set here")
            .steps([self.go_ahead(peer)])
            .rule(
                "RC-9, RC-11: a SEND or WRITE_WITH_IMM needs a receive at the peer; \
                 without one it is tried rnr_retry more times, and 7 means for ever",
            )
            .assumed(format!("that {} posts a receive before the message arrives", peer.host))
            .fix(
                "post receives before the peer may send, and repost one for each that \
                 completes; to wait out a slow receiver, set rnr_retry to 7 and \
                 min_rnr_timer above 0",
            )
    }
}
