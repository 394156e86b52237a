//! What seeds do: harsh faults, priorities, the summary and `--check-determinism`.

use serde_json::Value;

use super::*;

const SEEDS: u64 = if cfg!(feature = "thorough") { 2000 } else { 60 };

fn campaign(habit: &str) -> Run {
    Run::host(&*OBSERVER, &[habit]).and_host(&*OBSERVER, &[habit, "host1"]).faults("harsh")
}

#[test]
fn a_careful_program_survives_harsh_and_the_counts_do_not_depend_on_jobs() {
    let [one, two] = [1, 2].map(|jobs| campaign("careful").seeds(SEEDS).jobs(jobs).finish());
    one.assert_passed();
    assert_eq!(one.stdout, two.stdout);
    let report: Value = serde_json::from_str(&one.stdout).unwrap();
    for (group, name) in [
        ("faults", "CallFailure"),
        ("faults", "HostRestart"),
        ("faults", "Congestion"),
        ("error_paths", "status 12 (RETRY_EXC_ERR)"),
        ("error_paths", "event PORT_ERR"),
        ("error_paths", "retransmission"),
        ("strategies", "Priorities"),
    ] {
        assert!(report[group][name].as_u64() > Some(0), "no {name}\n{one}");
    }
    assert!(report["gave_up"].as_u64() > Some(0) && report["gave_up_unharmed"].is_null(), "{one}");
}

#[test]
fn a_harsh_failure_shrinks_to_its_fault_and_replays() {
    let outcome = campaign("aborts").finish();
    let failure = outcome.assert_failed_with(&["SIGABRT", "rdmasim injected a fault"]);
    let file = std::fs::read_to_string(&failure.replay).unwrap();
    assert!((1..=2).contains(&file.matches("(choice: ").count()), "{file}");
    failure.assert_replays();
}

#[test]
fn a_thread_runs_only_while_none_that_ranks_higher_is_ready() {
    let host = format!("(command: [{:?}])", program("threads"));
    // The new thread draws first, and the main thread next.
    let priority = |value| format!(r#"fault: Priority, host: "host1", value: {value}"#);
    for (values, order) in [([2, 1], "aaabbb"), ([1, 2], "bbbaaa")] {
        let faults = values.map(priority);
        assert_says(&scripted(&host, &[&faults[0], &faults[1]], ideal), 0, &[order]);
    }
}

#[test]
fn check_determinism_passes_a_program_that_repeats_and_keeps_the_digest() {
    let run = campaign("careful").seeds(8);
    assert_eq!(
        run.clone().flag("--check-determinism").finish().assert_passed(),
        run.finish().report()
    );
}

#[test]
fn check_determinism_names_the_first_difference() {
    let source = r#"
        #include "connect.h"
        #include <string.h>
        #include <sys/mman.h>
        int main(void)
        {
            open_nic(0);
            /* Code that a program makes itself is not patched, so this `rdrand; ret` is the real one. */
            void *code = mmap(NULL, 4, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x0f\xc7\xf0\xc3", 4);
            printf("drew %x\n", ((unsigned (*)(void))code)());
        }"#;
    let program = Build::text("differs", source).compile();
    let run = Run::host(&program, &[]).seed(0).flag("--check-determinism");
    assert_says(
        &run.finish_as_text(),
        3,
        &["first differ at event", "both had output on host1", "drew "],
    );
}
