//! Debian's MPI libraries, started by their own `mpirun`.

use std::process::Command;

use libtest_mimic::Trial;
use rdmasim_scenarios::{Run, Scratch, source_path, trial};

/// Debian tells Open MPI to leave UCX out, and so RDMA.
const OPEN_MPI: [&str; 10] = [
    "--allow-run-as-root",
    "--mca",
    "pml",
    "ucx",
    "--mca",
    "pml_ucx_tls",
    "any",
    "--mca",
    "pml_ucx_devices",
    "any",
];

fn reduces_on_four_hosts_and_repeats(library: &str, options: &[&str]) {
    let scratch = Scratch::new();
    let program = scratch.path().join("allreduce").display().to_string();
    let mut compiler = Command::new(format!("mpicc.{library}"));
    compiler.arg(source_path("tests/clients/allreduce.c")).args(["-o", &program]);
    assert!(compiler.status().unwrap().success());
    let ranks = ["-n", "4", "--host", "host1,host2,host3,host4", &program];
    let run = Run::host(format!("mpirun.{library}"), &[options, &ranks].concat());
    let report =
        run.option("--hosts", 4).seeds(2).flag("--check-determinism").finish().assert_passed();
    assert!(report.work_requests > 0);
}

pub fn trials() -> [Trial; 2] {
    [("mpich", &[][..]), ("openmpi", &OPEN_MPI)].map(|(library, options)| {
        let test = move || reduces_on_four_hosts_and_repeats(library, options);
        trial(library, "reduces_on_four_hosts_and_repeats", test).with_ignored_flag(true)
    })
}
