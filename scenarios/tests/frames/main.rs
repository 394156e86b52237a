//! Whatever lies between a program and libibverbs, an explanation names the program's own line.

use std::path::{Path, PathBuf};
use std::process::Command;

use rdmasim_scenarios::{Run, Scratch, source_path};

fn source(name: &str) -> PathBuf {
    source_path(format!("tests/frames/{name}"))
}

/// `compiler` gets `-o`, the program, its source and then `libraries`.
fn explanation_of(compiler: &[&str], name: &str, libraries: &[&str]) -> String {
    let scratch = Scratch::new();
    let (program, mut command) = (scratch.path().join("program"), Command::new(compiler[0]));
    command.args(&compiler[1..]).arg("-o").arg(&program).arg(source(name)).args(libraries);
    assert!(command.status().unwrap().success(), "{command:?}");
    explanation(&program, &[])
}

fn explanation(program: &Path, arguments: &[&str]) -> String {
    let outcome = Run::host(program, arguments).faults("none").seed(0).flag("--no-shrink").finish();
    let file = outcome.assert_failed_with(&[]).replay;
    Run::command("explain", &[&file]).finish_as_text().assert_status(0).stdout.clone()
}

#[track_caller]
fn assert_placed(text: &str, event: &str, place: &str) {
    assert!(text.lines().any(|line| line.contains(event) && line.contains(place)), "{text}");
}

#[test]
#[ignore = "needs Go, which only `just conformance` asks for"]
fn go() {
    let text = explanation_of(&["go", "build"], "refused.go", &[]);
    assert_placed(&text, "gets EINVAL from ibv_create_cq", "at refused.go:10");
    assert_placed(&text, "from main.main", "at refused.go:14");
}

#[test]
fn python() {
    let text =
        explanation(Path::new("/usr/bin/python3"), &[source("refused.py").to_str().unwrap()]);
    assert_placed(&text, "gets EINVAL from ibv_create_cq", "at refused.py:7");
    assert_placed(&text, "from <module>", "at refused.py:10");
}

#[test]
fn ucx() {
    let text = explanation_of(&["cc", "-g"], "ucx.c", &["-lucp", "-lucs"]);
    assert_placed(&text, "arms the CQ", "at ucx.c:11");
}

#[test]
fn libfabric() {
    let text = explanation_of(&["cc", "-g"], "fabric.c", &["-lfabric"]);
    assert_placed(&text, "registers 4096 bytes", "at fabric.c:20");
}

#[test]
fn mpi() {
    let text = explanation_of(&["mpicc.mpich", "-g"], "mpi.c", &[]);
    assert_placed(&text, "posts a RECV", "at mpi.c:7");
}
