//! What the checks find in one run.
//!
//! A finding does not stop the run, since the program's own failure often tells more. It fails a
//! run that would otherwise have passed.

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Level};

use super::machine::Machine;
use super::record::{Failure, FailureKind, Finding, Verdict};

impl Machine<'_> {
    /// Whether another finding of this check would be kept. Only its first is.
    pub fn is_checking(&self, check: Check) -> bool {
        self.scenario.level(check) != Level::Allow
            && self.findings.iter().all(|found| found.check != check)
    }

    /// `text` names the host and the thread; `places` are lines that say where in the program.
    pub fn report(&mut self, check: Check, host: HostId, text: String, places: Vec<String>) {
        if self.is_checking(check) {
            self.trace(host, check.description().name, &[]);
            let is_error = self.scenario.level(check) == Level::Deny;
            let finding = Finding { check, is_error, host, at: self.now, text, places };
            self.note_finding(&finding);
            self.findings.push(finding);
        }
    }
}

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
