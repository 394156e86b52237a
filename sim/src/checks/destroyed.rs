//! `use-after-destroy` and `concurrent-poll`: calls that a real library has no defence against.
//!
//! The guest library keeps destroyed queues, so such a call gets as far as here. One
//! that is made while the destroy waits for an acknowledgement is legal: that is what acks are for.

use std::collections::BTreeMap;

use rdmasim_model::HostId;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::abi::Verb;
use crate::event::{Event, Site};

/// By host and handle.
#[derive(Clone, Default)]
pub struct Destroyed(BTreeMap<(HostId, u64), (Verb, Site)>);

impl Checker for Destroyed {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        match *event {
            Event::Destroyed {
                host,
                verb: verb @ (Verb::DestroyCq | Verb::DestroyQp | Verb::DestroySrq),
                handle,
            } => {
                self.0.insert((host, handle), (verb, cx.site));
            }
            Event::CallRefused { host, call, handle: Some(handle), .. }
            | Event::CallIgnored { host, call, handle, .. } => {
                self.check_handle((host, handle), call, cx)
            }
            Event::PolledConcurrently => {
                let deed = "polled a SINGLE_THREADED CQ while another poll of it had not ended";
                cx.report(Check::ConcurrentPoll, ("polled", cx.site), deed);
            }
            _ => {}
        }
    }
}

impl Destroyed {
    fn check_handle(&self, handle: (HostId, u64), call: &str, cx: &mut Context<'_, '_>) {
        if cx.findings.is_checking(Check::UseAfterDestroy)
            && let Some(&(verb, site)) = self.0.get(&handle)
            // After a fork, the other process has only freed its own copy.
            && site.process == cx.site.process
        {
            let destroyer = cx.world.describe(site.thread);
            let deed = format!("called {call} on a queue after {} by {destroyer}", verb.name());
            let finding = cx.finding(Check::UseAfterDestroy, ("called", cx.site), &deed);
            cx.findings.report(finding.and("destroyed", Some(site)));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::ProcessId;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn only_the_process_that_destroyed_a_queue_is_blamed_for_using_it() {
        for (process, handle, found) in [
            (0, 4, Found::Reported(Check::UseAfterDestroy)),
            (0, 5, Found::Nothing),
            (1, 4, Found::Nothing),
        ] {
            let mut rig = Rig::<Destroyed>::new().see(Event::Destroyed {
                host: HOST,
                verb: Verb::DestroyCq,
                handle: 4,
            });
            rig.world.site.process = ProcessId(process);
            let poll = Event::CallIgnored {
                host: HOST,
                call: "ibv_poll_cq",
                reason: String::new(),
                handle,
            };
            assert_eq!(rig.see(poll).pass(), found);
        }
    }

    #[test]
    fn a_concurrent_poll_is_certain() {
        assert_eq!(
            Rig::<Destroyed>::new().see(Event::PolledConcurrently).pass(),
            Found::Reported(Check::ConcurrentPoll)
        );
    }
}
