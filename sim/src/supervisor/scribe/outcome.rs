//! The events that tell how a run comes out: output, endings, findings and the failure.

use rdmasim_model::HostId;
use rdmasim_replay::journal::{Journal, Lane, What};

use super::Actor;
use crate::supervisor::backtrace::Backtrace;
use crate::supervisor::calls::signal_name;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::{Ending, ProcessId};
use crate::supervisor::os::threads::ThreadId;
use crate::supervisor::verdict::record::{Failure, FailureKind, Finding, Stream, Verdict};

const LONGEST_OUTPUT: usize = 400;

impl Machine<'_> {
    #[inline]
    pub fn note_output(&mut self, host: HostId, stream: Stream, bytes: &[u8]) {
        self.note(host, || What::Output {
            is_error: stream == Stream::Stderr,
            text: String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_OUTPUT)]).into_owned(),
        });
    }

    pub fn note_end_of(&mut self, id: ProcessId, ending: Ending) {
        let Some(scribe) = &mut self.scribe else { return };
        let process = &self.processes[id];
        let mut actor = scribe.actor_on(process.host);
        let (how, fault) = match ending {
            Ending::Exited(status) => (format!("exits with status {status}"), None),
            Ending::Signaled(signal) => {
                let fault = process.last_fault.as_ref().filter(|fault| fault.signal == signal);
                actor.stack = fault.map(|fault| scribe.stacks.intern(&fault.backtrace));
                (format!("is killed by {}", signal_name(signal)), fault.and_then(|it| it.address))
            }
        };
        let is_killed = matches!(ending, Ending::Signaled(_));
        let is_clean = ending == Ending::Exited(0);
        self.write(actor, What::Ended { how, is_clean, is_killed, fault }, None);
    }

    /// Something about a thread that is known to be at `backtrace`.
    pub fn note_at(&mut self, id: ThreadId, backtrace: &Backtrace, what: impl FnOnce() -> What) {
        if let Some(stack) = self.scribe.as_mut().map(|scribe| scribe.stacks.intern(backtrace)) {
            let site = Some(self.threads[id].site);
            self.write(Actor { lane: self.lane(id), stack: Some(stack), site }, what(), None);
        }
    }

    /// One that names no calls is about what the thread is doing now.
    pub fn note_finding(&mut self, finding: &Finding) {
        let Some(scribe) = &self.scribe else { return };
        let &Finding { check, is_error, host, ref text, ref sites, .. } = finding;
        let actor = match sites.first() {
            Some((_, site)) => self.lane(site.thread).into(),
            None => Actor { site: None, ..scribe.actor_on(host) },
        };
        let what = What::Finding { check, is_error, text: text.clone(), calls: Vec::new() };
        if let Some((id, scribe)) = self.write(actor, what, None).zip(self.scribe.as_mut()) {
            scribe.findings.push((id, sites.clone()));
        }
    }

    pub fn end_journal(&mut self, verdict: &Verdict) -> Option<Journal> {
        if let Verdict::Failed(failure) = verdict {
            self.note_failure(failure);
        }
        let mut scribe = self.scribe.take()?;
        // A finding may come before the event of the very call that it is about.
        for (finding, sites) in scribe.findings {
            let calls =
                sites.iter().filter_map(|(label, it)| Some((*label, *scribe.calls.get(it)?)));
            scribe.writer.name_calls(finding, calls.collect());
        }
        Some(scribe.writer.finish(scribe.stacks.into_places()))
    }

    fn note_failure(&mut self, failure: &Failure) {
        let Some(scribe) = &self.scribe else { return };
        let is_cause = |what: &What| match (what, failure.kind) {
            (What::Finding { check, .. }, FailureKind::Finding(kind)) => *check == kind,
            (_, FailureKind::Finding(_)) => false,
            _ => matches!(what, What::Ended { is_clean: false, .. }),
        };
        let mut events = scribe.writer.so_far().events.iter().rev();
        let cause = events.find(|it| Some(it.lane.host()) == failure.host && is_cause(&it.what));
        let lane = cause.map_or(Lane::Host(failure.host.unwrap_or(HostId(0))), |it| it.lane);
        self.write(lane.into(), What::Failed(failure.summary.clone()), cause.map(|it| it.id));
    }
}
