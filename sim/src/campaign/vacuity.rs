//! A campaign in which every seed has passed may still have tested nothing.

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::{Check, Level, Scenario};

use super::{Outcome, Warning};
use crate::checks::Finding;

const NO_WORK: &str = "no host posted a work request";

impl Outcome {
    /// Is for a whole campaign, and not for one shard of it. Gives whether it took the verdict away.
    pub(super) fn doubt_success(&mut self, scenario: &Scenario, first_seed: u64) -> bool {
        let seeds = self.totals.seeds;
        let level = scenario.level(Check::NoWork);
        let has_no_work = self.totals.work_requests == 0 && level != Level::Allow;
        // A script that harms the programs is there to see them give up, and one seed is a look at a run.
        let should_survive = seeds > 1 && scenario.script.is_empty();
        let reason = if !self.totals.all_passed() {
            return false;
        } else if seeds == 0 {
            "no seed ran to its end".to_owned()
        } else if should_survive && self.observations.gave_up == seeds {
            "a host gave up in every seed, so none tested the whole program\nhelp: run more seeds, or leave the worst faults out with --without".to_owned()
        } else if has_no_work && (scenario.hosts.len() > 1 || level == Level::Deny) {
            format!("{NO_WORK} [no-work]\nhelp: {}", Check::NoWork.description().fix)
        } else {
            if has_no_work {
                self.warn_of_no_work(first_seed);
            }
            return false;
        };
        self.totals.without_verdict = seeds;
        self.no_verdict = Some((first_seed, reason));
        true
    }

    fn warn_of_no_work(&mut self, first_seed: u64) {
        let first = Finding {
            is_suspicion: false,
            check: Check::NoWork,
            is_error: false,
            host: HostId(0),
            at: SimTime::ZERO,
            text: NO_WORK.to_owned(),
            places: Vec::new(),
            sites: Vec::new(),
        };
        let warning = Warning { seeds: self.totals.seeds, first_seed, first };
        self.observations.warnings.insert(Check::NoWork, warning);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::idle_hosts;

    fn reason(seeds: u64, gave_up: u64) -> Option<String> {
        let mut outcome = Outcome::empty();
        (outcome.totals.seeds, outcome.totals.work_requests) = (seeds, seeds);
        outcome.observations.gave_up = gave_up;
        outcome.doubt_success(&idle_hosts(2), 0);
        outcome.no_verdict.map(|(_, reason)| reason)
    }

    #[test]
    fn some_seed_must_run_to_its_end() {
        assert_eq!(reason(0, 0).unwrap(), "no seed ran to its end");
        assert!(reason(5, 5).unwrap().contains("gave up in every seed"));
        assert_eq!([reason(5, 4), reason(1, 1)], [None, None]);
    }
}
