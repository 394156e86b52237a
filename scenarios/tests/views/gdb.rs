//! `replay --gdb`. Whatever gdb does, the run ends with the recorded trace hash.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rdmasim_scenarios::{Build, Incident, Outcome, Program, Run, Scratch, cli_path};

use crate::Failed;

fn program() -> Program {
    Build::file("tests/views/debuggee.c").flag("-O0").compile()
}

fn failing(program: &Program, case: &str) -> Failed {
    Failed::find(Run::host(program, &[case]))
}

fn replay(failed: &Failed, options: &[&str]) -> Run {
    let run = Run::replay(&failed.failure.replay).flag("--gdb");
    options.iter().fold(run, |run, option| run.flag(option))
}

/// Types `commands`, which are separated by semicolons. Gives what gdb and rdmasim printed.
#[track_caller]
fn debug(failed: &Failed, options: &[&str], commands: &str) -> String {
    let scratch = Scratch::new();
    let input = scratch.write("commands", commands.replace("; ", "\n") + "\n");
    let mut command = Command::new(cli_path());
    command.stdin(File::open(input).unwrap()).env("COLUMNS", "1000");
    let outcome = replay(failed, options).finish_through(command, scratch);
    assert_repeats(failed, &outcome);
    format!("{}{}", outcome.stderr, outcome.stdout)
}

#[track_caller]
fn assert_repeats(failed: &Failed, outcome: &Outcome) {
    let conclusion = format!("with the same trace hash {}\n", failed.failure.trace_hash);
    assert!(outcome.assert_status(1).stdout.ends_with(&conclusion), "{outcome}");
}

#[track_caller]
fn assert_in_order(text: &str, phrases: &[&str]) {
    phrases.iter().fold(text, |rest, phrase| match rest.split_once(phrase) {
        Some((_, rest)) => rest,
        None => panic!("{phrase:?} is missing or out of order in:\n{text}"),
    });
}

#[test]
fn it_stops_at_each_kind_of_failure_in_the_guilty_frame() {
    let program = program();
    for (case, commands, expected) in [
        ("exits", "print expected; print answer", &["$1 = 41", "$2 = 42", "with code 01"][..]),
        ("crashes", "print doubled; thread 2; bt", &["$1 = 84", "in crashes ()", "SIGSEGV"]),
        ("aborts", "print code", &["$1 = 7", "signal SIGABRT"]),
        ("stalls", "print answer", &["in wait_for_completion", "$1 = 42", "signal SIGKILL"]),
    ] {
        let text = debug(&failing(&program, case), &[], &format!("{commands}; continue"));
        assert_in_order(&text, &[&["is stopped at the failure"], expected].concat());
    }
}

#[test]
fn it_stops_at_a_findings_access_or_call() {
    let program = program();
    let text = debug(&failing(&program, "reuses_buffer"), &[], "print too_soon; next; continue");
    assert_in_order(&text, &["memory[5] = too_soon;", "$1 = 9", "exited normally"]);
    let program = Build::file("bugs/timeout-frees.c").compile();
    let text = debug(&Failed::find(Run::pair(&program)), &[], "continue");
    assert_in_order(&text, &["deregistered a region", "CHECK(ibv_dereg_mr(", "exited normally"]);
}

#[test]
fn it_follows_a_run_that_starts_again_to_prove_a_finding() {
    let incident = Incident::build("double-recv");
    let text = debug(&Failed::find(incident.run("buggy")), &[], "continue");
    assert_in_order(&text, &["client's main thread is stopped", "double-recv.c:", "with code 01"]);
}

#[test]
fn once_main_has_returned_it_stops_at_the_complaint_even_under_a_shell() {
    let source = "#include \"connect.h\"\n\
        static int check(int got) { return fprintf(stderr, \"got %d\\n\", got) > 0; }\n\
        int main(void) { open_nic(0); return check(17); }";
    let program = Build::text("returns", source).flag("-O0").compile();
    let script = format!("{}; exit $?", program.path().display());
    let failed = Failed::find(Run::host("sh", &["-c", &script]));
    assert_in_order(&debug(&failed, &[], "print got; continue"), &["$1 = 17", "with code 01"]);
    let text = debug(&failed, &["--at", "start"], "break main; continue");
    assert_in_order(&text, &["Breakpoint 1, main ()"]);
}

#[test]
fn it_stops_in_the_post_that_an_event_is() {
    let program = program();
    let failed = failing(&program, "exits");
    let records = crate::trace::records(&failed);
    let post = crate::trace::slice(&records, "posts a SEND of 1 byte (wr_id 8)");
    let event = post["args"]["event"].to_string();
    let text = debug(&failed, &["--at", &event], "print wr_id; continue; print expected");
    assert_in_order(&text, &["at event #", "at the failure", "post_send", "$1 = 8", "$2 = 41"]);
}

