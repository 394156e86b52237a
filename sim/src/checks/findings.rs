//! What the checks find in one run.
//!
//! A finding does not stop the run, since the program's own failure often tells more. It is
//! certain, or counts only if the program fails, or only if another run confirms it.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::{Check, Level, Scenario};

use crate::event::Site;
use crate::nic::Alteration;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Finding {
    pub check: Check,
    /// Otherwise it only warns.
    pub is_error: bool,
    /// It may be harmless, and is reported only because the run has failed.
    #[serde(skip)]
    pub is_suspicion: bool,
    pub host: HostId,
    pub at: SimTime,
    pub text: String,
    /// Where in the program.
    pub places: Vec<String>,
    /// Calls whose places have yet to be looked up, each with what it did.
    #[serde(skip)]
    pub sites: Vec<(&'static str, Site)>,
}

impl Finding {
    /// Adds another call that played a part.
    pub fn and(mut self, label: &'static str, site: Option<Site>) -> Self {
        self.sites.extend(site.map(|site| (label, site)));
        self
    }
}

/// A finding that counts if a run with this alteration bears it out.
#[derive(Clone, Debug)]
pub struct Unconfirmed {
    pub finding: Finding,
    pub alteration: Alteration,
}

/// Tells a check's findings apart while they are pending: a host, and a number that the check picks.
pub(super) type Subject = (HostId, u64);

/// For a check that needs only its first pending finding.
pub(super) const ANY_SUBJECT: Subject = (HostId(0), 0);

pub(super) struct Findings<'a> {
    scenario: &'a Scenario,
    reported: Vec<Finding>,
    if_failed: BTreeMap<(Check, Subject), Finding>,
    unconfirmed: Vec<Unconfirmed>,
    confirmed: Option<Check>,
}

/// Of a run that confirms nothing.
#[derive(Clone)]
pub(super) struct SavedFindings {
    reported: Vec<Finding>,
    if_failed: BTreeMap<(Check, Subject), Finding>,
    unconfirmed: Vec<Unconfirmed>,
}

impl SavedFindings {
    pub fn thaw(self, scenario: &Scenario) -> Findings<'_> {
        let Self { reported, if_failed, unconfirmed } = self;
        Findings { scenario, reported, if_failed, unconfirmed, confirmed: None }
    }
}

impl<'a> Findings<'a> {
    pub fn save(self) -> SavedFindings {
        let Self { reported, if_failed, unconfirmed, scenario: _, confirmed: _ } = self;
        SavedFindings { reported, if_failed, unconfirmed }
    }

    pub fn new(scenario: &'a Scenario, confirmed: Option<Check>) -> Self {
        Self {
            scenario,
            reported: Vec::new(),
            if_failed: BTreeMap::new(),
            unconfirmed: Vec::new(),
            confirmed,
        }
    }

    pub fn scenario(&self) -> &'a Scenario {
        self.scenario
    }

    /// Whether another finding of this check would be kept. Only its first is.
    pub fn is_checking(&self, check: Check) -> bool {
        self.scenario.level(check) != Level::Allow
            && self.reported.iter().all(|found| found.check != check)
    }

    pub fn has_an_error(&self) -> bool {
        self.reported.iter().any(|found| found.is_error)
    }

    /// Whether this run repeats one to report what a third has confirmed.
    pub fn is_confirming(&self) -> bool {
        self.confirmed.is_some()
    }

    pub fn report(&mut self, finding: Finding) {
        if self.is_checking(finding.check) && self.scenario.is_judged(finding.host) {
            self.reported.push(finding);
        }
    }

    /// Only the first about each subject is kept.
    pub fn report_if_failed(&mut self, subject: Subject, finding: Finding) {
        self.if_failed.entry((finding.check, subject)).or_insert(finding);
    }

    /// Takes back a [`Self::report_if_failed`].
    pub fn withdraw(&mut self, check: Check, subject: Subject) {
        self.if_failed.remove(&(check, subject));
    }

    pub fn report_if_confirmed(&mut self, finding: Finding, alteration: Alteration) {
        if self.confirmed == Some(finding.check) {
            self.report(finding);
        } else if self.is_checking(finding.check) && self.scenario.is_judged(finding.host) {
            self.unconfirmed.push(Unconfirmed { finding, alteration });
        }
    }

    pub fn note_failure(&mut self) {
        let mut all = Vec::from_iter(std::mem::take(&mut self.if_failed).into_values());
        all.sort_by_key(|finding| finding.at);
        all.into_iter().for_each(|finding| self.report(Finding { is_suspicion: true, ..finding }));
    }

    pub fn reported(&self) -> &[Finding] {
        &self.reported
    }

    pub fn into_parts(self) -> (Vec<Finding>, Vec<Unconfirmed>) {
        (self.reported, self.unconfirmed)
    }
}
