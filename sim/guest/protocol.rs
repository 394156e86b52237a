//! What the guest library's runtime and the supervisor agree on. Both compile this file.

#[path = "area.rs"]
pub mod area;
#[path = "order.rs"]
pub mod order;

/// The unused system call number that carries calls to the supervisor: an operation, then five
/// arguments.
pub const CALL_SYSCALL: u32 = 1000;

/// In the upper half of a system call's first argument, this lets it through the filter. The
/// kernel ignores that half for every call on which the runtime uses it.
pub const UNFILTERED: u32 = 0x5244_4d41;

/// Descriptors that every guest inherits and cannot close.
pub const LIBRARY_FD: i32 = 1000;
pub const ARENA_FD: i32 = 1001;
/// Where a fork server keeps the filter's listener until the supervisor has taken it.
pub const LISTENER_FD: i32 = 1002;
pub const LIBRARY_PATH: &str = "/proc/self/fd/1000";

/// The memory that a host's processes share with the supervisor. It starts with a [`Pace`].
pub const ARENA_ADDRESS: u64 = 0x7e90_0000_0000;
pub const ARENA_SIZE: u64 = 1 << 30;

/// The runtime's calls. Those of the verbs library start at [`FIRST_VERBS_CALL`].
pub mod op {
    /// A program was loaded. Takes the vDSO's address and a [`super::VdsoTargets`]. Returns twice its
    /// process's id, and to a fork server [`super::SERVE_FORKS`] more.
    pub const ATTACH: u32 = 0;
    /// A fork server waits until its host is to start.
    pub const AWAIT_RUN: u32 = 1;
    /// A new thread or process waits for its first turn. Takes a word to clear when it ends, or 0.
    pub const BORN: u32 = 2;
    /// Its creator registers it. Takes the flags and both tid addresses of `clone`; returns the tid.
    pub const SPAWNED: u32 = 3;
    /// The thread is about to call `execve`.
    pub const EXECUTING: u32 = 4;
    pub const EXEC_FAILED: u32 = 5;
    /// [`super::Pace::idle_left`] ran out.
    pub const IDLE: u32 = 6;
    /// [`super::Pace::calls_left`] ran out, or the thread is at one of its stops. Takes that, or 0.
    pub const PREEMPTED: u32 = 7;
    /// The thread faulted. Takes the address accessed, the address of its saved registers, the
    /// signal, its code, and whether the process will die of it.
    pub const FAULTED: u32 = 8;
    /// The thread was stopped between two instructions. Takes the address of its saved registers,
    /// the cause and its thread pointer. See [`super::stepped`].
    pub const STEPPED: u32 = 9;
    /// Takes the address and length of the name of something that the runtime cannot do.
    pub const UNSUPPORTED: u32 = 10;
    /// Takes a System V segment's id and where to put its size; returns a descriptor to map.
    pub const OPEN_SEGMENT: u32 = 11;
    /// Takes the address at which a segment is attached; returns its size.
    pub const MEASURE_SEGMENT: u32 = 12;
    /// Takes the address and the length of anonymous huge pages that it has just mapped. Fails if those are too many.
    pub const TAKE_HUGE_PAGES: u32 = 16;
    /// The thread is about to touch watched memory. Takes the address, the address of its saved
    /// registers, whether it stores, and for how many bytes it has the kernel do so. Unless it returns
    /// [`super::SAME_TURN`], the turn has ended.
    pub const TOUCHED: u32 = 13;
    /// The thread wants a lock. Takes the descriptor, what this last returned or 0, and whether
    /// Linux looks for deadlocks over this kind. Returns once locks may have changed since then.
    pub const AWAIT_LOCK: u32 = 14;
    /// It has made a call about locks. Takes the address of a `flock` that it has found, or 0.
    pub const LOCKED: u32 = 15;
    /// Takes the directory, path and flags of `execveat`, and room for [`super::PROGRAM_BYTES`].
    /// Puts there the real path, and then the words that replace the first argument, each with a
    /// NUL. Returns how many words there are.
    pub const FIND_PROGRAM: u32 = 60;
    /// The process is `ssh`. Takes its arguments and their number; returns its exit status.
    pub const LOG_IN: u32 = 61;
    /// The thread is about to log a record, and a journal wants its stack. Takes the record's offset
    /// in the log, and `rip`, `rsp`, `rbp` and `rbx`. It does not end the turn.
    pub const MARK: u32 = 45;
    /// It is about to store to a NIC's registers. Takes the address of its own, and the offset of the
    /// store in their page. Gives the length of the instruction to skip, with [`super::HAS_POSTED`], or 0 to
    /// open the page for good. It does not end the turn.
    pub const RANG: u32 = 46;
    /// Takes a set of signals. Those that are in [`super::Pace::held_signals`] go to the kernel.
    pub const RELEASE_SIGNALS: u32 = 50;
    /// Takes the address of a pending signal's `siginfo_t`, for a `signalfd` to read.
    pub const HOLD_SIGNAL: u32 = 51;
    /// Takes a set, the address of a timeout or 0, and those of [`super::TRAP_SIGNALS`] that were in the set.
    /// Returns the one to take from the kernel.
    pub const AWAIT_SIGNAL: u32 = 52;
    /// Takes the descriptor, the set and the flags of `signalfd4`.
    pub const OPEN_SIGNALS: u32 = 53;
    /// Takes whether SIGCHLD's action has `SA_NOCLDWAIT` from now on.
    pub const DISOWN_CHILDREN: u32 = 54;
    /// The dynamic linker has loaded a file. Takes an address in it, its load bias, and where to put
    /// the address and the size of its [`super::area`]; returns a descriptor to map there. It does
    /// not end the turn.
    pub const FIND_PATCHES: u32 = 70;
    /// The thread waits for an [`super::order::Order`]. Takes the result of the last.
    pub const AWAIT_ORDER: u32 = 80;
    /// A host of a `Sim` has got past the test harness and the test's body.
    #[cfg(not(guest))]
    pub const HOST_BEGINS: u32 = 35;
    /// Such a host panics. Takes the address and length of the panic's text.
    #[cfg(not(guest))]
    pub const PANICKED: u32 = 36;
}

