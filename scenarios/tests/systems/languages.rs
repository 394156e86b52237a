//! Verbs from the threads of Java's, Go's and Python's runtimes.

use std::process::Command;

use rdmasim_scenarios::{Build, Run, Scratch};

use crate::system::{System, client_and_server, compile, driver, succeed};

fn library(scratch: &Scratch) -> String {
    let path = scratch.path().join("libexchange.so");
    let build = Build::file("systems/exchange.c").system_verbs();
    build.flags(&["-shared", "-fPIC"]).compile_to(&path);
    path.display().to_string()
}

fn java(scratch: &Scratch) -> Run {
    let classes = scratch.path().to_str().unwrap();
    succeed(Command::new("javac").args(["-d", classes, &driver("Exchange.java")]));
    client_and_server("java", &["-cp", classes, "Exchange", &library(scratch)])
}

fn go(scratch: &Scratch) -> Run {
    let compiler = format!("env CGO_LDFLAGS={} go build", library(scratch));
    client_and_server(&compile(scratch, &compiler, &[&driver("exchange.go")]), &[])
}

fn python(scratch: &Scratch) -> Run {
    client_and_server("/usr/bin/python3", &[&driver("exchange.py"), &library(scratch)])
}

pub fn all() -> Vec<System> {
    vec![
        System::new("java", java),
        System::new("go", go),
        System::new("python", python).quick(true),
    ]
}
