//! Hosts that crash, start again, or are stopped because they would try to connect for ever.

use std::time::Duration;

use rdmasim_model::{HostId, SimTime};

use super::{Injector, Strike};
use crate::engine::run::Run;
use crate::event::Event;
use crate::kernel::LONG_QUIET;
use crate::sys::SetupError;
use crate::syscalls::Segments;

/// Long enough for the farewells of a crashed host's rdma_cm ids to be lost.
const SHORTEST_REBOOT: Duration = Duration::from_millis(1);
const MOST_FAILED_CONNECTS: u32 = 1000;

impl Injector {
    pub(super) fn note_failed_connect(&mut self, host: HostId, now: SimTime) {
        if self.may_lose_peers() {
            self.failed_connects.entry(host).or_insert((now, 0)).1 += 1;
        }
    }
}

impl Run<'_> {
    /// CM-14, RC-21: nothing leaves the host any more, so nobody is told.
    pub(super) fn crash(&mut self, strike: Strike) -> bool {
        let host = strike.host();
        if !self.kernel.is_running(host) {
            return false;
        }
        self.cut_off(Strike { lasts: strike.lasts.max(SHORTEST_REBOOT), ..strike });
        self.net.drop_sockets(&mut self.kernel, host);
        self.injector.went_down.insert(host);
        self.kernel.kill_processes(host);
        if strike.lasts == Duration::MAX {
            self.stop_awaiting(host);
        } else {
            self.injector.restarting.insert(host);
        }
        true
    }

    /// Its host's kernel closes what it had open, so its peers are told.
    pub(super) fn kill_process(&mut self, host: HostId) -> bool {
        let first = self.kernel.host(host).processes.first();
        let victim = self.injector.callers.get(&host).or(first).copied();
        let Some(id) = victim.filter(|&id| self.kernel.process(id).ending.is_none()) else {
            return false;
        };
        if self.kernel.process(id).is_first {
            self.stop_awaiting(host);
        }
        self.injector.went_down.insert(host);
        self.kernel.kill_process(id);
        true
    }

    pub(super) fn restart(&mut self, host: HostId) -> Result<(), SetupError> {
        self.injector.restarting.remove(&host);
        self.nics.reboot(host);
        self.kernel.reset_host(host);
        self.files.reset_host(host);
        self.segments[host.index()] = Segments::default();
        self.start_host(host)
    }

    /// To keep trying to reach a peer that has gone is no more a bug than to wait for it.
    pub(super) fn stop_hopeless_hosts(&mut self) {
        let now = self.kernel.now();
        let hopeless = self.injector.failed_connects.iter().find(|(_, (since, count))| {
            *count >= MOST_FAILED_CONNECTS || *count > 2 && now - *since >= LONG_QUIET
        });
        let Some((&host, _)) = hopeless else { return };
        self.injector.failed_connects.remove(&host);
        if self.kernel.is_running(host) {
            let name = self.kernel.host_name(host);
            self.kernel.emit(Event::GaveUp {
                host,
                how: format!("{name} was stopped, as it kept trying to connect"),
            });
            self.injector.went_down.insert(host);
            self.kernel.kill_processes(host);
            self.stop_awaiting(host);
        }
    }
}
