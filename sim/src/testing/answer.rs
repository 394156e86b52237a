//! What a test's second process tells the one that started it, by its output and exit status.

use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Output};
use std::sync::{Mutex, PoisonError};

use crate::error::Error;

/// Parts what the test harness prints from the answer.
pub(crate) const ANSWER_FOLLOWS: &str = "rdmasim answers:";

/// Each with its report.
pub(super) enum Answer {
    Passed(String),
    Failed(String),
    /// Also if the test could not run at all.
    NoVerdict(String),
}

impl Answer {
    pub(super) fn give(work: impl FnOnce() -> Result<Self, Error>) -> ! {
        static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
        let last_panic = || LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner);
        panic::set_hook(Box::new(move |panic| *last_panic() = panic.to_string()));
        let answer = match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => result.unwrap_or_else(Self::from),
            Err(_) => Self::NoVerdict(format!("error: the test {}", last_panic())),
        };
        let (status, report) = match answer {
            Self::Passed(report) => (0, report),
            Self::Failed(report) => (1, report),
            Self::NoVerdict(report) => (3, report),
        };
        println!("{ANSWER_FOLLOWS}\n{report}");
        process::exit(status)
    }

    pub(super) fn read(Output { status, stdout, .. }: Output) -> Self {
        let text = String::from_utf8_lossy(&stdout);
        let Some((_, report)) = text.split_once(ANSWER_FOLLOWS) else {
            return Self::NoVerdict(format!("the supervisor gave no answer ({status}):\n{text}"));
        };
        let report = report.trim().to_owned();
        match status.code() {
            Some(0) => Self::Passed(report),
            Some(1) => Self::Failed(report),
            _ => Self::NoVerdict(report),
        }
    }

    pub(super) fn into_report(self) -> String {
        let (Self::Passed(report) | Self::Failed(report) | Self::NoVerdict(report)) = self;
        report
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::NoVerdict(format!("error: {error}"))
    }
}
