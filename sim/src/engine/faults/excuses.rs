//! The stall that harsh faults excuse: waiting for a peer that has gone to connect.

use std::time::Duration;

use rdmasim_model::HostId;

use crate::engine::run::Run;
use crate::kernel::{Kernel, Look, Thread};

/// A thread that still looks at its descriptors this long into a stall is polling them.
const STILL_LOOKING: Duration = Duration::from_secs(60);

/// The look that the thread is blocked in, or keeps repeating.
fn present_look(kernel: &Kernel<'_>, thread: &Thread) -> Option<Look> {
    thread.last_look.filter(|look| {
        thread.call().is_some_and(|call| call.started <= look.at)
            || look.at - kernel.last_progress() >= STILL_LOOKING
    })
}

impl Run<'_> {
    /// Whether a stalled run only waits for a connection from a host that has gone. Hosts that
    /// wait for the waiting one are not to blame either, unless they cling to a broken QP.
    pub fn is_stall_excused(&self) -> bool {
        let kernel = &self.kernel;
        let hosts = || kernel.scenario().host_ids();
        let threads_of = |host: HostId| kernel.host(host).own_threads().map(|id| kernel.thread(id));
        let awaits_connection = |host| {
            (self.net.has_listener(host) || self.nics.has_listener(host))
                && threads_of(host).any(|thread| present_look(kernel, thread).is_some())
        };
        let only_accepts = |host| {
            threads_of(host)
                .all(|it| present_look(kernel, it).is_some_and(|it| it.is_for_connection))
        };
        let went_down = |host| self.injector.went_down.contains(&host);
        let mut awaited = hosts().filter(|&host| !kernel.scenario().host(host).daemon);
        self.injector.may_lose_peers()
            && hosts().any(|host| went_down(host) || !kernel.is_running(host))
            && hosts().any(|host| kernel.is_running(host) && awaits_connection(host))
            && awaited.all(|host| {
                !kernel.is_running(host)
                    || only_accepts(host)
                    || !self.nics.model().holds_broken_qp(host, went_down)
            })
    }
}
