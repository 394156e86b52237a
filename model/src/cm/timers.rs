//! All that takes time, in one queue.

use std::time::Duration;

use super::endpoint::Phase;
use super::events::News;
use super::messages::Message;
use super::resolve::Resolution;
use super::send::TRIES;
use super::{Cm, EventKind, Id, Membership};
use crate::{Choice, Deadline, Entity, Env, Model, Note, SimTime};

/// What resolving an address or a route takes, or joining a group.
pub(super) const LOOKUP_TIME: Duration = Duration::from_micros(100);

/// InfiniBand gives times as a power of two times 4.096 µs.
pub(super) const fn exponential(code: u8) -> Duration {
    Duration::from_nanos(4096 << code)
}

#[derive(Clone)]
pub(super) enum Timer {
    /// A message is put on its link.
    Departure(Message),
    Arrival(Message),
    /// A message has had no answer.
    Retry {
        id: Id,
        message: Message,
        tries: u8,
        interval: Duration,
    },
    Resolved(Id, Resolution),
    Joined(Membership),
    TimeWaitOver(Id),
}

pub(super) fn draw_deadline(env: &mut Env, id: Id, takes: Duration) -> Deadline {
    Deadline::delayed(env.now + takes, env.chance.delay(Choice::CmDelay, id.entity()))
}

impl Id {
    pub(super) fn entity(self) -> Entity {
        Entity { host: self.host, object: self.number }
    }
}

impl Cm {
    /// When [`Self::advance`] next has something to do. Every timer ends, so with none left no
    /// event can come.
    pub fn next_deadline(&self) -> Option<SimTime> {
        self.timers.next_time()
    }

    /// Whether nothing is on its way, and only timeouts are left.
    pub fn is_still(&self) -> bool {
        let mut timers = self.timers.events();
        timers.all(|timer| matches!(timer, Timer::Retry { .. } | Timer::TimeWaitOver(_)))
    }

    /// Does what is due. Messages share the links of `model`, and their scripted losses.
    pub fn advance(&mut self, env: &mut Env, model: &mut Model) {
        while let Some((_, timer)) = self.timers.pop_due(env.now) {
            self.handle(env, model, timer);
        }
    }

    /// As [`Model::next_event`].
    pub fn next_event(&self) -> Option<Deadline> {
        self.timers.next_deadline()
    }

    /// As [`Model::end_delay`].
    pub fn end_delay(&mut self, env: &mut Env, model: &mut Model) {
        if let Some(timer) =
            self.next_deadline().and_then(|due| self.timers.pop_early(due, env.now))
        {
            self.handle(env, model, timer);
        }
    }

    fn handle(&mut self, env: &mut Env, model: &mut Model, timer: Timer) {
        match timer {
            Timer::Departure(message) => self.depart(env.now, model, message),
            Timer::Arrival(message) => {
                model.world.notes.add(|| Note::CmArrived(self.noted(&message)));
                self.receive(env, message);
            }
            Timer::Retry { id, tries: TRIES, .. } => self.give_up(env, id),
            Timer::Retry { id, message, tries, interval } => {
                self.try_sending(env, id, message, tries + 1, interval);
            }
            Timer::Resolved(id, resolution) => self.end_resolution(id, resolution),
            Timer::Joined(membership) => self.end_join(membership),
            Timer::TimeWaitOver(id) => {
                self.set_phase(id, Phase::Closed);
                self.tell(id, News::of(EventKind::TimewaitExit));
            }
        }
    }

    /// Sets the timer that ends with the id's phase.
    pub(super) fn set_timer(&mut self, id: Id, at: SimTime, timer: Timer) {
        self.live(id).timer = Some(self.timers.add(at, timer));
    }
}
