//! `just bench`: prints the tables of docs/performance.md.

mod cpu;
mod long_failure;
mod measure;
mod model;
mod scale;
mod snapshots;
mod speed;

use std::path::PathBuf;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use measure::Bench;

type Row = (&'static str, fn(&Bench) -> Vec<Figure>);

const ROWS: [Row; 20] = [
    ("round-trip", speed::round_trip),
    ("seed", speed::seed),
    ("model", speed::model),
    ("writes", speed::writes),
    ("checks", speed::checks),
    ("jobs", speed::jobs),
    ("ucx", snapshots::ucx),
    ("mpi", snapshots::mpi),
    ("java", snapshots::java),
    ("long-failure", long_failure::shrink_and_draw),
    ("spins", cpu::spins),
    ("counter", cpu::counter),
    ("computing", cpu::computing),
    ("stalls", cpu::stalls),
    ("all-to-all", scale::all_to_all),
    ("untouched", scale::untouched),
    ("idle", scale::idle),
    ("growth", scale::growth),
    ("memory", scale::memory),
    ("stale-tail", scale::stale_tail),
];

#[derive(Parser)]
struct Options {
    /// The rows to run. By default, all.
    #[arg(value_parser = PossibleValuesParser::new(ROWS.map(|row| row.0)))]
    rows: Vec<String>,
    /// Count CPU time in place of elapsed time, for a machine that is busy.
    #[arg(long)]
    cpu: bool,
    /// Measure this build in place of the one beside the benchmark.
    #[arg(long, default_value_os_t = rdmasim_scenarios::cli_path())]
    rdmasim: PathBuf,
    /// The built benches/turmoil.
    #[arg(long)]
    turmoil: PathBuf,
    /// Do only this much of the model's work, for the benchmark itself to measure.
    #[arg(long, hide = true)]
    model_round_trips: Option<u32>,
    #[arg(long, hide = true)]
    ideal: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

struct Figure {
    work: &'static str,
    value: f64,
    unit: &'static str,
    must: Bound,
    aim: Option<f64>,
    /// What the value was worked out from.
    basis: String,
}

impl Figure {
    fn print(&self) {
        let Self { work, value, unit, basis, .. } = self;
        let (sign, must, is_met) = match self.must {
            Bound::AtMost(must) => ('≤', must, *value <= must),
            Bound::AtLeast(must) => ('≥', must, *value >= must),
        };
        let missed = if is_met { "" } else { ", **missed**" };
        let aim = self.aim.map_or(String::new(), |aim| format!("{sign} {aim}"));
        println!("| {work} | {value:.2} {unit} | {sign} {must}{missed} | {aim} | {basis} |");
    }
}

fn main() {
    let options = Options::parse();
    if let Some(count) = options.model_round_trips {
        return model::round_trips(count, options.ideal);
    }
    let is_wanted = |row: &Row| options.rows.is_empty() || options.rows.contains(&row.0.into());
    let rows: Vec<Row> = ROWS.into_iter().filter(is_wanted).collect();
    let bench = Bench::new(options);
    println!("| Work | Measured | Must | Aim | From |\n|---|---|---|---|---|");
    for (_, row) in rows {
        row(&bench).iter().for_each(Figure::print);
    }
}
