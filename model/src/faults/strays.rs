//! UC and UD packets that linger in the fabric until their QP number has another owner (RC-19).

use std::time::Duration;

use crate::packet::Packet;
use crate::{HostId, Qpn, SimTime};

/// About the packet lifetime that rdma_cm assumes, so waiting for TIMEWAIT_EXIT is safe.
const LIFETIME: Duration = Duration::from_millis(250);

#[derive(Clone)]
struct Stray {
    packet: Packet,
    expires: SimTime,
    /// Whether the QP that it was sent to has been reset or destroyed since.
    is_stale: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Strays(Vec<Stray>);

impl Stray {
    fn is_for(&self, host: HostId, qpn: Qpn) -> bool {
        (self.packet.to.nic.host, self.packet.dest_qpn) == (host, qpn)
    }
}

impl Strays {
    pub fn hold(&mut self, now: SimTime, packet: Packet) {
        self.0.push(Stray { packet, expires: now + LIFETIME, is_stale: false });
    }

    pub fn outlive(&mut self, host: HostId, qpn: Qpn) {
        self.0.iter_mut().for_each(|stray| stray.is_stale |= stray.is_for(host, qpn));
    }

    /// The numbers that the host's next QPs should get, if they are free.
    pub fn awaited(&self, host: HostId) -> impl Iterator<Item = Qpn> {
        let stale = self.0.iter().filter(move |it| it.is_stale && it.packet.to.nic.host == host);
        stale.map(|stray| stray.packet.dest_qpn)
    }

    /// A stale packet that arrives just ahead of `fresh`, which its QP should be ready for.
    pub fn ahead_of(&mut self, now: SimTime, fresh: &Packet) -> Option<Packet> {
        self.0.retain(|stray| now < stray.expires);
        let is_due = |it: &Stray| it.is_stale && it.is_for(fresh.to.nic.host, fresh.dest_qpn);
        self.0.iter().position(is_due).map(|index| self.0.remove(index).packet)
    }
}
