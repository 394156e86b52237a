//! Random verbs programs must end on rdmasim as they did on Soft-RoCE. See `differential/README.md`.

use std::ops::Range;
use std::path::PathBuf;

use rdmasim_scenarios::{Build, Program, Run, Scratch, source_path};

const RECORDING: &str = include_str!("../differential/soft-roce.txt");
const THOROUGH: bool = cfg!(feature = "thorough");
const PROGRAMS: Range<usize> = if THOROUGH { 0..500 } else { 0..12 };

struct Generator {
    program: Program,
    scratch: Scratch,
}

impl Generator {
    fn build() -> Self {
        let with = |build: Build, part: &str| {
            let path = source_path(format!("differential/{part}.c"));
            build.flag(path.to_str().expect("the source path is UTF-8"))
        };
        let parts = ["generate", "hazards", "post", "print", "run", "setup"];
        let mut build = parts.into_iter().fold(Build::file("differential/differential.c"), with);
        if THOROUGH {
            build = with(build, "extended").flag("-DEXTENDED").system_verbs();
        }
        Self { program: build.compile(), scratch: Scratch::new() }
    }

    /// A host that runs the programs, and fails at the first answer that `recording` lacks.
    fn scenario(&self, programs: Range<usize>, recording: &str) -> PathBuf {
        self.scratch.write("recording.txt", recording);
        let (program, first, count) = (self.program.path(), programs.start, programs.len());
        let scenario = format!(
            r#"Scenario(hosts: [(
                command: [{program:?}, "--rnr", "--expect", "recording.txt",
                          "mlx5_0", "mlx5_1", "{first}", "{count}"],
                nics: [(mtu: 4096), (mtu: 4096)],
            )])"#
        );
        self.scratch.write("differential.ron", scenario)
    }
}

fn recorded_requests(programs: Range<usize>) -> u64 {
    let answers: Vec<_> = RECORDING.lines().filter(|line| !line.starts_with('#')).collect();
    let requests = |answer: &&str| answer.split(' ').nth(1)?.parse::<u64>().ok();
    answers[programs].iter().map(|answer| requests(answer).expect("a count of requests")).sum()
}

#[test]
fn every_profile_gives_the_recorded_answers_with_and_without_faults() {
    let generator = Generator::build();
    let scenario = generator.scenario(PROGRAMS, RECORDING);
    for profile in ["mlx5", "portable", "spec"] {
        for (faults, seeds) in [("none", 1), ("legal", 2)] {
            let run = Run::scenario(&scenario).profile(profile).faults(faults).seeds(seeds);
            let report = run.finish().assert_passed();
            assert!(report.work_requests >= seeds * recorded_requests(PROGRAMS), "{report:?}");
        }
    }
}

#[test]
fn an_answer_that_differs_in_either_digest_fails() {
    let generator = Generator::build();
    let answer = RECORDING.lines().find(|line| line.starts_with("0 ")).expect("program 0");
    for digest in answer.split(' ').skip(2) {
        let scenario = generator.scenario(0..1, &RECORDING.replace(digest, "0123456789abcdef"));
        let outcome = Run::scenario(scenario).faults("none").seed(0).finish_as_text();
        let printed = outcome.assert_status(1).to_string();
        assert!(printed.contains(answer), "{outcome}");
        assert!(printed.contains("program 0 differs from the recording"), "{outcome}");
    }
}
