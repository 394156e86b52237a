//! `stale-registration` and `freed-in-use`: a NIC reaches memory that the program gave up (MR-5).
//!
//! Unmapping registered memory is legal as long as nothing uses it again (OK-9).

use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::findings::ANY_SUBJECT;
use super::marks::Marks;
use crate::event::{Event, OldPageAccess};
use crate::sys::Mapping;

#[derive(Clone, Default)]
pub struct Unmapping(Marks);

impl Checker for Unmapping {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        self.0.report_if_used(event, cx);
        if let Event::OldPageReached(access) = event
            && cx.findings.is_checking(Check::StaleRegistration)
        {
            self.check_access(access, cx);
        }
    }
}

impl Unmapping {
    fn check_access(&mut self, access: &OldPageAccess, cx: &mut Context<'_, '_>) {
        let &OldPageAccess { address, region, registered, lost: (call, site) } = access;
        let users = cx.requests().all().filter(|(_, request)| {
            request.buffer_in(&(address..address + 1)).is_some_and(|sge| sge.lkey == region.lkey)
        });
        let user = users.max_by_key(|(_, request)| request.site);
        let finding = |check, sequel: &str| {
            let deed =
                format!("gave up pages of a region of {} bytes by {call}, {sequel}", region.length);
            cx.finding(check, ("given up", site), &deed)
                .and("posted", user.map(|(_, request)| request.site))
                .and("registered", Some(registered))
        };
        match user {
            Some((queue, request)) if request.site < site => {
                let finding =
                    finding(Check::FreedInUse, &format!("while {request} was using them"));
                self.0.add(queue, request, finding.clone());
                cx.findings.report_if_failed(ANY_SUBJECT, finding);
            }
            Some((_, request)) => {
                let sequel = format!("and {request} that was posted later used the old pages");
                let finding = finding(Check::StaleRegistration, &sequel);
                cx.findings.report(finding);
            }
            None => {
                let finding = finding(
                    Check::StaleRegistration,
                    "and a peer's request then reached the old pages",
                );
                // With nothing mapped there, the program cannot be waiting for those bytes.
                match cx.world.memory(region.process).map(|memory| Mapping::around(memory, address))
                {
                    Some(Some(_)) => cx.findings.report(finding),
                    Some(None) => cx.findings.report_if_failed(ANY_SUBJECT, finding),
                    None => {}
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::Site;
    use rdmasim_model::Status;
    use syscalls::Sysno;

    use super::*;
    use crate::checks::rig::*;

    /// One send reaches a page that its process has given up.
    fn reached(posted_in: u64, given_up_in: u64) -> Rig<Unmapping> {
        let mut rig = Rig::new();
        rig.world.site.turn = posted_in;
        let region = region();
        let lost = (Sysno::munmap, Site { turn: given_up_in, ..Site::START });
        rig.post(SENDS, send(1)).see(Event::OldPageReached(Box::new(OldPageAccess {
            address: BUFFER,
            region,
            registered: Site::START,
            lost,
        })))
    }

    #[test]
    fn a_post_after_the_unmapping_is_certain() {
        assert_eq!(reached(2, 1).pass(), Found::Reported(Check::StaleRegistration));
    }

    #[test]
    fn an_unmapping_under_a_request_counts_once_that_is_polled() {
        assert_eq!(reached(1, 2).pass(), Found::Nothing);
        assert_eq!(
            reached(1, 2).poll(SENDS, 1, Status::Success).pass(),
            Found::Reported(Check::FreedInUse)
        );
    }
}
