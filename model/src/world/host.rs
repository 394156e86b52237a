//! What the NICs of one host share: above all, its QP numbers.

use std::collections::BTreeMap;

use crate::placement::Placement;
use crate::qp::Departed;
use crate::{QpId, Qpn};

#[derive(Clone)]
pub(crate) struct HostState {
    /// One for each NIC.
    pub placements: Vec<Placement>,
    pub qpns: BTreeMap<Qpn, QpId>,
    pub departed: Departed,
    first_qpn: u32,
    next_qpn: u32,
    /// The highest `next_qpn` before a reboot.
    issued_before: u32,
}

impl HostState {
    /// Hosts start from different numbers, so that using one's own for the peer's fails.
    pub fn new(index: u32, nics: usize) -> Self {
        let first_qpn = (index % 0xf000 + 1) * 0x100 + 0x11;
        Self {
            placements: (0..nics).map(|_| Placement::default()).collect(),
            qpns: BTreeMap::new(),
            departed: Departed::default(),
            first_qpn,
            next_qpn: first_qpn,
            issued_before: 0,
        }
    }

    pub fn fresh_qpn(&mut self) -> Qpn {
        loop {
            let qpn = Qpn(self.next_qpn);
            self.next_qpn += 1;
            if self.next_qpn == Qpn::MULTICAST.0 {
                self.next_qpn = self.first_qpn;
            }
            if !self.qpns.contains_key(&qpn) {
                return qpn;
            }
        }
    }

    pub fn reboot(&mut self) {
        self.issued_before = self.issued_before.max(self.next_qpn);
        (self.next_qpn, self.departed) = (self.first_qpn, Departed::default());
    }

    pub fn has_made_qp(&self) -> bool {
        self.next_qpn != self.first_qpn
    }

    pub fn ever_issued(&self, qpn: Qpn) -> bool {
        (self.first_qpn..self.next_qpn.max(self.issued_before)).contains(&qpn.0)
    }
}
