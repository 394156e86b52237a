//! What each host may have heard of each other host, as vector clocks.
//!
//! A message counts as heard once a NIC or a socket has it, whether or not a thread has looked. So
//! what these clocks leave unordered is a suspicion, and a rerun then shows whether it is a race.

use rdmasim_model::HostId;

use crate::event::{Site, SiteKind};

/// A place in a run: in this turn, once its log is so long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    pub turn: u64,
    pub logged: u32,
}

impl Point {
    pub fn after_turn(turn: u64) -> Self {
        Self { turn: turn + 1, logged: 0 }
    }

    pub fn after(site: Site) -> Self {
        match site.kind {
            SiteKind::Logged => Self { turn: site.turn, logged: site.logged + 1 },
            _ => Self::after_turn(site.turn),
        }
    }

    /// The turn that has made the call just before this point.
    pub fn turn_before(self) -> u64 {
        self.turn.saturating_sub((self.logged == 0).into())
    }

    /// How long the log of `turn` must be for this point to be past, if it can be in that turn.
    pub fn within(self, turn: u64) -> Option<u32> {
        (self.turn <= turn).then_some(if self.turn == turn { self.logged } else { 0 })
    }
}

/// For each host, the point up to which its deeds are known.
#[derive(Clone)]
pub(super) struct Clock(Vec<Point>);

impl Clock {
    pub fn of(&self, host: HostId) -> Point {
        self.0[host.index()]
    }
}

#[derive(Clone)]
pub(super) struct Clocks(Vec<Clock>);

impl Clocks {
    /// All that came before `start` counts as known everywhere.
    pub fn new(hosts: usize, start: Point) -> Self {
        Self(vec![Clock(vec![start; hosts]); hosts])
    }

    /// What a message tells that `host` sends at `point`.
    pub fn told_by(&self, host: HostId, point: Point) -> Clock {
        let mut clock = self.0[host.index()].clone();
        clock.0[host.index()] = point;
        clock
    }

    pub fn hear(&mut self, host: HostId, message: &Clock) {
        for (known, told) in self.0[host.index()].0.iter_mut().zip(&message.0) {
            *known = (*known).max(*told);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_travels_through_a_third_host_but_only_up_to_its_message() {
        let ([a, b, c], at) = ([0, 1, 2].map(HostId), Point::after_turn);
        let mut clocks = Clocks::new(3, at(0));
        clocks.hear(b, &clocks.told_by(a, at(5)));
        let early = clocks.told_by(b, at(6));
        clocks.hear(b, &clocks.told_by(a, at(7)));
        clocks.hear(c, &early);
        assert_eq!(clocks.told_by(c, at(9)).of(a), at(5));
    }
}
