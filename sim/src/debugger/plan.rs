//! From the place that the user names to a tick and a thread of the surveyed run.

use rdmasim_model::{HostId, Note};
use rdmasim_replay::journal::{Event, EventId, Journal, Lane, What};

use super::survey::{Caller, Survey};
use crate::abi::op;
use crate::sys::{Ending, Request};
use crate::verdict::{Failure, FailureKind, Verdict};

/// Where the user wants to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopPoint {
    Start,
    Event(EventId),
    Failure,
}

#[derive(Clone)]
pub(super) struct Pause {
    pub tick: usize,
    pub caller: Caller,
    /// If set, the thread runs on from the tick to there.
    pub goal: Option<Goal>,
    /// What the user is told.
    pub what: String,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    EntryPoint,
    Visit { address: u64, earlier: usize },
}

impl Pause {
    fn at((tick, caller): (usize, Caller)) -> Self {
        Self { tick, caller, goal: None, what: String::new() }
    }
}

impl Survey {
    /// The stop that the user asked for, and then the failure if that is in the same process.
    pub(super) fn plan(
        &self,
        (journal, verdict): (&Journal, &Verdict),
        stop_point: StopPoint,
        wanted: Option<HostId>,
    ) -> Result<Vec<Pause>, String> {
        let failure = |host| match verdict {
            Verdict::Failed(failure) => {
                let pause = self.seen_on(host, self.failure(failure, journal)?)?;
                Some(Pause { what: format!("at the failure: {}", failure.summary), ..pause })
            }
            _ => None,
        };
        let first = match stop_point {
            StopPoint::Failure => failure(wanted),
            StopPoint::Start => {
                let failing = failure(None).map(|pause| pause.caller);
                let host = wanted.or(failing.map(|caller| caller.host)).unwrap_or(HostId(0));
                self.start(host, failing.filter(|caller| caller.host == host))
            }
            StopPoint::Event(id) => {
                let event = journal.get(id).ok_or_else(|| {
                    format!("the journal has no event {id}; its last is #{}", journal.count())
                })?;
                let (lane, text) = (journal.lane_name(event.lane), journal.describe(event));
                let pause = match event.what {
                    What::Failed(_) => failure(wanted),
                    _ => self.event(event).and_then(|pause| self.seen_on(wanted, pause)),
                };
                pause.map(|pause| Pause { what: format!("at event {id}: {lane} {text}"), ..pause })
            }
        };
        let first = first.ok_or("no process of that host is running at that point")?;
        let is_later =
            |last: &Pause| last.caller.process == first.caller.process && last.tick > first.tick;
        let last = failure(Some(first.caller.host)).filter(is_later);
        Ok([first].into_iter().chain(last).collect())
    }

    /// The same moment, on `host` if one is given.
    fn seen_on(&self, host: Option<HostId>, pause: Pause) -> Option<Pause> {
        let Some(host) = host.filter(|&host| host != pause.caller.host) else { return Some(pause) };
        Some(Pause::at((pause.tick, self.last_alive(pause.tick, |caller| caller.host == host)?)))
    }

    /// Where the process that matters most began to run its last program.
    fn start(&self, host: HostId, failing: Option<Caller>) -> Option<Pause> {
        let own = || self.callers(usize::MAX).filter(|(_, caller)| caller.host == host);
        let (_, first) = own().next()?;
        let user = own().map(|(_, it)| it).find(|it| self.verbs_users.contains(&it.process));
        let process = failing.or(user).unwrap_or(first).process;
        let runs = || own().filter(|(_, caller)| caller.process == process && caller.is_released);
        let loaded = runs().rfind(|(_, caller)| caller.request == Request::Library(op::ATTACH));
        // A forked child starts in the middle of its program, and is stopped at its first call.
        let is_forked = loaded.is_none() && process != first.process;
        let pause = Pause::at(loaded.or(runs().nth(is_forked.into()))?);
        let goal = (!is_forked).then_some(Goal::EntryPoint);
        Some(Pause { goal, what: "at its start".into(), ..pause })
    }

