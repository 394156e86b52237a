//! `TCP_USER_TIMEOUT` also ends a connection whose peer has stopped reading.

use std::mem;

use rdmasim_model::Deadline;

use super::delivery::{Control, Parcel};
use super::{Network, SocketId};
use crate::kernel::Kernel;

impl Network {
    /// The socket has sent something, or its timer has expired.
    pub(super) fn watch_window(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let Some(socket) = self.sockets.get_mut(&id).filter(|it| it.room() == 0) else { return };
        let Some(patience) = socket.user_timeout() else { return };
        let due = *socket.full_since.get_or_insert(kernel.now()) + patience;
        if due <= kernel.now() {
            self.time_out(kernel, id, Default::default());
        } else if !mem::replace(&mut socket.has_window_timer, true) {
            self.dispatch(
                kernel,
                Deadline::fixed(due),
                id,
                Parcel::Control(id, Control::WindowTimer),
            );
        }
    }

    pub(super) fn end_window_timer(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        self.sockets.entry(id).and_modify(|socket| socket.has_window_timer = false);
        self.watch_window(kernel, id);
    }
}
