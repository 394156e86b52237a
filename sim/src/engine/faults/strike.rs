//! What a fault does to the fabric, a NIC or a host, and how it heals.

use std::mem;
use std::time::Duration;

use rdmasim_model::{Choice, Cut, HostId, Jam, PortId};

use super::{Strike, Timed};
use crate::engine::run::Run;
use crate::event::Event;
use crate::verdict::Stop;

impl Run<'_> {
    pub fn watch_departures(&mut self) {
        let counts_packets = self.injector.counts_packets();
        if self.injector.is_active {
            self.nics.watch_departures(counts_packets);
        }
    }

    /// Follows every step of a run that has faults.
    pub fn strike_due(&mut self) -> Result<(), Stop> {
        self.hand_on_events();
        let host = self.kernel.turn().host;
        if self.nics.model().has_made_qp(host) {
            self.kernel.recorder().note_qp(host);
        }
        for departure in self.nics.take_departures() {
            self.injector.offer_departure(&mut self.kernel, departure);
        }
        self.watch_departures();
        for (fault, host, lasts) in self.kernel.recorder().take_harms() {
            // The others are noted where more is known.
            if !fault.strikes_host() && fault != Choice::CallFailure {
                self.kernel.emit(Event::Harmed { host, what: fault.describe_lasting(1, lasts) });
            }
        }
        for strike in mem::take(&mut self.injector.due) {
            let is_crash = matches!(
                strike.fault,
                Choice::HostCrash | Choice::HostRestart | Choice::ProcessKill
            );
            if is_crash && self.kernel.host(strike.host()).started_at.is_none() {
                self.injector.due.push(strike);
            } else if self.strike(strike) {
                self.record(strike);
            }
        }
        self.hand_on_events();
        self.stop_hopeless_hosts();
        self.check_livelock()
    }

    /// Gives false if nothing has happened, or not yet.
    fn strike(&mut self, strike: Strike) -> bool {
        let (kernel, host) = (&mut self.kernel, strike.host());
        let until = kernel.now() + strike.lasts;
        match strike.fault {
            Choice::SlowHost => kernel.slow_down(host, strike.lasts),
            Choice::HostPause | Choice::LongPause => kernel.stop_host(host, strike.lasts),
            Choice::HeavyCongestion => self.nics.jam(Jam::To(strike.port), until),
            Choice::PauseStorm => self.nics.jam(Jam::From(strike.port), until),
            Choice::ProcessKill => return self.kill_process(host),
            Choice::PostFailure => {
                self.nics.refuse_next_post(host);
                return false;
            }
            Choice::QpError => return self.nics.fail_qps(kernel, host, strike.qp, strike.peer),
            Choice::HostCrash => return self.crash(Strike { lasts: Duration::MAX, ..strike }),
            Choice::HostRestart => return self.crash(strike),
            Choice::DeviceFatal => {
                self.nics.fail_device(kernel, strike.port.nic);
                self.cut_off(strike);
            }
            Choice::DeviceRemoval => {
                self.nics.remove_device(kernel, strike.port.nic);
                self.cut_off(Strike { lasts: Duration::MAX, ..strike });
                self.describe_again(strike.host());
            }
            Choice::LinkFlap | Choice::GidChange | Choice::Partition | Choice::OneWayPartition => {
                self.cut_off(strike)
            }
            other => unreachable!("{other:?} strikes a host, and has no effect here"),
        }
        true
    }

    fn record(&mut self, strike: Strike) {
        let (kernel, fault) = (&mut self.kernel, strike.fault);
        kernel.recorder().count_fired(fault);
        if fault.is_harsh() {
            self.injector.troubles.was_delayed |= !strike.lasts.is_zero();
            let mut text = fault.describe_lasting(1, strike.lasts);
            if let (Choice::Partition | Choice::OneWayPartition, Some(peer)) = (fault, strike.peer)
            {
                text += &format!(", on the way to {}", kernel.host_name(peer));
            }
            kernel.emit(Event::Harmed { host: strike.host(), what: text });
        }
    }

    fn cuts_of(&self, strike: Strike) -> Vec<Cut> {
        let (host, nic, peer) = (strike.host(), strike.port.nic, strike.peer);
        match strike.fault {
            Choice::Partition => vec![Cut::Partition { host, peer, both_ways: true }],
            Choice::OneWayPartition => vec![Cut::Partition { host, peer, both_ways: false }],
            Choice::HostCrash | Choice::HostRestart => {
                vec![Cut::Partition { host, peer: None, both_ways: true }]
            }
            Choice::DeviceFatal | Choice::DeviceRemoval => {
                let ports = self.kernel.scenario().host(host).nics[usize::from(nic.index)].ports;
                (1..=ports).map(|number| Cut::Port(PortId { nic, number })).collect()
            }
            _ => vec![Cut::Port(strike.port)],
        }
    }

    pub(super) fn cut_off(&mut self, strike: Strike) {
        let until = self.kernel.now() + strike.lasts;
        for cut in self.cuts_of(strike) {
            self.net.cut(&mut self.kernel, cut, until);
            self.nics.cut(cut);
        }
        self.update_ports(strike.host());
        if strike.lasts != Duration::MAX {
            self.injector.plan(&mut self.kernel, until, Timed::Heal(strike));
        }
    }

    pub fn on_timed(&mut self, number: u64) -> Result<(), Stop> {
        match self.injector.timed.remove(&number) {
            Some(Timed::Begin(injection)) => self.injector.begin(&mut self.kernel, &injection),
            Some(Timed::Heal(strike)) => self.heal(strike)?,
            None => {}
        }
        Ok(())
    }

    /// Brings rdma_cm and sysfs up to date with the host's ports.
    fn update_ports(&mut self, host: HostId) {
        if self.nics.update_ports(&mut self.kernel, host) {
            self.describe_again(host);
        }
    }

    fn describe_again(&mut self, host: HostId) {
        let description = &self.nics.model().topology().hosts[host.index()];
        self.files.describe_again(host, description, self.nics.removed_devices(host));
    }

    fn heal(&mut self, strike: Strike) -> Result<(), Stop> {
        let now = self.kernel.now();
        for cut in self.cuts_of(strike) {
            self.net.mend(cut, now);
            self.nics.mend(cut);
        }
        match strike.fault {
            Choice::GidChange => self.nics.move_gid(strike.port),
            Choice::DeviceFatal => self.nics.revive_device(strike.port.nic),
            Choice::HostRestart => self.restart(strike.host())?,
            _ => {}
        }
        self.update_ports(strike.host());
        self.net.release_segments(&mut self.kernel);
        self.kernel.made_progress(strike.host());
        self.injector.note_recovery();
        Ok(())
    }
}
