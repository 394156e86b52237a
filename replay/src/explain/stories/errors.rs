//! A request fails, or can never finish. The model says why; this finds the call that set it up.

use rdmasim_model::{Cause, KeyFault, KeyProblem, Note, QpId, QpName, QpState, RequestFault};
use rdmasim_model::{Content, HostId, RequestId, Side, Silence, Stall, Status, WorkQueue};

use super::Story;
use crate::explain::case::{Case, qp_of};
use crate::journal::{Event, What};

/// A request in trouble.
struct Victim<'c, 'a> {
    case: &'c Case<'a>,
    request: RequestId,
    qp: QpId,
    /// When its trouble showed.
    at: &'a Event,
}

pub(super) fn first_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let failed = root_failure(case).and_then(|failure| failed_completion(case, failure));
    failed.or_else(|| stuck_queue(case)).or_else(|| asynchronous_error(case))
}

fn failures<'a>(
    case: &Case<'a>,
) -> impl DoubleEndedIterator<Item = (&'a Event, &'a Cause)> + use<'a> {
    case.all().filter_map(|event| match event.note()? {
        Note::Completed { completion, .. } if completion.status != Status::Flushed => {
            Some((event, completion.cause.as_deref()?))
        }
        _ => None,
    })
}

/// The completion whose failure reached the program first, unless it only echoes another.
pub(super) fn root_failure<'a>(case: &Case<'a>) -> Option<(&'a Event, &'a Cause)> {
    let failures = Vec::from_iter(failures(case));
    let is_stall = case.failing_host().is_none();
    let &(event, cause) =
        failures.iter().find(|(event, _)| is_stall || case.past.contains(event))?;
    let is_echo =
        matches!(cause, Cause::NoAnswer { silence: Silence::PeerState(_, QpState::Err), .. });
    Some(if is_echo { failures[0] } else { (event, cause) })
}

/// The last failure that no injected fault accounts for.
pub(super) fn own_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let is_a_faults = |cause: &Cause| {
        matches!(
            cause,
            Cause::Injected(_)
                | Cause::NoAnswer {
                    silence: Silence::Lost { .. }
                        | Silence::PeerDestroyed(_)
                        | Silence::PeerState(_, QpState::Err),
                    ..
                }
        )
    };
    let (at, cause) = failures(case).next_back().filter(|(_, cause)| !is_a_faults(cause))?;
    failed_completion(case, (at, cause))
}

fn failed_completion<'a>(case: &Case<'a>, (at, cause): (&'a Event, &Cause)) -> Option<Story<'a>> {
    let Note::Completed { request, ref completion, .. } = *at.note()? else { return None };
    let status = completion.status;
    let story = Story::new(format!(
        "{}'s {} fails with status {} ({status}): {cause}",
        case.host(at),
        case.kind_of(request),
        status as u32
    ));
    // A receive fails for the message that came to it.
    let message = case.causes_of(at).filter_map(Event::request).find(|&other| other != request);
    let sent = message.filter(|_| completion.side == Side::Receive).unwrap_or(request);
    let victim = Victim { case, request: sent, qp: qp_of(sent).unwrap_or(completion.qp), at };
    Some(victim.tell(story, cause).steps([Some(at), case.polling(request)]))
}

fn stuck_queue<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (at, stuck) = case.all().find_map(|event| match &event.what {
        What::Stuck(stuck)
            if case.failing_host().is_none()
                || !matches!(stuck.stall, Stall::FullOfUnsignaled { .. }) =>
        {
            Some((event, stuck))
        }
        _ => None,
    })?;
    // A request that is merely under way when its host fails for other reasons is no cause.
    if case.failing_host().is_some() && case.choices().next().is_some() {
        return None;
    }
    let name = QpName { host: case.host(at).into(), qpn: stuck.qpn };
    let qp = case.qp_named(&name, at)?;
    let queue = || case.requests().filter(|(id, _)| id.queue == WorkQueue::Send(qp));
    let done = queue().rfind(|(_, it)| it.accepted.or(it.completed).is_some()).map(|(id, _)| id);
    let (request, _) = queue().find(|&(id, _)| Some(id) > done).or(queue().next_back())?;
    let victim = Victim { case, request, qp, at };
    let story = Story::new(format!("{}'s {stuck}", name.host));
    let story = match &stuck.stall {
        Stall::EndlessRnr(_, peer) => victim.no_receive(story, peer),
        Stall::NoTimeout(_, silence) | Stall::Retrying(_, silence) => {
            victim.silence(story, silence)
        }
        Stall::NoFetchDepth(_) => (story.mark(victim.own(QpState::Rts), "max_rd_atomic is 0"))
            .rule("RC-14: beyond max_rd_atomic READs and atomics in flight, the send queue waits")
            .fix("set max_rd_atomic (initiator_depth in rdma_cm) to at least 1"),
        Stall::HeldInSqd(_) => (story.mark(victim.own(QpState::Sqd), "the QP stays in SQD"))
            .rule("QP-15: SQD finishes what has started, and holds the rest")
            .fix("move the QP back to RTS once it has drained"),
        Stall::FullOfUnsignaled { .. } => (story
            .mark(case.posting(request), "no request in the queue is signaled"))
        .rule("CAP-4: only polling a later completion frees the slot of an unsignaled send")
        .assumed("that an unsignaled send frees its slot by itself")
        .fix("signal at least one send in every max_send_wr, and poll its completion"),
    };
    Some(victim.with_its_course(story))
}

