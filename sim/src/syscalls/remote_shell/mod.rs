//! `ssh` and `rsh`, which run a command on another simulated host.

mod arguments;

use std::net::Ipv4Addr;
use std::time::Duration;

use rdmasim_model::HostId;
use rdmasim_replay::Host;
use rustix::io::Errno;

use super::{Context, returned};
use crate::kernel::{DONE, OnSignal, Refusal, Served, Target, Wait, unsupported};
use crate::sys::{Ending, GuestMemory};
use arguments::{Login, Mistake};

/// What `ssh` exits with if it fails itself.
const FAILED: u8 = 255;
/// How often it tries again to reach a host that has yet to start.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// As in Linux.
const LONGEST_ARGUMENT: usize = 128 << 10;

/// See [`op::LOG_IN`](crate::abi::op::LOG_IN).
pub fn log_in(cx: &mut Context<'_, '_>, arguments: u64, count: u32) -> Served {
    let shell = match cx.process().remote_shell {
        Some(shell) => shell,
        None => {
            let (host, login) = plan(cx, &words(cx.memory(), arguments, count)?)?;
            if cx.kernel.host(host).started_at.is_none() {
                let wait = Wait::parked(format!("for {} to start", cx.kernel.host_name(host)));
                let until = Some(cx.kernel.now() + RETRY_INTERVAL);
                return Wait { until, ..wait }.on_signal(OnSignal::Restart).forever();
            }
            start(cx, host, &login)?;
            return if login.is_in_background { DONE } else { log_in(cx, arguments, count) };
        }
    };
    let shell = cx.kernel.process(shell);
    match shell.ending {
        Some(Ending::Exited(status)) => returned(status),
        Some(Ending::Signaled(_)) => returned(FAILED),
        None => Wait::for_change(format!("for its command on {}", cx.kernel.host_name(shell.host)))
            .on_signal(OnSignal::Restart)
            .forever(),
    }
}

/// Those after the program's name.
fn words(memory: GuestMemory, list: u64, count: u32) -> Result<Vec<Vec<u8>>, Errno> {
    let addresses = (1..u64::from(count)).map(|index| memory.read(list + 8 * index));
    addresses.map(|address| memory.read_text(address?, LONGEST_ARGUMENT)).collect()
}

/// A complaint is a command too, on the caller's own host, so it goes where standard error leads.
fn plan(cx: &Context<'_, '_>, words: &[Vec<u8>]) -> Result<(HostId, Login), Refusal> {
    let complaint = match arguments::parse(words) {
        Err(Mistake::Unsupported(letter)) => return unsupported(format!("ssh -{letter}")),
        Err(Mistake::NoHost) => "usage: ssh [options] destination [command [argument ...]]".into(),
        Ok(login) => match host_called(cx, &login.host) {
            Some(host) if !cx.kernel.host(host).is_down => return Ok((host, login)),
            Some(_) => format!("ssh: connect to host {} port 22: No route to host", login.host),
            None => {
                format!("ssh: Could not resolve hostname {}: no such simulated host", login.host)
            }
        },
    };
    let command = format!("printf '%s\\n' {} >&2; exit {FAILED}", shell_words::quote(&complaint));
    Ok((cx.call.host, Login { command: command.into_bytes(), ..Login::default() }))
}

fn host_called(cx: &Context<'_, '_>, name: &str) -> Option<HostId> {
    let scenario = cx.kernel.scenario();
    match name.parse::<Ipv4Addr>() {
        Ok(address) if address.is_loopback() => Some(cx.call.host),
        Ok(address) => scenario.host_ids().find(|&id| scenario.addresses(id).contains(&address)),
        Err(_) if name == "localhost" => Some(cx.call.host),
        Err(_) => scenario.host_named(name),
    }
}

fn start(cx: &mut Context<'_, '_>, host: HostId, login: &Login) -> Result<(), Refusal> {
    let mut streams = Vec::new();
    for file in (login.has_no_input.into()..3).filter_map(|fd| cx.file(fd).ok()) {
        match file.target {
            // The remote host has its own.
            Target::Output(_) => {}
            Target::Real(_) => streams.push(file),
            Target::Simulated(..) => return unsupported("ssh with a socket for a standard stream"),
        }
    }
    let words: [&[u8]; 3] = [Host::SHELL.as_bytes(), b"-c", &login.command];
    let words = &words[..if login.command.is_empty() { 1 } else { 3 }];
    let command = Vec::from_iter(words.iter().flat_map(|word| word.iter().copied().chain([0])));
    // Each may now wait for the other, at a pipe or for the command's end.
    cx.files.add_sharer(cx.call.host);
    cx.files.add_sharer(host);
    cx.kernel.start_remote_shell(cx.call.process, host, &streams, &command)
}
