//! `lost-wakeup` and `late-arming`: a thread sleeps on a channel while its CQ has work (CQ-4, CQ-5).
//!
//! A timeout or a later completion may save the program, so it counts only if the program fails
//! with the CQ still unpolled.

use std::collections::BTreeMap;

use std::time::Duration;

use rdmasim_model::{CqId, HostId};
use rdmasim_replay::Check;
use syscalls::Sysno;

use super::Checker;
use super::context::Context;
use crate::event::{Call, Event, Site};
use crate::nic::Backlog;
use crate::sys::Request;
use crate::text::counted;

/// Shorter waits are not looked into.
const LONG_WAIT: Duration = Duration::from_millis(1);
/// No fault holds an event back for this long.
const OVERDUE: Duration = Duration::from_millis(50);

const MOST_POLLED_DESCRIPTORS: u64 = 1024;

#[derive(Clone)]
struct Arming {
    site: Site,
    is_solicited_only: bool,
    /// How many completions the CQ held then.
    found: usize,
    /// Whether those raised the event, as only some NICs let them.
    fired_at_once: bool,
    was_polled: bool,
    was_fetched: bool,
}

#[derive(Clone, Default)]
pub struct Wakeups {
    armings: BTreeMap<CqId, Arming>,
    /// The last call that waits for any of several descriptors.
    last_wait: Option<Site>,
    /// By host, `epoll` set and descriptor.
    watches: Watches,
}

type Watches = BTreeMap<(HostId, i32, i32), Trigger>;

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    Level,
    Edge,
}

impl Checker for Wakeups {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Serving(ref call) => self.note_call(call, cx),
            Event::Failed { is_stall } => cx
                .world
                .blocked_calls()
                .iter()
                .for_each(|call| self.check_sleeper(call, is_stall, cx)),
            Event::Armed { cq, is_solicited_only, found, fired_at_once } => {
                let arming = Arming {
                    site: cx.site,
                    is_solicited_only,
                    found,
                    fired_at_once,
                    was_polled: false,
                    was_fetched: false,
                };
                self.armings.insert(cq, arming);
            }
            Event::CqPolled(cq) => {
                if let Some(arming) = self.armings.get_mut(&cq) {
                    arming.was_polled = true;
                }
                cx.findings.withdraw(Check::LostWakeup, (cx.site.host, cq.0.into()));
            }
            Event::CqEventFetched { cq, could_block, .. } => self.check_arming(cq, could_block, cx),
            _ => {}
        }
    }
}

impl Wakeups {
    fn note_call(&mut self, call: &Call, cx: &mut Context<'_, '_>) {
        use Sysno::*;
        if let Request::System(
            poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2,
        ) = call.request
        {
            self.last_wait = Some(cx.site);
        }
        if call.request == Request::System(epoll_ctl) {
            self.note_watch(call);
        } else if call.request == Request::System(exit_group) {
            for sleeper in cx.world.blocked_calls().iter().filter(|it| it.process == call.process) {
                self.check_sleeper(sleeper, false, cx);
            }
        } else if call.waited && cx.now - call.started >= LONG_WAIT {
            self.check_sleeper(call, false, cx);
        }
    }

    fn note_watch(&mut self, call: &Call) {
        let key = (call.host, call.int(0), call.int(2));
        if call.int(1) == libc::EPOLL_CTL_DEL {
            self.watches.remove(&key);
        } else if let Ok(flags) = call.memory.read::<i32>(call.args[3]) {
            let is_edge = flags & libc::EPOLLET != 0;
            self.watches.insert(key, if is_edge { Trigger::Edge } else { Trigger::Level });
        }
    }

    /// One of the CQ's events is being fetched.
    fn check_arming(&mut self, cq: CqId, could_block: bool, cx: &mut Context<'_, '_>) {
        let Some(arming) = self.armings.get_mut(&cq) else { return };
        arming.was_fetched = true;
        let has_waited =
            self.last_wait.is_some_and(|it| it.thread == cx.site.thread && it > arming.site);
        if arming.fired_at_once && !arming.was_polled && (has_waited || could_block) {
            let deed = "armed a CQ that held completions, and waited for its event without polling";
            cx.report(Check::LateArming, ("armed", arming.site), deed);
        }
    }

