//! A request fails for its key: the calls that made, ended or replaced that key.

use rdmasim_model::{KeyFault, KeyProblem, Note, Opcode};

use super::settings::FailedRequest;
use super::{Statement, lessons};
use crate::journal::{Event, What};

impl<'a> FailedRequest<'a> {
    /// The key is looked up in `at`.
    pub fn bad_key(&self, it: Statement<'a>, fault: &KeyFault, at: &'a Event) -> Statement<'a> {
        let (case, host) = (self.case, at.lane.host());
        let registered = case.registration(fault.key, host, at);
        let end = registered.and_then(|registered| {
            let Note::Registered { keys, .. } = registered.note()? else { return None };
            let since = case.after(registered).take_while(|event| event.id < at.id);
            since.filter(|it| case.shares_memory(it, registered)).find(|event| match event.what {
                What::Rdma(Note::Deregistered(lkey)) => lkey == keys.lkey,
                _ => matches!(event.what, What::Ended { .. }),
            })
        });
        let it = match fault.problem {
            KeyProblem::Revoked | KeyProblem::Unknown if end.is_some() => {
                it.mark(end, "the key ends here").lesson(lessons::ENDED_KEY)
            }
            KeyProblem::MissingRight(_) => it.lesson(lessons::KEY_RIGHTS),
            KeyProblem::OtherPd => it.lesson(lessons::OTHER_DOMAIN),
            KeyProblem::OutOfRange { .. } => self.with_its_course(it).lesson(lessons::OUT_OF_RANGE),
            KeyProblem::WrongKind => self.with_its_course(it).lesson(lessons::WRONG_KEY),
            _ => self.with_its_course(it),
        };
        let it = it.mark(registered, "the key's region");
        let posts = case.before_on(host, at).filter_map(|it| Some((it, it.posted()?.1)));
        let mut binds = posts.filter(|(_, work)| work.opcode == Some(Opcode::BindMw));
        if let Some((bind, work)) = binds.find(|(_, work)| work.rkey.0 >> 8 == fault.key >> 8) {
            return it.mark(bind, format!("this binds that window with rkey {:#x}", work.rkey.0));
        }
        let mut regions = case.regions(host, at).into_iter();
        let region = regions.find(|(.., range)| fault.addr.wrapping_sub(range.iova) < range.length);
        let Some((region, keys, _)) = region else { return it };
        let key = if fault.remote { keys.rkey.0 } else { keys.lkey.0 };
        let swapped =
            if key.swap_bytes() == fault.key { ", the same four bytes in reverse" } else { "" };
        let label = format!("this registers that address with key {key:#x}{swapped}");
        it.mark((key != fault.key).then_some(region), label)
    }
}
