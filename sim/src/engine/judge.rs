//! The rules by which a host's ending, or a finding, fails a run.

use rdmasim_replay::{Check, Faults, Level};

use super::panics::PANIC_STATUS;
use super::record::Surrender;
use super::run::Run;
use crate::checks::Finding;
use crate::event::{Event, ProcessId};
use crate::kernel::{Fault, Kernel, Process};
use crate::sys::{Ending, STATIC_PROGRAM, signal_name};
use crate::verdict::{Failure, FailureKind, Stop, Verdict};

const CRASH_SIGNALS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

/// What a process's ending says about its host.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    /// It was started as the host.
    First,
    /// The last that is left of a first process that has finished, as after `daemon(3)`.
    Heir,
    /// Its exit status is its parent's business.
    Child,
}

/// What is known of a process that has ended.
#[derive(Clone, Copy)]
struct Death {
    role: Role,
    ending: Ending,
    /// The last signal that another process sent it.
    signal_from_other: Option<i32>,
    /// What an exit status stands for, if Rust's runtime or a sanitizer has made it of a crash.
    hidden_crash: Option<&'static str>,
    may_give_up: bool,
}

#[derive(Debug, PartialEq)]
enum Judgement {
    Harmless,
    GaveUp,
    Failed(FailureKind),
}

impl Death {
    fn judge(self) -> Judgement {
        let was_told_to = self.role != Role::First && self.signal_from_other.is_some();
        match self.ending {
            Ending::Exited(0) => Judgement::Harmless,
            Ending::Exited(_)
                if self.hidden_crash.is_some()
                    && (self.may_give_up || self.role != Role::First) =>
            {
                Judgement::Failed(FailureKind::Crash)
            }
            Ending::Exited(_) if self.role == Role::Child || was_told_to => Judgement::Harmless,
            Ending::Exited(_) if self.may_give_up => Judgement::GaveUp,
            Ending::Exited(_) => Judgement::Failed(FailureKind::Exit),
            // It is how Unix stops a program whose peer has gone.
            Ending::Signaled(libc::SIGPIPE) if self.role != Role::Child && self.may_give_up => {
                Judgement::GaveUp
            }
            Ending::Signaled(signal) if self.signal_from_other == Some(signal) => {
                Judgement::Harmless
            }
            Ending::Signaled(_) if self.role == Role::First => {
                Judgement::Failed(FailureKind::Crash)
            }
            Ending::Signaled(signal)
                if CRASH_SIGNALS.contains(&signal)
                    || self.role == Role::Heir && signal == libc::SIGPIPE =>
            {
                Judgement::Failed(FailureKind::Crash)
            }
            Ending::Signaled(_) => Judgement::Harmless,
        }
    }

    fn describe(self, who: &str) -> String {
        let after =
            self.hidden_crash.filter(|_| self.judge() == Judgement::Failed(FailureKind::Crash));
        match (self.ending, after) {
            (Ending::Exited(status), None) => format!("{who} exited with status {status}"),
            (Ending::Exited(status), Some(crash)) => {
                format!("{who} exited with status {status} after {crash}")
            }
            (Ending::Signaled(signal), _) => format!("{who} was killed by {}", signal_name(signal)),
        }
    }
}

fn role_of(kernel: &Kernel<'_>, process: &Process) -> Role {
    let mut all = kernel.past_processes(process.host);
    let has_finished = |it: &Process| it.is_first && it.ending == Some(Ending::Exited(0));
    if process.is_first {
        Role::First
    } else if kernel.host(process.host).threads.is_empty() && all.any(has_finished) {
        Role::Heir
    } else {
        Role::Child
    }
}

