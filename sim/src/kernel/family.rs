//! What the end of a process means to its parent and to its children.

use super::{Kernel, Signal};
use crate::event::{ProcessId, ThreadId};
use crate::sys::Ending;

impl Kernel<'_> {
    /// The process has ended. It stays listed only while its parent may wait for it.
    pub(super) fn tell_parent(&mut self, id: ProcessId) {
        let parent = self.processes[id].parent.filter(|&parent| !self.ignores_children(parent));
        if let Some(parent) = parent {
            let (code, status) =
                self.processes[id].ending.map_or((0, 0), Ending::child_code_and_status);
            let mut signal = self.signal_from(id, libc::SIGCHLD, code);
            signal.details[2] = status;
            self.send_signal(signal, parent, None);
        }
        if parent.is_none_or(|parent| self.processes[parent].settings.disowns_children) {
            self.forget_process(id);
        }
    }

    /// Whether the process has ended, or ignores SIGCHLD.
    fn ignores_children(&self, process: ProcessId) -> bool {
        let bit = Signal::from_kernel(libc::SIGCHLD).bit();
        let threads = self.threads_of(process);
        threads.first().is_none_or(|&thread| self.signal_sets(thread).ignored & bit != 0)
    }

    /// Its parent has waited for it, or never will.
    pub fn forget_process(&mut self, id: ProcessId) {
        let host = self.processes[id].host;
        self.host_mut(host).processes.retain(|&other| other != id);
    }

    /// The process has ended. Its children go to the nearest ancestor that has asked for orphans.
    pub(super) fn orphan_children(&mut self, id: ProcessId) {
        let parent_of = |&process: &ProcessId| self.processes[process].parent;
        let reaper = std::iter::successors(parent_of(&id), parent_of)
            .find(|&ancestor| self.processes[ancestor].settings.is_reaper);
        for child in self.host(self.processes[id].host).processes.clone() {
            if self.processes[child].parent == Some(id) {
                self.processes[child].parent = reaper;
                if self.processes[child].ending.is_some() {
                    self.tell_parent(child);
                }
            }
        }
    }

    /// The thread has ended. Processes that it made may have asked for a signal then.
    pub(super) fn send_death_signals(&mut self, id: ThreadId) {
        for child in self.host(self.threads[id].host).processes.clone() {
            let process = &self.processes[child];
            if let number @ 1.. = process.settings.death_signal
                && process.creator == Some(id)
            {
                let signal = self.signal_from(self.threads[id].process, number, libc::SI_USER);
                self.note_sender(self.threads[id].process, child, number);
                self.send_signal(signal, child, None);
            }
        }
    }
}