/// The causes and the answers of [`op::STEPPED`].
pub mod stepped {
    pub const BY_PROBE: u64 = 0;
    pub const BY_STEP: u64 = 1;
    /// The page traps are lifted, as was asked, and the turn ends.
    pub const TO_END_TURN: u64 = 3;
    /// A probe came while the runtime was serving a page trap, and is dropped.
    pub const BY_UNTIMELY_PROBE: u64 = 4;
    /// Only under gdb: by a fault, which may be a breakpoint, or after a store that may be watched.
    pub const BY_FAULT: u64 = 5;
    pub const BY_WATCH: u64 = 6;
    /// One of the counters in [`super::Pace`] has run out.
    pub const BY_ROUNDS: u64 = 7;
    pub const BY_PAUSES: u64 = 8;
    pub const BY_ATOMICS: u64 = 9;
    /// Only under gdb: the runtime has carried out an instruction that a patch had made trap.
    pub const BY_EMULATION: u64 = 10;

    pub const RUN_ON: i64 = 0;
    /// Stop again after one instruction.
    pub const STEP: i64 = 1;
    /// The breakpoint is the guest's own.
    pub const NOT_OURS: i64 = 2;
    /// Lift the page traps, and call again to end the turn.
    pub const LIFT_TRAPS: i64 = 3;
    /// The process has become part of a snapshot, and the thread takes orders from now on.
    pub const TAKE_ORDERS: i64 = 10;
    /// Go on, stepping or not as before the stop. The guest does so for any answer not named here.
    #[cfg(not(guest))]
    pub const AS_BEFORE: i64 = 45;
}

/// In the upper half of a signal's `si_errno`, this says that the lower half is its real `si_code`.
pub const SIGNAL_CODE_MARK: u16 = 0x5244;

/// Those whose default action is to do nothing: CHLD, CONT, URG and WINCH.
pub const HARMLESS_SIGNALS: [i32; 4] = [17, 18, 23, 28];

/// Patches find their counters by `gs`, so only the runtime may set it.
pub const ARCH_SET_GS: u32 = 0x1001;

pub const FIRST_VERBS_CALL: u32 = 0x100;
pub const SERVE_FORKS: i64 = 1;
pub const PROGRAM_BYTES: usize = 16 << 10;
/// A program whose first argument is this does not start. The runtime acts as `ssh` in its place.
pub const REMOTE_SHELL: &core::ffi::CStr = c"ssh (simulated)";
/// If a fork server's child gets a length from [`op::BORN`], it is to run a shell for `ssh`. This
/// descriptor then holds that many bytes: the shell's arguments, each with a NUL.
pub const COMMAND_FD: i32 = 3;
/// A value that a guest which scribbles on the arena will not hit upon.
pub const YIELDING: u64 = u64::from_le_bytes(*b"yielding");