    /// The call has been waiting for long, or will for ever.
    fn check_sleeper(&self, call: &Call, is_stalled: bool, cx: &mut Context<'_, '_>) {
        let backlogs = cx.world.backlogs(call.host);
        let uses_events = backlogs.iter().any(|backlog| self.armings.contains_key(&backlog.cq));
        for Backlog { cq, fd, completions, since, unfetched } in backlogs {
            let arming = self.armings.get(&cq);
            if since.is_some_and(|since| is_stalled || cx.now - since >= OVERDUE)
                // A CQ that is only ever polled may share a channel with those that are armed.
                && (arming.is_some() || !uses_events)
                && let Some(trigger) = trigger(call, fd, &self.watches)
                && let Some(reason) = reason(trigger, unfetched, arming)
            {
                let held = counted(completions as u64, "completion");
                let deed = format!("slept on the channel of a CQ that held {held}: {reason}");
                let finding =
                    cx.finding(Check::LostWakeup, ("slept", cx.world.site_of(call.thread)), &deed);
                let finding = finding.and("last armed", arming.map(|it| it.site));
                cx.findings.report_if_failed((call.host, cq.0.into()), finding);
            }
        }
    }
}

/// How the call waits for descriptor `fd`, if it does.
fn trigger(call: &Call, fd: i32, watches: &Watches) -> Option<Trigger> {
    let Request::System(number) = call.request else { return None };
    let [first, second, ..] = call.args;
    let is_awaited = match number {
        Sysno::read => call.int(0) == fd,
        Sysno::poll | Sysno::ppoll => {
            let count = second.min(MOST_POLLED_DESCRIPTORS) as usize;
            call.memory.read_array::<[i32; 2]>(first, count).ok()?.iter().any(|it| it[0] == fd)
        }
        Sysno::select | Sysno::pselect6 if fd < call.int(0) => {
            call.memory.read::<u8>(second + fd as u64 / 8).ok()? >> (fd % 8) & 1 != 0
        }
        Sysno::epoll_wait | Sysno::epoll_pwait | Sysno::epoll_pwait2 => {
            return watches.get(&(call.host, call.int(0), fd)).copied();
        }
        _ => false,
    };
    is_awaited.then_some(Trigger::Level)
}

/// Why no event will wake the thread.
fn reason(trigger: Trigger, unfetched: usize, arming: Option<&Arming>) -> Option<&'static str> {
    Some(match arming {
        _ if unfetched > 0 && trigger == Trigger::Edge => {
            "it left events in the channel, which edge-triggered epoll does not report again"
        }
        _ if unfetched > 0 => return None,
        None => "the CQ was never armed",
        Some(arming) if arming.was_fetched => "the CQ was not armed again after its last event",
        Some(arming) if arming.is_solicited_only || arming.found == 0 => return None,
        Some(arming) if arming.was_polled => "the CQ was not polled until empty after it was armed",
        Some(_) => "the CQ was not polled after it was armed",
    })
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::checks::rig::*;

    /// A thread sleeps on descriptor `fd` after arming a CQ that held `found`, and now holds one.
    fn sleeping(fd: u64, found: usize) -> Rig<Wakeups> {
        let mut rig = Rig::new().see(Event::Armed {
            cq: CQ,
            is_solicited_only: false,
            found,
            fired_at_once: false,
        });
        rig.world.blocked.push(call(Request::System(Sysno::read), fd));
        rig.world.backlog = 1;
        rig
    }

    #[test]
    fn sleeping_on_a_completion_that_came_before_the_arming_explains_a_stall() {
        assert_eq!(sleeping(3, 1).stall(), Found::Reported(Check::LostWakeup));
        assert_eq!(sleeping(3, 0).stall(), Found::Nothing);
        assert_eq!(sleeping(4, 1).stall(), Found::Nothing);
    }

    #[test]
    fn relying_on_an_old_completions_event_counts_unless_the_cq_was_polled() {
        let armed = || {
            Rig::<Wakeups>::new().see(Event::Armed {
                cq: CQ,
                is_solicited_only: false,
                found: 1,
                fired_at_once: true,
            })
        };
        let fetched = || Event::CqEventFetched { host: HOST, handle: 1, cq: CQ, could_block: true };
        assert_eq!(armed().see(fetched()).pass(), Found::Reported(Check::LateArming));
        assert_eq!(armed().see(Event::CqPolled(CQ)).see(fetched()).pass(), Found::Nothing);
    }
}
