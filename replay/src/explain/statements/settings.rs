//! The model says why a request fails. This finds the calls that set that up.

use rdmasim_model::{
    Cause, Content, Element, Note, QpId, QpName, QpState, RequestFault, RequestId, Silence, Status,
    WorkQueue,
};

use super::Statement;
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, What};

const DROPS: &str = "RC-18: a packet is dropped without a word if its QP is absent, connected \
    elsewhere, or in RESET, INIT or ERR";

pub(super) struct FailedRequest<'a> {
    pub case: &'a Case<'a>,
    pub request: RequestId,
    /// When its trouble showed.
    pub at: &'a Event,
}

pub(super) fn add<'a>(
    it: Statement<'a>,
    failed: &FailedRequest<'a>,
    cause: &Cause,
) -> Statement<'a> {
    let it = match cause {
        Cause::NoAnswer { silence, .. } => failed.silence(it, silence),
        Cause::NoReceive { peer, .. } => failed.no_receive(it.open(), peer),
        Cause::Refused { fault, .. } | Cause::BadRequest { fault, .. } => {
            failed.refusal(it.open(), fault)
        }
        Cause::LocalKey(_, fault) => failed.bad_key(it.open(), fault, failed.at.lane.host()),
        Cause::ReadMtuMismatch { .. } => failed.unequal_mtus(it),
        Cause::PageFault { .. } => it
            .rule("ODP-3: a NIC that lacks a page answers with an RNR NAK while it gets it")
            .help("allow RNR retries, or prefetch the pages with ibv_advise_mr"),
        Cause::Flushed(_) => it.mark(failed.own(QpState::Err), "the QP enters ERR here"),
        _ => it.open(),
    };
    failed.with_its_course(it)
}

impl<'a> FailedRequest<'a> {
    /// Adds the request's post, and the first sign of its trouble.
    pub fn with_its_course(&self, it: Statement<'a>) -> Statement<'a> {
        let is_setback = |note: &Note| match note {
            Note::Sent(burst) => {
                matches!(burst.content, Content::RnrNak { .. } | Content::FatalNak(_))
            }
            _ => matches!(note, Note::Lost { why: Some(_), .. }),
        };
        let posted = self.case.posting(self.request);
        let mut steps = posted.into_iter().flat_map(|posted| self.case.after(posted));
        let setback = steps
            .find(|it| it.request() == Some(self.request) && it.note().is_some_and(is_setback));
        it.mark(posted, format!("the {} is posted here", self.case.kind_of(self.request)))
            .steps([setback])
    }

    pub fn own(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(qp_of(self.request)?, state, self.at)
    }

    /// The QP that the request reached.
    fn peer(&self) -> Option<QpId> {
        let (arrival, qpn) = self.case.before(self.at).find_map(|event| match event.note()? {
            Note::Arrived(burst) if burst.request == self.request => {
                matches!(burst.content, Content::Request(_)).then_some((event, burst.dest_qpn))
            }
            _ => None,
        })?;
        self.case.qp_named(&QpName { host: self.case.host(arrival).into(), qpn }, self.at)
    }

    pub fn peers(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.peer()?, state, self.at)
    }

    /// Whether the QP that the request reached is connected to the one that sent it.
    fn is_peers_peer(&self) -> bool {
        let own = qp_of(self.request).and_then(|qp| self.case.qp(qp)).map(|qp| qp.qpn);
        let setting = self.peers(QpState::Rtr).and_then(Event::note);
        !matches!(setting, Some(Note::QpChanged { attr, .. }) if Some(attr.dest_qp_num) != own)
    }

    /// The last message by which the peer's host spoke to the sender before the post.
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

