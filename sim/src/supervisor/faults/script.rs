//! Sets off a scenario's scripted faults.

use rdmasim_model::{Choice, Departure, HostId, NicId, PortId, SimTime};
use rdmasim_replay::{Forced, Injection, When};

use super::{HostFaults, Strike, Timed};
use crate::supervisor::os::agenda::Event;
use crate::supervisor::os::machine::Machine;

/// A fault that waits for a packet or a call, and how many of those there have been.
pub(super) struct WaitingFault {
    injection: Injection,
    seen: u64,
}

impl HostFaults {
    pub(super) fn counts_packets(&self) -> bool {
        self.triggers.iter().any(|trigger| matches!(trigger.injection.when, When::Packet(_)))
    }

    /// Whether each post of the host must be a call, so that it can be counted or refused.
    pub fn intercepts_posts(&self, host: HostId) -> bool {
        let awaits_post = |WaitingFault { injection, .. }: &WaitingFault| match &injection.when {
            When::Call(name, _) if injection.host == host => {
                name.starts_with("ibv_post_") || name == "ibv_wr_complete"
            }
            _ => false,
        };
        self.is_active
            && (self.refusing_posts.contains(&host) || self.triggers.iter().any(awaits_post))
    }
}

impl Machine<'_> {
    pub(super) fn load_script(&mut self) {
        for injection in self.scenario.injections() {
            match injection.when {
                When::At(time) if time.0.is_zero() => self.begin(&injection),
                When::At(time) => self.plan(SimTime::ZERO + time.0, Timed::Begin(injection)),
                _ => self.faults.triggers.push(WaitingFault { injection, seen: 0 }),
            }
        }
    }

    pub(super) fn plan(&mut self, at: SimTime, event: Timed) {
        self.faults.timed += 1;
        self.agenda.add(at, Event::Fault(Box::new(event)));
    }

    pub(super) fn count_packets(&mut self, Departure { from, to, packets, .. }: Departure) {
        let is_due = |WaitingFault { injection, seen }: &mut WaitingFault| {
            let When::Packet(nth) = injection.when else { return false };
            if injection.host == from.nic.host && injection.peer.is_none_or(|peer| peer == to) {
                *seen += u64::from(packets);
            }
            *seen >= nth
        };
        for trigger in Vec::from_iter(self.faults.triggers.extract_if(.., is_due)) {
            self.begin(&trigger.injection);
        }
    }

    /// Gives true if the call is to fail. `times` counts calls of this name.
    pub(super) fn count_call(&mut self, host: HostId, name: &str) -> bool {
        let mut due = Vec::new();
        self.faults.triggers.retain_mut(|WaitingFault { injection, seen }| match &injection.when {
            When::Call(wanted, nth) if injection.host == host && wanted == name => {
                *seen += 1;
                if *seen >= *nth {
                    injection.times -= 1;
                    due.push(Injection { times: 1, ..injection.clone() });
                }
                injection.times > 0
            }
            _ => true,
        });
        let mut fails = false;
        for injection in due {
            if injection.fault == Choice::CallFailure {
                self.recorder.count_fired(injection.fault);
                fails = true;
            } else {
                self.begin(&injection);
            }
        }
        fails
    }

    pub(super) fn begin(&mut self, injection: &Injection) {
        let &Injection { fault, host, lasts, times, peer, port, value, .. } = injection;
        if !fault.strikes_host() {
            return self.recorder.force(Forced { choice: fault, host, value, delay: lasts, times });
        }
        let nics = (0..).zip(&self.scenario.host(host).nics);
        let mut ports = nics.flat_map(|(index, nic)| {
            (1..=nic.ports).map(move |number| PortId { nic: NicId { host, index }, number })
        });
        let port = ports.nth(port).expect("the scenario was checked");
        self.faults.due.push(Strike { fault, port, peer, qp: None, lasts });
    }
}
