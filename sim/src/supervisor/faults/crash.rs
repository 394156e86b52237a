//! Hosts that crash, start again, or are stopped because they would try to connect for ever.

use std::time::Duration;

use rdmasim_model::HostId;

use super::Strike;
use crate::supervisor::SetupError;
use crate::supervisor::os::machine::{HostState, Machine};
use crate::supervisor::os::processes::Ending;
use crate::supervisor::run::Run;
use crate::supervisor::schedule::pace::LONG_QUIET;

/// Long enough for the farewells of a crashed host's rdma_cm ids to be lost.
const SHORTEST_REBOOT: Duration = Duration::from_millis(1);
const MOST_FAILED_CONNECTS: u32 = 1000;

impl Machine<'_> {
    pub fn note_failed_connect(&mut self, host: HostId) {
        if self.faults.has_excuse() {
            self.faults.failed_connects.entry(host).or_insert((self.now, 0)).1 += 1;
        }
    }

    pub(super) fn is_running(&self, host: HostId) -> bool {
        let mut processes =
            self.hosts[host.index()].processes.iter().map(|&id| &self.processes[id]);
        processes.any(|process| process.is_first && process.ending.is_none())
    }

    /// No verdict follows from these deaths.
    fn kill_processes(&mut self, host: HostId) {
        self.faults.went_down.insert(host);
        for id in self.host(host).processes.clone() {
            if self.processes[id].ending.is_none() {
                self.processes[id].is_first = false;
                self.end_process(id, Ending::Signaled(libc::SIGKILL));
            }
        }
    }
}

impl Run<'_> {
    /// CM-14, RC-21: nothing leaves the host any more, so nobody is told.
    pub(super) fn crash(&mut self, strike: Strike) -> bool {
        let host = strike.host();
        if !self.machine.is_running(host) {
            return false;
        }
        self.cut_off(Strike { lasts: strike.lasts.max(SHORTEST_REBOOT), ..strike });
        self.machine.drop_sockets(host);
        self.machine.kill_processes(host);
        if strike.lasts == Duration::MAX {
            self.stop_awaiting(host);
        } else {
            self.machine.faults.restarting.insert(host);
        }
        true
    }

    pub(super) fn restart(&mut self, host: HostId) -> Result<(), SetupError> {
        self.machine.faults.restarting.remove(&host);
        self.machine.faults.refusing_posts.remove(&host);
        self.rdma.model().reboot(host);
        let state = self.machine.host(host);
        // The same random bytes again would make the same PSNs and session ids.
        *state = HostState { random: state.random.take(), ..HostState::default() };
        self.start_host(host)
    }

    /// To keep trying to reach a peer that has gone is no more a bug than to wait for it.
    pub(super) fn stop_hopeless_hosts(&mut self) {
        let now = self.machine.now;
        let hopeless = self.machine.faults.failed_connects.iter().find(|(_, (since, count))| {
            *count >= MOST_FAILED_CONNECTS || *count > 2 && now - *since >= LONG_QUIET
        });
        let Some((&host, _)) = hopeless else { return };
        self.machine.faults.failed_connects.remove(&host);
        if self.machine.is_running(host) {
            let name = self.machine.host_name(host);
            self.machine.remark(host, format!("{name} was stopped, as it kept trying to connect"));
            self.machine.kill_processes(host);
            self.stop_awaiting(host);
        }
    }
}