#[test]
fn steps_calls_and_watchpoints_leave_the_run_alone() {
    let program = program();
    let commands = "break echo if value == 4; continue; next; next; step; finish; next; stepi 300; \
        delete; watch answer; continue; print (int) strlen(\"four\"); \
        delete; watch memory[8192]; continue; delete; continue; continue";
    let text = debug(&failing(&program, "exits"), &["--at", "start"], commands);
    let stored = ["Old value = 2", "New value = 6", "$1 = 4"];
    let placed = ["Old value = 4", "New value = 6", "with code 01"];
    assert_in_order(
        &text,
        &[&["by a NIC", "value=4", "post_send (c="], &stored[..], &placed].concat(),
    );
}

#[test]
fn threads_that_spin_can_be_stepped_and_stopped_inside_their_loops() {
    let program = program();
    let failed = failing(&program, "takes_turns");
    let commands = format!(
        "break add; continue; continue; finish; {}delete; watch total; continue; \
         delete; continue; continue",
        "next; ".repeat(40)
    );
    let text = debug(&failed, &["--at", "start"], &commands);
    assert_in_order(&text, &["Thread 2 hit Breakpoint 1", "spins++", "New value", "with code 01"]);

    let lines = include_str!("debuggee.c").lines().zip(1..);
    let in_loops =
        lines.filter(|(line, _)| line.contains("while (turn") || line.contains("spins++"));
    let breakpoints = in_loops
        .zip(1..)
        .map(|((_, line), n)| format!("tbreak debuggee.c:{line}; ignore {n} 100; "));
    // A spin makes thousands of rounds, so each of those stops once and is then gone.
    let commands = String::from_iter(breakpoints)
        + "break add; ignore 4 99; continue; continue; continue; continue; info breakpoints 4";
    assert_in_order(&debug(&failed, &["--at", "start"], &commands), &["already hit 7 times"]);
}

#[test]
fn another_host_can_be_chosen_and_gdb_takes_arguments() {
    let (_program, failed) = crate::demo();
    let words = ["--gdb", "--json", "--host", "host2", "--", "-batch", "-ex", "print record[0]"];
    let mut operands: Vec<&dyn AsRef<_>> = vec![&failed.failure.replay];
    operands.extend(words.iter().map(|word| word as &dyn AsRef<_>));
    let outcome = Run::command("replay", &operands).finish_as_text();
    assert_eq!(outcome.assert_failed_with(&[]).trace_hash, failed.failure.trace_hash);
    assert_in_order(&outcome.stderr, &["host2's main thread is stopped", "$1 = 120 'x'"]);
}

#[test]
fn ctrl_c_goes_to_gdb() {
    let program = program();
    let failed = failing(&program, "computes");
    let mut rdmasim = (Command::new(cli_path()).process_group(0))
        .args(["replay", "--gdb", "--at", "start"])
        .arg(&failed.failure.replay)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = rdmasim.stdin.take().unwrap();
    let mut lines = BufReader::new(rdmasim.stdout.take().unwrap()).lines().map(Result::unwrap);
    // This makes its loop take a minute, and so it stops once more where the run should have failed.
    let commands = "break computes\ncontinue\nnext\nset var goes_on = 1\ncontinue\ncontinue";
    writeln!(input, "{commands}").unwrap();
    assert!(lines.by_ref().filter(|line| line.ends_with("Continuing.")).nth(2).is_some());
    // A terminal sends it to the whole process group.
    let group = format!("sleep 0.5; kill -INT -{}", rdmasim.id());
    assert!(Command::new("sh").args(["-c", &group]).status().unwrap().success());
    writeln!(input, "set var goes_on = 0\ncontinue\ncontinue").unwrap();
    drop(input);
    let expected = ["signal SIGINT", "with code 01", "the replay diverged"];
    assert_in_order(&String::from_iter(lines), &expected);
    assert_eq!(rdmasim.wait().unwrap().code(), Some(3));
}

#[test]
fn mistakes_are_named() {
    let program = program();
    let failed = failing(&program, "aborts");
    for (options, complaint) in [
        (["--at", "99999"], "no event #99999"),
        (["--at", "noon"], "an event's number"),
        (["--host", "nobody"], "unknown host `nobody`; expected one of `host1`"),
    ] {
        let outcome = replay(&failed, &options).finish_as_text();
        assert!(outcome.assert_status(2).stderr.contains(complaint), "{outcome}");
    }
    let mut without_gdb = Command::new(cli_path());
    without_gdb.env("PATH", "");
    let outcome = replay(&failed, &[]).finish_through(without_gdb, Scratch::new());
    assert!(outcome.assert_status(2).stderr.contains("--gdb needs gdb"), "{outcome}");
}
