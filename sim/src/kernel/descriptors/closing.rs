//! Descriptors that guests close, and the calls that are still blocked on them.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use rdmasim_model::HostId;

use super::{DescriptorId, Kind, OpenFile};
use crate::event::{Call, ThreadId};
use crate::kernel::Kernel;
use crate::kernel::threads::State;

impl Kernel<'_> {
    /// The caller is about to close `number`. As in Linux, calls that are blocked on it go on.
    pub fn keep_for_blocked_calls(&mut self, call: &Call, number: i32) {
        for id in self.threads_of(call.process) {
            if let State::Blocked(blocked, _) = &self.threads[id].state
                && blocked.descriptor() == Some(number)
                && let Ok(OpenFile { fd, .. }) = self.file(call, number)
            {
                self.threads[id].held_file.get_or_insert(fd);
            }
        }
    }

    /// The thread's call has ended.
    pub fn release_held_file(&mut self, id: ThreadId) {
        if self.threads[id].held_file.take().is_some() {
            self.host_mut(self.threads[id].host).unsettled = true;
        }
    }

    /// Keeps a file that the thread's blocked call is opening, or with `None` gives it back.
    pub fn hold_file(&mut self, id: ThreadId, file: Option<Rc<OwnedFd>>) -> Option<Rc<OwnedFd>> {
        std::mem::replace(&mut self.threads[id].held_file, file)
    }

    /// The real kernel is about to run a call that may close a descriptor, or make one ready.
    pub fn unsettle(&mut self, host: HostId) {
        self.host_mut(host).unsettled = true;
    }

    /// The simulated descriptors that no guest holds any more, oldest first, for their owners to close.
    pub fn take_closed(&mut self, host: HostId) -> Vec<(DescriptorId, HostId, Kind)> {
        self.host_mut(host).unsettled = false;
        let closed = self.descriptors.take_closed();
        for &(id, _, kind) in &closed {
            match kind {
                Kind::Timer(timer) => self.remove_timer(timer),
                Kind::Signals => self.close_signal_reader(id),
                _ => {}
            }
        }
        closed
    }
}
