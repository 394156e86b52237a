//! A request in trouble, and the calls that set up its two QPs.

use rdmasim_model::{Cause, Content, Note, QpId, QpName, QpState, RequestId};

use super::Story;
use crate::explain::case::Case;
use crate::journal::Event;

pub(super) struct Victim<'c, 'a> {
    pub case: &'c Case<'a>,
    pub request: RequestId,
    pub qp: QpId,
    /// When its trouble showed.
    pub at: &'a Event,
}

impl<'a> Victim<'_, 'a> {
    pub fn tell(&self, story: Story<'a>, cause: &Cause) -> Story<'a> {
        let story = match cause {
            Cause::NoAnswer { silence, .. } => self.silence(story, silence),
            Cause::NoReceive { peer, .. } => self.no_receive(story, peer),
            Cause::PageFault { .. } => story
                .rule("ODP-3: a NIC that lacks a page answers with an RNR NAK while it gets it")
                .fix("allow RNR retries, or prefetch the pages with ibv_advise_mr"),
            Cause::Refused { fault, .. } | Cause::BadRequest { fault, .. } => {
                self.refusal(story, fault)
            }
            Cause::LocalKey(_, fault) => self.bad_key(story, fault, self.at.lane.host()),
            Cause::ReadMtuMismatch { .. } => self.unequal_mtus(story),
            Cause::TooLong { .. } | Cause::DatagramTooLong { .. } => story
                .rule(
                    "CAP-8, UD-4: a message has at most max_msg_sz bytes, and a datagram \
                     at most the active MTU",
                )
                .fix("take the limit from ibv_query_port, and split what is longer"),
            _ => story
                .rule(
                    "POST-9: a post checks little, and the NIC reports the rest in the \
                     completion",
                )
                .fix("correct the request as the cause says"),
        };
        self.with_its_course(story)
    }

    /// Adds the request's post, and the first sign of its trouble.
    pub fn with_its_course(&self, story: Story<'a>) -> Story<'a> {
        let posted = self.case.posting(self.request);
        let story =
            story.mark(posted, format!("the {} that fails", self.case.kind_of(self.request)));
        story.steps([self.setback()])
    }

    pub fn setback(&self) -> Option<&'a Event> {
        let is_setback = |note: &Note| match note {
            Note::Sent(burst) => {
                matches!(burst.content, Content::RnrNak { .. } | Content::FatalNak(_))
            }
            _ => matches!(note, Note::Lost { why: Some(_), .. }),
        };
        let mut steps = self.case.after(self.case.posting(self.request)?);
        steps.find(|it| it.request() == Some(self.request) && it.note().is_some_and(is_setback))
    }

    pub fn own(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.qp, state, self.at)
    }

    /// The QP that the request reached.
    pub fn peer(&self) -> Option<QpId> {
        let arrival = self.case.note_before(self.at, |note| {
            let Note::Arrived(burst) = note else { return false };
            burst.request == self.request && matches!(burst.content, Content::Request(_))
        })?;
        let Note::Arrived(burst) = arrival.note()? else { return None };
        self.case.qp_named(
            &QpName { host: self.case.host(arrival).into(), qpn: burst.dest_qpn },
            self.at,
        )
    }

    pub fn peers(&self, state: QpState) -> Option<&'a Event> {
        self.case.entering(self.peer()?, state, self.at)
    }
}
