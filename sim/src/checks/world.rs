//! All that a check may look at besides events. Nothing here can change a run.

use rdmasim_model::{
    HostId, Profile, QpId, SimTime, SpaceId, Stall, StuckQp, UnplacedWrite, Update, WorkQueue,
};

use crate::event::{Call, ProcessId, Site, Span, ThreadId, WorkRequest};
use crate::kernel::{Kernel, State};
use crate::nic::{Backlog, Nics, Outstanding};
use crate::sys::{GuestMemory, Registers};

pub(super) trait World {
    fn now(&self) -> SimTime;
    fn site(&self) -> Site;
    /// As in "host1's main thread".
    fn describe(&self, thread: ThreadId) -> String;
    /// Of the call that the thread is in.
    fn site_of(&self, thread: ThreadId) -> Site;
    fn blocked_calls(&self) -> Vec<Call>;
    /// Nothing once the process has ended.
    fn memory(&self, process: ProcessId) -> Option<GuestMemory>;
    /// A line for each function of the caller's stack.
    fn backtrace(&self, call: &Call, registers: &Registers) -> Vec<String>;
    fn requests(&self) -> &Outstanding;
    fn host_of(&self, qp: QpId) -> Option<HostId>;
    fn is_reliable(&self, qp: QpId) -> bool;
    fn unplaced_writes(&self, host: HostId) -> Vec<UnplacedWrite>;
    fn profile(&self) -> Profile;
    /// Whether the NIC still has work to do on this request of a send queue.
    fn is_unfinished(&self, qp: QpId, request: &WorkRequest) -> bool;
    /// ATM-2: the words of the process that an atomic has loaded and has yet to store.
    fn open_atomics(&self, host: HostId, space: SpaceId) -> Vec<(Span, Update)>;
    fn backlogs(&self, host: HostId) -> Vec<Backlog>;
    /// If the NICs can do no more: a request that is retried for ever for want of a receive, and
    /// its peer.
    fn starved_send(&self) -> Option<(WorkQueue, &WorkRequest, String)>;
}

/// The world of a real run.
pub struct Live<'a, 'run> {
    pub kernel: &'a Kernel<'run>,
    pub nics: &'a Nics,
}

impl World for Live<'_, '_> {
    fn now(&self) -> SimTime {
        self.kernel.now()
    }

    fn site(&self) -> Site {
        self.kernel.site()
    }

    fn describe(&self, thread: ThreadId) -> String {
        self.kernel.describe(thread)
    }

    fn site_of(&self, thread: ThreadId) -> Site {
        self.kernel.thread(thread).site
    }

    fn blocked_calls(&self) -> Vec<Call> {
        let blocked = |id| match &self.kernel.thread(id).state {
            State::Blocked(call, _) => Some(call.clone()),
            _ => None,
        };
        self.kernel.live_threads().filter_map(blocked).collect()
    }

    fn memory(&self, process: ProcessId) -> Option<GuestMemory> {
        self.kernel.process(process).memory().ok()
    }

    fn backtrace(&self, call: &Call, registers: &Registers) -> Vec<String> {
        self.kernel.backtrace(call.host, call.memory, registers).in_full()
    }

    fn requests(&self) -> &Outstanding {
        self.nics.outstanding()
    }

    fn host_of(&self, qp: QpId) -> Option<HostId> {
        self.nics.host_of(qp)
    }

    fn is_reliable(&self, qp: QpId) -> bool {
        self.nics.is_reliable(qp)
    }

    fn unplaced_writes(&self, host: HostId) -> Vec<UnplacedWrite> {
        self.nics.model().unplaced_writes(host)
    }

    fn profile(&self) -> Profile {
        *self.nics.model().profile()
    }

    fn is_unfinished(&self, qp: QpId, request: &WorkRequest) -> bool {
        self.nics.model().finished_sends(qp).is_ok_and(|finished| finished < request.sequence)
    }

    fn open_atomics(&self, host: HostId, space: SpaceId) -> Vec<(Span, Update)> {
        let open = self.nics.model().open_atomics(host);
        open.filter(|it| it.0.space == space)
            .map(|(it, update)| (Span { space, bytes: it.bytes }, update))
            .collect()
    }

    fn backlogs(&self, host: HostId) -> Vec<Backlog> {
        self.nics.backlogs(host)
    }

    fn starved_send(&self) -> Option<(WorkQueue, &WorkRequest, String)> {
        let model = self.nics.model();
        let starved = |stuck: StuckQp| {
            let Stall::EndlessRnr(_, peer) = stuck.stall else { return None };
            let qp = self.nics.qp_numbered(stuck.host, stuck.qpn)?;
            let queue = WorkQueue::Send(qp);
            Some((
                queue,
                self.requests().find(queue, model.finished_sends(qp).ok()? + 1)?,
                peer.to_string(),
            ))
        };
        model.is_quiescent().then(|| model.stuck_qps().into_iter().find_map(starved))?
    }
}
