//! The system calls that `rustix` lacks. All of the supervisor's `unsafe` is here.

mod arena;
mod counters;
mod debug;
mod inside;
mod listener;
mod memory;
mod process;
pub mod trial;
mod vdso;

pub use arena::Arena;
pub use counters::EXTRA_COUNTERS;
pub use debug::{ignore_interrupts, watch_words};
pub use inside::{announce_host, announce_panic};
pub use listener::{Listener, NARROW_CALL, Notification, X86_64};
pub use memory::GuestMemory;
pub use process::{processor_time, queue_signal, send_probe, spawn_filtered};
pub use vdso::redirect_vdso;

use rustix::io::Errno;

/// Turns libc's -1 into the error that it stands for.
fn checked(result: i64) -> Result<u64, Errno> {
    u64::try_from(result)
        .map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}
