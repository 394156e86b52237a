//! UCX, libfabric, Mooncake, and perftest on the transports that only a ConnectX has.

use libtest_mimic::Trial;
use rdmasim_scenarios::{Build, Run, Scratch, source_path, trial};

use crate::system::{System, client_and_server, driver, on_connectx, over_ucx, ucx_settings};

fn ucp(scratch: &Scratch, case: &str, setting: (&str, &str)) -> Run {
    let program = scratch.path().join("ucp");
    let quiet = ["-Wno-missing-field-initializers", "-Wno-unused-parameter"];
    let build = Build::file("systems/ucp.c").system_verbs().flags(&quiet);
    build.flags(&["-lucp", "-lucs"]).compile_to(&program);
    let run = over_ucx(client_and_server(program.to_str().unwrap(), &[case]), setting);
    // The others connect over UD, which reuses a buffer too early.
    if setting.0 == "dc_x" { run } else { run.option("--allow", "source-reuse") }
}

fn libfabric(_: &Scratch) -> Run {
    client_and_server("fi_pingpong", &["-p", "verbs", "-e", "msg", "-I", "10", "-S", "4096"])
}

fn mooncake(_: &Scratch) -> Run {
    let package = source_path("../target/mooncake");
    assert!(package.is_dir(), "`just systems` installs Mooncake in {package:?}");
    let (python, script) = ("/usr/bin/python3", driver("transfer.py"));
    let run = Run::host(python, &[&script, "target"]).and_host(python, &[&script, "initiator"]);
    run.option("--env", format!("PYTHONPATH={}", package.display()))
}

pub fn all() -> Vec<System> {
    let mut all = vec![
        System::new("libfabric", libfabric).survives_transient_faults_or_says(&[]),
        System::new("mooncake", mooncake).survives_transient_faults_or_says(&["event PORT_ERR"]),
    ];
    for setting @ (transport, devx) in ucx_settings() {
        let run = move |scratch: &Scratch| ucp(scratch, "operations", setting);
        let system = System::new(&format!("ucx_{transport}_devx_{devx}"), run);
        all.push(match setting {
            ("rc_x", "y") => system.survives_transient_faults_or_says(&["GidChange"]),
            _ => system.quick(setting == ("dc_x", "y")),
        });
    }
    for transport in ["DC", "XRC"] {
        for operation in ["send", "write", "read", "atomic"] {
            for program in ["bw", "lat"].map(|figure| format!("ib_{operation}_{figure}")) {
                let name = format!("{program}_{transport}");
                let run = move |_: &Scratch| {
                    on_connectx(client_and_server(&program, &["-c", transport, "-n", "20"]))
                };
                all.push(System::new(&name, run).quick(operation == "send"));
            }
        }
    }
    all
}

fn is_explained_at_the_put(case: &str, transport: &str) {
    let scratch = Scratch::new();
    // A put that is merely late fails too, and has another explanation.
    let lateness = "SourceDelay,Congestion,PortPause,RequestLoss,Reorder,MessageSplit";
    let run = ucp(&scratch, case, (transport, "y")).option("--without", lateness);
    let outcome = run.flag("--no-shrink").finish();
    let explained = Run::command("explain", &[&outcome.assert_failed_with(&[]).replay]);
    let explained = explained.finish_as_text();
    let source = include_str!("../../systems/ucp.c");
    let put = source.lines().find(|line| line.contains("the user's put")).unwrap();
    for part in ["not yet placed", put.trim(), "this reads the old bytes"] {
        assert!(explained.stdout.contains(part), "{part:?} is missing\n{explained}");
    }
}

fn passes_once_read_back(transport: &str) {
    let (scratch, seeds) = (Scratch::new(), if cfg!(feature = "thorough") { 500 } else { 5 });
    ucp(&scratch, "reads_back", (transport, "y")).seeds(seeds).finish().assert_passed();
}

/// A notice by TCP can pass a put, even a flushed one.
pub fn incidents() -> impl Iterator<Item = Trial> {
    let trials = ["rc_x", "dc_x"].into_iter().flat_map(|transport| {
        let subject = format!("put_over_{transport}");
        let explained =
            |case| trial(&subject, case, move || is_explained_at_the_put(case, transport));
        let fixed = trial(&subject, "reads_back", move || passes_once_read_back(transport));
        [explained("local_completion"), explained("stale_tail"), fixed]
    });
    trials.map(|trial| trial.with_ignored_flag(true))
}
