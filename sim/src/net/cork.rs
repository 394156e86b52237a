//! `TCP_CORK` and `MSG_MORE`, under which TCP holds back a segment that is not yet full.

use std::mem;
use std::time::Duration;

use super::stream::SEGMENT_BYTES;
use super::timers::Timer;
use super::{Network, SocketId};
use crate::kernel::Kernel;

const LONGEST_HOLD: Duration = Duration::from_millis(200);

impl Network {
    /// Gives the bytes that leave now. `has_more` says that the guest has announced further ones.
    pub(super) fn pass_cork(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: SocketId,
        bytes: Vec<u8>,
        has_more: bool,
    ) -> Vec<u8> {
        let socket = self.socket_mut(id);
        let held = mem::take(&mut socket.corked);
        let was_holding = !held.is_empty();
        let mut bytes = if was_holding { [held, bytes].concat() } else { bytes };
        if has_more || socket.has((libc::SOL_TCP, libc::TCP_CORK)) {
            socket.corked = bytes.split_off(bytes.len() - bytes.len() % SEGMENT_BYTES);
        }
        if !socket.corked.is_empty() {
            self.start_timer(kernel, id, Timer::Cork, kernel.now() + LONGEST_HOLD);
        }
        bytes
    }

    pub(super) fn uncork(&mut self, kernel: &mut Kernel<'_>, id: SocketId) {
        let socket = self.socket_mut(id);
        if let (Some(peer), bytes) = (socket.peer(), mem::take(&mut socket.corked)) {
            self.send_segments(kernel, id, peer, bytes);
        }
    }
}
