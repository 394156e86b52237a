//! What harsh faults excuse: giving up cleanly, and waiting for a peer that has gone to connect.

use std::time::Duration;

use rdmasim_model::HostId;

use super::HostFaults;
use crate::supervisor::calls::signal_name;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Ending, ProcessId};
use crate::supervisor::os::threads::{Look, Thread, ThreadId};
use crate::supervisor::run::Run;
use crate::supervisor::verdict::panics::PANIC_STATUS;
use crate::supervisor::verdict::record::{FailureKind, Surrender};

const CRASH_SIGNALS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
/// A thread that still looks at its descriptors this long into a stall is polling them.
const STILL_LOOKING: Duration = Duration::from_secs(60);

impl HostFaults {
    pub(super) fn has_excuse(&self) -> bool {
        self.was_harmed || self.gave_up.is_some()
    }
}

impl Machine<'_> {
    /// The failure of a host whose first process has ended badly, unless it has only given up.
    pub fn judge_ending(
        &mut self,
        id: ProcessId,
        (kind, summary): (FailureKind, String),
    ) -> Option<(FailureKind, String)> {
        let host = self.processes[id].host;
        match self.processes[id].ending {
            _ if !self.faults.is_harsh => return Some((kind, summary)),
            Some(Ending::Exited(status)) if kind == FailureKind::Exit => {
                if let Some(crash) = self.crash_behind(host, status) {
                    return Some((FailureKind::Crash, format!("{summary} after {crash}")));
                }
            }
            // It is how Unix stops a program whose peer has gone.
            Some(Ending::Signaled(libc::SIGPIPE)) if self.faults.has_excuse() => {
                self.reach_error_path("SIGPIPE");
            }
            _ => return Some((kind, summary)),
        }
        self.remark(host, summary.clone());
        self.faults.went_down.insert(host);
        let was_harmed = self.faults.was_harmed;
        self.faults.gave_up.get_or_insert(Surrender { how: summary, was_harmed });
        None
    }

    /// Shells, Rust's runtime and sanitizers turn a crash into an exit status.
    fn crash_behind(&self, host: HostId, status: u8) -> Option<String> {
        let signal = self.processes.of(host).find_map(|process| match process.ending {
            Some(Ending::Signaled(signal)) if CRASH_SIGNALS.contains(&signal) => Some(signal),
            _ => None,
        });
        if let Some(signal) = signal {
            Some(format!("a child was killed by {}", signal_name(signal)))
        } else if status == PANIC_STATUS && self.output.has_complained(host, " panicked at ") {
            Some("a panic".to_owned())
        } else {
            self.output.has_complained(host, "Sanitizer: ").then(|| "a sanitizer's report".into())
        }
    }

    pub fn note_look(&mut self, id: ThreadId, is_for_connection: bool) {
        self.threads[id].last_look = Some(Look { at: self.now, is_for_connection });
    }

    /// The look that the thread is blocked in, or keeps repeating.
    fn present_look(&self, thread: &Thread) -> Option<Look> {
        thread.last_look.filter(|look| {
            thread.call().is_some_and(|call| call.started <= look.at)
                || look.at - self.progress.at >= STILL_LOOKING
        })
    }
}

impl Run<'_> {
    /// Whether a stalled run only waits for a connection from a host that has gone. Hosts that
    /// wait for the waiting one are not to blame either, unless they cling to a broken QP.
    pub fn is_stall_excused(&self) -> bool {
        let machine = &self.machine;
        let hosts = || machine.scenario.host_ids();
        let threads_of =
            |host: HostId| machine.hosts[host.index()].own_threads().map(|id| &machine.threads[id]);
        let awaits_connection = |host| {
            (machine.network.has_listener(host) || self.rdma.has_listener(host))
                && threads_of(host).any(|thread| machine.present_look(thread).is_some())
        };
        let only_accepts = |host| {
            threads_of(host)
                .all(|it| machine.present_look(it).is_some_and(|it| it.is_for_connection))
        };
        let went_down = |host| machine.faults.went_down.contains(&host);
        let mut awaited = hosts().filter(|&host| !machine.scenario.host(host).daemon);
        machine.faults.has_excuse()
            && hosts().any(|host| went_down(host) || !machine.is_running(host))
            && hosts().any(|host| machine.is_running(host) && awaits_connection(host))
            && awaited.all(|host| {
                !machine.is_running(host)
                    || only_accepts(host)
                    || !self.rdma.holds_broken_qp(host, went_down)
            })
    }
}
