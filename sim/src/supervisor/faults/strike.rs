//! What a fault does to the fabric, a NIC or a host, and how it heals.

use std::mem;
use std::time::Duration;

use rdmasim_model::{Choice, Cut, PortId};

use super::{Strike, Timed};
use crate::supervisor::run::{Run, Stop};

impl Run<'_> {
    pub fn prepare_faults(&mut self) {
        self.machine.load_script();
        self.watch_departures();
    }

    fn watch_departures(&mut self) {
        let counts_packets = self.machine.faults.counts_packets();
        if self.machine.faults.is_active {
            self.rdma.model().watch_departures(counts_packets);
        }
    }

    /// Follows every step of a run that has faults.
    pub fn strike_due(&mut self) -> Result<(), Stop> {
        for departure in self.rdma.model().take_departures() {
            self.machine.offer_departure(departure);
        }
        self.watch_departures();
        for (fault, host, lasts) in self.machine.recorder.take_harms() {
            // The others are noted where more is known.
            if !fault.strikes_host() && fault != Choice::CallFailure {
                self.machine.note_harm(host, fault.describe_lasting(1, lasts));
            }
        }
        for strike in mem::take(&mut self.machine.faults.due) {
            let is_crash = matches!(strike.fault, Choice::HostCrash | Choice::HostRestart);
            if is_crash && self.machine.host(strike.host()).started_at.is_none() {
                self.machine.faults.due.push(strike);
            } else if self.strike(strike) {
                self.record(strike);
            }
        }
        self.stop_hopeless_hosts();
        self.check_futility()
    }

    /// Gives false if nothing has happened, or not yet.
    fn strike(&mut self, strike: Strike) -> bool {
        let (machine, host) = (&mut self.machine, strike.host());
        match strike.fault {
            Choice::SlowHost => machine.host(host).pacing.slowness = strike.lasts,
            Choice::HostPause => machine.pause_host(host, strike.lasts),
            Choice::PostFailure => {
                machine.faults.refusing_posts.insert(host);
                self.rdma.outdate_queues(host);
                return false;
            }
            Choice::QpError => return self.rdma.fail_qps(machine, host, strike.qp, strike.peer),
            Choice::HostCrash => return self.crash(Strike { lasts: Duration::MAX, ..strike }),
            Choice::HostRestart => return self.crash(strike),
            Choice::DeviceFatal => {
                machine.faults.dead_nics.push(strike.port.nic);
                self.rdma.fail_device(machine, strike.port.nic);
                self.cut_off(strike);
            }
            _ => self.cut_off(strike),
        }
        true
    }

    fn record(&mut self, strike: Strike) {
        let (machine, fault) = (&mut self.machine, strike.fault);
        machine.recorder.count_fired(fault);
        if fault.is_harsh() {
            let mut text = fault.describe_lasting(1, strike.lasts);
            if let (Choice::Partition | Choice::OneWayPartition, Some(peer)) = (fault, strike.peer)
            {
                text += &format!(", on the way to {}", machine.host_name(peer));
            }
            machine.note_harm(strike.host(), text);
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
            Choice::DeviceFatal => {
                let ports = self.machine.scenario.host(host).nics[usize::from(nic.index)].ports;
                (1..=ports).map(|number| Cut::Port(PortId { nic, number })).collect()
            }
            _ => vec![Cut::Port(strike.port)],
        }
    }

    pub(super) fn cut_off(&mut self, strike: Strike) {
        let until = self.machine.now + strike.lasts;
        for cut in self.cuts_of(strike) {
            self.machine.faults.cuts.push((cut, until));
            self.rdma.model().cut(cut);
        }
        self.rdma.ports_changed(&mut self.machine, strike.host());
        if strike.lasts != Duration::MAX {
            self.machine.plan(until, Timed::Heal(strike));
        }
    }

    pub fn on_timed(&mut self, event: Timed) -> Result<(), Stop> {
        self.machine.faults.timed -= 1;
        match event {
            Timed::Begin(injection) => self.machine.begin(&injection),
            Timed::Heal(strike) => self.heal(strike)?,
        }
        Ok(())
    }

    fn heal(&mut self, strike: Strike) -> Result<(), Stop> {
        let now = self.machine.now;
        for cut in self.cuts_of(strike) {
            remove_one(&mut self.machine.faults.cuts, |&(it, until)| it == cut && until <= now);
            self.rdma.model().mend(cut);
        }
        match strike.fault {
            Choice::GidChange => self.rdma.model().move_gid(strike.port),
            Choice::DeviceFatal => {
                remove_one(&mut self.machine.faults.dead_nics, |&nic| nic == strike.port.nic);
            }
            Choice::HostRestart => self.restart(strike.host())?,
            _ => {}
        }
        self.rdma.ports_changed(&mut self.machine, strike.host());
        self.machine.release_segments();
        // A hang counts from here.
        self.machine.made_progress(strike.host());
        self.machine.faults.note_delivery();
        Ok(())
    }
}

fn remove_one<T>(list: &mut Vec<T>, matches: impl FnMut(&T) -> bool) {
    if let Some(index) = list.iter().position(matches) {
        list.remove(index);
    }
}
