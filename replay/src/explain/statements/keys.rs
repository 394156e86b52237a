//! A request fails for its key: the calls that made, ended or replaced that key.

use rdmasim_model::{HostId, KeyFault, KeyProblem, Note, Opcode};

use super::Statement;
use super::settings::FailedRequest;
use crate::journal::What;

impl<'a> FailedRequest<'a> {
    /// `host` is the key's owner.
    pub fn bad_key(&self, it: Statement<'a>, fault: &KeyFault, host: HostId) -> Statement<'a> {
        let registered = self.case.registration(fault.key, host, self.at);
        let end = registered.and_then(|registered| {
            let Note::Registered { keys, .. } = registered.note()? else { return None };
            let since = self.case.after(registered).take_while(|event| event.id < self.at.id);
            since.filter(|event| event.lane.host() == host).find(|event| match event.what {
                What::Rdma(Note::Deregistered(lkey)) => lkey == keys.lkey,
                What::Ended { .. } | What::Fault(_) => true,
                _ => false,
            })
        });
        match fault.problem {
            KeyProblem::Revoked | KeyProblem::Unknown if end.is_some() => it
                .mark(end, "the key ends here")
                .steps([registered])
                .rule("MR-7: a key ends with its region or its process, even with work in flight")
                .help(
                    "keep the region until every request that uses it is over, and exchange keys \
                     anew whenever it is registered again",
                ),
            KeyProblem::MissingRight(_) => it
                .mark(registered, "the access flags are set here")
                .rule("MR-1, MR-2: whatever the NIC writes locally needs LOCAL_WRITE, and remote access needs its own right")
                .help("register the region with that right"),
            KeyProblem::OtherPd => it
                .mark(registered, "the key's region")
                .mark(self.case.last_call("ibv_create_srq", host, self.at), "the host's last SRQ")
                .rule("MR-2, SRQ-2: a key serves only the protection domain of its region; a receive from an SRQ is in the SRQ's, and all else in the QP's")
                .help("give the region the same protection domain as the QP or SRQ that uses its key"),
            _ => self.other_keys(it.mark(self.case.posting(self.request), "this request is refused"), fault, host)
                .mark(registered, "the key's region")
                .rule("MR-2: a key serves only its own range and protection domain; an lkey goes in SGEs, and an rkey to the peer"),
        }
    }

    /// Marks the calls that gave out other keys for the same memory.
    fn other_keys(&self, it: Statement<'a>, fault: &KeyFault, host: HostId) -> Statement<'a> {
        let bind = self.case.before_on(host, self.at).find_map(|event| match event.note()? {
            Note::Posted { work, .. }
                if work.opcode == Some(Opcode::BindMw) && work.rkey.0 >> 8 == fault.key >> 8 =>
            {
                Some((event, work.rkey.0))
            }
            _ => None,
        });
        let region = self
            .case
            .regions(host, self.at)
            .find(|it| fault.addr.wrapping_sub(it.2.iova) < it.2.length);
        let region = region
            .map(|(event, keys, _)| (event, if fault.remote { keys.rkey.0 } else { keys.lkey.0 }));
        let is_outside = matches!(fault.problem, KeyProblem::OutOfRange { .. });
        match (bind, region.filter(|it| it.1 != fault.key)) {
            (Some((bind, key)), _) if key != fault.key => {
                it.mark(bind, format!("this binds that window with rkey {key:#x}"))
            }
            (Some((bind, _)), _) => it.mark(bind, "this binds the window"),
            (_, Some((region, key))) => {
                let swapped = if key.swap_bytes() == fault.key {
                    ", the same four bytes in reverse"
                } else {
                    ""
                };
                it.mark(region, format!("this registers that address with key {key:#x}{swapped}"))
            }
            _ if is_outside => {
                it.help("use the key of the region that holds the whole range, and stay inside it")
            }
            _ => it,
        }
    }
}
