//! Sets off a scenario's scripted faults.

use rdmasim_model::{Choice, Departure, HostId, NicId, PortId, SimTime};
use rdmasim_replay::{Forced, Injection, When};

use super::{Injector, Strike, Timed};
use crate::kernel::Kernel;
use crate::nic::POSTS;

/// A fault that waits for a packet or a call, and how many of those there have been.
#[derive(Clone)]
pub(super) struct WaitingFault {
    injection: Injection,
    seen: u64,
}

impl Injector {
    pub(super) fn counts_packets(&self) -> bool {
        self.triggers.iter().any(|trigger| matches!(trigger.injection.when, When::Packet(_)))
    }

    /// Whether each post of the host must be a call, so that it can be counted.
    pub fn counts_posts(&self, host: HostId) -> bool {
        let awaits_post = |WaitingFault { injection, .. }: &WaitingFault| match &injection.when {
            When::Call(name, _) if injection.host == host => {
                POSTS.iter().any(|verb| verb.name() == name)
            }
            _ => false,
        };
        self.triggers.iter().any(awaits_post)
    }

    pub(super) fn load_script(&mut self, kernel: &mut Kernel<'_>) {
        for injection in kernel.scenario().injections() {
            match injection.when {
                When::At(time) if time.0.is_zero() => self.begin(kernel, &injection),
                When::At(time) => {
                    self.plan(kernel, SimTime::ZERO + time.0, Timed::Begin(injection))
                }
                _ => self.triggers.push(WaitingFault { injection, seen: 0 }),
            }
        }
    }

    pub(super) fn count_packets(
        &mut self,
        kernel: &mut Kernel<'_>,
        Departure { from, to, packets, .. }: Departure,
    ) {
        let is_due = |WaitingFault { injection, seen }: &mut WaitingFault| {
            let When::Packet(nth) = injection.when else { return false };
            if injection.host == from.nic.host && injection.peer.is_none_or(|peer| peer == to) {
                *seen += u64::from(packets);
            }
            *seen >= nth
        };
        for trigger in Vec::from_iter(self.triggers.extract_if(.., is_due)) {
            self.begin(kernel, &trigger.injection);
        }
    }

    /// Gives true if the call is to fail. `times` counts calls of this name.
    pub(super) fn count_call(&mut self, kernel: &mut Kernel<'_>, host: HostId, name: &str) -> bool {
        let mut due = Vec::new();
        self.triggers.retain_mut(|WaitingFault { injection, seen }| match &injection.when {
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
                kernel.recorder().count_fired(injection.fault);
                fails = true;
            } else {
                self.begin(kernel, &injection);
            }
        }
        fails
    }

    pub(super) fn begin(&mut self, kernel: &mut Kernel<'_>, injection: &Injection) {
        let &Injection { fault, host, lasts, times, peer, port, value, .. } = injection;
        if !fault.strikes_host() {
            return kernel.recorder().force(Forced {
                choice: fault,
                host,
                value,
                delay: lasts,
                times,
            });
        }
        let nics = (0..).zip(&kernel.scenario().host(host).nics);
        let mut ports = nics.flat_map(|(index, nic)| {
            (1..=nic.ports).map(move |number| PortId { nic: NicId { host, index }, number })
        });
        let port = ports.nth(port).expect("the scenario was checked");
        self.due.push(Strike { fault, port, peer, qp: None, lasts });
    }
}
