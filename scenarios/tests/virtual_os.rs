//! Real programs' threads, clocks, signals, processes and sockets, in virtual time.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

use rdmasim_scenarios::{Build, PASSING_SEEDS, Program, Run, Scratch, cli_path};

fn program(name: &str) -> Program {
    Build::file(format!("os/{name}.c")).compile()
}

/// The program's own checks hold for every seed, and each seed gives the same run twice.
fn assert_passes_repeatably(run: Run) {
    let run = run.seeds(PASSING_SEEDS.min(100));
    let [one, two] = [1, 2].map(|jobs| run.clone().jobs(jobs).finish().assert_passed());
    assert_eq!(one.digest, two.digest);
}

#[test]
fn threads_lock_join_time_out_and_are_cancelled() {
    assert_passes_repeatably(Run::host(&program("threads"), &[]));
}

#[test]
fn corners_of_futex_epoll_sockets_and_processes_match_the_kernel() {
    let native = Build::file("os/kernel_rules.c").flags(&["-DNATIVE", "-Wl,--as-needed"]).compile();
    assert!(Command::new(native.path()).status().unwrap().success());
    assert_passes_repeatably(
        Run::host(&program("kernel_rules"), &[]).option("--allow", "child-crash"),
    );
}

#[test]
fn calls_on_files_match_the_kernel_and_change_no_real_file() {
    let filled = || {
        let directory = Scratch::new();
        std::fs::create_dir(directory.path().join("folder")).unwrap();
        directory.write("folder/inner", "inner");
        directory.write("old", "real\n");
        directory.write("large", vec![b'r'; 3 << 20]);
        directory
    };
    let native = Build::file("os/files.c").flags(&["-DNATIVE", "-Wl,--as-needed"]).compile();
    assert!(Command::new(native.path()).current_dir(filled().path()).status().unwrap().success());
    // Each run would trip over what the one before had changed.
    let program = program("files");
    let run = Run::host(&program, &[]).seeds(3).flag("--check-determinism");
    run.finish_through(Command::new(cli_path()), filled()).assert_status(0);
}

#[test]
fn clocks_sleeps_and_timers_agree() {
    assert_passes_repeatably(Run::host(&program("clocks"), &[]));
}

#[test]
fn signals_interrupt_restart_and_wait() {
    assert_passes_repeatably(Run::host(&program("signals"), &[]));
}

#[test]
fn processes_fork_exec_and_are_waited_for() {
    assert_passes_repeatably(Run::host(&program("processes"), &[]));
}

#[test]
fn tcp_connects_transfers_and_resets() {
    assert_passes_repeatably(Run::pair(&program("tcp")));
}

#[test]
fn nothing_of_the_real_machine_reaches_the_output() {
    assert_passes_repeatably(Run::host(&program("chance"), &[]));
}

#[test]
fn seeds_differ_in_their_random_bytes_and_thread_order() {
    for (name, line) in [("chance", "random"), ("threads", "aaa")] {
        let program = program(name);
        let printed = |seed| {
            let outcome = Run::host(&program, &[]).seed(seed).finish_as_text();
            outcome.stdout.lines().find(|text| text.contains(line)).map(str::to_owned)
        };
        let first = printed(0);
        assert!((1..40).any(|seed| printed(seed) != first), "{name} always printed {first:?}");
    }
}

#[test]
fn exits_crashes_and_stalls_are_failures() {
    let program = program("endings");
    for (mode, kind, phrases) in [
        ("exit", "exit", &["host1 exited with status 7"][..]),
        ("abort", "crash", &["SIGABRT"]),
        ("fault", "crash", &["SIGSEGV", "address 0x10"]),
        ("deadlock", "stall", &["waits for host1's thread 1 to end", "thread 1 waits on a mutex"]),
        ("accept", "stall", &["waits to accept a connection on 127.0.0.1:7471"]),
        ("fifo", "stall", &["waits for the other end of the FIFO"]),
        ("lock", "stall", &["waits to lock descriptor"]),
        ("ignore-timer", "stall", &["waits for a signal"]),
        ("poll", "stall", &["polls an empty completion queue"]),
        ("doze", "stall", &["in a sleep, again and again"]),
    ] {
        let failure = Run::host(&program, &[mode]).seed(0).finish().assert_failed_with(phrases);
        assert_eq!(failure.kind, kind, "{mode}");
    }
}

#[test]
fn polling_that_ends_by_itself_is_no_stall() {
    let program = program("endings");
    for mode in ["poll-briefly", "poll-for-an-hour"] {
        Run::host(&program, &[mode]).seeds(2).finish().assert_passed();
    }
}

