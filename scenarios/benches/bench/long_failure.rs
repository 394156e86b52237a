//! What it costs to shrink and to draw a failure that comes after a million requests.

use std::fs;
use std::process::Command;

use crate::Bound::AtMost;
use crate::Figure;
use crate::measure::{Bench, Cost, compile, pair, with_arguments};
use crate::speed::ratio;

pub fn shrink_and_draw(bench: &Bench) -> Vec<Figure> {
    let program = compile("late-failure");
    let hosts = pair(with_arguments(&program, "1000000"), 1);
    bench.once(&mut bench.run_hosts("--no-shrink --out late", &hosts), 1);
    let files = fs::read_dir(bench.scratch.path().join("late")).unwrap().flatten();
    let file = files.map(|it| it.path()).find(|it| it.extension() == Some("ron".as_ref())).unwrap();
    let file = file.to_str().unwrap();
    let cost = |arguments: &[&str], status: i32| -> Cost {
        bench.once(Command::new(&bench.options.rdmasim).args(arguments), status)
    };
    let run = cost(&["replay", file], 1);
    let shrink = cost(&["shrink", file, "-o", "shrunk.ron"], 0);
    let draw = cost(&["explain", "shrunk.ron", "--html", "late.html"], 0);
    let page_mb = fs::metadata(bench.scratch.path().join("late.html")).unwrap().len() as f64 / 1e6;
    let size = |work: &'static str, value: f64, unit: &'static str, must: f64| -> Figure {
        Figure { work, value, unit, must: AtMost(must), aim: None, basis: String::new() }
    };
    let shrinking = "Shrinking a failure after a million requests, against its run";
    let drawing = "`explain --html` of it, against its run";
    vec![
        ratio(shrinking, [shrink.time, run.time], "×", AtMost(10.), Some(3.)),
        ratio(drawing, [draw.time, run.time], "×", AtMost(5.), None),
        size("The same: memory", draw.peak_mib, "MiB", 512.),
        size("The same: the page", page_mb, "MB", 10.),
    ]
}
