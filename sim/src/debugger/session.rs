//! The debugged run: stopping where it was planned, and handing the stopped process to gdb.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use gdbstub::common::{Signal, Tid};
use gdbstub::target::ext::breakpoints::WatchKind;
use rdmasim_model::HostId;
use rdmasim_replay::journal::Journal;

use super::Tick;
use super::debuggee::Debuggee;
use super::gdb::{Gdb, GdbCommand, Reason, gdb_signal, quietly};
use super::halts::{GdbStep, Halts};
use super::plan::{Goal, Pause, StopPoint};
use super::snapshot::Snapshot;
use super::survey::Survey;
use crate::abi::op;
use crate::event::{ProcessId, ThreadId};
use crate::kernel::Kernel;
use crate::sys::{Ending, Notification, Request, SetupError, cannot};
use crate::terminal::tell;
use crate::verdict::Verdict;

/// How much of what guests have printed since the last stop is shown at the next.
const LINES_SHOWN: usize = 20;

pub struct Session {
    pub(super) process: ProcessId,
    pub(super) attempts_to_skip: usize,
    command: GdbCommand,
    directory: PathBuf,
    pauses: VecDeque<Pause>,
    ticks: usize,
    /// From the process's first turn until it ends or gdb leaves.
    pub(super) debuggee: Option<Debuggee>,
    pub(super) halts: Halts,
    pub(super) goal: Option<Destination>,
    gdb: Option<Gdb>,
    is_over: bool,
    /// The thread that ran last, to which changes from outside the process are put down.
    latest: Option<ThreadId>,
    lines_shown: usize,
}

/// An address at which to stop.
pub(super) struct Destination {
    pub address: u64,
    pub visits_to_skip: usize,
    pub what: String,
}

pub(super) fn tid_of(kernel: &Kernel<'_>, id: ThreadId) -> Tid {
    Tid::new(kernel.thread(id).tid as usize).unwrap_or(Tid::MIN)
}

impl Session {
    /// `surveyed` is the journal and the verdict of the surveyed run.
    pub fn plan(
        survey: &Survey,
        surveyed: (&Journal, &Verdict),
        (place, host): (StopPoint, Option<HostId>),
        command: GdbCommand,
        directory: PathBuf,
    ) -> Result<Self, String> {
        let pauses = VecDeque::from(survey.plan(surveyed, place, host)?);
        Ok(Self {
            process: pauses[0].caller.process,
            attempts_to_skip: survey.attempts - 1,
            command,
            directory,
            pauses,
            ticks: 0,
            debuggee: None,
            halts: Halts::default(),
            goal: None,
            gdb: None,
            is_over: false,
            latest: None,
            lines_shown: 0,
        })
    }

    pub fn has_attached(&self) -> bool {
        self.gdb.is_some() || self.is_over
    }

    pub(super) fn tick(
        &mut self,
        kernel: &mut Kernel<'_>,
        tick: Tick<'_>,
    ) -> Result<(), SetupError> {
        let now = self.ticks;
        self.ticks += 1;
        let process = kernel.find_process(self.process);
        if let Some(ending) = process.and_then(|process| process.ending) {
            self.finish(ending);
        } else if let (Some(process), false) = (process, self.is_over) {
            let memory = process.memory().map_err(cannot("find the debugged guest"))?;
            self.debuggee.get_or_insert_with(|| Debuggee::new(memory));
        }
        if self.pauses.front().is_some_and(|pause| pause.tick == now) {
            self.pause(kernel)?;
        } else if let Some(latest) = self.latest.filter(|_| self.gdb.is_some())
            && let Some(thread) = self.reportable(kernel, latest)
            && let Some(reason) = self.news(tid_of(kernel, thread))
        {
            let what = match reason {
                Reason::Watch { .. } => {
                    format!("at {}, after a write by a NIC or a call", kernel.now())
                }
                _ => format!("at {}", kernel.now()),
            };
            self.stop(kernel, thread, reason, Some(&what))?;
        }
        match tick {
            Tick::Release(call) if call.process == self.process => self.begin_turn(kernel, call),
            Tick::Release(call) => self.halts.clear_in_child(kernel, call, self.process),
            Tick::Turn(_) => {}
            Tick::End => self.finish(Ending::Signaled(libc::SIGKILL)),
        }
        Ok(())
    }

    fn pause(&mut self, kernel: &mut Kernel<'_>) -> Result<(), SetupError> {
        let (Some(pause), Some(debuggee)) = (self.pauses.pop_front(), &self.debuggee) else {
            return Ok(());
        };
        let goal = match pause.goal {
            Some(Goal::EntryPoint) => debuggee.entry_point().map(|address| (address, 0)),
            Some(Goal::Visit { address, earlier }) => Some((address, earlier)),
            None => None,
        };
        if let Some((address, visits_to_skip)) = goal {
            self.goal = Some(Destination { address, visits_to_skip, what: pause.what });
        } else if let Some(thread) = self.reportable(kernel, pause.caller.thread) {
            self.stop(kernel, thread, quietly(tid_of(kernel, thread)), Some(&pause.what))?;
        }
        Ok(())
    }

    /// `preferred` if gdb may hear of it, or else another of the process's threads.
    fn reportable(&self, kernel: &Kernel<'_>, preferred: ThreadId) -> Option<ThreadId> {
        let debuggee = self.debuggee.as_ref()?;
        let threads = kernel.threads_of(self.process).into_iter();
        threads
            .filter(|&id| debuggee.may_report(tid_of(kernel, id)))
            .max_by_key(|&id| id == preferred)
    }

