//! What the kernel's `poll` and `epoll` find on a simulated descriptor.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use rustix::event::epoll;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, sockopt};

use super::{Descriptor, DescriptorId};
use crate::kernel::Kernel;
use crate::sys::inode;

const QUIETLY: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

impl Kernel<'_> {
    /// Makes it readable, with an edge for edge-triggered waiters, and wakes its host.
    pub fn signal_readable(&mut self, id: DescriptorId) {
        self.on_our_end(id, |descriptor, end| {
            descriptor.readable = true;
            // A full buffer is as readable as can be.
            let _ = net::send(end, &[0], QUIETLY);
        });
    }

    /// Says, after something was taken from it, whether it is still readable.
    pub fn set_readable(&mut self, id: DescriptorId, readable: bool) {
        if let Some(end) = self.guest_end(id, |descriptor| descriptor.readable) {
            drain(&end);
            self.descriptors.open.entry(id).and_modify(|descriptor| descriptor.readable = false);
        }
        if readable {
            self.signal_readable(id);
        }
    }

    /// An end is unwritable while the other has not read what it was sent.
    pub fn set_writable(&mut self, id: DescriptorId, writable: bool) {
        if !writable {
            if let Some(end) = self.guest_end(id, |descriptor| descriptor.writable) {
                let _ = sockopt::set_socket_send_buffer_size(&end, 0);
                let _ = net::send(&end, &[0; 2048], QUIETLY);
                self.descriptors
                    .open
                    .entry(id)
                    .and_modify(|descriptor| descriptor.writable = false);
            }
        } else if self.descriptors.open.get(&id).is_some_and(|descriptor| !descriptor.writable) {
            self.on_our_end(id, |descriptor, end| {
                descriptor.writable = true;
                drain(end);
            });
        }
    }

    /// Makes it readable for good, with `POLLRDHUP`.
    pub fn signal_end_of_stream(&mut self, id: DescriptorId) {
        self.on_our_end(id, |_, end| {
            let _ = net::shutdown(end, Shutdown::Write);
        });
    }

    /// Gives it `POLLHUP`, and `POLLERR` until the guest's end is asked for its error. Its
    /// closing goes unnoticed from now on.
    pub fn hang_up(&mut self, id: DescriptorId) {
        // Closing an end with unread data is what gives the other an error.
        self.set_writable(id, false);
        let Some(descriptor) = self.descriptors.open.get_mut(&id) else { return };
        if let Some(end) = descriptor.our_end.take() {
            // A child that another worker is just starting may hold a copy of our end.
            let _ = epoll::delete(&self.descriptors.closures, &end);
            let _ = net::shutdown(&end, Shutdown::Both);
        }
        let host = descriptor.host;
        self.wake_waiters(host);
    }

    fn on_our_end(&mut self, id: DescriptorId, change: impl FnOnce(&mut Descriptor, &OwnedFd)) {
        let Some(descriptor) = self.descriptors.open.get_mut(&id) else { return };
        let Some(end) = descriptor.our_end.take() else { return };
        change(descriptor, &end);
        descriptor.our_end = Some(end);
        let host = descriptor.host;
        self.wake_waiters(host);
    }

    fn guest_end(
        &self,
        id: DescriptorId,
        needed: impl FnOnce(&Descriptor) -> bool,
    ) -> Option<Rc<OwnedFd>> {
        let descriptor = self.descriptors.open.get(&id).filter(|descriptor| needed(descriptor))?;
        let (process, number) = descriptor.seen_at;
        let (end, stat) = self.processes[process].real().ok()?.file(number).ok()?;
        (inode(&stat) == descriptor.inode).then_some(end)
    }
}

fn drain(end: &OwnedFd) {
    let mut sink = [0; 4096];
    while matches!(net::recv(end, &mut sink, RecvFlags::DONTWAIT), Ok((4096, _))) {}
}
