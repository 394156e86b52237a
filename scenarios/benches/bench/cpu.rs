//! What the CPU clock costs: spins, reads of the counter, computation, and verdicts on stalls.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;

use rdmasim_scenarios::{Build, source_path};

use crate::Bound::AtMost;
use crate::Figure;
use crate::measure::{Bench, compile, pair, with_arguments, words};
use crate::speed::ratio;

const SPINS: [&str; 7] = ["plain", "counting", "paused", "backoff", "random", "yield", "sleep"];
const ENDLESS_WAITS: [&str; 9] = [
    "plain",
    "scan",
    "under_mutex",
    "counting",
    "round_robin",
    "random_backoff",
    "checksum",
    "long_scan",
    "yielding",
];
const ENDLESS_LAPS: [&str; 15] = [
    "bare",
    "work",
    "long_work",
    "work_and_sleep",
    "work_alone",
    "layers",
    "many_queues",
    "pauses_and_sleep",
    "random_back_off",
    "heartbeat",
    "many_threads",
    "random_work",
    "many_polls",
    "jittered_sleep",
    "timer_descriptor",
];
const PYTHON: &str = "
totals = {}
for i in range(12_000_000):
    totals[i % 1000] = totals.get(i % 1000, 0) + i * i
";

pub fn spins(bench: &Bench) -> Vec<Figure> {
    let program = compile("waiting");
    let run = |way| bench.run_hosts("--seeds 200", &pair(with_arguments(&program, way), 1));
    let times = SPINS.map(|way| (bench.compare([run(way), run("cq")]).map(|cost| cost.time), way));
    let (times, way) = times.into_iter().max().unwrap();
    let work = "A ping-pong on a polled word against one on a CQ: the slowest of seven back-offs";
    let figure = ratio(work, times, "×", AtMost(3.), None);
    vec![Figure { basis: format!("{}, `{way}`", figure.basis), ..figure }]
}

pub fn counter(bench: &Bench) -> Vec<Figure> {
    let program = compile("waiting");
    let run = |way| bench.run_hosts("--seeds 50", &[with_arguments(&program, way)]);
    let times = bench.compare([run("rdtsc"), run("clock_gettime")]).map(|cost| cost.time);
    vec![ratio("A loop that reads `rdtsc`, against `clock_gettime`", times, "×", AtMost(1.5), None)]
}

pub fn computing(bench: &Bench) -> Vec<Figure> {
    // A child's peak of memory starts at ours, so the text is never held whole.
    let mut lines = BufWriter::new(File::create(bench.scratch.path().join("lines")).unwrap());
    for number in 0..2_000_000u64 {
        writeln!(lines, "{:x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).unwrap();
    }
    lines.flush().unwrap();
    fs::write(bench.scratch.path().join("totals.py"), PYTHON).unwrap();
    let jobs = [
        ("gzip as a guest, against native", "gzip -c lines"),
        ("sort as a guest, against native", "sort --parallel=1 -S 1G -o sorted lines"),
        ("CPython as a guest, against native", "/usr/bin/python3 totals.py"),
    ];
    let figure = |(work, job)| {
        // A run has a verdict only if a host uses RDMA.
        let script = format!("export LC_ALL=C; ibv_devices; {job} >/dev/null");
        let guest = [words("sh -c"), vec![script]].concat();
        let mut native = Command::new("sh");
        native.args(["-c", &guest[2]]);
        let times = bench.compare([bench.run_hosts("--seeds 1", &[guest]), native]);
        ratio(work, times.map(|cost| cost.time), "×", AtMost(2.), Some(1.3))
    };
    jobs.map(figure).into()
}

pub fn stalls(bench: &Bench) -> Vec<Figure> {
    let [waits, lulls] = ["waits", "lulls"]
        .map(|name| Build::file(format!("tests/spinning/{name}.c")).flag("-O2").compile());
    let spins = ENDLESS_WAITS
        .map(|way| ([words("env NEVER=1"), with_arguments(&waits, way)].concat(), way));
    let laps = ENDLESS_LAPS.map(|way| (with_arguments(&lulls, &format!("{way} never")), way));
    let in_c =
        Vec::from_iter(spins.into_iter().chain(laps).map(|(host, way)| (host, way.to_owned())));

    let guest = |name: &str| source_path(format!("tests/spinning/guest/{name}"));
    let folder = bench.scratch.path();
    bench.once(Command::new("go").args(["build", "-o", "lulls"]).arg(guest("lulls.go")), 0);
    bench.once(Command::new("javac").args(["-d", "."]).arg(guest("Lulls.java")), 0);
    let runtimes = [
        ("Go", format!("{}/lulls", folder.display()), "sleep yield ticker select bare"),
        ("Java", format!("java -cp {} Lulls", folder.display()), "wait sleep yield"),
        (
            "Python",
            format!("/usr/bin/python3 {}", guest("lulls.py").display()),
            "clock yield sleep event",
        ),
    ];
    let under_runtimes = runtimes.iter().flat_map(|(language, command, laps)| {
        laps.split(' ').map(move |lap| {
            let script = format!("ibv_devices && {command} {lap} never");
            ([words("sh -c"), vec![script]].concat(), format!("{lap} in {language}"))
        })
    });
    let slowest = |work, hosts: Vec<(Vec<String>, String)>| {
        // The verdict is printed before the reruns that shrink and diagnose it.
        let options = "--seed 0 --no-shrink";
        let time = |(host, way)| (bench.once(&mut bench.run_hosts(options, &[host]), 1).time, way);
        let (time, way) = hosts.into_iter().map(time).max().unwrap();
        let basis = format!("`{way}`");
        Figure { work, value: time.as_secs_f64(), unit: "s", must: AtMost(3.), aim: None, basis }
    };
    vec![
        slowest("The verdict on a loop that nothing ends: the slowest of 24 in C", in_c),
        slowest("The same in Go, Java and Python: the slowest of 12", under_runtimes.collect()),
    ]
}
