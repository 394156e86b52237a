//! The programs under `bugs/`: one for each kind of bug that people ship, each with its fix.

use crate::{Build, Program, Run};

/// One mistake: a program, and the macro that selects it there.
#[derive(Clone, Copy, Debug)]
pub struct Bug {
    /// The kind of bug, and the name of its file.
    pub program: &'static str,
    /// Empty for the mistake that the program makes by default.
    pub variant: &'static str,
    pub hosts: usize,
    /// What `rdmasim run` needs beyond its defaults.
    pub options: &'static [&'static str],
    /// What the failure's message must contain.
    pub words: &'static [&'static str],
    /// The finding that fails it even if it never checks its data, when built with `-DUNCHECKED`.
    pub unchecked: Option<&'static str>,
    /// It needs the installed librdmacm, so only conformance suites can build it.
    pub uses_rdma_cm: bool,
}

const UNPLACED: &[&str] = &["not yet placed when later news"];
const DISORDER: &[&str] = &["a part of one message was placed before another"];
const UNFENCED: &[&str] = &["IBV_SEND_FENCE"];

#[rustfmt::skip]
pub const BUGS: &[Bug] = &[
    bug("remote-visibility", "", UNPLACED).unchecked("stale-read"),
    bug("remote-visibility", "OTHER_QP", UNPLACED).unchecked("stale-read"),
    bug("remote-visibility", "THIRD_HOST", UNPLACED).unchecked("stale-read").hosts(3),
    bug("order-inside-a-message", "", DISORDER).unchecked("stale-read"),
    bug("order-inside-a-message", "FLAG_FIRST", DISORDER).unchecked("stale-read"),
    bug("relaxed-ordering", "", UNPLACED).unchecked("stale-read"),
    bug("relaxed-ordering", "ATOMIC", UNPLACED).unchecked("stale-read"),
    bug("relaxed-ordering", "READ_FLUSH", UNPLACED).unchecked("stale-read"),
    bug("missing-fence", "", UNFENCED).unchecked("missing-fence"),
    bug("missing-fence", "RELEASE", UNFENCED),
    bug("missing-fence", "FORWARD", UNFENCED).unchecked("missing-fence"),
    bug("late-write", "", UNPLACED).unchecked("late-write"),
    bug("late-write", "HANDED_ON", &["SIGABRT"]).unchecked("late-write"),
    bug("send-against-receive-order", "", &["SIGSEGV", "in handle_completion"]),
    bug("send-against-receive-order", "WINDOW", &["send queue is full"]),
    bug("source-reuse", "", &["BUF-1"]).unchecked("source-reuse"),
    bug("source-reuse", "SMALL_WRITE", &["BUF-1"]).unchecked("source-reuse"),
    bug("connection-races", "", &["exited with status 1"]).with_rdma_cm(),
    bug("connection-races", "BOTH_CONNECT", &["REJECTED"]).with_rdma_cm(),
    bug("path-settings", "", &["status 12", "exceeds the active MTU"]),
    bug("path-settings", "UNEQUAL_MTU", &["the path MTU is 512 at the requester and 1024"]),
    bug("path-settings", "NO_RNR_RETRY", &["status 13"]),
    bug("path-settings", "RNR_TIMER", &["exited with status 1"]),
    bug("recovery", "", &["stalled", "in write_batch"]).harsh(),
    bug("recovery", "CACHED_GID", &["from connect_qp", "GID index changes"]).harsh(),
    bug("recovery", "LEAK", &["ibv_dealloc_pd returned EBUSY"]).harsh(),
    bug("stale-datagrams", "", &["from server", "injected a fault on host", " UD "]).harsh(),
    bug("stale-datagrams", "REUSED_QPN", &["from server", "next owner of its QP number"]).harsh(),

    // Mistakes in the use of queues, events and objects.
    bug("send-queue-accounting", "", &["[unsignaled-sends]"]),
    bug("send-queue-accounting", "UNCOUNTED", &["[send-queue-overrun]"]),
    bug("send-queue-accounting", "IGNORED_ERROR", &["[ignored-post-error]"]),
    bug("send-queue-accounting", "REPOSTED_LIST", &["[reposted-list]"]),
    bug("receive-queue-accounting", "", &["[receive-queue-overrun]"]),
    bug("receive-queue-accounting", "IGNORED_ERROR", &["[ignored-post-error]"]),
    bug("receive-queue-accounting", "NONE_POSTED", &["[missing-receive]"]),
    bug("cq-overrun", "", &["[cq-overrun]"]),
    bug("lost-wake-up", "", &["[lost-wakeup]", "not polled after it was armed"]),
    bug("lost-wake-up", "NOT_DRAINED", &["[lost-wakeup]", "not polled until empty"]),
    bug("lost-wake-up", "EDGE_TRIGGERED", &["[lost-wakeup]", "edge-triggered"]),
    bug("event-acks", "", &["[missing-ack]"]),
    bug("event-acks", "TOO_MANY", &["[surplus-ack]"]),
    bug("event-acks", "WRONG_CQ", &["[surplus-ack]"]),
    bug("error-completions", "", &["[undefined-field]"]),
    bug("error-completions", "BYTE_LEN", &["[undefined-field]"]),
    bug("teardown", "", &["[use-after-destroy]"]),
    bug("teardown", "FREED_REQUESTS", &["SIGSEGV", "[dangling-wr-id]"]),
    bug("timeout-frees", "", &["deregistered a region under a READ"]),
    bug("timeout-frees", "BUFFER", &["freed the buffer of a READ"]),
    bug("timeout-frees", "MAPPING", &["by munmap, while a READ"]),
    bug("timeout-frees", "CONTEXT", &["[dangling-wr-id]"]),
    bug("device-limits", "", &["[limit-exceeded]", "inline bytes"]),
    bug("device-limits", "READ_DEPTH", &["[limit-exceeded]", "max_dest_rd_atomic"]),
    bug("stale-registration", "", &["MR-5", "by munmap"]).unchecked("stale-registration"),
    bug("stale-registration", "MADVISE", &["MR-5", "by madvise"]),
    bug("stale-registration", "FREE", &["MR-5", "by munmap"]),
    bug("mixed-atomics", "", &["ATM-2"]).unchecked("mixed-atomics"),
];

