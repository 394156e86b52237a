//! What snapshots gain for real stacks, and what they cost.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use rdmasim_scenarios::{Build, source_path};

use crate::Bound::{AtLeast, AtMost};
use crate::Figure;
use crate::measure::{Bench, pair, with_arguments, words};
use crate::speed::ratio;

const SEEDS: u32 = 200;
/// The bug in UCX's UD fails a few seeds, which must not end a campaign.
const ALL_SEEDS: &str = "--keep-going --no-shrink";
const VERDICTS: [i32; 2] = [0, 1];

fn gain(bench: &Bench, work: &'static str, options: &str, hosts: &[Vec<String>]) -> Figure {
    let time = |more: &str| {
        let options = format!("--seeds {SEEDS} {ALL_SEEDS} {options} {more}");
        bench.once_with_any_of(&mut bench.run_hosts(&options, hosts), &VERDICTS).time
    };
    ratio(work, [time("--from-start"), time("")], "×", AtLeast(4.), Some(8.))
}

fn build(mut compiler: Command) {
    assert!(compiler.status().is_ok_and(|status| status.success()), "{compiler:?} failed");
}

pub fn ucx(bench: &Bench) -> Vec<Figure> {
    let puts = Build::file("benches/programs/puts.c").flags(&["-lucp", "-lucs"]).compile();
    let hosts = pair(with_arguments(&puts, ""), 1);
    let peaks = ["", "--from-start"].map(|it| {
        peak_mib(bench, bench.run_hosts(&format!("--seeds 16 {ALL_SEEDS} {it}"), &hosts))
    });
    let memory = Figure {
        work: "Its memory with a snapshot, against without",
        value: peaks[0] / peaks[1],
        unit: "×",
        must: AtMost(2.),
        aim: Some(1.3),
        basis: format!("{:.0} MiB / {:.0} MiB", peaks[0], peaks[1]),
    };
    vec![
        gain(
            bench,
            "200 seeds of 20 puts over UCX: `--from-start` against the default",
            "",
            &hosts,
        ),
        memory,
    ]
}

pub fn mpi(bench: &Bench) -> Vec<Figure> {
    let program = bench.scratch.path().join("allreduce");
    let mut compiler = Command::new("mpicc.mpich");
    compiler.arg(source_path("benches/programs/allreduce.c")).arg("-o").arg(&program);
    build(compiler);
    let command =
        words(&format!("mpirun.mpich -n 3 --host host1,host2,host3 {}", program.display()));
    vec![gain(bench, "The same for MPICH's allreduce on three hosts", "--hosts 3", &[command])]
}

pub fn java(bench: &Bench) -> Vec<Figure> {
    let classes = bench.scratch.path();
    let mut compiler = Command::new("/usr/bin/javac");
    compiler.arg("-d").arg(classes).arg(source_path("benches/programs/Writes.java"));
    build(compiler);
    let kit = fs::canonicalize("/usr/bin/javac").unwrap().with_file_name("../include");
    let headers = ["", "/linux"].map(|it| format!("-I{}{it}", kit.display()));
    let library = Build::file("benches/programs/writes-jni.c")
        .flags(&["-shared", "-fPIC", &headers[0], &headers[1]])
        .compile();
    let command =
        words(&format!("java -cp {} Writes {}", classes.display(), library.path().display()));
    vec![gain(bench, "The same for 20 WRITEs between two JVMs", "", &pair(command, 1))]
}

/// The most that rdmasim and its guests were seen to take together, counting shared pages once.
fn peak_mib(bench: &Bench, mut command: Command) -> f64 {
    let mut child =
        command.current_dir(bench.scratch.path()).stdout(Stdio::null()).spawn().unwrap();
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let kib_of = |pid: &str| {
        let summary = read(format!("/proc/{pid}/smaps_rollup"));
        let line = summary.lines().find_map(|line| line.strip_prefix("Pss:"));
        line.and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok()).unwrap_or(0)
    };
    let (pid, mut peak) = (child.id().to_string(), 0);
    while child.try_wait().unwrap().is_none() {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let guests =
            String::from_iter(threads.map(|it| read(format!("{}/children", it.path().display()))));
        peak = peak.max(guests.split_whitespace().chain([&*pid]).map(kib_of).sum());
        std::thread::sleep(Duration::from_millis(2));
    }
    peak as f64 / 1024.
}
