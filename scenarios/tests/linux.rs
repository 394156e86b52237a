//! A host's kernel against the real one, and against what it says of itself.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use rdmasim_scenarios::{Build, Program, Run, Scratch, cli_path, source_path};

/// Of each kind. The full counts make 5,000.
const SOCKET_SEQUENCES: u32 = if cfg!(feature = "thorough") { 3000 } else { 120 };
const OTHER_SEQUENCES: u32 = if cfg!(feature = "thorough") { 1000 } else { 40 };

/// For the real kernel, and for rdmasim.
fn both_builds(build: impl Fn() -> Build) -> [Program; 2] {
    [build().flags(&["-DNATIVE", "-Wl,--as-needed"]).compile(), build().compile()]
}

fn assert_sequences_match(kind: &str, count: u32) {
    let [native, simulated] = both_builds(|| {
        let parts = ["sockets", "watches", "signals", "files"];
        let parts = parts.map(|name| source_path(format!("os/sequences/{name}.c")));
        let build = Build::file("os/sequences/main.c").flag("-O0");
        parts.iter().fold(build, |build, part| build.flag(part.to_str().unwrap()))
    });
    let (directory, count) = (Scratch::new(), count.to_string());
    let mut record = Command::new(native.path());
    record.args(["record", kind, "0", &count]).current_dir(directory.path());
    assert!(record.status().unwrap().success());
    let check = Run::host(&simulated, &["check", kind, "0", &count]).faults("none").seed(0);
    // Some sequences end by a signal that stands for a crash.
    let check = check.option("--allow", "child-crash");
    check.finish_through(Command::new(cli_path()), directory).assert_status(0);
}

#[test]
fn random_socket_and_epoll_calls_match_the_kernel() {
    assert_sequences_match("sockets", SOCKET_SEQUENCES);
}

#[test]
fn random_signal_calls_match_the_kernel() {
    assert_sequences_match("signals", OTHER_SEQUENCES);
}

#[test]
fn random_file_calls_match_the_kernel() {
    assert_sequences_match("files", OTHER_SEQUENCES);
}

fn assert_holds_on_both(source: &str) {
    let [native, simulated] = both_builds(|| Build::file(source));
    assert!(Command::new(native.path()).status().unwrap().success());
    Run::host(&simulated, &[]).seeds(10).flag("--check-determinism").finish().assert_passed();
}

#[test]
fn edges_ports_options_and_passed_descriptors_match_the_kernel() {
    assert_holds_on_both("os/socket_rules.c");
}

#[test]
fn handlers_bad_pointers_timers_and_orphans_match_the_kernel() {
    assert_holds_on_both("os/signal_rules.c");
}

#[test]
fn cpus_memory_and_limits_are_the_hosts_own() {
    let program = Build::file("os/hardware.c").compile();
    let mut limited = Command::new("prlimit");
    limited.arg("--memlock=0").arg(cli_path());
    Run::host(&program, &[]).seeds(2).finish_through(limited, Scratch::new()).assert_status(0);
}

#[test]
fn nothing_real_reaches_a_program_while_it_loads() {
    let program = Build::file("os/loading.c").flag("-ldl").compile();
    let printed = || Run::host(&program, &[]).seed(0).finish_as_text().assert_status(0).printed();
    assert_eq!(printed(), printed());
}

#[test]
fn a_crash_handler_may_need_a_large_stack() {
    let source = r#"
        #include "connect.h"
        #include <signal.h>
        static void report(int number) {
            volatile char text[1 << 20];
            text[0] = puts("reported");
            raise(number + 0 * text[0]);
        }
        __attribute__((noinline)) static int the_bug(int *volatile pointer) { return *pointer; }
        int main(void) {
            open_nic(0);
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report, .sa_flags = SA_RESETHAND}, NULL);
            return the_bug(NULL) + 1;
        }
    "#;
    let outcome = Run::host(&Build::text("crash", source).compile(), &[]).seed(0).finish_as_text();
    let printed = outcome.assert_status(1).printed();
    assert!(printed.contains("| reported") && printed.contains("the_bug"), "{printed}");
}

