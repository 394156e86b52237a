//! Large clusters, large regions and long times, and how the cost grows with each.

use std::process::Command;

use rdmasim_scenarios::{Program, build_incident};

use crate::Bound::AtMost;
use crate::Figure;
use crate::measure::{Bench, Cost, compile, pair, pingpong, with_arguments};
use crate::speed::ratio;

/// What counts as no more time, given the noise in measuring it.
const SAME_TIME: f64 = 1.25;

fn square(program: &Program, side: u32, lanes: u32) -> Vec<Vec<String>> {
    let host = |rank| with_arguments(program, &format!("{side} {lanes} {rank}"));
    (0..side * side).map(host).collect()
}

fn added_memory(work: &'static str, [more, less]: [Cost; 2], must: f64) -> Figure {
    let basis = format!("{:.1} MiB − {:.1} MiB", more.peak_mib, less.peak_mib);
    let value = more.peak_mib - less.peak_mib;
    Figure { work, value, unit: "MiB", must: AtMost(must), aim: None, basis }
}

pub fn all_to_all(bench: &Bench) -> Vec<Figure> {
    let program = compile("all-to-all");
    let cost = bench.once(&mut bench.run_hosts("--seeds 1", &square(&program, 16, 2)), 0);
    vec![Figure {
        work: "All-to-all among 256 hosts with 15,360 QPs: the supervisor's memory",
        value: cost.peak_mib,
        unit: "MiB",
        must: AtMost(1024.),
        aim: None,
        basis: format!("a run of {:.2?}", cost.time),
    }]
}

pub fn untouched(bench: &Bench) -> Vec<Figure> {
    let costs = bench.compare([4096, 1].map(|mib| bench.run_writes(200, mib, 0, 0)));
    let times = costs.map(|cost| cost.time);
    vec![
        added_memory("Registering 4 GiB untouched, against 1 MiB: memory", costs, 16.),
        ratio("The same: time", times, "×", AtMost(SAME_TIME), None),
    ]
}

pub fn idle(bench: &Bench) -> Vec<Figure> {
    let costs = bench.compare([3600, 0].map(|seconds| bench.run_writes(200, 1, seconds, 0)));
    let work = "A run with an idle hour, against one without";
    vec![ratio(work, costs.map(|cost| cost.time), "×", AtMost(SAME_TIME), None)]
}

pub fn growth(bench: &Bench) -> Vec<Figure> {
    let program = compile("all-to-all");
    let tenfold = |work, run: &dyn Fn(u32) -> Command| {
        let times = bench.compare([run(10), run(1)]).map(|cost| cost.time);
        ratio(work, times, "×", AtMost(12.), None)
    };
    vec![
        tenfold("20,000 round trips against 2,000", &|times| {
            bench.run_pingpong("--seeds 4", 2000 * times)
        }),
        tenfold("8,000 QPs against 800", &|times| {
            bench.run_hosts("--seeds 4", &square(&program, 2, 100 * times))
        }),
        tenfold("260 hosts against 26", &|times| {
            let servers = (1..).step_by(2).take(13 * times as usize);
            let hosts: Vec<_> = servers.flat_map(|server| pair(pingpong(20), server)).collect();
            bench.run_hosts("--seeds 4", &hosts)
        }),
        tenfold("1,000 seeds against 100", &|times| {
            bench.run_pingpong(&format!("--seeds {}", 100 * times), 20)
        }),
    ]
}

pub fn memory(bench: &Bench) -> Vec<Figure> {
    let run = |seeds: u32, round_trips| {
        bench.once(&mut bench.run_pingpong(&format!("--seeds {seeds}"), round_trips), 0)
    };
    vec![
        added_memory("Memory for 3,000 seeds against 300", [run(3000, 20), run(300, 20)], 2.),
        added_memory(
            "Memory for 300,000 round trips against 30,000",
            [run(1, 300_000), run(1, 30_000)],
            2.,
        ),
    ]
}

pub fn stale_tail(bench: &Bench) -> Vec<Figure> {
    build_incident("stale-tail", bench.scratch.path());
    let host = |command: String| format!("(command: [{command}], nics: [(), (), (), ()]),\n");
    let receivers = (1..=50).map(|_| host(r#""build/buggy""#.into()));
    let senders = (1..=50).map(|receiver| host(format!(r#""build/buggy", "host{receiver}""#)));
    let hosts: String = receivers.chain(senders).collect();
    let scenario = bench.scratch.write("stale-tail.ron", format!("Scenario(hosts: [{hosts}])"));
    vec![Figure {
        work: "Finding and shrinking `stale-tail` among 50 senders and 50 receivers",
        value: bench.once(&mut bench.run("", &[scenario]), 1).time.as_secs_f64(),
        unit: "s",
        must: AtMost(60.),
        aim: None,
        basis: "four NICs each".into(),
    }]
}