#[test]
fn an_unsupported_call_is_named_and_gives_no_verdict() {
    let program = program("endings");
    for (mode, name) in [
        ("trace", "the system call ptrace"),
        ("i386", "a 32-bit system call"),
        ("x32", "a 32-bit system call"),
        ("filter", "the system call seccomp"),
        ("dispatch", "PR_SET_SYSCALL_USER_DISPATCH"),
        ("set-gs", "ARCH_SET_GS"),
        ("write-gs", "wrgsbase"),
        ("need-ring", "after it asked for the system call io_uring_setup"),
        ("need-unshare", "after it asked for the system call unshare"),
    ] {
        let outcome = Run::host(&program, &[mode]).seed(0).finish_as_text();
        // A kernel may be built without this entry point.
        if mode == "i386" && outcome.to_string().contains("SIGSEGV") {
            outcome.assert_status(1);
            continue;
        }
        outcome.assert_status(3);
        assert!(outcome.to_string().contains(name), "{outcome}");
    }
}

#[test]
fn a_program_that_does_without_a_missing_call_answers_for_what_follows() {
    let outcome = Run::host(&program("endings"), &["try-ring"]).seed(0).finish_as_text();
    assert!(!outcome.assert_status(1).to_string().contains("lacks"), "{outcome}");
}

#[test]
fn hosts_wait_for_each_other_at_locks_and_fifos() {
    let program = program("shared_files");
    assert_passes_repeatably(Run::pair(&program));
}

#[test]
fn what_files_would_do_otherwise_on_linux_gets_no_verdict() {
    let source = r#"
        #include "connect.h"
        #include <fcntl.h>
        #include <sys/mman.h>
        int main(int argc, char **argv) {
            open_nic(0);
            if (argc > 1) {
                CHECK(mmap(NULL, 1, PROT_READ, MAP_SHARED, open(argv[1], O_RDONLY), 0) != MAP_FAILED);
                return open(argv[1], O_RDWR) < 0;
            }
            int fd = creat("locks", 0600), is_child = fork() == 0;
            for (int step = 0; step < 2; step++, sleep(1))
                fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK, .l_start = is_child ^ step, .l_len = 1 });
        }
    "#;
    let (program, file) = (
        Build::text("differences", source).compile(),
        Build::text("mapped", "int main() {}").compile(),
    );
    let file = file.path().to_str().unwrap();
    for (args, reason) in [(&[][..], "EDEADLK"), (&[file], "a shared mapping from before")] {
        let outcome = Run::host(&program, args).seed(0).finish_as_text();
        assert!(outcome.assert_status(3).to_string().contains(reason), "{outcome}");
    }
}

#[test]
fn a_lock_that_another_workers_guest_holds_leaves_no_mark() {
    let source = r#"
        #include "connect.h"
        #include <fcntl.h>
        #include <sys/file.h>
        int main(void) {
            CHECK(flock(creat("lock", 0600), LOCK_EX) == 0);
            for (int i = 0; i < 20; i++) open_nic(0);
        }
    "#;
    assert_passes_repeatably(Run::host(&Build::text("locker", source).compile(), &[]));
}

#[test]
fn guests_inherit_no_blocked_or_ignored_signal() {
    let source = r#"
        #include "connect.h"
        #include <signal.h>
        int main(void) {
            sigset_t blocked;
            CHECK(open_nic(0) && sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
            CHECK(!sigismember(&blocked, SIGTERM) && signal(SIGRTMAX, SIG_DFL) == SIG_DFL);
        }
    "#;
    let mut deaf = Command::new("env");
    deaf.args(["--block-signal", "--ignore-signal=RTMAX"]).arg(cli_path());
    let program = Build::text("signals", source).compile();
    Run::host(&program, &[]).seed(0).finish_through(deaf, Scratch::new()).assert_status(0);
}

#[test]
fn a_host_starts_when_the_one_before_waits_or_has_had_a_second() {
    let program = program("endings");
    for (first, second_starts_at) in [("accept", "0"), ("poll", "0"), ("sleep", "1")] {
        let run = Run::host(&program, &[first]).and_host(&program, &["start-at", second_starts_at]);
        run.option("--daemon", "host1").seeds(5).finish().assert_passed();
    }
}

#[test]
fn a_guest_cannot_reach_a_real_listener() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    Run::host(&program("endings"), &["connect", &port]).seeds(2).finish().assert_passed();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn files_describe_the_simulated_host() {
    let program = program("host_files");
    assert_passes_repeatably(Run::host(&program, &["host1"]).and_host(&program, &["host2"]));
}

#[test]
fn netlink_and_ioctls_describe_the_simulated_interfaces() {
    let program = program("interfaces");
    let run = Run::host(&program, &["198.18.0.1"]).and_host(&program, &["198.18.0.2"]);
    assert_passes_repeatably(run);
}

#[test]
fn shared_memory_belongs_to_one_host_and_one_run() {
    assert_passes_repeatably(Run::pair(&program("shared_memory")));
}

#[test]
fn signalfd_sendfile_batches_and_unnamed_sockets_work() {
    assert_passes_repeatably(Run::host(&program("descriptors"), &[]));
}

#[test]
fn a_running_thread_that_claims_to_be_new_is_refused() {
    let source = r#"
        #include "connect.h"
        enum { CALL_SYSCALL = 1000, BORN = 2 };
        int main(void) { open_nic(0); CHECK(syscall(CALL_SYSCALL, BORN) == -1); }
    "#;
    Run::host(&Build::text("born", source).compile(), &[]).seeds(1).finish().assert_passed();
}
