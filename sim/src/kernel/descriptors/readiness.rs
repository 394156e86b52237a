//! What `poll` finds on a descriptor.

use std::os::fd::AsFd;

use rustix::event::PollFlags;

use super::{DescriptorId, Kind, OpenFile, Target};
use crate::event::ThreadId;
use crate::kernel::Kernel;
use crate::sys::real_readiness;

/// Those of `ready` that someone who asks for `wanted` is told.
pub(super) fn reported(mut ready: PollFlags, wanted: PollFlags) -> PollFlags {
    ready.set(PollFlags::RDNORM, ready.contains(PollFlags::IN));
    ready.set(PollFlags::WRNORM, ready.contains(PollFlags::OUT));
    ready & (wanted | PollFlags::ERR | PollFlags::HUP)
}

impl Kernel<'_> {
    pub fn readiness(&self, asker: ThreadId, file: &OpenFile, wanted: PollFlags) -> PollFlags {
        match file.target {
            Target::Simulated(id, Kind::Signals) if self.has_signal_to_read(id, asker) => {
                reported(PollFlags::IN, wanted)
            }
            Target::Simulated(_, Kind::Signals) => PollFlags::empty(),
            Target::Simulated(id, _) => reported(self.ready(id), wanted),
            _ => real_readiness(file.fd.as_fd(), wanted),
        }
    }

    fn ready(&self, id: DescriptorId) -> PollFlags {
        self.descriptors.open.get(&id).map_or(PollFlags::empty(), |descriptor| descriptor.ready)
    }

    /// Whatever becomes ready is an edge for `epoll`. So are `edges`, even if they were ready before.
    pub fn set_readiness(&mut self, id: DescriptorId, ready: PollFlags, edges: PollFlags) {
        let Some(descriptor) = self.descriptors.open.get_mut(&id) else { return };
        let edges = edges | (ready - std::mem::replace(&mut descriptor.ready, ready));
        descriptor.bells.iter_mut().for_each(|bell| bell.follow(ready, edges));
        if !edges.is_empty() {
            let host = descriptor.host;
            self.wake_waiters(host);
        }
    }

    /// Something new has come to be read.
    pub fn signal_readable(&mut self, id: DescriptorId) {
        self.set_readiness(id, self.ready(id) | PollFlags::IN, PollFlags::IN);
    }

    /// Says, after something was taken from it, whether it is still readable.
    pub fn set_readable(&mut self, id: DescriptorId, readable: bool) {
        self.set_ready_for(id, PollFlags::IN, readable);
    }

    pub fn set_writable(&mut self, id: DescriptorId, writable: bool) {
        self.set_ready_for(id, PollFlags::OUT, writable);
    }

    /// What it was a channel of is gone.
    pub fn hang_up(&mut self, id: DescriptorId) {
        self.set_readiness(id, PollFlags::IN | PollFlags::HUP | PollFlags::ERR, PollFlags::all());
    }

    fn set_ready_for(&mut self, id: DescriptorId, what: PollFlags, is_ready: bool) {
        let mut ready = self.ready(id);
        ready.set(what, is_ready);
        self.set_readiness(id, ready, PollFlags::empty());
    }
}
