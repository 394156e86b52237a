//! A directory in which a page's commands run, with what the pages take for granted.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use rdmasim_scenarios::{Build, Run, Scratch, build_incident, cli_path, link_stub};
use rdmasim_scenarios::{source_path, without_figures};

use crate::page::Example;

const PAIR: &str = r#"(hosts: [(command: ["PROGRAM"]), (command: ["PROGRAM", "host1"])])"#;

pub struct Checkout(pub Scratch);

impl Checkout {
    /// Builds only what `examples` name.
    pub fn new(examples: &[Example]) -> Self {
        let scratch = Scratch::new();
        let path = |name: &str| scratch.path().join(name);
        let names = |word: &str| examples.iter().any(|example| example.line.contains(word));
        let demo = || Build::file("../sim/demo/demo.c");
        symlink(cli_path(), path("rdmasim")).unwrap();
        symlink(source_path("../sim"), path("sim")).unwrap();
        fs::create_dir(path("scenarios")).unwrap();
        symlink(source_path("systems"), path("scenarios/systems")).unwrap();
        link_stub(&scratch);
        if names("./server") || names("cluster.ron") {
            demo().flag("-DFIXED").compile_to(&path("server"));
            symlink("server", path("client")).unwrap();
            scratch.write("cluster.ron", PAIR.replace("PROGRAM", "./server"));
        }
        if names("FILE") {
            demo().compile_to(&path("buggy"));
            let scenario = scratch.write("buggy.ron", PAIR.replace("PROGRAM", "./buggy"));
            let outcome = Run::scenario(scenario).finish();
            fs::copy(outcome.assert_failed_with(&[]).replay, path("FILE")).unwrap();
        }
        if names("stale-tail") {
            let incident = path("scenarios/incidents/stale-tail");
            build_incident("stale-tail", &incident);
            for file in ["buggy.ron", "fixed.ron", "stale-tail.c"] {
                fs::copy(source_path("incidents/stale-tail").join(file), incident.join(file))
                    .unwrap();
            }
        }
        Self(scratch)
    }

    /// The page may leave out lines, and `...` stands for any text. Figures may differ.
    pub fn run(&self, Example { line, status, output: shown }: &Example) {
        let here = self.0.path();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).current_dir(here);
        shell.env("PATH", format!("{}:{}", here.display(), env::var("PATH").unwrap()));
        shell.envs([("HOME", here), ("LIBRARY_PATH", here), ("CPATH", &here.join("sim/include"))]);
        shell.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        let output = shell.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(output.status.code(), Some(*status), "$ {line}\n{printed}");

        let whole = Vec::from_iter(printed.lines().map(comparable)).join(" ");
        let mut rest = whole.as_str();
        for part in shown.iter().flat_map(|line| line.split("...")).map(comparable) {
            let found = rest.split_once(&part);
            rest = found.unwrap_or_else(|| panic!("$ {line}\nlacks {part:?}:\n{printed}")).1;
        }
    }
}

fn comparable(line: &str) -> String {
    Vec::from_iter(without_figures(line).split_whitespace()).join(" ")
}
