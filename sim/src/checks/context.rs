//! What a check is given with each event.

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::{Check, Level};

use super::Checker;
use super::findings::{Finding, Findings};
use super::world::World;
use crate::event::{Event, Site};
use crate::nic::Outstanding;
use crate::verdict::{Failure, FailureKind};

pub(super) struct Context<'a, 'run> {
    pub now: SimTime,
    /// The call that is being served, or taken from a log.
    pub site: Site,
    pub world: &'a dyn World,
    pub findings: &'a mut Findings<'run>,
}

impl<'a, 'run> Context<'a, 'run> {
    #[inline]
    pub fn new(world: &'a impl World, findings: &'a mut Findings<'run>) -> Self {
        Self { now: world.now(), site: world.site(), world, findings }
    }

    pub fn requests(&self) -> &'a Outstanding {
        self.world.requests()
    }

    pub fn host_name(&self, host: HostId) -> &'run str {
        &self.findings.scenario().host(host).name
    }

    fn finding_of(&self, check: Check, host: HostId, at: SimTime, text: String) -> Finding {
        let is_error = self.findings.scenario().level(check) == Level::Deny;
        Finding {
            check,
            is_error,
            is_suspicion: false,
            host,
            at,
            text,
            places: Vec::new(),
            sites: Vec::new(),
        }
    }

    /// A finding about the call at `site`. `deed` follows the name of its thread, and `label`
    /// stands before its source line.
    pub fn finding(
        &self,
        check: Check,
        (label, site): (&'static str, Site),
        deed: &str,
    ) -> Finding {
        let text = format!("{} {deed}", self.world.describe(site.thread));
        self.finding_of(check, site.host, site.at, text).and(label, Some(site))
    }

    /// Reports a [`Self::finding`] as it is.
    pub fn report(&mut self, check: Check, call: (&'static str, Site), deed: &str) {
        self.findings.report(self.finding(check, call, deed));
    }

    /// Reports an access to memory that is happening now. `places` say where in the program.
    pub fn report_access(&mut self, check: Check, host: HostId, text: String, places: Vec<String>) {
        self.findings.report(Finding { places, ..self.finding_of(check, host, self.now, text) });
    }

    pub fn conclude(&mut self, checker: &mut impl Checker, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            checker.observe(&Event::Failed { is_stall: failure.kind == FailureKind::Stall }, self);
            self.findings.note_failure();
        }
        checker.conclude(failure, self);
    }
}
