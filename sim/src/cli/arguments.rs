//! The command line's grammar, with the options of `run`, which `cargo rdmasim test` shares.

use std::env;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, ValueEnum, value_parser};
use rdmasim_model::{Choice, ProfileName};
use rdmasim_replay::{Check, Document, Start, TimeSpan, fault_named};

use super::explain::ExplainArguments;
use super::init::InitArguments;
use super::replay::ReplayArguments;
use super::report::ReportArguments;
use super::script::ScriptArguments;
use super::shrink::ShrinkArguments;
use crate::campaign::Shard;

const OVERVIEW: &str = "\
Examples:
  rdmasim demo
  rdmasim run -- ./server ::: ./client host1

Exit status:
  0  every seed passed
  1  a seed failed, or a replayed failure happened again
  2  bad arguments or a bad file
  3  no verdict: an unsupported call, a replay that diverged, or no use of libibverbs";

const RUN_USAGE: &str = "\
rdmasim run [OPTIONS] -- PROGRAM ARGS... [::: PROGRAM ARGS...]...
       rdmasim run [OPTIONS] SCENARIO.ron";

const RUN_EXAMPLES: &str = "\
Examples:
  rdmasim run -- ibv_rc_pingpong -g 1 -n 50 ::: ibv_rc_pingpong -g 1 -n 50 host1
  rdmasim run --for 10m --daemon host1 -- ./server ::: ./client host1
  rdmasim run --seed 17 cluster.ron";

const REPORT_EXAMPLE: &str = "\
Example:
  rdmasim run --shard 1/2 --seeds 1000 cluster.ron
  rdmasim run --shard 2/2 --seeds 1000 cluster.ron
  rdmasim report --junit results.xml";

