//! A NIC refuses a request for its key, its size or its QP's settings.

use rdmasim_model::{HostId, KeyFault, KeyProblem, Note, QpState, RequestFault, Side, Status};

use super::{Story, Victim};

impl<'a> Victim<'_, 'a> {
    pub fn refusal(&self, story: Story<'a>, fault: &RequestFault) -> Story<'a> {
        let host = self.peer().and_then(|qp| self.case.qp(qp)).map(|qp| qp.nic.host);
        match (fault, host) {
            (RequestFault::Key(fault) | RequestFault::ReceiveKey(fault), Some(host)) => {
                self.bad_key(story, fault, host)
            }
            (RequestFault::QpLacksRight(_), _) => story
                .mark(self.peers(QpState::Init), "qp_access_flags are set here")
                .rule(
                    "ERR-10, MR-2: remote access needs the right on the responder's QP as \
                     well as on the key",
                )
                .fix("add the right to the responder's qp_access_flags"),
            (RequestFault::TooManyFetches { .. }, _) => story
                .mark(self.own(QpState::Rts), "max_rd_atomic is set here")
                .mark(self.peers(QpState::Rtr), "the peer's max_dest_rd_atomic is smaller")
                .rule("RC-15: beyond the peer's max_dest_rd_atomic, a READ or an atomic fails")
                .assumed("that the peer serves as many READs at once as this side sends")
                .fix(
                    "exchange the depths, and keep max_rd_atomic within the peer's \
                     max_dest_rd_atomic",
                ),
            (RequestFault::MtuMismatch { .. }, _) => self.unequal_mtus(story),
            (RequestFault::ReceiveTooShort { .. }, _) => self.short_receive(story),
            _ => story
                .rule(
                    "ERR-9 to ERR-16: a responder refuses a request that it cannot carry \
                     out, and both QPs enter ERR",
                )
                .fix("correct the request as the cause says"),
        }
    }

    fn short_receive(&self, story: Story<'a>) -> Story<'a> {
        let failed = self.case.all().find_map(|event| match event.note()? {
            Note::Completed { request, completion, .. }
                if (completion.side, completion.status) == (Side::Receive, Status::LocalLength) =>
            {
                Some(*request)
            }
            _ => None,
        });
        story
            .mark(failed.and_then(|it| self.case.posting(it)), "this receive is too short")
            .rule(
                "ERR-14, UD-2: a message must fit the oldest posted receive, and a \
                 datagram needs 40 bytes more",
            )
            .fix("size every receive for the longest message")
    }

    pub fn unequal_mtus(&self, story: Story<'a>) -> Story<'a> {
        story
            .mark(self.own(QpState::Rtr), "one path_mtu is set here")
            .mark(self.peers(QpState::Rtr), "and the other here")
            .rule("RC-17: with unequal path MTUs, only messages that fit the smaller work")
            .assumed("that both sides arrive at the same path MTU")
            .fix("exchange the ports' active_mtu, and use the smaller on both sides")
    }

    /// `host` is the key's owner.
    pub fn bad_key(&self, story: Story<'a>, fault: &KeyFault, host: HostId) -> Story<'a> {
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
            KeyProblem::Revoked => story
                .mark(revoked, "the key is revoked here")
                .rule(
                    "MR-7: deregistering succeeds with work in flight, and that work then \
                     fails",
                )
                .assumed(
                    "that every request which uses the region is over before it is \
                     deregistered",
                )
                .fix(
                    "keep the region until its requests have completed or been flushed, \
                     and the peer has said that it is done",
                ),
            KeyProblem::MissingRight(_) => story
                .mark(registered, "the access flags are set here")
                .rule(
                    "MR-1, MR-2: whatever the NIC writes locally needs LOCAL_WRITE, and \
                     remote access needs its own right",
                )
                .fix("register the region with that right"),
            _ => story
                .mark(posted, "this key does not fit")
                .mark(registered, "the region")
                .rule(
                    "MR-2: a key serves only its own range and protection domain; an lkey \
                     goes in SGEs, and an rkey to the peer",
                )
                .fix("use the key of the region that holds the whole range, and stay inside it"),
        }
    }
}
