//! `use-after-destroy` and `concurrent-poll`: calls that a real library has no defence against.
//!
//! The guest library keeps destroyed queues for a while, so such a call gets as far as here. One
//! that is made while the destroy waits for an acknowledgement is legal: that is what acks are for.

use std::collections::VecDeque;

use rdmasim_model::HostId;
use rdmasim_replay::Check;

use super::super::Rdma;
use super::super::wire::Call as Verb;
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::verdict::questions::Site;

const KEPT: usize = 1024;

/// By host and handle, the latest first.
#[derive(Default)]
pub struct Destroyed(VecDeque<((HostId, u64), Verb, Site)>);

impl Destroyed {
    pub fn add(&mut self, call: &Call, verb: Verb, site: Site) {
        self.0.truncate(KEPT - 1);
        self.0.push_front(((call.host, call.args[0]), verb, site));
    }
}

impl Rdma {
    /// A call on this handle was refused.
    pub(in super::super) fn check_handle(
        &self,
        machine: &mut Machine<'_>,
        host: HostId,
        handle: u64,
        call: &str,
    ) {
        if machine.is_checking(Check::UseAfterDestroy)
            && let Some(&(_, verb, site)) =
                self.checks.destroyed.0.iter().find(|(queue, ..)| *queue == (host, handle))
            // After a fork, the other process has only freed its own copy.
            && machine.threads[site.thread].process == machine.threads[self.checks.site.thread].process
        {
            let destroyer = machine.describe(&machine.threads[site.thread]);
            let deed = format!("called {call} on a queue after {} by {destroyer}", verb.name());
            let finding =
                machine.blame(Check::UseAfterDestroy, ("called", self.checks.site), &deed);
            machine.accuse(finding.and("destroyed", Some(site)));
        }
    }

    /// The CQ has no lock, and a poll of it has begun and not ended.
    pub(in super::super) fn blame_concurrent_poll(&self, machine: &mut Machine<'_>) {
        let deed = "polled a SINGLE_THREADED CQ while another poll of it had not ended";
        machine.accuse(machine.blame(Check::ConcurrentPoll, ("polled", self.checks.site), deed));
    }
}
