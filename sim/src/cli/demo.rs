//! `rdmasim demo`: the whole path from a bug to its fix, on the programs in sim/demo.

use std::fs;
use std::path::Path;

use super::run::run_and_report;
use super::{Status, own_name, print};
use crate::campaign::{DEFAULT_OUT, Outcome, Plan};
use crate::error::Error;
use crate::experiment::with_runner;
use crate::replayed::{Likeness, Replayed};
use crate::subject::Subject;
use crate::text::{replay_command, shell_command};
use crate::whole_file;

const BUGGY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/demo-buggy"));
const FIXED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/demo-fixed"));
const SOURCES: [(&str, &[u8]); 2] = [
    ("demo.c", include_bytes!("../../demo/demo.c")),
    ("connect.h", include_bytes!("../../demo/connect.h")),
];

const FINDING: &str = "1. An ordinary verbs program WRITEs a record to its peer, waits for the \
    completion, and says\n   \"done\" over TCP. Each seed is one way in which a healthy cluster \
    may run that.\n";
const REPLAYING: &str = "\n2. The replay file repeats that run exactly.\n";
const FIXING: &str = "\n3. In the fixed program, the server waits for the receive completion of a \
    WRITE with immediate.\n";

pub(super) fn demo() -> Result<Status, Error> {
    fs::create_dir_all(DEFAULT_OUT).map_err(Error::cannot(format!("create {DEFAULT_OUT:?}")))?;
    for (name, text) in SOURCES {
        whole_file::write(&Path::new(DEFAULT_OUT).join(name), text)?;
    }
    print(FINDING)?;
    let buggy = run_campaign("demo-buggy", BUGGY)?;
    let Some(case) = buggy.failures.into_iter().next() else {
        return gave_up("no seed showed the bug");
    };

    print(REPLAYING)?;
    let path = case.replay?;
    print(&format!("$ {}", replay_command(own_name(), &path)))?;
    let (subject, file) = Subject::from_replay_file(&path)?;
    let replayed = with_runner(&subject, |runner| Replayed::of(runner, &file))?;
    print(&format!("...\n{}", replayed.conclusion(&file)))?;
    if !matches!(replayed.likeness, Likeness::Identical) {
        return gave_up("the failure did not replay");
    }

    print(FIXING)?;
    if Status::of(&run_campaign("demo-fixed", FIXED)?) != Status::Passed {
        return gave_up("the fixed program did not pass");
    }
    Ok(Status::Passed)
}

fn run_campaign(name: &str, program: &[u8]) -> Result<Outcome, Error> {
    let path = format!("{DEFAULT_OUT}/{name}");
    whole_file::write_program(Path::new(&path), program)?;
    let commands = [&path, ":::", &path, "host1"];
    print(&format!("$ {}", shell_command(&[&[own_name(), "run", "--"], &commands[..]].concat())))?;
    let subject = Subject::from_commands(&commands.map(str::to_owned), Path::new("."))?;
    run_and_report(&subject, Plan::default(), false)
}

fn gave_up(reason: &str) -> Result<Status, Error> {
    print(&format!("\nerror: the demo cannot go on: {reason}"))?;
    Ok(Status::NoVerdict)
}