    /// A reason to stop that does not depend on where the thread is.
    pub(super) fn news(&mut self, tid: Tid) -> Option<Reason> {
        let changed = self.debuggee.as_mut()?.changed_watch();
        changed.map(|addr| Reason::Watch { tid, kind: WatchKind::Write, addr }).or_else(|| {
            let is_wanted = self.gdb.as_mut()?.wants_a_stop();
            is_wanted.then_some(Reason::SignalWithThread { tid, signal: Signal::SIGINT })
        })
    }

    pub(super) fn end_turn(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: ThreadId,
        next: &mut Notification,
    ) -> Result<(), SetupError> {
        let process = &kernel.process(kernel.thread(id).process);
        let is_ours = kernel.thread(id).process == self.process;
        let request = Request::decode(next).0;
        if is_ours && process.executing && request != Request::Library(op::EXEC_FAILED) {
            self.halts = Halts::default();
            self.debuggee.iter_mut().for_each(|debuggee| debuggee.snapshots.clear());
            if self.gdb.is_some() {
                tell("rdmasim: the process has started another program, which gdb cannot follow");
                self.finish(Ending::Exited(0));
            }
        }
        let Some(debuggee) = self.debuggee.as_mut().filter(|_| is_ours) else { return Ok(()) };
        let tid = tid_of(kernel, id);
        self.halts.end_turn(debuggee.memory, request);
        self.latest = Some(id);
        let Some(snapshot) = Snapshot::of_caller(kernel, id, next)? else { return Ok(()) };
        let is_between_instructions = snapshot.store(debuggee.memory).is_ok();
        let is_stepping = debuggee.stepping == Some(tid);
        if is_stepping && is_between_instructions {
            self.halts.step = Some(GdbStep::From(snapshot.registers.rip));
        }
        debuggee.snapshots.insert(tid, snapshot);
        if is_stepping && is_between_instructions && debuggee.is_locked {
            // gdb is stepping it off a breakpoint, but other threads will run first. After a
            // signal that it does not show, it lets them all run until this one is back.
            self.stop(kernel, id, Reason::SignalWithThread { tid, signal: Signal::SIGPRIO }, None)?;
        }
        Ok(())
    }

    /// Lets gdb have the process, until it resumes it. `what` follows "stopped".
    pub(super) fn stop(
        &mut self,
        kernel: &mut Kernel<'_>,
        id: ThreadId,
        reason: Reason,
        what: Option<&str>,
    ) -> Result<(), SetupError> {
        let Some(debuggee) = &mut self.debuggee else { return Ok(()) };
        let mut threads = kernel.threads_of(self.process);
        threads.sort_by_key(|&other| other != id);
        let described = threads.iter().map(|&id| (tid_of(kernel, id), kernel.describe(id)));
        debuggee.threads =
            described.filter(|(tid, _)| debuggee.snapshots.contains_key(tid)).collect();

        let lines = kernel.output().lines().count();
        for line in
            kernel.output().lines().skip(self.lines_shown.max(lines.saturating_sub(LINES_SHOWN)))
        {
            tell(&format!(
                "{} | {}",
                kernel.host_name(line.host),
                String::from_utf8_lossy(&line.text)
            ));
        }
        self.lines_shown = lines;
        if let Some(what) = what {
            tell(&format!("rdmasim: {} is stopped {what}", kernel.describe(id)));
        }

        let gdb = match &mut self.gdb {
            Some(gdb) => gdb,
            unstarted => {
                let gdb = Gdb::start(&self.command, debuggee, &self.directory);
                unstarted.insert(gdb.map_err(cannot("run gdb"))?)
            }
        };
        let commands = what.map(|_| select_own_frame(kernel, id, &debuggee.snapshots));
        gdb.prepare(&commands.unwrap_or_default()).map_err(cannot("write commands for gdb"))?;
        if gdb.serve(debuggee, reason) {
            let stepping = debuggee.stepping.and_then(|tid| debuggee.snapshots.get(&tid));
            self.halts.step = stepping.map(|snapshot| GdbStep::From(snapshot.registers.rip));
        } else {
            self.leave();
        }
        Ok(())
    }

    fn finish(&mut self, ending: Ending) {
        if let (Some(gdb), Some(debuggee)) = (&mut self.gdb, &mut self.debuggee) {
            let reason = match ending {
                Ending::Exited(status) => Reason::Exited(status),
                Ending::Signaled(signal) => Reason::Terminated(gdb_signal(signal)),
            };
            // Without it, gdb only complains that it has no frame to select.
            let _ = gdb.prepare("");
            gdb.serve(debuggee, reason);
            self.leave();
        }
        self.debuggee = None;
    }

    fn leave(&mut self) {
        (self.gdb, self.debuggee, self.is_over) = (None, None, true);
    }
}

/// gdb commands that go up from libraries to the program's own code.
fn select_own_frame(
    kernel: &mut Kernel<'_>,
    id: ThreadId,
    all: &BTreeMap<Tid, Snapshot>,
) -> String {
    let own = all.get(&tid_of(kernel, id)).and_then(|it| it.backtrace(kernel, id).innermost_own());
    own.map_or_else(String::new, |(address, inlined)| {
        let is_elsewhere = format!("$pc != {address:#x} && $pc != {:#x}", address + 1);
        format!("while {is_elsewhere}\nup-silently\nend\nup-silently {inlined}\n")
    })
}
