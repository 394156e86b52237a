//! `lost-wakeup` and `late-arming`: a thread sleeps on a channel while its CQ has work (CQ-4, CQ-5).
//!
//! A timeout or a later completion may save the program, so it counts only if the program fails
//! with the CQ still unpolled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use rdmasim_model::{ChannelId, CqId, HostId};
use rdmasim_replay::Check;
use syscalls::Sysno;

use super::super::Rdma;
use crate::report::counted;
use crate::supervisor::os::call::{Call, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::Site;

/// No fault holds an event back for this long.
const OVERDUE: Duration = Duration::from_millis(50);
const MOST_POLLED_DESCRIPTORS: u64 = 1024;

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

#[derive(Default)]
pub struct Wakeups {
    armings: BTreeMap<CqId, Arming>,
    /// The CQs that have a channel.
    notifying: BTreeSet<(HostId, CqId)>,
    last_wait: Site,
}

#[derive(PartialEq)]
enum Trigger {
    Level,
    Edge,
}

impl Wakeups {
    pub fn note_call(&mut self, call: &Call, site: Site) {
        use Sysno::*;
        if let Request::System(
            poll | ppoll | select | pselect6 | epoll_wait | epoll_pwait | epoll_pwait2,
        ) = call.request
        {
            self.last_wait = site;
        }
    }
}

/// How the call waits for descriptor `fd`, if it does.
fn trigger(call: &Call, fd: i32) -> Option<Trigger> {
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
            return epoll_trigger(call, fd);
        }
        _ => false,
    };
    is_awaited.then_some(Trigger::Level)
}

fn epoll_trigger(call: &Call, fd: i32) -> Option<Trigger> {
    let path = format!("/proc/{}/fdinfo/{}", call.memory.0.as_raw_pid(), call.int(0));
    fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let ["tfd:", watched, "events:", events, ..] = Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        let is_edge = u32::from_str_radix(events, 16).ok()? & libc::EPOLLET as u32 != 0;
        (watched.parse() == Ok(fd)).then_some(if is_edge { Trigger::Edge } else { Trigger::Level })
    })
}

impl Rdma {
    fn pending_events(&self, channel: Option<ChannelId>) -> usize {
        channel.and_then(|channel| self.model.pending_cq_events(channel).ok()).unwrap_or(0)
    }

    pub(super) fn note_cq(&mut self, id: CqId, exists: bool) {
        let Some(cq) = self.cqs.get(&id).filter(|cq| cq.channel.is_some()) else { return };
        let Wakeups { armings, notifying, .. } = &mut self.checks.wakeups;
        if exists {
            notifying.insert((cq.owner.host, id));
        } else {
            notifying.remove(&(cq.owner.host, id));
            armings.remove(&id);
        }
    }

    /// The CQ is about to be armed.
    pub(in super::super) fn note_arming(&mut self, cq: CqId, is_solicited_only: bool) {
        let found = self.model.peek_cq(cq, 0).map_or(0, |visible| visible.len());
        let fired_at_once = found > 0
            && !is_solicited_only
            && self.model.profile().arming_sees_old_completions
            && self.pending_events(self.cqs.get(&cq).and_then(|cq| cq.channel)) == 0;
        let (site, was_polled, was_fetched) = (self.checks.site, false, false);
        let arming =
            Arming { site, is_solicited_only, found, fired_at_once, was_polled, was_fetched };
        self.checks.wakeups.armings.insert(cq, arming);
    }

    pub(in super::super) fn note_poll(&mut self, machine: &mut Machine<'_>, cq: CqId) {
        if let Some(arming) = self.checks.wakeups.armings.get_mut(&cq) {
            arming.was_polled = true;
        }
        machine.acquit(Check::LostWakeup, cq.0.into());
    }

    /// One of the CQ's events is being fetched, by a call that could have blocked or not.
    pub(in super::super) fn note_cq_event(
        &mut self,
        machine: &mut Machine<'_>,
        cq: CqId,
        could_block: impl FnOnce() -> bool,
    ) {
        let Wakeups { armings, last_wait, .. } = &mut self.checks.wakeups;
        let Some(arming) = armings.get_mut(&cq) else { return };
        arming.was_fetched = true;
        let has_waited = last_wait.thread == self.checks.site.thread && *last_wait > arming.site;
        if arming.fired_at_once && !arming.was_polled && (has_waited || could_block()) {
            let deed = "armed a CQ that held completions, and waited for its event without polling";
            machine.accuse(machine.blame(Check::LateArming, ("armed", arming.site), deed));
        }
    }

    /// The call has been waiting for long, or will for ever.
    pub(super) fn check_wakeup(&self, machine: &mut Machine<'_>, call: &Call, is_stalled: bool) {
        let Wakeups { armings, notifying, .. } = &self.checks.wakeups;
        let own = notifying.range((call.host, CqId(0))..=(call.host, CqId(u32::MAX)));
        let uses_events = own.clone().any(|(_, id)| armings.contains_key(id));
        for (id, cq) in own.filter_map(|&(_, id)| Some((id, self.cqs.get(&id)?))) {
            let channel = cq.channel.and_then(|channel| self.channels.get(&channel));
            let (Some(channel), Ok(mut visible)) = (channel, self.model.peek_cq(id, 0)) else {
                continue;
            };
            let count = visible.len();
            let is_overdue = |since| is_stalled || machine.now - since >= OVERDUE;
            if !visible.next().is_some_and(|oldest| is_overdue(oldest.timestamp)) {
                continue;
            }
            let arming = armings.get(&id);
            let unfetched = self.pending_events(cq.channel);
            // A CQ that is only ever polled may share a channel with those that are armed.
            if (arming.is_some() || !uses_events)
                && let Some(trigger) = trigger(call, channel.fd)
                && let Some(reason) = reason(trigger, unfetched, arming)
            {
                let held = counted(count as u64, "completion");
                let deed = format!("slept on the channel of a CQ that held {held}: {reason}");
                let finding =
                    machine.blame(Check::LostWakeup, ("slept", machine.site_of(call)), &deed);
                machine.suspect(id.0.into(), finding.and("last armed", arming.map(|it| it.site)));
            }
        }
    }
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