const fn bug(program: &'static str, variant: &'static str, words: &'static [&'static str]) -> Bug {
    Bug { program, variant, hosts: 2, options: &[], words, unchecked: None, uses_rdma_cm: false }
}

impl Bug {
    const fn hosts(self, hosts: usize) -> Self {
        Self { hosts, ..self }
    }

    const fn harsh(self) -> Self {
        Self { options: &["--faults", "harsh"], ..self }
    }

    const fn with_rdma_cm(self) -> Self {
        Self { uses_rdma_cm: true, ..self }
    }

    const fn unchecked(self, finding: &'static str) -> Self {
        Self { unchecked: Some(finding), ..self }
    }

    /// As in `remote-visibility/other-qp`.
    pub fn name(&self) -> String {
        let variant = self.variant.to_lowercase().replace('_', "-");
        if variant.is_empty() { self.program.into() } else { format!("{}/{variant}", self.program) }
    }

    /// The buggy program. Add `-DFIXED` for its fix.
    pub fn build(&self) -> Build {
        let build = Build::file(format!("bugs/{}.c", self.program));
        let build = if self.uses_rdma_cm { build.flag("-lrdmacm").system_verbs() } else { build };
        if self.variant.is_empty() { build } else { build.flag(&format!("-D{}", self.variant)) }
    }

    /// Each host gets the names of those before it.
    pub fn run(&self, program: &Program) -> Run {
        const NAMES: [&str; 3] = ["host1", "host2", "host3"];
        let hosts = (1..self.hosts)
            .fold(Run::host(program, &[]), |run, host| run.and_host(program, &NAMES[..host]));
        self.options.iter().fold(hosts, |run, word| run.flag(word))
    }
}
