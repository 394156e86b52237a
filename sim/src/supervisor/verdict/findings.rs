//! What the checks find in one run.
//!
//! A finding does not stop the run, since the program's own failure often tells more. It is
//! certain, or a suspicion that counts only if the program fails, or a doubt that another run
//! has to settle.

use std::collections::BTreeMap;

use rdmasim_model::HostId;
use rdmasim_replay::{Check, Level};

use super::questions::{Doubt, Experiment, Site};
use super::record::{Failure, FailureKind, Finding, Verdict};
use crate::supervisor::os::machine::Machine;

/// Findings that do not count yet.
#[derive(Default)]
pub struct Pending {
    /// By check, and by a number that the check gives to its subject.
    suspicions: BTreeMap<(Check, u64), Finding>,
    pub doubts: Vec<Doubt>,
    /// An earlier run had this doubt, and it was borne out.
    pub proven: Option<Check>,
}

impl Machine<'_> {
    /// Whether another finding of this check would be kept. Only its first is.
    pub fn is_checking(&self, check: Check) -> bool {
        self.scenario.level(check) != Level::Allow
            && self.findings.iter().all(|found| found.check != check)
    }

    pub fn has_found_an_error(&self) -> bool {
        self.findings.iter().any(|found| found.is_error)
    }

    /// `text` names the host and the thread; `places` are lines that say where in the program.
    pub fn report(&mut self, check: Check, host: HostId, text: String, places: Vec<String>) {
        if self.is_checking(check) {
            self.trace(host, check.description().name, &[]);
            self.accuse(Finding { places, ..self.finding(check, host, text) });
        }
    }

    fn finding(&self, check: Check, host: HostId, text: String) -> Finding {
        let is_error = self.scenario.level(check) == Level::Deny;
        Finding { check, is_error, host, at: self.now, text, places: Vec::new(), sites: Vec::new() }
    }

    /// A finding about the call at `site`. `deed` follows the name of its thread, and `label`
    /// stands before its source line.
    pub fn blame(&self, check: Check, (label, site): (&'static str, Site), deed: &str) -> Finding {
        let thread = &self.threads[site.thread];
        let text = format!("{} {deed}", self.describe(thread));
        Finding { at: site.at, ..self.finding(check, thread.host, text) }.and(label, Some(site))
    }

    pub fn accuse(&mut self, finding: Finding) {
        if self.is_checking(finding.check) {
            self.note_finding(&finding);
            self.findings.push(finding);
        }
    }

    /// It counts if the program fails. Only the first about each subject is kept.
    pub fn suspect(&mut self, subject: u64, finding: Finding) {
        self.pending.suspicions.entry((finding.check, subject)).or_insert(finding);
    }

    pub fn acquit(&mut self, check: Check, subject: u64) {
        self.pending.suspicions.remove(&(check, subject));
    }

    /// The program has failed.
    pub fn confirm_suspicions(&mut self) {
        let mut all = Vec::from_iter(std::mem::take(&mut self.pending.suspicions).into_values());
        all.sort_by_key(|finding| finding.at);
        all.into_iter().for_each(|finding| self.accuse(finding));
    }

    /// It counts if the experiment bears it out.
    pub fn doubt(&mut self, finding: Finding, experiment: Experiment) {
        if self.pending.proven == Some(finding.check) {
            self.accuse(finding);
        } else if self.is_checking(finding.check) {
            self.pending.doubts.push(Doubt { finding, experiment });
        }
    }
}

impl Finding {
    /// Adds another call that played a part.
    pub fn and(mut self, label: &'static str, site: Option<Site>) -> Self {
        self.sites.extend(site.map(|site| (label, site)));
        self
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
