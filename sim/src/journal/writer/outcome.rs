//! The events that tell how a run comes out: endings, findings, stalled threads and the failure.

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::journal::{Journal, Lane, What};

use super::{Actor, JournalWriter, lane};
use crate::checks::Finding;
use crate::event::{ProcessId, ThreadId};
use crate::kernel::Kernel;
use crate::sys::{Backtrace, Ending, signal_name};
use crate::verdict::{Failure, FailureKind, Verdict};

impl JournalWriter {
    pub(super) fn note_end_of(&mut self, kernel: &Kernel<'_>, id: ProcessId, ending: Ending) {
        let process = kernel.process(id);
        let mut actor = self.actor_on(process.host);
        let crash = process.fatal_fault();
        self.steps.crash = crash.map(|crash| crash.turn).or(self.steps.crash);
        let is_killed = crash.is_some() || matches!(ending, Ending::Signaled(_));
        if is_killed {
            actor.stack = crash.map(|crash| self.stacks.intern(&crash.backtrace));
        }
        let how = match (ending, crash) {
            (Ending::Exited(status), None) => format!("exits with status {status}"),
            (Ending::Exited(status), Some(crash)) => {
                format!(
                    "gets {}, whose handler exits with status {status}",
                    signal_name(crash.signal)
                )
            }
            (Ending::Signaled(signal), _) => format!("is killed by {}", signal_name(signal)),
        };
        let fault = crash.and_then(|crash| crash.address);
        let is_clean = ending == Ending::Exited(0);
        self.write(kernel.now(), actor, What::Ended { how, is_clean, is_killed, fault }, None);
    }

    /// The run has stalled with this thread at `backtrace`, `doing` that.
    pub fn note_stalled(
        &mut self,
        kernel: &Kernel<'_>,
        id: ThreadId,
        backtrace: &Backtrace,
        doing: String,
    ) {
        let (stack, site) = (Some(self.stacks.intern(backtrace)), Some(kernel.thread(id).site));
        self.write(
            kernel.now(),
            Actor { lane: lane(kernel, id), stack, site },
            What::Stalled(doing),
            None,
        );
    }

    /// The stalled thread waits for a mutex, whose holder may have ended.
    pub fn note_mutex_wait(&mut self, kernel: &Kernel<'_>, id: ThreadId, holder: Option<ThreadId>) {
        self.writer.note_mutex_wait(lane(kernel, id), holder.map(|it| lane(kernel, it)));
    }

    /// One that names no calls is about what the thread is doing now.
    pub fn note_finding(&mut self, kernel: &Kernel<'_>, finding: &Finding) {
        let &Finding { check, is_error, is_suspicion, host, ref text, ref sites, .. } = finding;
        let actor = match sites.first() {
            Some((_, site)) => lane(kernel, site.thread).into(),
            None => Actor { site: None, ..self.actor_on(host) },
        };
        let what =
            What::Finding { check, is_error, is_suspicion, text: text.clone(), calls: Vec::new() };
        let id = self.write(kernel.now(), actor, what, None);
        self.findings.extend(id.map(|id| (id, sites.clone())));
    }

    pub fn finish(mut self, now: SimTime, verdict: &Verdict) -> Journal {
        if let Verdict::Failed(failure) = verdict {
            self.note_failure(now, failure);
        }
        // A finding may come before the event of the very call that it is about.
        for (finding, sites) in self.findings {
            let calls = sites.iter().filter_map(|(label, it)| Some((*label, *self.calls.get(it)?)));
            self.writer.name_calls(finding, calls.collect());
        }
        let mut journal = self.writer.finish(self.stacks.into_places());
        self.steps.add_to(&mut journal);
        journal
    }

    fn note_failure(&mut self, now: SimTime, failure: &Failure) {
        let is_cause = |what: &What| match (what, failure.kind) {
            (What::Finding { check, .. }, FailureKind::Finding(kind)) => *check == kind,
            (_, FailureKind::Finding(_)) => false,
            _ => matches!(what, What::Ended { is_clean: false, .. }),
        };
        let mut events = self.writer.so_far().events.iter().rev();
        let cause = events.find(|it| Some(it.lane.host()) == failure.host && is_cause(&it.what));
        let lane = cause.map_or(Lane::Host(failure.host.unwrap_or(HostId(0))), |it| it.lane);
        self.write(now, lane.into(), What::Failed(failure.summary.clone()), cause.map(|it| it.id));
    }
}
