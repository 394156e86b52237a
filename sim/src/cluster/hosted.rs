//! The inside of a host that is a closure.

use std::panic::{self, AssertUnwindSafe};
use std::process::{self, ExitCode, Termination};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, thread};

use crate::engine::{HOST_VARIABLE, PANIC_STATUS};
use crate::sys::{announce_host, announce_panic};

static HAS_ANNOUNCED_A_PANIC: AtomicBool = AtomicBool::new(false);

/// Of the host that this process is.
pub(crate) fn own_name() -> Option<String> {
    env::var(HOST_VARIABLE).ok()
}

/// `body` describes the cluster, and comes to [`run_host_closure`] when it adds the host `name`.
pub(super) fn run_body(name: &str, body: impl FnOnce()) -> ! {
    // Before any destructor runs, since a peer may fail as soon as a connection closes.
    panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        HAS_ANNOUNCED_A_PANIC.store(true, Relaxed);
        announce_panic(&text);
        eprintln!("thread '{}' {text}", thread::current().name().unwrap_or("<unnamed>"));
    }));
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(body)) else {
        refuse(&format!("{HOST_VARIABLE} names `{name}`, but this time the body adds no such host"))
    };
    // Or the host has set a hook of its own.
    if !HAS_ANNOUNCED_A_PANIC.load(Relaxed) {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        announce_panic(&format!("panicked:\n{message}"));
    }
    process::exit(PANIC_STATUS.into())
}

/// Backtraces end at this name.
pub(super) fn run_host_closure<T: Termination>(main: impl FnOnce() -> T) -> ! {
    if !announce_host() {
        refuse(&format!("{HOST_VARIABLE} is for rdmasim to set; unset it"));
    }
    HAS_ANNOUNCED_A_PANIC.store(false, Relaxed);
    let code = main().report();
    let status = (0..=u8::MAX).find(|&status| ExitCode::from(status) == code);
    process::exit(status.map_or(1, i32::from))
}

fn refuse(reason: &str) -> ! {
    eprintln!("error: {reason}");
    process::exit(2)
}
