//! What the machine must allow, tried for real, and what to do where it does not.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::{fs, io, thread};

use rustix::io::Errno;

use super::error::SetupError;
use super::memory::GuestMemory;
use super::real_process::RealProcess;
use super::trial;

const OLDEST_KERNEL: (u32, u32) = (5, 19);
const NEWER_KERNEL: &str = "use Linux 5.19 or later, in a virtual machine if need be";
const PROFILE: &str = "start the container with `--security-opt seccomp=unconfined \
    --cap-add SYS_PTRACE`, or leave the sandbox that filters system calls";

pub struct Requirement {
    pub name: &'static str,
    /// What was found.
    pub state: String,
    /// Only if it is not met.
    pub fix: Option<&'static str>,
}

impl Requirement {
    fn tried(name: &'static str, trial: io::Result<()>, fix: &'static str) -> Self {
        match trial {
            Ok(()) => Self { name, state: "allowed".into(), fix: None },
            Err(error) => Self { name, state: format!("refused: {error}"), fix: Some(fix) },
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let help = self.fix.map(|fix| format!("  = help: {fix}"));
        [format!("{}: {}", self.name, self.state)].into_iter().chain(help).collect()
    }
}

/// Without this, a refused call could pass for a guest's bad pointer.
pub fn demand() -> Result<(), SetupError> {
    static UNMET: LazyLock<Vec<String>> = LazyLock::new(|| {
        let unmet = examine().into_iter().filter(|requirement| requirement.fix.is_some());
        unmet.flat_map(|requirement| requirement.lines()).collect()
    });
    if UNMET.is_empty() {
        return Ok(());
    }
    let message = "this machine cannot run guests; `rdmasim doctor` tests it";
    Err(SetupError::Unsupported(format!("{message}\n{}", UNMET.join("\n"))))
}

/// Before Linux 6.18, a signal that comes just before a call's answer can still cancel the call.
pub static SIGNALS_CAN_UNDO_ANSWERS: LazyLock<bool> =
    LazyLock::new(|| is_older(&release(), (6, 18)));

fn release() -> String {
    setting("/proc/sys/kernel/osrelease").unwrap_or("unknown".into())
}

/// The trials decide. The kernel's version, Yama and a container's profile explain a refusal.
pub fn examine() -> Vec<Requirement> {
    let notification = on_own_thread(trial::listen_to_own_calls);
    let addresses = on_own_thread(trial::fix_addresses);
    let (descriptors, memory) = reach_child();

    let release = release();
    let is_old = notification.is_err() && is_older(&release, OLDEST_KERNEL);
    let scope = setting("/proc/sys/kernel/yama/ptrace_scope");
    let yama_fix = yama_fix(scope.as_deref()).filter(|_| descriptors.is_err() || memory.is_err());
    let notification_fix = match notification.as_ref().err().and_then(Errno::from_io_error) {
        _ if is_old => NEWER_KERNEL,
        Some(Errno::BUSY) => {
            "something else already listens to this process's calls, as rdmasim, WSL's mirrored \
             networking and some container runtimes do; run outside it"
        }
        Some(Errno::INVAL) => {
            "use a kernel with CONFIG_SECCOMP_FILTER; gVisor and emulators lack it"
        }
        _ => PROFILE,
    };
    let access_fix = yama_fix.unwrap_or(PROFILE);
    vec![
        Requirement { name: "kernel version", state: release, fix: is_old.then_some(NEWER_KERNEL) },
        Requirement {
            name: "Yama",
            state: scope.map_or("absent".into(), |scope| format!("ptrace_scope is {scope}")),
            fix: yama_fix,
        },
        Requirement { name: "container profiles", state: profiles(), fix: None },
        Requirement::tried("seccomp notification", notification, notification_fix),
        Requirement::tried("fixed addresses (personality)", addresses, PROFILE),
        Requirement::tried("children's descriptors (pidfd_getfd)", descriptors, access_fix),
        Requirement::tried(
            "children's memory (process_vm_readv, process_vm_writev, /proc/PID/mem)",
            memory,
            access_fix,
        ),
    ]
}

/// For a trial that leaves its mark on the thread.
fn on_own_thread(trial: fn() -> Result<(), Errno>) -> io::Result<()> {
    let tried = thread::Builder::new().spawn(trial)?.join().expect("a trial does not panic");
    Ok(tried?)
}

/// Whether a child's descriptors, and its memory, can be reached.
fn reach_child() -> (io::Result<()>, io::Result<()>) {
    static WORD: AtomicU64 = AtomicU64::new(0);
    let adopt = || {
        let pid = trial::fork_idle()?;
        RealProcess::adopt(pid).inspect_err(|_| trial::end_child(pid))
    };
    let child = match adopt() {
        Ok(child) => child,
        Err(errno) => return (Err(errno.into()), Err(errno.into())),
    };
    let (memory, address) = (GuestMemory(child.pid), WORD.as_ptr() as u64);
    let copied = memory.read::<u64>(address).and_then(|word| memory.write(address, &word));
    let copied = copied.map_err(|_| io::ErrorKind::PermissionDenied.into());
    let descriptor = child.descriptor(libc::STDERR_FILENO).map(drop).map_err(io::Error::from);
    (descriptor, copied.and_then(|()| memory.patch(address, &[0])))
}

fn is_older(release: &str, oldest: (u32, u32)) -> bool {
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < oldest
}

fn yama_fix(scope: Option<&str>) -> Option<&'static str> {
    match scope? {
        "2" => Some("run `sudo sysctl kernel.yama.ptrace_scope=1`"),
        "3" => Some("set kernel.yama.ptrace_scope to 1 in /etc/sysctl.d, and reboot"),
        _ => None,
    }
}

fn profiles() -> String {
    let status = setting("/proc/self/status").unwrap_or_default();
    let is_filtered = status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let label = setting("/proc/self/attr/current").unwrap_or("none".into());
    format!("{} seccomp filter; security label: {label}", if is_filtered { "a" } else { "no" })
}

fn setting(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim_end_matches(['\n', '\0']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_releases_compare_by_number() {
        let releases = ["4.20.1", "5.4.0-150-generic", "5.19-rc1", "6.1.0", "10.0"];
        assert_eq!(
            releases.map(|it| is_older(it, OLDEST_KERNEL)),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn yama_is_blamed_only_where_it_keeps_parents_out() {
        let scopes = [None, Some("0"), Some("1"), Some("2"), Some("3")];
        assert_eq!(scopes.map(|it| yama_fix(it).is_some()), [false, false, false, true, true]);
    }
}