    /// The call that brought a QP to its state. The kernel does that for a process that has ended.
    fn stop_of(&self, peer: &QpName) -> Option<&'a Event> {
        let change = self.case.last_change(self.case.qp_named(peer, self.at)?, self.at)?;
        let is_end = |it: &&Event| matches!(it.what, What::Ended { .. } | What::Fault(_));
        let same_moment =
            self.case.before_on(change.lane.host(), change).take_while(|it| it.at == change.at);
        same_moment.into_iter().find(is_end).or(Some(change))
    }

    /// The causes of status 12.
    pub fn silence(&self, it: Statement<'a>, silence: &Silence) -> Statement<'a> {
        match silence {
            Silence::Oversize { path_mtu, .. } => {
                let moments = self.case.request(self.request);
                let is_the_answer = moments.is_some_and(|it| it.accepted.is_some() && it.source_read.is_none());
                let setting = self.peers(QpState::Rtr).filter(|_| is_the_answer);
                it.mark(setting.or(self.own(QpState::Rtr)), format!("path_mtu is set to {path_mtu} here"))
                    .rule(
                        "RC-16: ibv_modify_qp takes a path MTU above the port's active MTU, and \
                         packets that are too large then vanish; small messages still work",
                    )
                    .assumed(format!("that the path carries packets of {path_mtu} bytes"))
.help("set path_mtu on both sides to the smaller active_mtu (ibv_query_port) of the two ports")
            }
            Silence::Lost { .. } | Silence::Jammed { .. } => it
                .steps([self.own(QpState::Rts)])
                .rule("RC-7: once retry_cnt retries have timed out, the request fails and its QP enters ERR")
                .assumed("that the link delivers again within timeout and retry_cnt")
.help("to outlast an outage raise timeout or retry_cnt, or handle status 12 by \
                     connecting a new QP and sending again",
                ),
            Silence::PeerState(peer, state @ (QpState::Reset | QpState::Init)) => it
                .mark(self.stop_of(peer), format!("the peer's QP is left in {state}"))
                .mark(self.go_ahead(peer), format!("{}'s last word before the post", peer.host))
                .rule(DROPS)
                .assumed("that the peer's QP reaches RTR before the first request is sent to it")
.help(format!("on {}, have that QP in RTR (and RTS) before the sender may post", peer.host)),
            Silence::PeerDestroyed(peer) | Silence::PeerState(peer, _) => {
                it.open().mark(self.stop_of(peer), "the peer's QP stops here").rule(DROPS).help(
                    "agree on the end (a last message, or a barrier) before either side stops its \
                     QP or exits, or treat status 12 as the peer having gone",
                )
            }
            Silence::WrongPsn { .. } if self.is_peers_peer() => it.open()
                .mark(self.own(QpState::Rts), "sq_psn is set here")
                .mark(self.peers(QpState::Rtr), "the peer's rq_psn is set here")
                .rule("RC-1: sq_psn must equal the peer's rq_psn")
                .help("exchange the first PSNs for each connection, and give each side the other's as rq_psn"),
            Silence::NoSuchPort { .. } | Silence::WrongPsn { .. } | Silence::PeerAbsent(_)
            | Silence::PeerOnOtherPort { .. }
            | Silence::PeerConnectedElsewhere { .. } => it.open()
                .mark(self.own(QpState::Rtr), "the peer's address and QP number are set here")
                .mark(self.peers(QpState::Rtr), "the peer's side is set here")
                .rule(DROPS)
                .help("give each QP the other's present GID or LID and QP number"),
            _ => it,
        }
    }

    /// The cause of status 13.
    pub fn no_receive(&self, it: Statement<'a>, peer: &QpName) -> Statement<'a> {
        let qp = self.case.qp_named(peer, self.at);
        let srq = qp.and_then(|qp| self.case.qp(qp)?.init.srq);
        let queue = srq.map(WorkQueue::Shared).or(qp.map(WorkQueue::Receive));
        let is_limit = |note: &Note| matches!(note, Note::Raised(it) if Some(it.element) == srq.map(Element::Srq));
        let limit = self.case.note_before(self.at, is_limit);
        let armed = limit.and_then(|limit| {
            self.case
                .last_call("ibv_modify_srq", limit.lane.host(), self.at)
                .filter(|it| it.id < limit.id)
        });
        let is_receive = |note: &Note| matches!(note, Note::Posted { request, .. } if Some(request.queue) == queue);
        let is_nak = |note: &Note| matches!(note, Note::Sent(it) if it.request == self.request && matches!(it.content, Content::RnrNak { .. }));
        let nak = self.case.note_before(self.at, is_nak).unwrap_or(self.at);
        let last = self.case.note_before(nak, is_receive);
        it.mark(self.case.posting(self.request), "no receive is posted for this")
            .mark(self.case.note_after(nak, is_receive), "this receive comes too late")
            .mark(last, "the peer's last receive until then")
            .mark(armed, "the last ibv_modify_srq; the one event of a limit has come since")
            .steps([limit, self.own(QpState::Rts), self.go_ahead(peer)])
            .rule(
                "RC-9, RC-11: a SEND or WRITE_WITH_IMM needs a receive at the peer; without one it \
                 is tried rnr_retry more times, and 7 means for ever",
            )
            .help(
                "post receives before the peer may send, and repost one for each that completes; \
                 to wait out a slow receiver, set rnr_retry to 7 and min_rnr_timer above 0",
            )
    }

    fn refusal(&self, it: Statement<'a>, fault: &RequestFault) -> Statement<'a> {
        let host = self.peer().and_then(|qp| self.case.qp(qp)).map(|qp| qp.nic.host);
        let failed_receive = || {
            self.case.all().find_map(|event| match event.note()? {
                Note::Completed { request, completion, .. }
                    if Some(completion.qp) == self.peer()
                        && [Status::LocalLength, Status::LocalProtection]
                            .contains(&completion.status) =>
                {
                    self.case.posting(*request)
                }
                _ => None,
            })
        };
        match (fault, host) {
            (RequestFault::Key(fault), Some(host)) => self.bad_key(it, fault, host),
            (RequestFault::ReceiveKey(fault), Some(host)) => self.bad_key(it.mark(failed_receive(), "this receive has that key"), fault, host),
            (RequestFault::QpLacksRight(_), _) => it
                .mark(self.peers(QpState::Init), "qp_access_flags are set here")
                .rule("ERR-10, MR-2: remote access needs the right on the responder's QP as well as on the key")
                .help("add the right to the responder's qp_access_flags"),
            (RequestFault::TooManyFetches { .. }, _) => it
                .mark(self.own(QpState::Rts), "max_rd_atomic is set here")
                .mark(self.peers(QpState::Rtr), "the peer's max_dest_rd_atomic is set here")
                .rule("RC-15: beyond the peer's max_dest_rd_atomic, a READ or an atomic fails")
                .help("exchange the depths, and keep max_rd_atomic within the peer's max_dest_rd_atomic"),
            (RequestFault::MtuMismatch { .. }, _) => self.unequal_mtus(it),
            (RequestFault::ReceiveTooShort { .. }, _) => it
                .mark(failed_receive(), "this receive is too short")
                .rule("ERR-14, UD-2: a message must fit the oldest posted receive, and a datagram needs 40 bytes more")
                .help("make every receive as long as the longest message"),
            _ => it,
        }
    }

    fn unequal_mtus(&self, it: Statement<'a>) -> Statement<'a> {
        it.mark(self.own(QpState::Rtr), "one path_mtu is set here")
            .mark(self.peers(QpState::Rtr), "and the other here")
            .rule("RC-17: with unequal path MTUs, only messages that fit the smaller work")
            .help("exchange the ports' active_mtu, and use the smaller on both sides")
    }
}
