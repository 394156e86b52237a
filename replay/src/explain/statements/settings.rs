//! The model says why a request fails. This finds the calls that set that up.

use rdmasim_model::QpState::{self, Init, Reset, Rtr, Rts};
use rdmasim_model::{Cause, Content, Note, QpAttr, QpId, QpName, RequestFault, RequestId};
use rdmasim_model::{Silence, WorkQueue};

use super::lessons::{self, Lesson};
use super::{Statement, errors};
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, What};

pub(super) struct FailedRequest<'a> {
    pub case: &'a Case<'a>,
    request: RequestId,
    /// When it last reached its peer, or else when its trouble showed.
    pub at: &'a Event,
    peer: Option<QpId>,
}

fn attributes(change: Option<&Event>) -> Option<&QpAttr> {
    if let Note::QpChanged { attr, .. } = change?.note()? { Some(attr) } else { None }
}

impl<'a> FailedRequest<'a> {
    pub fn new(case: &'a Case<'a>, request: RequestId, trouble: &'a Event) -> Self {
        let arrival = case.before(trouble).find_map(|event| {
            let Note::Arrived(burst) = event.note()? else { return None };
            let is_it = burst.request == request && matches!(burst.content, Content::Request(_));
            is_it.then(|| (event, QpName { host: case.host(event).into(), qpn: burst.dest_qpn }))
        });
        let peer = arrival.as_ref().and_then(|(at, name)| case.qp_named(name, at));
        Self { case, request, at: arrival.map_or(trouble, |it| it.0), peer }
    }