fn asynchronous_error<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let (at, event, cause) = case.all().find_map(|at| match at.note()? {
        Note::Raised(event) => Some((at, event, event.cause.as_deref()?)),
        _ => None,
    })?;
    let story = Story::new(format!(
        "{} gets the asynchronous event {}: {cause}",
        case.host(at),
        event.kind
    ));
    let story = match (cause, event.element) {
        (Cause::CqOverrun { .. }, rdmasim_model::Element::Cq(cq)) => {
            let creation = case.note_before(
                at,
                |note| matches!(*note, Note::CqCreated { cq: it, .. } if it == cq),
            );
            (story.mark(creation, "this CQ is too small").steps(case.causes_of(at)))
                .rule("CQ-3: a completion for a full CQ kills the CQ, and then every QP that needs it")
                .assumed("that completions are polled before the CQ fills")
                .fix("make the CQ as deep as all of its send and receive queues together")
        }
        (Cause::BadRequest { .. }, _) => {
            let request = case.causes_of(at).find_map(Event::request)?;
            Victim { case, request, qp: qp_of(request)?, at }.tell(story, cause)
        }
        _ => return None,
    };
    Some(story.steps([at]))
}

impl<'a> Victim<'_, 'a> {
    fn tell(&self, story: Story<'a>, cause: &Cause) -> Story<'a> {
        let story = match cause {
            Cause::NoAnswer { silence, .. } => self.silence(story, silence),
            Cause::NoReceive { peer, .. } => self.no_receive(story, peer),
            Cause::Refused { fault, .. } | Cause::BadRequest { fault, .. } => self.refusal(story, fault),
            Cause::LocalKey(_, fault) => self.bad_key(story, fault, self.at.lane.host()),
            Cause::ReadMtuMismatch { .. } => self.unequal_mtus(story),
            Cause::TooLong { .. } | Cause::DatagramTooLong { .. } => story
                .rule("CAP-8, UD-4: a message has at most max_msg_sz bytes, and a datagram at most the active MTU")
                .fix("take the limit from ibv_query_port, and split what is longer"),
            _ => story
                .rule("POST-9: a post checks little, and the NIC reports the rest in the completion")
                .fix("correct the request as the cause says"),
        };
        self.with_its_course(story)
    }

    /// Adds the request's post, and the first sign of its trouble.
    fn with_its_course(&self, story: Story<'a>) -> Story<'a> {
        let posted = self.case.posting(self.request);
        let story =
            story.mark(posted, format!("the {} that fails", self.case.kind_of(self.request)));
        story.steps([self.setback()])
    }

    fn setback(&self) -> Option<&'a Event> {
        let is_setback = |note: &Note| match note {
            Note::Sent(burst) => {
                matches!(burst.content, Content::RnrNak { .. } | Content::FatalNak(_))
            }
            _ => matches!(note, Note::Lost { why: Some(_), .. }),
        };
        let mut steps = self.case.after(self.case.posting(self.request)?);
        steps.find(|it| it.request() == Some(self.request) && it.note().is_some_and(is_setback))
    }

    fn own(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.qp, state, self.at)
    }

    /// The QP that the request reached.
    fn peer(&self) -> Option<QpId> {
        let arrival = self.case.note_before(self.at, |note| {
            matches!(note, Note::Arrived(burst) if burst.request == self.request && matches!(burst.content, Content::Request(_)))
        })?;
        let Note::Arrived(burst) = arrival.note()? else { return None };
        self.case.qp_named(
            &QpName { host: self.case.host(arrival).into(), qpn: burst.dest_qpn },
            self.at,
        )
    }

    fn peers(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.peer()?, state, self.at)
    }

    /// The last message by which the peer's host let the sender go ahead.
    fn go_ahead(&self, peer: &QpName) -> Option<&'a Event> {
        let posted = self.case.posting(self.request)?;
        let past = self.case.graph.past_of(posted);
        self.case.before(posted).find(|event| {
            matches!(
                event.what,
                What::SegmentSent(_)
                    | What::Rdma(Note::Posted {
                        work: rdmasim_model::Work { opcode: Some(_), .. },
                        ..
                    })
            ) && event.lane.is_thread()
                && self.case.host(event) == &*peer.host
                && past.contains(event)
        })
    }

    /// The causes of status 12.
    fn silence(&self, story: Story<'a>, silence: &Silence) -> Story<'a> {
        const DROPS: &str = "RC-18: a packet is dropped without a word if its QP is absent, connected elsewhere, or in RESET, INIT or ERR";
        let case = self.case;
        match silence {
            Silence::Oversize { path_mtu, active_mtu, .. } => {
                let answers = self.peers(QpState::Rtr).filter(|_| case.request(self.request).is_some_and(|it| it.accepted.is_some() && it.source_read.is_none()));
                (story.mark(answers.or(self.own(QpState::Rtr)), format!("path_mtu is set to {path_mtu} here")))
                    .rule("RC-16: ibv_modify_qp takes a path MTU above the port's active MTU, and packets that are too large then vanish; small messages still work")
                    .assumed(format!("that the path carries packets of {path_mtu} bytes, where it carries {active_mtu}"))
                    .fix("set path_mtu on both sides to the smaller active_mtu (ibv_query_port) of the two ports")
            }
            Silence::Lost { .. } => (story.mark(case.posting(self.request), "every try of this is lost").steps([self.own(QpState::Rts)]))
                .rule("RC-7: once retry_cnt retries have timed out, the request fails and its QP enters ERR")
                .assumed("that the link delivers again within timeout and retry_cnt; both QPs are set up correctly")
                .fix("mend the link; to outlast an outage raise timeout or retry_cnt, or handle status 12 by connecting a new QP and sending again"),
            Silence::PeerState(peer, state @ (QpState::Reset | QpState::Init)) => {
                let qp = case.qp_named(peer, self.at);
                let left = qp.and_then(|qp| case.entering(qp, *state, self.at).or(case.creation(qp)));
                (story.mark(left, format!("the peer's QP is left in {state}")))
                    .mark(self.go_ahead(peer), format!("yet {} lets the sender go ahead", peer.host))
                    .rule(DROPS)
                    .assumed("that the peer's QP reaches RTR before the first request is sent to it")
                    .fix(format!("on {}, move that QP to RTR (and RTS) before telling the sender that it is ready", peer.host))
            }
            Silence::PeerDestroyed(peer) | Silence::PeerState(peer, _) => {
                let qp = case.qp_named(peer, self.at);
                let end = case.note_before(self.at, |note| match *note {
                    Note::QpChanged { qp: it, state, .. } => Some(it) == qp && matches!(state, QpState::Err | QpState::Reset),
                    _ => false,
                });
                let exit = end.filter(|end| !end.lane.is_thread()).and_then(|end| {
                    case.before(end).next().filter(|it| matches!(it.what, What::Ended { .. }))
                });
                (story.mark(exit.or(end), "the peer's QP stops here"))
                    .rule(DROPS)
                    .assumed("that the peer keeps its QP until the request has completed")
                    .fix("agree on the end (a last message, or a barrier) before either side destroys its QP or exits, or treat status 12 as the peer having gone")
            }
            _ => (story.mark(self.own(QpState::Rtr), "the peer's address and QP number are set here"))
                .mark(self.peers(QpState::Rtr), "the peer's side is set here")
                .rule(if matches!(silence, Silence::WrongPsn { .. }) { "RC-1: sq_psn must equal the peer's rq_psn" } else { DROPS })
                .assumed("that each QP holds the other's present GID or LID, QP number and PSN")
                .fix("query these anew for each connection, exchange them, and give each side the other's values"),
        }
    }

    fn no_receive(&self, story: Story<'a>, peer: &QpName) -> Story<'a> {
        let queue = self.case.qp_named(peer, self.at).map(WorkQueue::Receive);
        let late = self.setback().and_then(|nak| {
            self.case.note_after(
                nak,
                |note| matches!(note, Note::Posted { request, .. } if Some(request.queue) == queue),
            )
        });
        (story.mark(late, "this receive comes too late"))
            .mark(self.case.posting(self.request), "no receive is posted for this")
            .mark(self.own(QpState::Rts), "rnr_retry is set here")
            .steps([self.go_ahead(peer)])
            .rule("RC-9, RC-11: a SEND or WRITE_WITH_IMM needs a receive at the peer; without one it is tried rnr_retry more times, and 7 means for ever")
            .assumed(format!("that {} posts a receive before the message arrives", peer.host))
            .fix("post receives before the peer may send, and repost one for each that completes; to wait out a slow receiver, set rnr_retry to 7 and min_rnr_timer above 0")
    }

    fn refusal(&self, story: Story<'a>, fault: &RequestFault) -> Story<'a> {
        let host = self.peer().and_then(|qp| self.case.qp(qp)).map(|qp| qp.nic.host);
        match (fault, host) {
            (RequestFault::Key(fault) | RequestFault::ReceiveKey(fault), Some(host)) => self.bad_key(story, fault, host),
            (RequestFault::QpLacksRight(_), _) => (story.mark(self.peers(QpState::Init), "qp_access_flags are set here"))
                .rule("ERR-10, MR-2: remote access needs the right on the responder's QP as well as on the key")
                .fix("add the right to the responder's qp_access_flags"),
            (RequestFault::TooManyFetches { .. }, _) => (story.mark(self.own(QpState::Rts), "max_rd_atomic is set here"))
                .mark(self.peers(QpState::Rtr), "the peer's max_dest_rd_atomic is smaller")
                .rule("RC-15: beyond the peer's max_dest_rd_atomic, a READ or an atomic fails")
                .assumed("that the peer serves as many READs at once as this side sends")
                .fix("exchange the depths, and keep max_rd_atomic within the peer's max_dest_rd_atomic"),
            (RequestFault::MtuMismatch { .. }, _) => self.unequal_mtus(story),
            (RequestFault::ReceiveTooShort { .. }, _) => {
                let is_failed = |note: &Note| matches!(note, Note::Completed { completion, .. } if completion.side == Side::Receive && completion.status == Status::LocalLength);
                let receive = self.case.all().find(|it| it.note().is_some_and(is_failed)).and_then(Event::request);
                (story.mark(receive.and_then(|it| self.case.posting(it)), "this receive is too short"))
                    .rule("ERR-14, UD-2: a message must fit the oldest posted receive, and a datagram needs 40 bytes more")
                    .fix("size every receive for the longest message")
            }
            _ => story
                .rule("ERR-9 to ERR-16: a responder refuses a request that it cannot carry out, and both QPs enter ERR")
                .fix("correct the request as the cause says"),
        }
    }

    fn unequal_mtus(&self, story: Story<'a>) -> Story<'a> {
        (story.mark(self.own(QpState::Rtr), "one path_mtu is set here"))
            .mark(self.peers(QpState::Rtr), "and the other here")
            .rule("RC-17: with unequal path MTUs, only messages that fit the smaller work")
            .assumed("that both sides arrive at the same path MTU")
            .fix("exchange the ports' active_mtu, and use the smaller on both sides")
    }

    /// `host` is the key's owner.
    fn bad_key(&self, story: Story<'a>, fault: &KeyFault, host: HostId) -> Story<'a> {
        let registered = self.case.registration(fault.key, host, self.at);
        let revoked = registered.and_then(|event| {
            let Note::Registered { keys, .. } = event.note()? else { return None };
            self.case.note_after(
                event,
                |note| matches!(*note, Note::Deregistered(lkey) if lkey == keys.lkey),
            )
        });
        let posted = self.case.posting(self.request);
        match fault.problem {
            KeyProblem::Revoked => (story.mark(revoked, "the key is revoked here"))
                .rule("MR-7: deregistering succeeds with work in flight, and that work then fails")
                .assumed("that every request which uses the region is over before it is deregistered")
                .fix("keep the region until its requests have completed or been flushed, and the peer has said that it is done"),
            KeyProblem::MissingRight(_) => (story.mark(registered, "the access flags are set here"))
                .rule("MR-1, MR-2: whatever the NIC writes locally needs LOCAL_WRITE, and remote access needs its own right")
                .fix("register the region with that right"),
            _ => (story.mark(posted, "this key does not fit").mark(registered, "the region"))
                .rule("MR-2: a key serves only its own range and protection domain; an lkey goes in SGEs, and an rkey to the peer")
                .fix("use the key of the region that holds the whole range, and stay inside it"),
        }
    }
}
