//! Loops that make a call in each round.

use rdmasim_scenarios::Run;

use super::compile;

#[test]
fn a_wait_takes_few_calls_whichever_it_makes() {
    let program = compile("calls", "-O2");
    for way in ["yield", "sleep", "read"] {
        let run = Run::host(&program, &[way]).and_host(&program, &[way, "host1"]);
        run.seeds(5).finish().assert_passed();
    }
}

#[test]
fn a_loop_that_counts_its_yields_gives_up_in_time_and_one_that_awaits_a_thread_is_woken() {
    let program = compile("calls", "-O2");
    for way in ["bounded", "handover"] {
        Run::host(&program, &[way]).faults("none").seed(0).finish().assert_passed();
    }
}

#[test]
fn only_output_that_a_report_shows_is_buffered_by_lines() {
    let program = compile("calls", "-O2");
    let print = format!("{} print", program.path().display());
    let script = format!("{print} 1; {print} 2 >file; {print} 3 | cat; cat file");
    let outcome = Run::host("sh", &["-c", &script]).seed(0).finish_as_text();
    assert_eq!(outcome.assert_status(0).stdout.matches("to go").count(), 1, "{outcome}");
}

#[test]
fn writes_to_a_file_are_not_in_vain() {
    let program = compile("calls", "-O2");
    // The limit on calls in vain is then 1,000.
    let run = Run::host(&program, &["write", "3000"]).option("--max-steps", 50_000);
    run.seed(0).finish().assert_passed();
}
