use std::process::Command;

use crate::workspace::{FIXED_PAIR, Workspace};

/// Runs its arguments under a filter that refuses one call, as a container's profile may.
const CONTAINER: &str = r#"
    #include <errno.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        struct sock_filter filter[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, REFUSED, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog program = {4, filter};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
            return 99;
        return execv(argv[1], argv + 1);
    }"#;

#[test]
fn doctor_and_run_give_the_same_advice_on_a_refused_call() {
    let workspace = Workspace::new();
    assert!(workspace.rdmasim("doctor", 0).stdout.contains("ok: seccomp notification: allowed"));
    let refusals = [
        ("seccomp", "seccomp notification"),
        ("personality", "fixed addresses"),
        ("pidfd_open", "children's descriptors"),
        ("pidfd_getfd", "children's descriptors"),
        ("process_vm_readv", "children's memory"),
        ("process_vm_writev", "children's memory"),
    ];
    for (call, requirement) in refusals {
        workspace.compile("container", CONTAINER, &[&format!("-DREFUSED=SYS_{call}")]);
        for command in ["doctor", &format!("run {FIXED_PAIR}")] {
            let output = Command::new(workspace.path("container"))
                .arg(env!("CARGO_BIN_EXE_rdmasim"))
                .args(command.split(' '))
                .current_dir(workspace.path(""))
                .output()
                .unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert_eq!(output.status.code(), Some(3), "{text}");
            let line =
                text.lines().position(|it| it.contains(requirement) && it.contains("refused"));
            let help = text.lines().nth(line.expect(&text) + 1).unwrap();
            assert!(help.contains("--security-opt seccomp=unconfined"), "{text}");
        }
    }
}

#[test]
fn init_writes_a_scenario_that_runs_with_its_comments_taken_in_and_replaces_no_file() {
    let workspace = Workspace::new();
    workspace.rdmasim("init", 0);
    let edited = (workspace.read("scenario.ron"))
        .replace(r#""ibv_rc_pingpong", "-g", "1", "-n", "50""#, r#""./fixed""#)
        .replace("// (between", "(between")
        .replace("// Loss", "Loss");
    workspace.write("scenario.ron", &edited);
    workspace.json("run", "--seeds 3 scenario.ron", 0);
    assert!(workspace.rdmasim("init", 2).stderr.contains("exists"));
    assert_eq!(workspace.read("scenario.ron"), edited);
}

#[test]
fn completions_and_the_manual_cover_the_subcommands_options() {
    let workspace = Workspace::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            workspace.rdmasim(&format!("completions {shell}"), 0).stdout.contains("keep-going")
        );
    }
    let page = workspace.rdmasim("man", 0).stdout;
    assert!(page.contains(".SH RDMASIM RUN") && page.contains(r"keep\-going"), "{page}");
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let is_coloured = |variables: &[&str]| {
        let mut command = Workspace::new().command("doctor");
        command.current_dir("/").env_clear().envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!is_coloured(&[]));
}
