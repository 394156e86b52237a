//! Packaged systems, untouched, with the drivers in `scenarios/systems`. docs/systems.md lists them.
//!
//! Tests that take more than a few seconds run with `--include-ignored`. The commands that find these
//! systems' bugs are in docs/bugs-found.md, and so the docs' tests run those.

mod collectives;
mod languages;
mod starting;
mod storage;
mod system;
mod transports;

use std::process::ExitCode;

use libtest_mimic::Arguments;

use system::System;

fn main() -> ExitCode {
    let systems = [collectives::all(), languages::all(), storage::all(), transports::all()];
    let mut trials = Vec::from_iter(systems.into_iter().flatten().flat_map(System::trials));
    trials.extend(starting::trials().into_iter().chain(transports::incidents()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