    /// `at` is the completion or event that has this cause.
    pub fn trace(&self, it: Statement<'a>, cause: &Cause, at: &'a Event) -> Statement<'a> {
        let stop = qp_of(self.request).and_then(|qp| self.case.entering(qp, QpState::Err, at));
        self.with_its_course(match cause {
            Cause::NoAnswer { silence, .. } => self.silence(it, silence),
            Cause::NoReceive { .. } => self.no_receive(it),
            Cause::Refused { fault, .. } | Cause::BadRequest { fault, .. } => {
                self.refusal(it, fault)
            }
            Cause::LocalKey(_, fault) => self.bad_key(it, fault, at),
            Cause::ReadMtuMismatch { .. } => self.unequal_mtus(it),
            Cause::PageFault { .. } => it.lesson(lessons::PAGE_FAULT),
            Cause::Flushed(_) => it.mark(stop, "the QP enters ERR here"),
            _ => it,
        })
    }

    /// Adds the request's post, and the first sign of its trouble.
    pub fn with_its_course(&self, it: Statement<'a>) -> Statement<'a> {
        let mut course = self.case.all().filter(|it| it.request() == Some(self.request));
        let setback = course.find(|event| match event.note() {
            Some(Note::Sent(it)) => {
                matches!(it.content, Content::RnrNak { .. } | Content::FatalNak(_))
            }
            note => matches!(note, Some(Note::Lost { why: Some(_), .. })),
        });
        let label = format!("the {} is posted here", self.case.kind_of(self.request));
        it.mark(self.case.posting(self.request), label).steps([setback])
    }

    pub fn own(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(qp_of(self.request)?, state, self.at)
    }

    pub fn peers(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.peer?, state, self.at)
    }

    fn on_the_peers_host(&self) -> impl Iterator<Item = &'a Event> + use<'a, '_> {
        self.case.before_on(self.at.lane.host(), self.at).filter(|_| self.peer.is_some())
    }

    /// The last message by which the peer's host spoke to the sender before the post.
    fn go_ahead(&self) -> Option<&'a Event> {
        let past = self.case.graph.past_of(self.case.posting(self.request)?);
        self.on_the_peers_host().filter(|it| past.contains(&it.id)).find(|event| {
            match &event.what {
                What::Rdma(Note::Posted { work, .. }) => work.opcode.is_some(),
                what => matches!(what, What::SegmentSent(_)) && event.lane.is_thread(),
            }
        })
    }

    /// The last change to the peer's QP. The kernel makes one for a process that has ended.
    fn peers_last_change(&self) -> Option<&'a Event> {
        let mut earlier = self.on_the_peers_host();
        let change = earlier.find(|it| it.changed_qp() == self.peer)?;
        let mut same_moment = earlier.take_while(|it| it.at == change.at);
        same_moment
            .find(|it| matches!(it.what, What::Ended { .. } | What::Fault(_)))
            .or(Some(change))
    }

    /// The causes of status 12.
    pub fn silence(&self, mut it: Statement<'a>, silence: &Silence) -> Statement<'a> {
        let [own_rtr, own_rts, peers_rtr] = [self.own(Rtr), self.own(Rts), self.peers(Rtr)];
        // The peer's host may have connected another QP to the sender than the addressed one.
        let own = qp_of(self.request).and_then(|qp| self.case.qp(qp)).map(|qp| qp.qpn);
        let is_to_us = |it: &&Event| attributes(Some(it)).map(|it| it.dest_qp_num) == own;
        let partner = self.on_the_peers_host().find(is_to_us).and_then(Event::changed_qp);
        let (change, is_addressed) =
            (self.peers_last_change(), partner.is_none_or(|it| Some(it) == self.peer));
        match silence {
            Silence::Oversize { path_mtu, .. } => {
                let fetches = self
                    .case
                    .request(self.request)
                    .and_then(|it| it.work.opcode)
                    .is_some_and(|it| it.fetches());
                let label = format!("path_mtu is set to {path_mtu} here");
                it.mark(if fetches { peers_rtr } else { own_rtr }, label).lesson(lessons::OVERSIZE)
            }
            Silence::Lost { .. } | Silence::Jammed { .. } => {
                it.steps([own_rts]).lesson(lessons::OUTAGE)
            }
            Silence::PeerState(peer, state @ (Reset | Init)) if is_addressed => {
                // A QP that was connected once has been reset too early, or not brought up again.
                let assumed = lessons::UNREADY_PEER.assumed.filter(|_| peers_rtr.is_none());
                it.mark(change, format!("the peer's QP is left in {state}"))
                    .mark(self.go_ahead(), format!("{}'s last word before the post", peer.host))
                    .lesson(Lesson { assumed, ..lessons::UNREADY_PEER })
            }
            Silence::PeerDestroyed(_) | Silence::PeerState(..) if is_addressed => {
                if let Some(Note::QpChanged { cause: Some(cause), .. }) =
                    change.and_then(Event::note)
                    && let Cause::Flushed(cause) = &**cause
                    && **cause != Cause::Modified
                {
                    it.text += &format!(", because {cause}");
                    return it.steps([change]);
                }
                it.mark(change, "the peer's QP stops here").lesson(lessons::STOPPED_PEER)
            }
            Silence::WrongPsn { .. } if partner == self.peer => {
                let (sent, expected) = (attributes(own_rts), attributes(peers_rtr));
                let differ =
                    sent.zip(expected).is_some_and(|(own, peer)| own.sq_psn != peer.rq_psn);
                it = it
                    .mark(own_rts, "sq_psn is set here")
                    .mark(peers_rtr, "the peer's rq_psn is set here");
                if differ { it.lesson(lessons::WRONG_PSN) } else { it }
            }
            Silence::RoceVersion { .. }
            | Silence::RepeatRefused(_)
            | Silence::InvalidateRefused(_) => it,
            _ => it
                .mark(own_rtr, "the peer's address and QP number are set here")
                .mark(peers_rtr, "the peer's side is set here")
                .lesson(lessons::WRONG_PEER),
        }
    }

    /// The cause of status 13.
    pub fn no_receive(&self, it: Statement<'a>) -> Statement<'a> {
        let srq = self.peer.and_then(|qp| self.case.qp(qp)?.init.srq);
        let queue = srq.map(WorkQueue::Shared).or(self.peer.map(WorkQueue::Receive));
        let is_receive = |it: &&Event| it.posted().is_some_and(|it| Some(it.0.queue) == queue);
        it.mark(self.case.posting(self.request), "no receive is posted for this")
            .mark(self.case.after(self.at).find(is_receive), "the peer's next receive")
            .mark(self.case.before(self.at).find(is_receive), "the peer's last receive until then")
            .steps([self.own(Rts), self.go_ahead()])
            .lesson(lessons::NO_RECEIVE)
    }

    fn refusal(&self, it: Statement<'a>, fault: &RequestFault) -> Statement<'a> {
        let failures =
            self.case.after(self.at).filter_map(|it| Some((it, errors::failed_completion(it)?)));
        let mut refusals =
            failures.filter(|it| matches!(it.1.cause.as_deref(), Some(Cause::BadRequest { .. })));
        let receive = refusals
            .find(|it| Some(it.1.qp) == self.peer)
            .and_then(|it| self.case.posting(it.0.request()));
        match fault {
            RequestFault::Key(fault) => self.bad_key(it, fault, self.at),
            RequestFault::ReceiveKey(fault) => {
                self.bad_key(it.mark(receive, "this receive has that key"), fault, self.at)
            }
            RequestFault::QpLacksRight(_) => {
                // A call that keeps the state may set the flags anew, and its event names no QP.
                let is_change = |it: &&Event| matches!(it.what, What::Called("ibv_modify_qp"));
                it.mark(
                    self.on_the_peers_host().find(is_change),
                    "a QP's attributes are changed here",
                )
                .mark(self.peers(Init), "the peer's QP gets its first qp_access_flags here")
                .lesson(lessons::QP_RIGHTS)
            }
            RequestFault::TooManyFetches { .. } => it
                .mark(self.own(Rts), "the QP gets its first max_rd_atomic here")
                .mark(self.peers(Rtr), "the peer's gets its first max_dest_rd_atomic here")
                .lesson(lessons::TOO_MANY_FETCHES),
            RequestFault::MtuMismatch { .. } => self.unequal_mtus(it),
            RequestFault::ReceiveTooShort { .. } => {
                it.mark(receive, "the message takes this receive").lesson(lessons::SHORT_RECEIVE)
            }
            _ => it,
        }
    }

    fn unequal_mtus(&self, it: Statement<'a>) -> Statement<'a> {
        it.mark(self.own(Rtr), "one path_mtu is set here")
            .mark(self.peers(Rtr), "and the other here")
            .lesson(lessons::UNEQUAL_MTUS)
    }
}
