//! The inside of a host that is a closure.

use std::panic::{self, AssertUnwindSafe};
use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, thread};

use crate::supervisor::{PANIC_STATUS, announce_host, announce_panic};

/// Names the host that this process is.
pub(crate) const HOST_VARIABLE: &str = "RDMASIM_HOST";

static HAS_ANNOUNCED_A_PANIC: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_host() -> bool {
    own_name().is_some()
}

pub(super) fn own_name() -> Option<String> {
    env::var(HOST_VARIABLE).ok()
}

/// `body` ends the process or panics.
pub(super) fn run(body: impl FnOnce()) -> ! {
    if !announce_host() {
        eprintln!("error: {HOST_VARIABLE} is for rdmasim to set; unset it");
        process::exit(2);
    }
    // Before any destructor runs, since a peer may fail as soon as a connection closes.
    panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        HAS_ANNOUNCED_A_PANIC.store(true, Relaxed);
        announce_panic(&text);
        eprintln!("thread '{}' {text}", thread::current().name().unwrap_or("<unnamed>"));
    }));
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(body))
        // The host has set a hook of its own.
        && !HAS_ANNOUNCED_A_PANIC.load(Relaxed)
    {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        announce_panic(&format!("panicked:\n{message}"));
    }
    process::exit(PANIC_STATUS.into())
}

pub(super) fn exit_with(code: ExitCode) -> ! {
    let status = (0..=u8::MAX).find(|&status| ExitCode::from(status) == code);
    process::exit(status.map_or(1, i32::from))
}
