//! Sending messages, and repeating those that get no answer.

use std::time::Duration;

use super::endpoint::Phase;
use super::events::News;
use super::messages::{Body, Message};
use super::timers::{Timer, draw_deadline, exponential};
use super::{Cm, EventKind, Id, status};
use crate::{Choice, Deadline, Env, INJECTED, Model, Note, SimTime};

/// What the two kernels add to a message's trip.
const HANDLING_TIME: Duration = Duration::from_micros(20);
/// CM-8.
pub(super) const TRIES: u8 = 16;
const RESPONSE_TIMEOUT: Duration = exponential(20);
/// The time between tries once the peer has said that its program is slow to answer.
const SERVICE_TIMEOUT: Duration = exponential(24);

impl Cm {
    /// Sends a message to the id's peer once.
    pub(super) fn send(&mut self, env: &mut Env, id: Id, body: Body) {
        if let Some(message) = self.address(id, body) {
            self.post(env, id, message);
        }
    }

    /// Enters `phase`, and sends the message again and again for as long as that lasts.
    pub(super) fn send_until_answered(&mut self, env: &mut Env, id: Id, phase: Phase, body: Body) {
        self.set_phase(id, phase);
        self.live(id).silence = None;
        if let Some(message) = self.address(id, body) {
            self.try_sending(env, id, message, 1, RESPONSE_TIMEOUT);
        }
    }

    /// Sends a request, unless a harsh fault refuses it or swallows every try.
    pub(super) fn request(&mut self, env: &mut Env, id: Id, body: Body) {
        let Some(message) = self.address(id, body.clone()) else { return };
        if env.chance.harm(Choice::ConnectReject, id.entity()).is_some() {
            self.set_phase(id, Phase::RequestSent);
            let is_datagram = self.live(id).is_datagram();
            let reason =
                if is_datagram { status::LOOKUP_REJECTED } else { status::CONSUMER_REJECT };
            self.bounce(env.now, &message, Body::refusal(is_datagram, reason, INJECTED.into()));
        } else if env.chance.harm(Choice::ConnectTimeout, id.entity()).is_some() {
            self.set_phase(id, Phase::RequestSent);
            self.note_silence(Some(id), INJECTED.into());
            let last = Timer::Retry { id, message, tries: TRIES, interval: RESPONSE_TIMEOUT };
            self.set_timer(id, env.now + RESPONSE_TIMEOUT * TRIES.into(), last);
        } else {
            self.send_until_answered(env, id, Phase::RequestSent, body);
        }
    }

    /// Answers a message for which there is no id.
    pub(super) fn bounce(&mut self, now: SimTime, message: &Message, body: Body) {
        let Message { from, to, sender, receiver, .. } = *message;
        let answer = Message { from: to, to: from, sender: receiver, receiver: sender, body };
        self.timers.add(now + HANDLING_TIME, Timer::Departure(answer));
    }

    /// The peer has the id's message, and asks for time.
    pub(super) fn extend_timeout(&mut self, now: SimTime, id: Id) {
        let ticket = self.live(id).timer.take();
        if let Some(Timer::Retry { message, tries, .. }) = self.timers.cancel(ticket) {
            let interval = SERVICE_TIMEOUT;
            self.set_timer(id, now + interval, Timer::Retry { id, message, tries, interval });
        }
    }

    /// Notes why the id gets no answer. A real host would not know, so only diagnoses use it.
    pub(super) fn note_silence(&mut self, id: Option<Id>, why: String) {
        if let Some(endpoint) = id.and_then(|id| self.endpoints.get_mut(&id)) {
            endpoint.silence = Some(why);
        }
    }

    fn address(&mut self, id: Id, body: Body) -> Option<Message> {
        let endpoint = self.live(id);
        let path = endpoint.route.path?;
        Some(Message {
            from: path.from,
            to: path.to,
            sender: Some(id),
            receiver: endpoint.peer,
            body,
        })
    }

    pub(super) fn try_sending(
        &mut self,
        env: &mut Env,
        id: Id,
        message: Message,
        tries: u8,
        interval: Duration,
    ) {
        self.post(env, id, message.clone());
        self.set_timer(id, env.now + interval, Timer::Retry { id, message, tries, interval });
    }

    fn post(&mut self, env: &mut Env, id: Id, message: Message) {
        // Only a draw lets data overtake the message that brings ESTABLISHED (CM-4).
        let handling =
            if matches!(message.body, Body::Ready) { Duration::ZERO } else { HANDLING_TIME };
        let drawn = draw_deadline(env, id, handling);
        let endpoint = self.live(id);
        endpoint.lane = endpoint.lane.max(drawn.at);
        let deadline = Deadline { at: endpoint.lane, ..drawn };
        self.timers.add_by(deadline, Timer::Departure(message));
    }

    pub(super) fn depart(&mut self, now: SimTime, model: &mut Model, message: Message) {
        let arrival = model.world.fabric.carry_management(now, message.from, message.to);
        let is_lost = arrival.is_none();
        model.world.notes.add(|| Note::CmSent { message: self.noted(&message), is_lost });
        if let Some(at) = arrival {
            self.timers.add(at, Timer::Arrival(message));
            return;
        }
        let [from, to] = [message.from, message.to].map(|port| self.host_name(port.nic.host));
        let why = format!("the link from {from} to {to} loses packets");
        self.note_silence(message.sender, why.clone());
        self.note_silence(message.receiver, why);
    }

    /// CM-8, CM-12.
    pub(super) fn give_up(&mut self, env: &mut Env, id: Id) {
        let endpoint = self.live(id);
        let (phase, why) = (endpoint.phase, endpoint.silence.take());
        let peer = endpoint.route.remote.map(|remote| remote.to_string()).unwrap_or_default();
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        let cause = format!("{peer} did not answer in {TRIES} tries{why}");
        let kind = if phase == Phase::DisconnectSent {
            self.enter_time_wait(env, id);
            EventKind::Disconnected
        } else {
            self.set_phase(id, Phase::Closed);
            EventKind::Unreachable
        };
        self.tell(id, News::failure(kind, status::TIMED_OUT, cause));
    }
}
