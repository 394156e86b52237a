//! The checks on buffers find mistakes in programs that never check their data.

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run};

const PLACES: [&str; 3] = ["heap", "static", "stack"];

fn program() -> Program {
    Build::file("findings/buffers.c").compile()
}

fn run(program: &Program, case: &str, place: &str) -> Run {
    Run::host(program, &[case, place]).and_host(program, &[case, place, "host1"])
}

#[test]
fn each_mistake_is_named_with_its_source_line() {
    let program = program();
    for (case, kind, phrases) in [
        ("source_reuse", "source-reuse", ["host2's main thread changed", "in produce", "BUF-1"]),
        ("prepare_next_early", "source-reuse", ["changed", "in produce", "BUF-1"]),
        ("read_before_completion", "early-result", ["for a READ", "in consume", "BUF-4"]),
        ("read_early_and_yield", "early-result", ["for a READ", "in consume", "BUF-4"]),
        ("copy_before_completion", "early-result", ["for a READ", "in libc", "BUF-4"]),
        ("read_after_repost", "early-result", ["for a receive", "in consume", "BUF-4"]),
        ("stale_read", "stale-read", ["host1's main thread read", "in consume", "VIS-2"]),
        ("late_write", "late-write", ["host1's main thread stored", "in produce", "VIS-2"]),
    ] {
        for place in PLACES {
            let outcome = run(&program, case, place).seeds(200).finish();
            let failure = outcome.assert_failed_with(&phrases);
            assert_eq!(failure.kind, kind, "{case} {place}");
            assert!(failure.message.contains("buffers.c:"), "{outcome}");
            failure.assert_replays();
        }
    }
}

#[test]
fn a_single_mistake_in_mid_run_is_found_within_a_few_seeds() {
    let program = program();
    for (case, kind) in [("source_reuse_once", "source-reuse"), ("read_early_once", "early-result")]
    {
        let outcome = run(&program, case, "heap").seeds(30).finish();
        assert_eq!(outcome.assert_failed_with(&["in_mid_run"]).kind, kind);
    }
}

#[test]
fn legal_uses_that_look_alike_pass() {
    let program = program();
    for case in [
        "source_reused_after_completion",
        "source_reused_after_answer",
        "read_before_repost",
        "poll_receive_buffer",
        "measure_packed_strings",
        "publish_live_counter",
        "push_row",
        "flushed_first",
        "retry_until_whole",
        "spin_until_placed",
    ] {
        for place in PLACES {
            run(&program, case, place).seeds(PASSING_SEEDS / 4).finish().assert_passed();
        }
    }
}

fn news(program: &Program, words: &str) -> Run {
    let words = Vec::from_iter(words.split(' '));
    Run::host(program, &words).and_host(program, &[&["host1"], &words[..]].concat())
}

#[test]
fn a_visibility_bug_is_found_however_it_is_written() {
    let ways = [
        ("stale-read", "tcp memcpy size=8"),
        ("stale-read", "unawaited write size=16 static"),
        ("stale-read", "thread writev reused stack"),
        ("late-write", "tcp pread size=8"),
        ("stale-read", "qp send size=100000 reused"),
        ("stale-read", "flag words size=8 static"),
        ("stale-read", "nap pwrite size=16 stack"),
        ("stale-read", "flag-and-cq sum-in-place static"),
        ("stale-read", "inside memcpy size=16 reused"),
        ("late-write", "spinning-thread clear size=8"),
        ("late-write", "qp clear late"),
    ];
    let program = Build::file("findings/news.c").compile();
    for (kind, words) in &ways[..if cfg!(feature = "thorough") { ways.len() } else { 4 }] {
        let failure = news(&program, words).seeds(200).finish().assert_failed_with(&["news.c:"]);
        assert_eq!(&failure.kind, kind, "{words}");
        let fixed = news(&program, &format!("{words} fixed"));
        fixed.seeds(PASSING_SEEDS / 4).finish().assert_passed();
    }
}

#[test]
fn accesses_that_no_news_prompts_or_that_are_retried_pass() {
    let program = Build::file("findings/samplers.c").compile();
    for case in [
        "sample_a_row",
        "clear_a_sink",
        "sample_once",
        "sample_between_polls",
        "use_old_credits",
        "await_a_counter_slowly",
        "take_a_flag_by_exchange",
        "print_beside_a_sink",
        "ask_again",
        "clear_beside_a_receive",
    ] {
        let run = Run::host(&program, &[case]).and_host(&program, &[case, "host1"]);
        run.seeds(PASSING_SEEDS / 2).finish().assert_passed();
    }
}

#[test]
fn a_finding_can_be_allowed_by_name() {
    let program = program();
    let reuse = || run(&program, "source_reuse", "heap").seeds(40);
    reuse().option("--allow", "stale-read").finish().assert_status(1);
    reuse().option("--allow", "source-reuse").finish().assert_passed();
    let misspelt = reuse().option("--allow", "source-reus").finish_as_text();
    assert!(misspelt.assert_status(2).stderr.contains("did you mean `source-reuse`"), "{misspelt}");
}

#[test]
fn trusting_the_last_byte_is_blamed_on_the_order_within_a_message() {
    let program = program();
    let trusting = || run(&program, "trust_last_byte", "heap");
    trusting().finish().assert_failed_with(&["placed before another", "--profile mlx5"]);
    trusting().profile("mlx5").seeds(PASSING_SEEDS).finish().assert_passed();
}

#[test]
fn under_address_sanitizer_a_write_to_freed_memory_is_found() {
    let program = Build::file("findings/freed.c").flag("-fsanitize=address").compile();
    let outcome = Run::host(&program, &["early"]).seed(0).finish();
    assert_eq!(outcome.assert_failed_with(&["host1's NIC wrote", "freed"]).kind, "freed-in-use");
    Run::host(&program, &[]).seeds(PASSING_SEEDS / 4).finish().assert_passed();
}
