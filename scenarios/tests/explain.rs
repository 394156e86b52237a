//! Each incident shrinks, is explained at the right line, and replays as cured once fixed.

use rdmasim_scenarios::{Explained, Incident, Run};

/// `cured` is the status of a replay once `program` has been fixed.
#[track_caller]
fn check(incident: &Incident, (scenario, program): (&str, &str), snapshot: &str, cured: i32) {
    let seed = incident.run(scenario).finish().assert_failed_with(&[]).seed;
    let explained = Explained::of(incident.run(scenario), seed);
    assert!(explained.text.contains("= assumed: that "), "{}", explained.text);
    // Where an ideal fabric shows the failure too, no change to what seeds draw can move the text.
    let ideal = incident.run(scenario).faults("none");
    let ideal = (ideal.clone().seed(0).finish().status == Some(1)).then(|| Explained::of(ideal, 0));
    insta::assert_snapshot!(snapshot, ideal.as_ref().unwrap_or(&explained).stable_text());

    let file = explained.shrunk.report().failures.remove(0).replay;
    if program != "fixed" {
        incident.fix(program);
    }
    Run::replay(&file).finish().assert_status(cured);
    let status = if cured == 1 { 0 } else { 3 };
    Run::command("explain", &[&file]).finish_as_text().assert_status(status);
}

/// Optimisers differ in the lines that they give to merged code.
fn unoptimised(name: &'static str) -> Incident {
    Incident::build_with(name, &["-O0"])
}

const BUGGY: (&str, &str) = ("buggy", "buggy");

#[test]
fn the_three_causes_of_status_12() {
    let incident = unoptimised("path-mtu");
    check(&incident, BUGGY, "path-mtu", 0);
    check(&incident, ("unready-peer", "unready-peer"), "unready-peer", 0);
    check(&incident, ("sustained-loss", "fixed"), "sustained-loss", 1);
}

#[test]
fn local_completion() {
    check(&unoptimised("local-completion"), BUGGY, "local-completion", 0);
}

#[test]
fn double_recv() {
    check(&unoptimised("double-recv"), BUGGY, "double-recv", 0);
}

#[test]
fn stale_tail() {
    check(&unoptimised("stale-tail"), BUGGY, "stale-tail", 0);
}

#[test]
fn both_readings_of_error_opcode() {
    let incident = unoptimised("error-opcode");
    check(&incident, BUGGY, "error-opcode", 0);
    check(&incident, ("freed-early", "freed-early"), "freed-early", 0);
}

#[cfg(feature = "conformance")]
#[test]
fn inlined_cpp_frames_are_named_up_to_main() {
    const SOURCE: &str = r#"#include <infiniband/verbs.h>
namespace pool {
template <int Depth> struct Queue {
    __attribute__((always_inline)) static ibv_cq *open(ibv_context *context)
    { return ibv_create_cq(context, Depth, nullptr, nullptr, 0); }
};
}
int main()
{
    return !pool::Queue<0>::open(ibv_open_device(*ibv_get_device_list(nullptr)));
}
"#;
    let scratch = rdmasim_scenarios::Scratch::new();
    let source = scratch.write("pool.cpp", SOURCE);
    let program = rdmasim_scenarios::Build::file(source).system_verbs().compile();
    let outcome = Run::host(&program, &[]).finish();
    let file = outcome.assert_failed_with(&[]).replay;
    let explained = Run::command("explain", &[&file]).finish_as_text();
    for frame in ["in pool::Queue<0>::open(ibv_context*) at pool.cpp:5", "from main at pool.cpp:10"]
    {
        assert!(explained.stdout.contains(frame), "{explained}");
    }
}
