//! tgt with libiscsi, Ceph and fio.

use rdmasim_scenarios::{Run, Scratch};

use crate::system::{System, driver};

/// A late completion of its last login reply makes tgtd drop the login.
fn tgt(_: &Scratch) -> Run {
    Run::host(driver("target.sh"), &[])
        .and_host("iscsi-inq", &["-i", "client", "iser://host1/disks/1"])
        .option("--daemon", "host1")
        .option("--start", r#"host2=Prints("host1", "ready")"#)
        .option("--without", "AckDelay,AckLoss,CompletionDelay")
}

fn ceph(_: &Scratch) -> Run {
    Run::host(driver("monitor.sh"), &[])
        .and_host("rados", &["lspools"])
        .option("--daemon", "host1")
        .option("--start", r#"host2=Listens("host1")"#)
        .option("--env", format!("CEPH_CONF={}", driver("ceph.conf")))
}

/// It acknowledges completions in place of events, and destroys its CQ before its QP.
fn fio(_: &Scratch) -> Run {
    let job = |more: &[&'static str]| {
        let common = ["--name=job", "--ioengine=rdma", "--port=7471", "--size=64k", "--iodepth=4"];
        [&common, more].concat()
    };
    Run::host("fio", &job(&["--rw=read"]))
        .and_host("fio", &job(&["--rw=write", "--hostname=host1", "--verb=write"]))
        .option("--allow", "surplus-ack")
        .option("--allow", "refused-destroy")
}

pub fn all() -> Vec<System> {
    vec![
        System::new("tgt", tgt)
            .quick(true)
            .survives_transient_faults_or_says(&["revents is not POLLIN"]),
        System::new("ceph", ceph).survives_transient_faults_or_says(&[]),
        System::new("fio", fio).quick(true).survives_transient_faults_or_says(&[]),
    ]
}
