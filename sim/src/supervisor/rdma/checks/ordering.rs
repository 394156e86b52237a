//! Failures that come from an order which a ConnectX keeps and the specification does not.
//!
//! Each is proved by a run in which the NIC keeps that one order, and which passes.

use rdmasim_model::{Opcode, Overtaking, Profile};
use rdmasim_replay::Check;

use super::super::Rdma;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::Experiment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderRule {
    Writes,
    ReadFlush,
    AcrossQps,
    Bytes,
}

impl OrderRule {
    const ALL: [(Self, Check, &str); 4] = [
        (Self::Writes, Check::WriteOrder, "no later WRITE of its QP passes it"),
        (Self::ReadFlush, Check::ReadAsFlush, "a READ of other bytes flushes it"),
        (Self::AcrossQps, Check::CrossQpOrder, "no request of another QP passes it"),
        (Self::Bytes, Check::ByteOrder, "its bytes are placed in address order"),
    ];

    pub fn kept_by(self, profile: Profile) -> Profile {
        match self {
            Self::Writes => Profile { orders_writes: true, ..profile },
            Self::ReadFlush => Profile { read_flushes_writes: true, ..profile },
            Self::AcrossQps => Profile { orders_across_qps: true, ..profile },
            Self::Bytes => Profile { orders_bytes: true, ..profile },
        }
    }
}

impl Rdma {
    /// Whether a READ found what no WRITE or atomic of its own QP had put there.
    pub(in super::super) fn was_changed_by_peer(&self, overtaking: &Overtaking) -> bool {
        let &Overtaking::Changed { request: (its_qp, _), remote: (_, address), .. } = overtaking
        else {
            return false;
        };
        !self.checks.ledger.held_sends().any(|(qp, posted)| {
            qp == its_qp
                && posted.opcode.is_some_and(|opcode| opcode.is_write() || opcode.is_atomic())
                && address.wrapping_sub(posted.remote_address) < posted.length
        })
    }

    /// The run has failed.
    pub(super) fn doubt_ordering(&self, machine: &mut Machine<'_>) {
        let Some(write) = self.evidence.last_unplaced() else { return };
        let ledger = &self.checks.ledger;
        let known = ledger.held_sends().map(|(_, posted)| posted).chain(ledger.past_writes());
        let alike = known.filter(|posted| {
            posted.opcode.is_some_and(Opcode::is_write)
                && (posted.remote_address, posted.length) == (write.addr, write.length.into())
        });
        let Some(posted) = alike.max_by_key(|posted| posted.site) else { return };
        let profile = *self.model.profile();
        for (rule, check, order) in OrderRule::ALL {
            if rule.kept_by(profile) != profile {
                let deed = format!("posted {posted}, and the run passes only if {order}");
                let finding = machine.blame(check, ("posted", posted.site), &deed);
                machine.doubt(finding, Experiment::Keep(rule));
            }
        }
    }
}
