//! Hands each event to all that read it.

use std::mem;

use rdmasim_model::HostId;
use rdmasim_replay::Scenario;

use super::faults::Injector;
use crate::checks::{Checks, Live, SavedChecks, Verifier};
use crate::event::Event;
use crate::journal::{Coverage, ErrorPaths, Focus, JournalWriter, Keep, Lacks};
use crate::kernel::Kernel;
use crate::nic::Nics;
use crate::verdict::Failure;

pub(super) struct Observers<'a> {
    pub checks: Checks<'a>,
    pub journal: Option<Box<JournalWriter>>,
    pub error_paths: ErrorPaths,
    pub lacks: Lacks,
    pub coverage: Option<Coverage>,
    findings_seen: usize,
    /// An empty buffer, to swap for the kernel's.
    spare: Vec<Event>,
}

/// Their part of a snapshot, which is of a run with no journal.
#[derive(Clone)]
pub(super) struct SavedObservers {
    pub checks: SavedChecks,
    error_paths: ErrorPaths,
    lacks: Lacks,
    coverage: Option<Coverage>,
    findings_seen: usize,
}

impl SavedObservers {
    pub fn thaw<'a>(self, scenario: &'a Scenario, verifier: &'a mut Verifier) -> Observers<'a> {
        let Self { checks, error_paths, lacks, coverage, findings_seen } = self;
        let checks = checks.thaw(scenario, verifier);
        Observers {
            checks,
            error_paths,
            lacks,
            coverage,
            findings_seen,
            journal: None,
            spare: Vec::new(),
        }
    }
}

impl<'a> Observers<'a> {
    pub fn save(self) -> SavedObservers {
        let Self { checks, error_paths, lacks, coverage, findings_seen, journal: _, spare: _ } =
            self;
        SavedObservers { checks: checks.save(), error_paths, lacks, coverage, findings_seen }
    }

    pub fn new(kernel: &mut Kernel<'a>, checks: Checks<'a>, (keep, focus): (Keep, &Focus)) -> Self {
        let is_measured = kernel.server(HostId(0)).measures_coverage();
        Self {
            checks,
            journal: JournalWriter::begin(kernel, keep, focus),
            error_paths: ErrorPaths::default(),
            lacks: Lacks::default(),
            coverage: is_measured.then(|| Coverage::new(kernel.scenario().hosts.len())),
            findings_seen: 0,
            spare: Vec::new(),
        }
    }

    /// The journal reads an event before the checks, so that a finding follows what it is about.
    pub fn read(&mut self, kernel: &mut Kernel<'_>, nics: &Nics, injector: &mut Injector) {
        let mut events = mem::take(&mut self.spare);
        kernel.take_events(&mut events);
        for event in &events {
            if let Some(journal) = &mut self.journal {
                journal.observe(event, kernel);
            }
            if let Some(coverage) = &mut self.coverage {
                coverage.observe(event);
            }
            self.error_paths.observe(event);
            self.lacks.observe(event, kernel.site());
            injector.observe(event, kernel.site(), kernel.now(), nics.work_requests());
            self.checks.observe(event, &Live { kernel, nics });
            self.note_findings(kernel);
        }
        events.clear();
        self.spare = events;
    }

    pub fn conclude(&mut self, kernel: &mut Kernel<'_>, nics: &Nics, failure: Option<&Failure>) {
        self.checks.conclude(failure, &Live { kernel, nics });
        self.note_findings(kernel);
    }

    #[inline]
    fn note_findings(&mut self, kernel: &mut Kernel<'_>) {
        while let Some(finding) = self.checks.findings().get(self.findings_seen) {
            self.findings_seen += 1;
            // Nothing else in the trace shows an access to memory.
            if finding.sites.is_empty() {
                kernel.trace(finding.host, finding.check.description().name, &[]);
            }
            if let Some(journal) = &mut self.journal {
                journal.note_finding(kernel, finding);
            }
        }
    }
}
