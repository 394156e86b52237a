//! The rules by which a host's ending, or a finding, fails a run.

use rdmasim_model::HostId;

use super::panics::PANIC_STATUS;
use super::run::Run;
use crate::checks::Finding;
use crate::event::{Event, ProcessId};
use crate::kernel::{Fault, Kernel};
use crate::sys::{Ending, STATIC_PROGRAM, signal_name};
use crate::verdict::{Failure, FailureKind, Stop, Verdict};

const CRASH_SIGNALS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// How much a run puts up with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    /// Every host must exit with 0.
    None,
    /// Harsh faults may strike, so a host may give up.
    Harsh,
    /// One has struck, or a host has given up.
    Excused,
}

#[derive(Debug, PartialEq)]
enum Judgement {
    Finished,
    GaveUp(String),
    Failed(FailureKind, String),
}

/// Judges the ending of a host's first process. `hidden_crash` names a crash that an exit status
/// stands for.
fn judge(
    name: &str,
    ending: Ending,
    tolerance: Tolerance,
    hidden_crash: impl FnOnce(u8) -> Option<String>,
) -> Judgement {
    match ending {
        Ending::Exited(0) => Judgement::Finished,
        Ending::Exited(status) => {
            let summary = format!("{name} exited with status {status}");
            if tolerance == Tolerance::None {
                return Judgement::Failed(FailureKind::Exit, summary);
            }
            match hidden_crash(status) {
                Some(crash) => {
                    Judgement::Failed(FailureKind::Crash, format!("{summary} after {crash}"))
                }
                None => Judgement::GaveUp(summary),
            }
        }
        Ending::Signaled(signal) => {
            let summary = format!("{name} was killed by {}", signal_name(signal));
            // It is how Unix stops a program whose peer has gone.
            if signal == libc::SIGPIPE && tolerance == Tolerance::Excused {
                Judgement::GaveUp(summary)
            } else {
                Judgement::Failed(FailureKind::Crash, summary)
            }
        }
    }
}

/// Shells, Rust's runtime and sanitizers turn a crash into an exit status.
fn crash_behind(kernel: &Kernel<'_>, host: HostId, status: u8) -> Option<String> {
    let signal = kernel.past_processes(host).find_map(|process| match process.ending {
        Some(Ending::Signaled(signal)) if CRASH_SIGNALS.contains(&signal) => Some(signal),
        _ => None,
    });
    if let Some(signal) = signal {
        Some(format!("a child was killed by {}", signal_name(signal)))
    } else if status == PANIC_STATUS && kernel.output().has_complained(host, " panicked at ") {
        Some("a panic".to_owned())
    } else {
        kernel.output().has_complained(host, "Sanitizer: ").then(|| "a sanitizer's report".into())
    }
}

impl Run<'_> {
    pub fn note_ending(&mut self, id: ProcessId) -> Result<(), Stop> {
        let host = self.kernel.process(id).host;
        self.nics.memory_gone(&mut self.kernel, id);
        self.settle(host);
        if let Some(failure) = self.panics.ending_by_panic(&self.kernel, id) {
            return Err(failure.into());
        }
        let (process, name) = (self.kernel.process(id), self.kernel.host_name(host));
        let ending = match process.ending {
            // It made a call that only the guest library could have carried out.
            Some(Ending::Signaled(libc::SIGSYS)) if process.loading => {
                return Err(Stop::unsupported(name, STATIC_PROGRAM));
            }
            Some(ending) if process.is_first => ending,
            _ => return Ok(()),
        };
        match judge(name, ending, self.injector.tolerance(), |status| {
            crash_behind(&self.kernel, host, status)
        }) {
            Judgement::Finished => {}
            Judgement::GaveUp(how) => {
                if ending == Ending::Signaled(libc::SIGPIPE) {
                    self.kernel.emit(Event::BrokenPipe);
                }
                self.injector.note_surrender(host, how.clone());
                self.kernel.emit(Event::GaveUp { host, how });
            }
            Judgement::Failed(kind, summary) => {
                let fault = process
                    .last_fault
                    .as_ref()
                    .filter(|fault| ending == Ending::Signaled(fault.signal));
                let details = fault.map_or_else(Vec::new, Fault::details);
                return Err(Failure { kind, host: Some(host), summary, details }.into());
            }
        }
        self.stop_awaiting(host);
        Ok(())
    }
}

/// A run that would pass fails by its first finding that is an error.
pub fn verdict_with(findings: &[Finding], verdict: Verdict) -> Verdict {
    match (findings.iter().find(|finding| finding.is_error), verdict) {
        (Some(finding), Verdict::Passed) => Verdict::Failed(Failure {
            kind: FailureKind::Finding(finding.check),
            host: Some(finding.host),
            summary: finding.text.clone(),
            details: finding.places.clone(),
        }),
        (_, verdict) => verdict,
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn verdict(ending: Ending, tolerance: Tolerance) -> &'static str {
        match judge("host1", ending, tolerance, |status| (status == 139).then(|| "a crash".into()))
        {
            Judgement::Finished => "finished",
            Judgement::GaveUp(_) => "gave up",
            Judgement::Failed(FailureKind::Exit, _) => "exit",
            Judgement::Failed(..) => "crash",
        }
    }

    #[test]
    fn each_ending_is_judged_by_what_the_run_puts_up_with() {
        for (ending, expected) in [
            (Ending::Exited(0), ["finished", "finished", "finished"]),
            (Ending::Exited(1), ["exit", "gave up", "gave up"]),
            (Ending::Exited(139), ["exit", "crash", "crash"]),
            (Ending::Signaled(libc::SIGPIPE), ["crash", "crash", "gave up"]),
            (Ending::Signaled(libc::SIGABRT), ["crash", "crash", "crash"]),
        ] {
            let tolerances = [Tolerance::None, Tolerance::Harsh, Tolerance::Excused];
            assert_eq!(tolerances.map(|it| verdict(ending, it)), expected, "{ending:?}");
        }
    }
}
