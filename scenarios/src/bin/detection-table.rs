//! Measures how soon the `rdmasim` named by its first argument finds each bug, for
//! `docs/detection.md`. It takes each program's default mistake, or else all whose names contain a
//! second argument.

use std::path::{self, Path};
use std::process::Command;
use std::{env, fs};

use rdmasim_scenarios::{BUGS, Bug, Build, Scratch};

const FIRST_SEEDS: [u64; 5] = [0, 1000, 2000, 3000, 4000];
const MOST_SEEDS: u64 = 1000;

/// The processor time of all children that have been waited for.
fn centiseconds() -> u64 {
    let stat = fs::read_to_string("/proc/self/stat").expect("/proc is mounted");
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let user_and_system = after_name.split_whitespace().skip(13).take(2);
    user_and_system.map(|ticks| ticks.parse::<u64>().expect("times are numbers")).sum()
}

fn median<T: Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.swap_remove(values.len() / 2)
}

/// The kinds of failure, the seeds and the seconds, as cells of a table.
fn measure(rdmasim: &Path, bug: &Bug, build: Build) -> String {
    let program = build.compile();
    let (mut kinds, mut seeds, mut times) = (Vec::new(), Vec::new(), Vec::new());
    for first in FIRST_SEEDS {
        let run = bug.run(&program).seed(first).seeds(MOST_SEEDS).jobs(1).flag("--json");
        let before = centiseconds();
        let outcome = run.finish_through(Command::new(rdmasim), Scratch::new());
        times.push(centiseconds() - before);
        let failure = outcome.assert_failed_with(&[]);
        seeds.push(failure.seed - first + 1);
        kinds.push(format!("`{}`", failure.kind));
    }
    kinds.sort();
    kinds.dedup();
    let (worst, time) = (seeds.iter().copied().max().unwrap_or_default(), median(times));
    format!("{} | {} ({worst}) | {}.{:02}", kinds.join(", "), median(seeds), time / 100, time % 100)
}

fn main() {
    let rdmasim = env::args_os().nth(1).expect("give the path of rdmasim");
    let rdmasim = path::absolute(rdmasim).expect("the path is not empty");
    let filter = env::args().nth(2).filter(|filter| !filter.is_empty());
    let is_picked = |bug: &&Bug| {
        filter.as_ref().map_or(bug.variant.is_empty(), |part| bug.name().contains(part))
    };
    let picked = || BUGS.iter().filter(is_picked);
    for bug in picked() {
        println!("| {} | {} |", bug.name(), measure(&rdmasim, bug, bug.build()));
    }
    for bug in picked().filter(|bug| bug.unchecked.is_some()) {
        let cells = measure(&rdmasim, bug, bug.build().flag("-DUNCHECKED"));
        println!("| {}, unchecked | {cells} |", bug.name());
    }
}
