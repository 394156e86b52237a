//! A TCP socket's timers, and the one by which `TCP_USER_TIMEOUT` ends a connection whose peer has stopped reading.

use std::time::Duration;

use rdmasim_model::{Deadline, SimTime};

use super::delivery::Parcel;
use super::{Network, SocketId};
use crate::kernel::Kernel;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// It has held bytes back for long enough.
    Cork,
    /// It may have had no room for too long.
    Window,
}

impl Network {
    /// Unless it is running.
    pub(super) fn start_timer(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        timer: Timer,
        due: SimTime,
    ) {
        if self.socket_mut(id).timers.insert(timer) {
            self.dispatch(kernel, Deadline::fixed(due), id, Parcel::Timer(id, timer));
        }
    }

    pub(super) fn end_timer(&mut self, kernel: &mut Kernel<'_>, id: SocketId, timer: Timer) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        socket.timers.remove(&timer);
        match timer {
            Timer::Cork => self.uncork(kernel, id),
            Timer::Window => self.watch_window(kernel, id),
        }
    }

    pub(super) fn watch_window(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let socket = self.socket_mut(id);
        let Some(patience) = socket.user_timeout().filter(|_| socket.room() == 0) else { return };
        match *socket.full_since.get_or_insert(kernel.now()) + patience {
            due if due <= kernel.now() => self.time_out(kernel, id, Duration::ZERO),
            due => self.start_timer(kernel, id, Timer::Window, due),
        }
    }
}
