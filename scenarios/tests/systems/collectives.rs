//! MPICH, Open MPI with its OpenSHMEM, and gloo.

use rdmasim_scenarios::{Run, Scratch};

use crate::system::{System, compile, driver, on_connectx, over_ucx, ucx_settings};

/// UCX connects over UD, which reuses a buffer too early.
fn launch(launcher: &str, hosts: usize, arguments: &[&str]) -> Run {
    let names = Vec::from_iter((1..=hosts).map(|number| format!("host{number}"))).join(",");
    let ranks = ["-n", &hosts.to_string(), "--host", &names];
    Run::host(launcher, &[&ranks, arguments].concat())
        .option("--hosts", hosts)
        .option("--allow", "source-reuse")
}

fn mpich(scratch: &Scratch, hosts: usize) -> Run {
    launch("mpirun.mpich", hosts, &[&compile(scratch, "mpicc.mpich", &[&driver("allreduce.c")])])
}

fn open_mpi(scratch: &Scratch, hosts: usize) -> Run {
    let program = compile(scratch, "mpicc.openmpi", &[&driver("allreduce.c")]);
    launch("mpirun.openmpi", hosts, &["--allow-run-as-root", "--mca", "pml", "ucx", &program])
}

/// With Debian's choice of `osc`, `shmem_finalize` crashes on a real machine too. Its barrier goes by
/// TCP, and so can pass a put that is placed late.
fn open_shmem(scratch: &Scratch) -> Run {
    let program = compile(scratch, "oshcc -DFIXED", &[&driver("shmem.c")]);
    on_connectx(launch("oshrun", 2, &["--allow-run-as-root", "--mca", "osc", "ucx", &program]))
        .option("--without", "PlacementDelay")
}

fn gloo(scratch: &Scratch) -> Run {
    let program = compile(scratch, "g++", &[&driver("gloo.cc"), "-lgloo"]);
    Run::host(&program, &["reduce", "0"]).and_host(&program, &["reduce", "1"])
}

pub fn all() -> Vec<System> {
    let mut all = vec![
        System::new("mpich_on_four_hosts", |scratch| mpich(scratch, 4)),
        System::new("open_mpi_on_four_hosts", |scratch| on_connectx(open_mpi(scratch, 4))),
        System::new("mpich", |scratch| mpich(scratch, 2))
            .quick(true)
            .survives_transient_faults_or_says(&["GidChange"]),
        System::new("open_shmem", open_shmem),
        System::new("gloo", gloo).quick(true).survives_transient_faults_or_says(&[]),
    ];
    for setting @ (transport, devx) in ucx_settings() {
        let run = move |scratch: &Scratch| over_ucx(open_mpi(scratch, 2), setting);
        let system = System::new(&format!("open_mpi_{transport}_devx_{devx}"), run);
        all.push(match setting {
            ("rc_x", "y") => system.survives_transient_faults_or_says(&["GidChange"]),
            _ => system,
        });
    }
    all
}
