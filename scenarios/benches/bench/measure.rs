//! Running a command, and what it cost together with all its children.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use rdmasim_scenarios::{Build, Program, Scratch};
use wait4::Wait4;

use crate::Options;

const REPEATS: usize = 3;

#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    pub elapsed: Duration,
    /// Of the largest process.
    pub peak_mib: f64,
}

pub struct Bench {
    pub options: Options,
    pub scratch: Scratch,
    yardsticks: Program,
    writes: Program,
}

pub fn compile(name: &str) -> Program {
    Build::file(format!("benches/programs/{name}.c")).compile()
}

pub fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// A server, and a client that is also given the server's name.
pub fn pair(command: Vec<String>, server: usize) -> Vec<Vec<String>> {
    vec![command.clone(), [command, vec![format!("host{server}")]].concat()]
}

pub fn pingpong(round_trips: u32) -> Vec<String> {
    words(&format!("ibv_rc_pingpong -g 1 -s 64 -n {round_trips}"))
}

pub fn with_arguments(program: &Program, arguments: &str) -> Vec<String> {
    [vec![program.path().display().to_string()], words(arguments)].concat()
}

impl Bench {
    pub fn new(options: Options) -> Self {
        let (yardsticks, writes) = (compile("yardsticks"), compile("writes"));
        Self { options, scratch: Scratch::new(), yardsticks, writes }
    }

    pub fn once(&self, command: &mut Command, expected_status: i32) -> Cost {
        self.once_with_any_of(command, &[expected_status])
    }

    pub fn once_with_any_of(&self, command: &mut Command, statuses: &[i32]) -> Cost {
        let log = self.scratch.path().join("output");
        let output = File::create(&log).unwrap();
        command.current_dir(self.scratch.path()).stderr(output.try_clone().unwrap()).stdout(output);
        let started = Instant::now();
        let ended = command.spawn().and_then(|mut child| child.wait4());
        let ended = ended.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let (elapsed, used) = (started.elapsed(), ended.rusage);
        let said = || fs::read_to_string(&log).unwrap_or_default();
        let is_expected = ended.status.code().is_some_and(|it| statuses.contains(&it));
        assert!(is_expected, "{command:?}: {}\n{}", ended.status, said());
        let time = if self.options.cpu { used.utime + used.stime } else { elapsed };
        Cost { time, elapsed, peak_mib: used.maxrss as f64 / f64::from(1 << 20) }
    }

    /// Each command's fastest run. They take turns, so that a slow spell hits them alike.
    pub fn compare<const N: usize>(&self, mut commands: [Command; N]) -> [Cost; N] {
        let rounds = [(); REPEATS].map(|()| commands.each_mut().map(|it| self.once(it, 0)));
        std::array::from_fn(|index| {
            rounds.iter().map(|round| round[index]).min_by_key(|cost| cost.time).unwrap()
        })
    }

    pub fn yardstick(&self, work: &str, count: u32) -> Command {
        let mut command = Command::new(self.yardsticks.path());
        command.args([work, &count.to_string()]);
        command
    }

    /// `rdmasim run`, with one job unless `options` say otherwise.
    pub fn run(&self, options: &str, operands: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&self.options.rdmasim);
        let jobs = if options.contains("--jobs") { "" } else { "--jobs 1" };
        command.args(words(&format!("run {jobs} {options}"))).args(operands);
        command
    }

    pub fn run_hosts(&self, options: &str, hosts: &[Vec<String>]) -> Command {
        self.run(&format!("{options} --"), &hosts.join(&":::".to_owned()))
    }

    pub fn run_pingpong(&self, options: &str, round_trips: u32) -> Command {
        self.run_hosts(options, &pair(pingpong(round_trips), 1))
    }

    /// See programs/writes.c.
    pub fn run_writes(&self, seeds: u32, region_mib: u32, sleep: u32, writes: u32) -> Command {
        let command = with_arguments(&self.writes, &format!("{region_mib} {sleep} {writes}"));
        self.run_hosts(&format!("--seeds {seeds}"), &pair(command, 1))
    }
}