/// The addresses of the runtime's `clock_gettime`, `gettimeofday`, `time` and `getcpu`.
pub type VdsoTargets = [u64; 4];

/// Empty polls and clock reads that a thread may make after progress before it yields.
pub const FIRST_IDLE_BUDGET: u64 = 128;

/// Loop rounds and `pause`s that a thread may make after a call, a post, a poll or a read of a clock
/// before it yields.
pub const FIRST_ROUNDS: u64 = 4096;
pub const FIRST_PAUSES: u64 = 128;

/// A turn that copies more than this pays for it, at its next call, post, poll or read of a clock.
pub const FREE_COPY_BYTES: u64 = FIRST_ROUNDS * BYTES_COPIED_PER_NANO;
pub const BYTES_COPIED_PER_NANO: u64 = 16;

pub const NANOS_PER_CLOCK_READ: u64 = 10;

/// What the monotonic clocks and the time stamp counter read when a run begins.
pub const UPTIME_NANOS: u64 = 1_000_000_000_000;

/// With no ASLR all programs would have their buffers at the same addresses, and one that takes its own for its
/// peer's would work. So its heap and its mappings begin this many steps away.
pub const fn layout_of(pid: u64) -> u64 {
    // A prime, so that neighbouring hosts differ as well as neighbouring processes.
    1 + pid % 17
}

/// Of each host.
pub const MEMORY_BYTES: u64 = 64 << 30;

pub const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// In the name of a file in memory, this says that its pages count as huge ones.
pub const HUGE_FILE_MARK: &core::ffi::CStr = c"rdmasim-huge";

pub mod stop {
    pub const AFTER_POST: u64 = 1;
    pub const AFTER_POLL: u64 = 2;
    pub const BEFORE_ARMING: u64 = 4;
    pub const AFTER_ARMING: u64 = 8;
}

/// The kinds of patch.
pub mod patched {
    pub const COUNTS: u64 = 1;
    pub const CPUID: u64 = 2;
    /// And the other instructions that the runtime carries out or refuses.
    pub const RDRAND: u64 = 4;
    #[cfg(not(guest))]
    pub const ALL: u64 = COUNTS | CPUID | RDRAND;
}

/// The running thread's clock, and when it must yield. The supervisor sets it for each turn.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// Nanoseconds since the run began. Each read of a clock advances it a little.
    pub now: u64,
    /// Nanoseconds from 1970 to the run's beginning.
    pub epoch: u64,
    pub idle_left: u64,
    /// Empty polls and clock reads in this turn since its last progress.
    pub idled: u64,
    /// The reads of a clock by which it has put off its yield.
    pub reads_overdue: u64,
    /// Posts and successful polls left in this turn.
    pub calls_left: u64,
    /// The [`stop`]s at which it yields, however many are left.
    pub stops: u64,
    /// Whether this turn had a post or a successful poll.
    pub progressed: u64,
    /// Whether gdb may have set breakpoints or watchpoints for this turn.
    pub is_debugged: u64,
    /// Stands for one of the empty polls since then, with its CQ.
    pub marked_poll: u64,
    /// Where in the program that poll is, once it has come round again. Otherwise 0.
    pub site: u64,
    /// The thread yields as soon as it finds itself in this loop.
    pub patient_site: u64,
    /// [`YIELDING`] once the thread is certain to make a call.
    pub is_yielding: u64,
    /// The CPU that it runs on.
    pub cpu: u64,
    /// Its pending signals that the supervisor holds.
    pub held_signals: u64,
    pub trap_mask: TrapMask,
    /// Whether its process runs in its parent's memory, after `vfork`.
    pub is_borrower: u64,
    /// The kinds of patch that this run has not, and those that have been served in this turn. See [`patched`].
    pub omitted_patches: u64,
    pub emulated: u64,
    /// The bytes of its large copies since the turn began, or since its last empty poll.
    pub copied: u64,
    /// How far the host's clocks are ahead of `now`, and what each read adds to that. Both are 0 but in
    /// an experiment.
    pub skew: u64,
    pub skew_per_read: u64,
    /// How far the CPU time of its process, and its own, are behind `now`, modulo 2^64.
    pub cpu_lags: [u64; 2],
    /// Patched code counts these down, and reaches them through `gs`.
    pub rounds_left: u64,
    pub pauses_left: u64,
    pub atomics_left: u64,
    /// The sum of the rounds that were left at each empty poll or read of a clock, modulo 2^64.
    pub rounds_unused: u64,
    /// Where that code keeps a register for a moment.
    pub spare: u64,
    /// Whether the thread takes single steps, up to the access at which it is preempted.
    pub is_stepped: u64,
    /// Whether the guest library is amid something that no other thread may see.
    pub is_held: u64,
    /// The start and the end of the guest library's code, once the thread has stopped between two instructions.
    pub library_code: [u64; 2],
}

