//! How close rdmasim comes to what the kernel, or another simulator, needs for the same work.

use std::env;
use std::process::Command;
use std::time::Duration;

use rdmasim_replay::Check;
use rdmasim_scenarios::{INCIDENTS, build_incident, source_path};

use crate::Bound::{AtLeast, AtMost};
use crate::measure::{Bench, pair, words};
use crate::{Bound, Figure};

const PERFTEST: [&str; 6] =
    ["ib_send_lat", "ib_send_bw", "ib_write_lat", "ib_write_bw", "ib_read_lat", "ib_read_bw"];

pub fn ratio(
    work: &'static str,
    [time, against]: [Duration; 2],
    unit: &'static str,
    must: Bound,
    aim: Option<f64>,
) -> Figure {
    let basis = format!("{time:.2?} / {against:.2?}");
    Figure { work, value: time.div_duration_f64(against), unit, must, aim, basis }
}

pub fn round_trip(bench: &Bench) -> Vec<Figure> {
    const SEEDS: u32 = 25;
    const MORE: u32 = 2000;
    const CALLS: u32 = 200_000;
    let run = |count| bench.run_pingpong(&format!("--seeds {SEEDS}"), count);
    let [short, long, calls] =
        bench.compare([run(100), run(100 + MORE), bench.yardstick("notify", CALLS)]);
    let times = [long.time.saturating_sub(short.time) / (SEEDS * MORE), calls.time / CALLS];
    vec![ratio("One more round trip of `ibv_rc_pingpong -s 64`", times, "N", AtMost(10.), Some(6.))]
}

pub fn seed(bench: &Bench) -> Vec<Figure> {
    const FORKS: u32 = 5000;
    let [seeds, forks] =
        bench.compare([bench.run_pingpong("--seeds 500", 20), bench.yardstick("fork", FORKS)]);
    let times = [seeds.time / 500, forks.time / FORKS];
    vec![ratio("One seed of it with `-n 20`, among 500", times, "F", AtMost(30.), Some(12.))]
}

pub fn model(bench: &Bench) -> Vec<Figure> {
    const COUNT: u32 = 30_000;
    let [with_delays, ideal] = [None, Some("--ideal")].map(|flag| {
        let mut turmoil = Command::new(&bench.options.turmoil);
        let mut model = Command::new(env::current_exe().unwrap());
        turmoil.arg(COUNT.to_string()).args(flag);
        model.args(env::args_os().skip(1)).arg(format!("--model-round-trips={COUNT}")).args(flag);
        let times = bench.compare([turmoil, model]).map(|cost| cost.time / COUNT);
        let work = "A round trip over turmoil's TCP, against one on the model alone";
        ratio(work, times, "×", AtLeast(3.), Some(10.))
    });
    let basis = format!("{}; {:.1} × with no delays in either", with_delays.basis, ideal.value);
    vec![Figure { basis, ..with_delays }]
}

pub fn writes(bench: &Bench) -> Vec<Figure> {
    const SEEDS: u32 = 10;
    let commands = [bench.run_writes(SEEDS, 1, 0, 1024), bench.yardstick("copy", 1024)];
    let [written, copied] = bench.compare(commands);
    let work = "1 GiB of 1 MiB WRITEs, against copying it out and in";
    vec![ratio(work, [written.time / SEEDS, copied.time], "×", AtMost(4.), Some(2.))]
}

pub fn checks(bench: &Bench) -> Vec<Figure> {
    let all_off: String = Check::ALL.iter().map(|check| format!("--allow {check} ")).collect();
    let on_and_off = |run: &dyn Fn(&str) -> Command| {
        bench.compare([run(""), run(&all_off)]).map(|cost| cost.time)
    };
    let incidents = INCIDENTS.map(|name| {
        let directory = bench.scratch.path().join(name);
        build_incident(name, &directory);
        let scenario = directory.join("fixed.ron");
        std::fs::copy(source_path(format!("incidents/{name}/fixed.ron")), &scenario).unwrap();
        on_and_off(&|options| bench.run(&format!("--seeds 50 {options}"), &[&scenario]))
    });
    let perftest = PERFTEST.map(|name| {
        let hosts = pair(words(&format!("{name} -n 100")), 1);
        on_and_off(&|options| bench.run_hosts(&format!("--seeds 12 {options}"), &hosts))
    });
    let figure = |work, times: &[[Duration; 2]]| {
        let totals = [0, 1].map(|side| times.iter().map(|pair| pair[side]).sum());
        ratio(work, totals, "×", AtMost(2.), Some(1.3))
    };
    vec![
        figure("All checks on against all off: the fixed incidents", &incidents),
        figure("All checks on against all off: perftest", &perftest),
    ]
}

pub fn jobs(bench: &Bench) -> Vec<Figure> {
    let run = |jobs| bench.run_pingpong(&format!("--seeds 2000 --jobs {jobs}"), 20);
    let times = bench.compare([run(1), run(2)]).map(|cost| cost.elapsed);
    vec![ratio("Seeds a second with `--jobs 2` against 1", times, "×", AtLeast(1.8), Some(1.95))]
}
