//! Launchers start programs on other hosts.

use crate::workspace::Workspace;

#[test]
fn ssh_runs_a_command_on_another_host_with_its_streams_and_status() {
    let workspace = Workspace::new();
    let script = r#"
        set -ex
        [ "$(echo in | ssh -x -o A=b me@host3 'hostname; cat' | tr '\n' ' ')" = 'host3 in ' ]
        [ "$(echo hostname | rsh host2 ssh 198.18.0.3)" = host3 ]
        [ "$(echo in | ssh -n localhost cat\; echo '$GIVEN' '>&2' 2>&1)" = yes ]
        ssh host2 'touch /tmp/no-such-file; exit 7' || [ $? = 7 ] && [ ! -e /tmp/no-such-file ]
        ssh host4 true 2>complaint || [ $? = 255 ] && grep -q 'resolve hostname host4' complaint
        ssh host2 ./fixed & sleep 1
        ssh host3 ./fixed host2
        wait $!
    "#;
    workspace.write("launch.sh", script);
    let arguments = "--hosts 3 --env GIVEN=yes --seeds 3 --check-determinism -- sh launch.sh";
    assert!(workspace.json("run", arguments, 0)["work_requests"].as_u64() > Some(0));
}

#[test]
fn ssh_waits_for_a_host_that_starts_later() {
    let workspace = Workspace::new();
    workspace.write("launch.sh", "[ $(ssh host2 hostname) = host2 ] && ./fixed host2");
    workspace.rdmasim("run --seed 0 -- sh launch.sh ::: ./fixed", 0);
}

#[test]
fn fewer_hosts_than_commands_are_refused() {
    let complaint = Workspace::new().rdmasim("run --hosts 1 -- ./fixed ::: ./fixed", 2).stderr;
    assert!(complaint.contains("--hosts: the number of hosts must be from the 2"), "{complaint}");
}