fn hidden_crash(kernel: &Kernel<'_>, process: &Process) -> Option<&'static str> {
    let Some(Ending::Exited(status @ 1..)) = process.ending else { return None };
    let has_said = |words| kernel.output().has_complained(process.host, words);
    if process.is_first && status == PANIC_STATUS && has_said(" panicked at ") {
        Some("a panic")
    } else if has_said("Sanitizer: ") {
        Some("a sanitizer's report")
    } else {
        process.fatal_fault().map(|_| "a crash")
    }
}

impl Run<'_> {
    pub fn note_ending(&mut self, id: ProcessId) -> Result<(), Stop> {
        let host = self.kernel.process(id).host;
        self.nics.memory_gone(&mut self.kernel, id);
        self.settle(host);
        self.hand_on_events();
        if let Some(failure) = self.panics.ending_by_panic(&self.kernel, id) {
            return Err(failure.into());
        }
        let (kernel, scenario) = (&self.kernel, self.kernel.scenario());
        let (process, name) = (kernel.process(id), kernel.host_name(host));
        let ending = match process.ending {
            // It made a call that only the guest library could have carried out.
            Some(Ending::Signaled(libc::SIGSYS)) if process.loading => {
                return Err(Stop::unsupported(name, STATIC_PROGRAM));
            }
            Some(ending) => ending,
            None => return Ok(()),
        };
        let death = Death {
            role: role_of(kernel, process),
            ending,
            signal_from_other: process.signal_from_other,
            hidden_crash: hidden_crash(kernel, process),
            may_give_up: self.injector.may_give_up(scenario, host),
        };
        let is_first = death.role == Role::First;
        let who =
            if is_first { name.to_owned() } else { format!("{name}'s process {}", process.pid) };
        let (how, is_judged) = (death.describe(&who), scenario.is_judged(host));
        match death.judge() {
            Judgement::Harmless => {}
            Judgement::Failed(FailureKind::Crash)
                if !is_first && scenario.level(Check::ChildCrash) == Level::Allow => {}
            Judgement::Failed(kind) if is_judged => {
                let mut details = process.fatal_fault().map_or_else(Vec::new, Fault::details);
                if !is_first && kind == FailureKind::Crash {
                    details.push(Check::ChildCrash.description().fix.to_owned());
                } else if kind == FailureKind::Exit
                    && self.injector.was_harmed()
                    && scenario.faults == Some(Faults::Harsh)
                {
                    details.push(format!(
                        "{name} had met no error and no timeout, so it has not given up"
                    ));
                }
                return Err(Failure { kind, host: Some(host), summary: how, details }.into());
            }
            Judgement::GaveUp | Judgement::Failed(_) => {
                let surrender = Surrender {
                    how: how.clone(),
                    last_words: kernel.output().last_words(host),
                    was_harmed: self.injector.was_harmed(),
                };
                self.injector.note_departure(host, is_judged.then_some(surrender));
                if ending == Ending::Signaled(libc::SIGPIPE) {
                    self.kernel.emit(Event::BrokenPipe);
                }
                self.kernel.emit(Event::GaveUp { host, how });
            }
        }
        if is_first {
            self.stop_awaiting(host);
        }
        Ok(())
    }

    /// Whether nobody minds if the run gets no further: no host that can fail it is waited for.
    pub fn is_hang_tolerated(&self) -> bool {
        let (kernel, scenario) = (&self.kernel, self.kernel.scenario());
        // With no fault about, a daemon may be why its clients hang.
        let is_exempt = |host| {
            !scenario.is_judged(host) || scenario.host(host).daemon && self.injector.was_harmed()
        };
        let is_over =
            |host| kernel.host(host).started_at.is_some() && kernel.host(host).threads.is_empty();
        self.linger.has_begun()
            || !scenario.judge.is_empty()
                && scenario.host_ids().all(|host| is_exempt(host) || is_over(host))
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
    use super::Ending::{Exited, Signaled};
    use super::*;

    const FIRST: Death = Death {
        role: Role::First,
        ending: Exited(0),
        signal_from_other: None,
        hidden_crash: None,
        may_give_up: false,
    };

    /// For a first process, one that may give up, an heir and a child.
    fn verdicts(death: Death) -> [&'static str; 4] {
        let [heir, child] = [Role::Heir, Role::Child].map(|role| Death { role, ..death });
        [death, Death { may_give_up: true, ..death }, heir, child].map(|it| match it.judge() {
            Judgement::Harmless => "-",
            Judgement::GaveUp => "gave up",
            Judgement::Failed(FailureKind::Exit) => "exit",
            Judgement::Failed(_) => "crash",
        })
    }

    #[test]
    fn each_ending_is_judged_by_whose_it_is() {
        for (ending, expected) in [
            (Exited(0), ["-", "-", "-", "-"]),
            (Exited(1), ["exit", "gave up", "exit", "-"]),
            (Signaled(libc::SIGPIPE), ["crash", "gave up", "crash", "-"]),
            (Signaled(libc::SIGABRT), ["crash", "crash", "crash", "crash"]),
            (Signaled(libc::SIGKILL), ["crash", "crash", "-", "-"]),
        ] {
            assert_eq!(verdicts(Death { ending, ..FIRST }), expected, "{ending:?}");
        }
    }

    #[test]
    fn a_process_that_another_has_stopped_is_not_to_blame() {
        let stopped = Death { signal_from_other: Some(libc::SIGABRT), ..FIRST };
        assert_eq!(verdicts(Death { ending: Signaled(libc::SIGABRT), ..stopped }), ["-"; 4]);
        assert_eq!(verdicts(Death { ending: Exited(1), ..stopped })[2..], ["-", "-"]);
        assert_eq!(
            verdicts(Death { ending: Signaled(libc::SIGSEGV), ..stopped })[2..],
            ["crash", "crash"]
        );
    }

    #[test]
    fn an_exit_status_does_not_hide_a_crash() {
        let death = Death { ending: Exited(1), hidden_crash: Some("a report"), ..FIRST };
        assert_eq!(verdicts(death), ["exit", "crash", "crash", "crash"]);
    }
}