#[test]
fn verbose_lists_failed_calls_and_changes_no_run() {
    let source = r#"
        #include "connect.h"
        #include <fcntl.h>
        int main(void) {
            struct sockaddr_in closed = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};
            open_nic(0);
            CHECK(open("/no/such\033file", O_RDONLY) == -1 && open("/dev/null", O_RDONLY) >= 0);
            CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&closed, sizeof closed) == -1);
        }
    "#;
    let program = Build::text("failing", source).compile();
    let run = Run::host(&program, &[]).seed(0);
    let [quiet, verbose] = [run.clone(), run.flag("--verbose")]
        .map(|run| run.finish_as_text().assert_status(0).printed());
    assert!(verbose.contains(r#"[rdmasim] openat("/no/such\x1bfile") = ENOENT"#), "{verbose}");
    assert!(verbose.contains("127.0.0.1:9) = ECONNREFUSED"), "{verbose}");
    assert!(!verbose.contains("/dev/null") && !quiet.contains("ENOENT"), "{verbose}");
    assert_eq!(quiet.lines().last(), verbose.lines().last());
}

#[test]
#[cfg(feature = "conformance")]
fn a_failure_after_a_wish_that_was_ignored_has_no_verdict() {
    let program = Build::file("os/ignored.c").system_verbs().compile();
    let scratch = Scratch::new();
    let file = scratch.path().join("data");
    std::fs::write(&file, "data").unwrap();
    let run = |wish, status| {
        Run::host(&program, &[wish, status, file.to_str().unwrap()]).seed(0).finish_as_text()
    };
    for wish in [
        "allocator",
        "alternate path",
        "TCP_DEFER_ACCEPT",
        "duplicates",
        "private mapping",
        "4 MiB",
        "mremap",
    ] {
        run(wish, "0").assert_status(0);
        let report = run(wish, "1").assert_status(3).to_string();
        assert!(report.contains(wish) && report.contains("which rdmasim ignores"), "{report}");
    }
    run("one lock", "1").assert_status(1);
}

static INTRUSIONS: LazyLock<Program> = LazyLock::new(|| Build::file("os/intrusions.c").compile());

#[track_caller]
fn assert_ends(arguments: &[&str], status: i32, words: &str) {
    let outcome = Run::host(&*INTRUSIONS, arguments).seeds(3).finish_as_text();
    assert!(outcome.assert_status(status).to_string().contains(words), "{outcome}");
}

#[test]
fn a_verdict_that_constant_memory_figures_decide_is_withheld() {
    for source in ["statm", "status", "rusage", "faults", "children"] {
        let [grows, leaks, stays] =
            ["grows", "leaks", "stays"].map(|it| format!("{it} by {source}"));
        assert_ends(&[&grows], 3, "status 1 because of figures of memory use");
        assert_ends(&[&leaks], 3, "pass, but not with");
        assert_ends(&[&stays], 0, "3 seeds passed");
        assert_ends(&[&stays, "5"], 1, "exited with status 5");
    }
}

#[test]
fn a_failure_that_the_patches_cause_has_no_verdict() {
    for case in ["own code", "own code after exec", "own code late"] {
        assert_ends(&[case], 3, "because it sees the patches");
    }
    assert_ends(&["nothing", "5"], 1, "exited with status 5");
    assert_ends(&["the model's processor"], 1, "exited with status 1");
}

#[test]
fn large_copies_take_time_by_every_clock() {
    assert_ends(&["copies"], 0, "3 seeds passed");
}

#[test]
fn a_failure_because_other_work_takes_no_time_has_no_verdict() {
    assert_ends(&["the kernel's work"], 3, "SIGFPE because it needs more time to pass");
    assert_ends(&["the kernel's work by rusage"], 3, "because it needs more time to pass");
    assert_ends(&["unlucky by the clock"], 1, "exited with status 1");
    assert_ends(&["the kernel's work", "5"], 1, "SIGFPE");
    assert_ends(&["a timed loop"], 1, "exited with status 1");
}

#[test]
fn a_failure_that_the_fixed_dates_cause_has_no_verdict() {
    assert_ends(&["newer than the shell"], 3, "because of dates");
    assert_ends(&["valid by now"], 3, "because of dates");
    assert_ends(&["unlucky by the time"], 1, "exited with status 1");
}

#[test]
fn a_failure_for_want_of_a_file_that_linux_has_gets_no_verdict() {
    for path in
        ["/proc/self/pagemap", "/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data"]
    {
        assert_ends(&[path], 3, &format!("{path}, which rdmasim lacks"));
    }
    for path in [
        "/sys/class/infiniband/mlx5_7/node_guid",
        "/sys/class/net/wan/mtu",
        "/proc/77/stat",
        "/nothing",
    ] {
        assert_ends(&[path], 1, "exited with status 1");
    }
    assert_ends(&["names a file later", "4"], 3, "pagemap, which rdmasim lacks");
    assert_ends(&["names a file later", "5"], 1, "exited with status 5");
    assert_ends(&["names a file later", "6"], 1, "exited with status 6");
    assert_ends(&["terminal"], 3, "a controlling terminal");
}

#[test]
fn no_two_hosts_have_their_buffers_at_the_same_addresses() {
    let run = Run::host(&*INTRUSIONS, &["addresses"]).and_host(&*INTRUSIONS, &["addresses"]);
    let output =
        run.seed(0).option("--allow", "no-work").finish_as_text().assert_status(0).to_string();
    let addresses =
        BTreeSet::from_iter(output.split_whitespace().filter(|it| it.starts_with("0x")));
    assert_eq!(addresses.len(), 4, "{output}");
}

#[test]
fn no_profiler_or_allocator_is_called_before_the_guest_library_has_started() {
    let source = r#"
        #include "connect.h"
        static volatile int has_begun;
        void *sbrk(intptr_t bytes) {
            CHECK(has_begun);
            return (void *)-bytes;
        }
        int main(void) {
            has_begun = 1;
            open_nic(0);
        }
    "#;
    for flag in ["-pg", "-rdynamic"] {
        Run::host(&Build::text("early", source).flag(flag).compile(), &[])
            .seeds(3)
            .finish()
            .assert_passed();
    }
}

#[test]
fn a_host_can_map_memory_where_another_has_its_own() {
    let output = |hosts: usize, address: &str| {
        let first = Run::host(&*INTRUSIONS, &["maps at", "0", address]);
        let run =
            (1..hosts).fold(first, |run, _| run.and_host(&*INTRUSIONS, &["maps at", "0", "0"]));
        run.seed(0).option("--allow", "no-work").finish_as_text().assert_status(0).to_string()
    };
    let others = output(4, "0");
    let addresses = Vec::from_iter(others.split_whitespace().filter(|it| it.starts_with("0x")));
    assert_eq!(addresses.len(), 4, "{others}");
    addresses[1..].iter().for_each(|address| assert!(output(1, address).contains(address)));
}

#[test]
fn sleeps_and_pinned_pages_are_counted() {
    assert_ends(&["counts"], 0, "3 seeds passed");
}

#[test]
fn a_vfork_child_shares_its_parents_memory_but_not_its_handlers() {
    assert_ends(&["spawns"], 0, "3 seeds passed");
    Run::host(&*INTRUSIONS, &["vfork"]).seeds(20).finish().assert_passed();
    assert_ends(&["handler in vfork"], 3, "a new signal handler in a vfork child");
}

#[test]
fn code_that_mprotect_has_closed_faults_even_while_its_thread_is_stepped() {
    Run::host(&*INTRUSIONS, &["closed code"]).seeds(100).finish().assert_passed();
}

#[test]
fn no_handler_catches_a_fault_that_is_blocked() {
    assert_ends(&["blocked fault"], 1, "killed by SIGSEGV");
}

#[test]
fn a_real_file_keeps_its_extended_attributes() {
    let source = r#"
        #include "connect.h"
        #include <sys/xattr.h>
        int main(int argc, char **argv) {
            char value[8];
            if (argc > 1)
                return setxattr(argv[1], "user.sum", "1234", 4, 0);
        #ifndef NATIVE
            open_nic(0);
        #endif
            CHECK(getxattr("data", "user.sum", value, sizeof value) == 4 && !memcmp(value, "1234", 4));
        }
    "#;
    let [native, simulated] = both_builds(|| Build::text("attributes", source));
    let directory = Scratch::new();
    assert!(
        Command::new(native.path()).arg(directory.write("data", "")).status().unwrap().success()
    );
    let run = Run::host(&simulated, &[]).seed(0);
    run.finish_through(Command::new(cli_path()), directory).assert_status(0);
}

#[test]
fn a_program_that_goes_through_its_memory_misses_the_stacks_of_rdmasims_handlers() {
    let source = r#"
        #include "connect.h"
        #include <signal.h>
        #include <sys/syscall.h>
        int main(void) {
            stack_t stack;
            char line[512], rights[5];
            unsigned long start, end, stacks = 0;
            open_nic(0);
            CHECK(syscall(SYS_sigaltstack, NULL, &stack) == 0);
            unsigned long inside = (unsigned long)stack.ss_sp + stack.ss_size / 2;
            for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);) {
                CHECK(sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3);
                stacks += start <= inside && inside < end && !strcmp(rights, "---p");
            }
            CHECK(stacks == 1);
        }
    "#;
    Run::host(&Build::text("scanning", source).compile(), &[]).seed(0).finish().assert_passed();
}
