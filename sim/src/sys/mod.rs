//! The real kernel: seccomp, fork servers, and guests' memory, maps and stacks. All of the
//! supervisor's `unsafe` is here.

mod areas;
mod arena;
mod backtrace;
mod counters;
mod debug;
mod edges;
mod error;
mod filter;
mod fork_server;
mod image;
mod inside;
mod kcmp;
mod listener;
mod mappings;
mod memory;
mod moves;
mod open_file;
mod plan_cache;
mod process;
pub mod processor;
mod real_process;
mod registers;
mod request;
pub mod requirements;
mod signals;
mod snapshot;
mod status;
mod time_stamps;
mod trial;
mod vdso;

pub use areas::hand_over_area;
pub use arena::Arena;
pub use debug::{ignore_interrupts, watch_words};
pub use filter::PROTECTING;
pub use fork_server::{
    GUEST_LIBRARY, Heard, LOADING, LoaderFiles, STATIC_PROGRAM, Start, Stream, attach, library_file,
};
use process::spawn_filtered;
pub use process::{
    OPEN_FILES, STACK_BYTES, can_shift_mappings, processor_time, queue_signal, send_probe,
    set_limit, stack_limit_at_exec,
};
pub use time_stamps::{CounterTrap, handle_counter_faults};
pub use vdso::hide_vdso_random;
use vdso::redirect_vdso;

pub use backtrace::{Backtrace, Layout};
pub use counters::EXTRA_COUNTERS;
pub use edges::OwnCounters;
pub use error::{SetupError, cannot};
#[cfg(test)]
pub use filter::is_filtered;
pub use image::Image;
pub use inside::{announce_host, announce_panic};
pub use listener::{Listener, NARROW_CALL, Notification};
pub use mappings::Mapping;
pub use memory::{GuestMemory, PAGE};
pub use moves::Moves;
pub use open_file::{real_readiness, reopen};
pub use real_process::{Ending, Inode, RealProcess, inode};
pub use registers::{RAX, RCX, RDI, RSI, Registers, saved_vectors};
pub use request::{ERESTARTNOINTR, ERESTARTSYS, Request, errno_name};
use rustix::io::Errno;
pub use signals::{SignalSets, signal_name};
pub use snapshot::{Frozen, StoppedProcess, StoppedThread, Uncopyable, uncopyable};
pub use status::{RealStatus, real_statistic};

/// Turns libc's -1 into the error that it stands for.
fn checked(result: i64) -> Result<u64, Errno> {
    u64::try_from(result)
        .map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
}
pub use fork_server::ForkServer;