/// SIGTRAP, SIGSEGV and SIGSYS. The runtime needs them, and the kernel kills a thread that traps while
/// they are blocked.
pub const TRAP_SIGNALS: u64 = 1 << 4 | 1 << 10 | 1 << 30;

/// Which of those a thread believes that it has blocked.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TrapMask {
    pub blocked: u64,
    /// The real mask that it has set with them. The start or the end of a handler changes that unseen.
    pub beside: u64,
}

impl TrapMask {
    /// The whole mask of a thread whose real one is this.
    pub fn with(self, real: u64) -> u64 {
        if real == self.beside { real | self.blocked } else { real }
    }
}

/// The length of each stack that the runtime maps for signal handlers, and the word with which it ends.
pub const SIGNAL_STACK_BYTES: u64 = (8 << 20) - 4096;
pub const SIGNAL_STACK_MARK: u64 = u64::from_be_bytes(*b"sigstack");

/// Where in a NIC's page of registers those begin by which sends are announced.
pub const SEND_DOORBELLS: u64 = 0x800;

/// In the answer to [`op::RANG`]: the store counts as a post, at which the thread may have to yield.
pub const HAS_POSTED: i64 = 0x100;

/// Where in the arena a byte says whether the supervisor wants each [`op::MARK`].
pub const MARKS_OFFSET: u64 = 4095;

/// Where in the arena the [`TrapList`] is.
pub const TRAP_LIST_OFFSET: u64 = 320;
/// A queued SIGSYS with this for its sender's pid makes the runtime set the listed traps, and begin
/// the steps of [`Pace::is_stepped`].
pub const ARM_TRAPS: i32 = -1;
pub const MOST_TRAPS: usize = 112;
/// The thread goes on with its access, under what the [`TrapList`] now holds.
pub const SAME_TURN: i64 = 1;

/// The memory that is watched during the running thread's turn.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TrapList {
    pub count: u64,
    /// By their start.
    pub ranges: [TrappedRange; MOST_TRAPS],
    /// Where the length of the turn's log is.
    pub log_length: u64,
    /// If not 0, a loop that strides over unwatched bytes runs on untrapped for at least so many rounds.
    pub shortest_leap: u64,
    /// If not 0, it begins with a leap as long as it was seen to run the last time.
    pub expects_repeats: u64,
    /// How many more accesses to unwatched bytes of a watched page are stepped over.
    pub steps_left: u64,
    /// None is once [`Pace::idled`] has passed this.
    pub most_empty_polls: u64,
    /// Not 0 if the runtime lifted the traps by itself: a system call's number plus one, if it
    /// was for that.
    pub lifted_for: u64,
}

const _: () = assert!(size_of::<Pace>() as u64 <= TRAP_LIST_OFFSET);
const _: () = assert!(TRAP_LIST_OFFSET + size_of::<TrapList>() as u64 <= MARKS_OFFSET);

impl TrapList {
    pub const LIFTED_FOR_STEPS: u64 = u64::MAX;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TrappedRange {
    pub start: u64,
    pub end: u64,
    /// It is watched once the turn's log is so long.
    pub from_logged: u32,
    pub stores_only: u32,
}

/// What clock `id` reads at `pace.now`, in nanoseconds.
pub const fn read_clock(id: i32, pace: &Pace) -> Option<u64> {
    let now = pace.now.saturating_add(pace.skew);
    match id {
        // REALTIME, with its COARSE and ALARM forms, and TAI.
        0 | 5 | 8 | 11 => Some(pace.epoch.saturating_add(now)),
        // MONOTONIC, with its RAW and COARSE forms, and BOOTTIME.
        1 | 4 | 6 | 7 | 9 => Some(UPTIME_NANOS.saturating_add(now)),
        // The CPU time of the process, and of the thread.
        2 | 3 => Some(now.wrapping_sub(pace.cpu_lags[id as usize - 2])),
        _ => None,
    }
}
