//! Single calls that only a ConnectX forgives: `atomic-length`, `zero-read-depth`, `ah-lifetime`
//! and `receive-overhang`.

use rdmasim_model::{KeyFault, Opcode, QpAttrMask, QpId, WorkQueue};
use rdmasim_replay::Check;

use super::super::{Rdma, wire};
use super::ledger::{Account, Posted};
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;

/// ATM-4, CAP-7: a READ or an atomic has been posted.
pub fn check_fetch(machine: &mut Machine<'_>, account: &Account, posted: &Posted) {
    let is_misfit = posted.opcode.is_some_and(Opcode::is_atomic) && posted.length != 8;
    for (check, is_met, remark) in [
        (Check::AtomicLength, is_misfit, "with a result buffer of other than 8 bytes"),
        (Check::ZeroReadDepth, account.max_rd_atomic == Some(0), "whose max_rd_atomic is 0"),
    ] {
        if is_met && machine.is_checking(check) {
            let deed = format!("posted {posted} to {}, {remark}", account.name());
            machine.accuse(machine.blame(check, ("posted", posted.site), &deed));
        }
    }
}

/// ERR-23.
pub fn blame_overhang(machine: &mut Machine<'_>, posted: &Posted, fault: &KeyFault) {
    if machine.is_checking(Check::ReceiveOverhang) {
        let deed = format!("posted {posted} that runs past its region: its {fault}");
        machine.accuse(machine.blame(Check::ReceiveOverhang, ("posted", posted.site), &deed));
    }
}

impl Rdma {
    /// The model keeps only the rounded depth.
    pub(super) fn note_read_depth(&mut self, call: &Call, qp: QpId) {
        if call.args[2] as u32 & QpAttrMask::MAX_QP_RD_ATOMIC.bits() != 0
            && let Ok(attr) = call.memory.read::<wire::QpAttr>(call.args[1])
            && let Some(account) = self.checks.ledger.account(WorkQueue::Send(qp))
        {
            account.max_rd_atomic = Some(attr.max_rd_atomic);
        }
    }

    /// UD-6: the call has destroyed an address handle. At teardown that harms nobody (OK-3).
    pub(super) fn check_address_handle(&mut self, machine: &Machine<'_>, call: &Call) {
        let user = self.checks.ledger.held_sends().find(|&(qp, posted)| {
            let is_unsent = || self.model.finished_sends(qp).is_ok_and(|it| it < posted.sequence);
            u64::from(posted.ah) == call.args[0]
                && machine.threads[posted.site.thread].host == call.host
                && (posted.is_signaled || is_unsent())
        });
        if let Some((qp, &posted)) = user {
            let deed = format!("destroyed the address handle of {posted} before its completion");
            let finding = machine.blame(Check::AhLifetime, ("destroyed", self.checks.site), &deed);
            self.checks.ledger.mark(
                WorkQueue::Send(qp),
                posted.sequence,
                finding.and("posted", Some(posted.site)),
            );
        }
    }
}
