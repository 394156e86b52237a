//! Raw system calls, and the parts of the x86-64 Linux ABI that the runtime uses. It cannot use
//! libc for these: it runs before libc is set up, and inside libc's own calls.

use core::arch::asm;

use crate::protocol::{SIGNAL_CODE_MARK, UNFILTERED};

pub mod nr {
    pub const READ: u32 = 0;
    pub const WRITE: u32 = 1;
    pub const CLOSE: u32 = 3;
    pub const FSTAT: u32 = 5;
    pub const LSEEK: u32 = 8;
    pub const MMAP: u32 = 9;
    pub const MPROTECT: u32 = 10;
    pub const MUNMAP: u32 = 11;
    pub const BRK: u32 = 12;
    pub const SIGACTION: u32 = 13;
    pub const SIGPROCMASK: u32 = 14;
    pub const PREAD: u32 = 17;
    pub const PWRITE: u32 = 18;
    pub const WRITEV: u32 = 20;
    pub const MADVISE: u32 = 28;
    pub const SHMAT: u32 = 30;
    pub const PAUSE: u32 = 34;
    pub const SENDTO: u32 = 44;
    pub const RECVFROM: u32 = 45;
    pub const SENDMSG: u32 = 46;
    pub const CLONE: u32 = 56;
    pub const FORK: u32 = 57;
    pub const VFORK: u32 = 58;
    pub const EXECVE: u32 = 59;
    pub const SHMDT: u32 = 67;
    pub const FCNTL: u32 = 72;
    pub const FLOCK: u32 = 73;
    pub const FSYNC: u32 = 74;
    pub const FDATASYNC: u32 = 75;
    pub const SIGPENDING: u32 = 127;
    pub const SIGTIMEDWAIT: u32 = 128;
    pub const SIGSUSPEND: u32 = 130;
    pub const SIGALTSTACK: u32 = 131;
    pub const FSTATFS: u32 = 138;
    pub const PRCTL: u32 = 157;
    pub const ARCH_PRCTL: u32 = 158;
    pub const GETTID: u32 = 186;
    pub const TKILL: u32 = 200;
    pub const CLOCK_GETTIME: u32 = 228;
    pub const EXIT_GROUP: u32 = 231;
    pub const PSELECT: u32 = 270;
    pub const PPOLL: u32 = 271;
    pub const EPOLL_PWAIT: u32 = 281;
    pub const SIGNALFD: u32 = 282;
    pub const SIGNALFD4: u32 = 289;
    pub const PWRITEV: u32 = 296;
    pub const GETRANDOM: u32 = 318;
    pub const MEMFD_CREATE: u32 = 319;
    pub const EXECVEAT: u32 = 322;
    pub const CLOSE_RANGE: u32 = 436;
    pub const EPOLL_PWAIT2: u32 = 441;
}

pub const EINTR: i64 = 4;
pub const EAGAIN: i64 = 11;
pub const ENOMEM: i64 = 12;
pub const EFAULT: i64 = 14;
pub const EINVAL: i64 = 22;
pub const ENOSYS: i64 = 38;

pub const TRAP_FLAG: u64 = 0x100;
/// The size of a set of signals.
pub const MASK_BYTES: u64 = 8;

/// The interrupted thread's state, as a signal handler gets it (`ucontext_t`).
#[repr(C)]
pub struct Context {
    _flags_and_link: [u64; 2],
    /// Of the alternate stack.
    pub stack_start: u64,
    _stack_flags: u64,
    pub stack_bytes: u64,
    pub registers: Registers,
    _segments: u64,
    pub fault_code: u64,
    _fault: [u64; 3],
    pub vector_registers: u64,
    _reserved: [u64; 8],
    pub blocked: u64,
}

#[repr(C)]
pub struct Registers {
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    _r11: u64,
    pub r12_to_r15: [u64; 4],
    pub rdi: u64,
    pub rsi: u64,
    pub rbp: u64,
    pub rbx: u64,
    pub rdx: u64,
    pub rax: u64,
    pub rcx: u64,
    pub rsp: u64,
    pub rip: u64,
    pub flags: u64,
}

impl Registers {
    /// By its number in machine code: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 and so on.
    pub fn general(&mut self, number: u8) -> &mut u64 {
        const PLACES: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];
        // SAFETY: the first sixteen fields are words.
        unsafe { &mut *(&raw mut *self).cast::<u64>().add(PLACES[usize::from(number & 15)]) }
    }

    /// A byte of the next instruction.
    ///
    /// # Safety
    /// The instruction has faulted, and the bytes before this one say that it is so long.
    pub unsafe fn code(&self, index: u64) -> u8 {
        // SAFETY: the caller's duty.
        unsafe { *((self.rip + index) as *const u8) }
    }

    /// Of the system call that the thread is making.
    pub fn arguments(&self) -> [u64; 6] {
        [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9]
    }
}

/// `siginfo_t`.
#[repr(C)]
pub struct SignalInfo {
    pub number: i32,
    errno: i32,
    pub code: i32,
    _padding: i32,
    /// Or, in its lower half, the sender's pid.
    pub address: u64,
    _details: [u64; 13],
}

impl SignalInfo {
    pub const EMPTY: Self =
        Self { number: 0, errno: 0, code: 0, _padding: 0, address: 0, _details: [0; 13] };

    /// Puts the code of a signal from the supervisor in its place.
    pub fn restore_code(&mut self) {
        if (self.errno >> 16) as u16 == SIGNAL_CODE_MARK {
            (self.errno, self.code) = (0, (self.errno as i16).into());
        }
    }
}

/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn syscall(number: u32, args: [u64; 6]) -> i64 {
    let result: i64;
    // SAFETY: the caller's duty. `rdi` and `r8` are cleared so that the mark of `unfiltered` cannot
    // linger there into a later call that takes fewer arguments.
    unsafe {
        asm!(
            "syscall",
            "xor edi, edi",
            "xor r8d, r8d",
            inout("rax") i64::from(number) => result,
            inout("rdi") args[0] => _,
            in("rsi") args[1], in("rdx") args[2], in("r10") args[3],
            inout("r8") args[4] => _, in("r9") args[5],
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}

pub fn mark_unfiltered(first: u32) -> u64 {
    u64::from(UNFILTERED) << 32 | u64::from(first)
}

/// A call that goes straight to the kernel.
///
/// # Safety
/// The arguments must be valid for the call.
pub unsafe fn unfiltered(number: u32, first: u32, rest: [u64; 4]) -> i64 {
    let [b, c, d, e] = rest;
    // SAFETY: the caller's duty.
    unsafe { syscall(number, [mark_unfiltered(first), b, c, d, e, 0]) }
}

/// An `mprotect` of which the supervisor does not hear.
///
/// # Safety
/// No fault may follow that nobody expects.
pub unsafe fn protect(start: u64, length: u64, protection: u64) -> i64 {
    // SAFETY: the caller's duty.
    unsafe { syscall(nr::MPROTECT, [start, length, protection, 0, mark_unfiltered(0), 0]) }
}

/// Fresh zeroed pages.
pub fn allocate(bytes: u64) -> Option<u64> {
    const READ_WRITE: u64 = 3;
    const PRIVATE_ANONYMOUS: u64 = 0x22;
    // SAFETY: the kernel picks an unused address.
    let address = unsafe { syscall(nr::MMAP, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS, !0, 0]) };
    u64::try_from(address).ok()
}

/// Sets one of the calling thread's options that takes a number.
pub fn set_option(option: u32, value: u64) {
    // SAFETY: no argument is an address.
    unsafe { unfiltered(nr::PRCTL, option, [value, 0, 0, 0]) };
}
