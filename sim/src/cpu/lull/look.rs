//! What the call that a thread goes on from says about its loop.

use syscalls::Sysno;

use crate::abi::op;
use crate::cpu::review::Look;
use crate::event::Call;
use crate::kernel::Kernel;
use crate::sys::Request;

/// Nothing if the thread has only stopped between two instructions.
pub fn look(kernel: &Kernel<'_>, call: &Call) -> Option<Look> {
    let only_tells = match call.request {
        Request::Library(op::STEPPED) => return None,
        Request::System(Sysno::write | Sysno::writev | Sysno::tgkill) => true,
        Request::System(Sysno::futex) => {
            call.args[1] as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAKE
        }
        _ => false,
    };
    let has_found_nothing = kernel.has_called_in_vain(call.thread);
    Some(Look {
        is_a_poll: call.request == Request::Library(op::IDLE),
        is_in_vain: only_tells || has_found_nothing,
        has_blocked: call.waited,
        has_slept: call.waited && has_found_nothing,
    })
}
