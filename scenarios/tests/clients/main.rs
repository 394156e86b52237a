//! Debian's own RDMA programs, untouched. The slower tests run with `--include-ignored`.

mod case;

use std::fs;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use rdmasim_scenarios::{Scratch, trial};

use case::Case;

fn passes_on_an_ideal_fabric(case: &Case) {
    let scratch = Scratch::new();
    let outcome = case.run(&scratch).faults("none").seed(0).finish_as_text();
    let printed = outcome.assert_status(0).printed();
    assert!(printed.contains(&case.prints), "{:?} is missing\n{outcome}", case.prints);
    // perftest prints these, and still exits 0, if the clock and the cycle counter disagree.
    let is_nonsense = |word| matches!(word, "inf" | "-inf" | "nan" | "-nan" | "Correlation");
    assert!(!printed.split_whitespace().any(is_nonsense), "{outcome}");
    if let Some(original) = &case.copies {
        let saved = printed.lines().find_map(|line| line.strip_prefix("files written: ")).unwrap();
        let copy = outcome.directory().join(saved).join("host1/cwd/copy");
        assert!(fs::read(original).unwrap() == fs::read(copy).unwrap(), "the copy differs");
    }
}

fn repeats_under_faults(case: &Case) {
    let scratch = Scratch::new();
    let seeds = if case.timed { 2 } else { 20 };
    let run = case.run(&scratch).seeds(seeds).flag("--keep-going");
    let [one, two] = [1, 2].map(|jobs| {
        let outcome = run.clone().jobs(jobs).finish();
        let report = outcome.report();
        outcome.assert_status((report.failed > 0).into());
        assert_eq!(report.seeds, seeds, "{outcome}");
        assert!(report.failed < seeds, "no seed passed\n{outcome}");
        assert_eq!(report.warnings, [], "{outcome}");
        for failure in &report.failures {
            let is_known = case.races.iter().any(|race| failure.message.contains(race));
            assert!(is_known, "seed {} failed: {}", failure.seed, failure.message);
        }
        report.digest
    });
    assert_eq!(one, two, "the digests of one worker and of two differ");
}

fn trial_of(case: &Case, name: &str, test: fn(&Case), is_quick: bool) -> Trial {
    let own = case.clone();
    trial(&case.name, name, move || test(&own)).with_ignored_flag(!is_quick)
}

fn main() -> ExitCode {
    let trials = Case::all().into_iter().flat_map(|case| {
        [
            trial_of(&case, "passes_on_an_ideal_fabric", passes_on_an_ideal_fabric, !case.timed),
            trial_of(&case, "repeats_under_faults", repeats_under_faults, case.quick),
        ]
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