    /// In the call that the event is or ends, or else before any thread runs after it.
    fn event(&self, event: &Event) -> Option<Pause> {
        let end = self.notes.len().checked_sub(1)?;
        let tick = self.notes.iter().position(|note| note.events >= event.id.0).unwrap_or(end);
        let host = match event.lane {
            Lane::Link(_, to) => to,
            lane => lane.host(),
        };
        let is_on_host = |caller: &Caller| caller.host == host;
        let is_its_thread =
            |caller: &Caller| event.lane == Lane::Thread(caller.host, caller.ordinal);
        let Some((last, caller)) = self.callers(tick).rfind(|(_, caller)| is_its_thread(caller))
        else {
            // A thread that has just begun has no frames until its first call.
            let begun = self.callers(usize::MAX).filter(|(_, caller)| is_its_thread(caller)).nth(2);
            return begun
                .or_else(|| Some((tick, self.last_alive(tick, is_on_host)?)))
                .map(Pause::at);
        };
        let marks = &self.notes[tick].marks;
        let passed = &marks[..marks.partition_point(|mark| mark.events_before < event.id.0)];
        if let Some((mark, before)) = passed.split_last()
            && last + 1 == tick
            && !matches!(event.what, What::Ended { .. })
        {
            let earlier = before.iter().filter(|other| other.address == mark.address).count();
            let goal = Some(Goal::Visit { address: mark.address, earlier });
            return Some(Pause { goal, ..Pause::at((last, caller)) });
        }
        Some(Pause::at((if self.is_alive(caller.process, tick) { tick } else { last }, caller)))
    }

    fn failure(&self, failure: &Failure, journal: &Journal) -> Option<Pause> {
        let end = self.notes.len().checked_sub(1)?;
        match (failure.kind, failure.host) {
            (FailureKind::Finding(_), _) => {
                let finding = journal.get(*journal.events.last()?.causes.last()?)?;
                let What::Finding { calls, .. } = &finding.what else { return None };
                let last_call =
                    calls.iter().filter_map(|&(_, id)| journal.get(id)).max_by_key(|it| it.id);
                self.event(last_call.unwrap_or(finding))
            }
            (FailureKind::Panic, _) => {
                let panicked = Request::Library(op::PANICKED);
                self.callers(end).find(|(_, caller)| caller.request == panicked).map(Pause::at)
            }
            (_, Some(host)) => self.death(host, journal),
            (_, None) => {
                let stuck = journal.stalled_threads().first().map(|event| event.lane);
                let is_stuck = |it: &Caller| stuck == Some(Lane::Thread(it.host, it.ordinal));
                let caller =
                    self.last_alive(end, is_stuck).or_else(|| self.last_alive(end, |_| true));
                Some(Pause::at((end, caller?)))
            }
        }
    }

    /// Where the host's program came to its bad end. A shell around it only passes that on.
    fn death(&self, host: HostId, journal: &Journal) -> Option<Pause> {
        let own = || self.callers(usize::MAX).filter(|(_, caller)| caller.host == host);
        let ending = |caller: &Caller| self.endings.get(&caller.process).copied();
        let failed =
            || own().filter(|(_, it)| ending(it).is_some_and(|it| it != Ending::Exited(0)));
        let user = failed().rfind(|(_, caller)| self.verbs_users.contains(&caller.process));
        let (tick, last) = user.or(failed().next_back()).or(own().next_back())?;
        let better = match ending(&last) {
            Some(Ending::Signaled(_)) => (self.callers(tick + 1))
                .filter(|(_, caller)| caller.thread == last.thread)
                .rfind(|(_, caller)| caller.request == Request::Library(op::FAULTED))
                .map(Pause::at),
            _ => {
                complaint(journal, last, self.notes[tick + 1].events).and_then(|it| self.event(it))
            }
        };
        better.or(Some(Pause::at((tick, last))))
    }
}

/// If `main` has returned, no frame of the program is left at its exit. But what it printed after
/// its last post may show the check that failed.
fn complaint(journal: &Journal, exiting: Caller, events: u64) -> Option<&Event> {
    let lane = Lane::Thread(exiting.host, exiting.ordinal);
    let own = || journal.events.iter().rev().filter(|it| it.lane == lane && it.id.0 <= events);
    let exit = own().find(|event| matches!(event.what, What::Ended { .. }))?;
    if journal.stack(exit).iter().any(|place| place.is_users) {
        return None;
    }
    let last_to = |stderr: bool| {
        (own().take_while(|event| !matches!(event.note(), Some(Note::Posted { .. }))))
            .find(|event| matches!(event.what, What::Output { is_error, .. } if is_error == stderr))
    };
    last_to(true).or(last_to(false))
}