#[derive(Parser)]
#[command(name = "rdmasim", version, about, after_help = OVERVIEW)]
pub(super) enum Command {
    /// Find an ordering bug in a built-in program, replay it, and pass the fixed program
    Demo,
    /// Run programs on simulated hosts, seed after seed, until one fails
    #[command(override_usage = RUN_USAGE, after_help = RUN_EXAMPLES)]
    Run(Box<RunArguments>),
    /// Repeat a failing run exactly
    #[command(after_help = "Example:\n  rdmasim replay rdmasim-out/seed-3-c41d08f2.ron")]
    Replay(ReplayArguments),
    /// Cut a failing run down to the choices that its failure needs
    #[command(
        after_help = "Example:\n  rdmasim shrink rdmasim-out/seed-3-c41d08f2.ron -o small.ron"
    )]
    Shrink(ShrinkArguments),
    /// Merge the results of a campaign's shards, and group its failures by cause
    #[command(after_help = REPORT_EXAMPLE)]
    Report(ReportArguments),
    /// Show the events that led to a failure, its source line and the usual fix
    #[command(after_help = "Example:\n  rdmasim explain rdmasim-out/seed-3-c41d08f2.ron")]
    Explain(ExplainArguments),
    /// List the outcomes that a script of verbs operations can have
    #[command(after_help = "Example:\n  rdmasim script --profile spec flag.ron")]
    Script(ScriptArguments),
    /// Write a commented scenario file to start from
    #[command(after_help = "Example:\n  rdmasim init cluster.ron && rdmasim run cluster.ron")]
    Init(InitArguments),
    /// Test what this machine must allow, and say how to fix what it does not
    Doctor,
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(rdmasim completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = "Example:\n  rdmasim man | man -l -")]
    Man,
}

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true).args(["scenario", "commands"]))]
pub(super) struct RunArguments {
    /// A file that describes the hosts, their programs and the network
    #[arg(value_name = "SCENARIO.ron")]
    pub(super) scenario: Option<PathBuf>,
    /// One command for each of host1, host2, ..., separated by `:::`
    #[arg(last = true, value_name = "PROGRAM ARGS")]
    pub(super) commands: Vec<String>,
    /// The first seed; alone, the only one [default: 0]
    #[arg(long, value_name = "S")]
    pub(super) seed: Option<u64>,
    /// How many seeds to run [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub(super) seeds: Option<u64>,
    /// Run seeds until this much real time has passed, such as 30s or 2h
    #[arg(long = "for", value_name = "DURATION")]
    pub(super) time_limit: Option<TimeSpan>,
    /// What a seed may do to a run [default: legal]
    #[arg(long)]
    pub(super) faults: Option<FaultLevel>,
    /// Seeds never draw these faults
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = fault_named)]
    pub(super) without: Vec<Choice>,
    /// Beyond the legal faults, seeds draw only these
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = fault_named)]
    pub(super) only: Vec<Choice>,
    /// How much freedom the NIC takes, least to most [default: portable]
    #[arg(long, value_parser = profile_parser())]
    pub(super) profile: Option<ProfileName>,
    /// Give every host this NIC, such as "model: ConnectX, ports: 2" (repeatable)
    #[arg(long, value_name = "FIELDS")]
    pub(super) nic: Vec<String>,
    /// Add idle hosts up to N, on which `ssh HOST COMMAND` starts programs
    #[arg(long, value_name = "N")]
    pub(super) hosts: Option<u16>,
    /// Give every host this variable; without a value, yours (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    pub(super) env: Vec<(String, String)>,
    /// This host never exits: stop it 10 s after the others are done (repeatable)
    #[arg(long, value_name = "HOST")]
    pub(super) daemon: Vec<String>,
    /// When a host starts, as in 'host3=Exits("host2")' (repeatable)
    #[arg(long, value_name = "HOST=CONDITION", value_parser = host_and_start)]
    pub(super) start: Vec<(String, Start)>,
    /// Ignore this kind of finding (repeatable)
    #[arg(long, value_name = "FINDING")]
    pub(super) allow: Vec<Check>,
    /// Fail on this kind of finding, even if it would only warn (repeatable)
    #[arg(long, value_name = "FINDING")]
    pub(super) deny: Vec<Check>,
    /// Only this host can fail a run (repeatable)
    #[arg(long, value_name = "HOST")]
    pub(super) judge: Vec<String>,
    /// Give up on a run after this many calls and NIC events [default: 50000000]
    #[arg(long, value_name = "N")]
    pub(super) max_steps: Option<u64>,
    /// Run all seeds, and do not stop at the lowest failing one
    #[arg(long)]
    pub(super) keep_going: bool,
    /// Report a failure as it is, with no further run
    #[arg(long)]
    pub(super) no_shrink: bool,
    /// Let every seed vary the programs' start too, so that no snapshot is used
    #[arg(long)]
    pub(super) from_start: bool,
    /// Run each seed twice, and name the first difference
    #[arg(long)]
    pub(super) check_determinism: bool,
    /// List the system calls that fail, with their paths, among what the hosts print
    #[arg(long)]
    pub(super) verbose: bool,
    /// How many seeds run at once [default: one for each core]
    #[arg(long, value_name = "J", value_parser = value_parser!(u16).range(1..=1024))]
    pub(super) jobs: Option<u16>,
    /// Run only the Ith of N shares of the seeds; `rdmasim report` merges them
    #[arg(long, value_name = "I/N")]
    pub(super) shard: Option<Shard>,
    /// Where replay files and results go [default: rdmasim-out]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum FaultLevel {
    /// An ideal fabric
    None,
    /// All that a healthy cluster may do
    Legal,
    /// Also faults that heal within 5 s; a program must recover from them
    Transient,
    /// Also dead links, dead peers and failing calls; a clean non-zero exit is then no failure
    Harsh,
}

fn host_and_start(text: &str) -> Result<(String, Start), String> {
    let (host, condition) = text.split_once('=').ok_or("it has no `=`")?;
    let start = Document::new("--start", condition).parse().map_err(|error| error.to_string())?;
    Ok((host.to_owned(), start))
}

pub(super) fn profile_parser() -> impl TypedValueParser<Value = ProfileName> {
    PossibleValuesParser::new(ProfileName::ALL.map(ProfileName::as_str))
        .try_map(|name| name.parse())
}

fn variable(text: &str) -> Result<(String, String), env::VarError> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Ok((text.to_owned(), env::var(text)?)),
    }
}
