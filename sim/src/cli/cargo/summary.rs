//! What the tests come to, together.

use serde_json::{Value, json};

use crate::campaign::Outcome;
use crate::cli::Status;
use crate::report::{coverage, json, text};
use crate::text::{counted, printable};

const NOTHING_SIMULATED: &str = "no test was simulated, so the run tested nothing";

pub(super) struct Summary {
    all: Outcome,
    /// The test of each of `all.failures`.
    failed_in: Vec<String>,
    undecided_in: Option<String>,
    tests: Vec<Value>,
    skipped: u64,
}

impl Summary {
    pub(super) fn new() -> Self {
        let all = Outcome::empty();
        Self { all, failed_in: Vec::new(), undecided_in: None, tests: Vec::new(), skipped: 0 }
    }

    pub(super) fn add(&mut self, test: String, outcome: Outcome) {
        let result = match Status::of(&outcome) {
            Status::Passed => "passed",
            Status::Failed => "failed",
            _ => "no verdict",
        };
        let totals = outcome.totals;
        self.tests.push(json!({ "test": test, "result": result, "seeds": totals.seeds, "digest": totals.digest }));
        self.all.totals = self.all.totals.followed_by(totals);
        self.all.observations.add(outcome.observations);
        self.all.failures.extend(outcome.failures);
        self.failed_in.resize(self.all.failures.len(), test.clone());
        if self.all.no_verdict.is_none() && outcome.no_verdict.is_some() {
            (self.all.no_verdict, self.undecided_in) = (outcome.no_verdict, Some(test));
        }
    }

    pub(super) fn skip(&mut self, test: String, reason: &str) {
        self.tests.push(json!({ "test": test, "result": "skipped", "reason": reason }));
        self.skipped += 1;
    }

    fn simulated(&self) -> u64 {
        self.tests.len() as u64 - self.skipped
    }

    pub(super) fn status(&self) -> Status {
        if self.simulated() == 0 { Status::NoVerdict } else { Status::of(&self.all) }
    }

    pub(super) fn json(&self) -> Value {
        let mut object = json::outcome(&self.all);
        for (index, test) in self.failed_in.iter().enumerate() {
            object["failures"][index]["test"] = json!(test);
        }
        if let Some(test) = &self.undecided_in {
            object["no_verdict"]["test"] = json!(test);
        } else if self.simulated() == 0 {
            object["no_verdict"] = json!({ "seed": 0, "message": NOTHING_SIMULATED });
        }
        object["tests"] = json!(self.tests);
        object
    }

    pub(super) fn text(&self) -> String {
        let mut failed = self.failed_in.clone();
        failed.dedup();
        let mut lines = vec![format!(
            "\n{} simulated, {} skipped",
            counted(self.simulated(), "test"),
            self.skipped
        )];
        lines.extend(failed.iter().map(|test| format!("  failed: {}", printable(test))));
        lines.extend(coverage::lines(&self.all.observations));
        lines.push(match self.simulated() {
            0 => format!("no verdict: {NOTHING_SIMULATED}"),
            _ => text::summary(self.all.totals),
        });
        lines.join("\n")
    }
}
