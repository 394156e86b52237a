//! The one processor that programs see, and its random numbers.
//!
//! It is an Intel Broadwell with four cores at 1 GHz. Every server processor since then has its
//! features, and any that the real one lacks is left out.

use core::arch::x86_64::{__cpuid_count, CpuidResult};

use super::kernel::{self, Registers, nr};
use super::{pace, watch};
use crate::features::{self, Features};
use crate::protocol::patched;

const HLT: u8 = 0xf4;
const CPUID: u8 = 0xa2;
const LAST_LEAF: u32 = 0x16;
const LAST_EXTENDED_LEAF: u32 = 0x8000_0008;
const CORES: u32 = 4;
const MEGAHERTZ: u32 = 1000;
const BRAND: [u8; 48] = *b"Intel(R) Xeon(R) simulated CPU @ 1.00GHz\0\0\0\0\0\0\0\0";

const fn bits(numbers: &[u32]) -> u32 {
    match numbers {
        [] => 0,
        [first, rest @ ..] => 1 << *first | bits(rest),
    }
}

const BASIC_EDX: u32 = 0x178b_fbff;
/// SYSCALL, NX, RDTSCP and long mode.
const EXTENDED_EDX: u32 = bits(&[11, 20, 27, 29]);

/// Type, level, KiB and the cores that share it, as in sysfs. Each has 8 ways and lines of 64 bytes.
const CACHES: [[u32; 4]; 4] =
    [[1, 1, 32, 1], [2, 1, 32, 1], [3, 2, 1024, 1], [3, 3, 32_768, CORES]];

/// For a patch that is a `hlt`, by the byte after that.
pub fn kind_of_patch(opcode: u8) -> u64 {
    if opcode == CPUID { patched::CPUID } else { patched::RDRAND }
}

/// Carries out the instruction, if it is a `cpuid`, `rdrand`, `rdseed` or `rdpid` whose `0f` a patch
/// has turned into `hlt`. A `wrgsbase` is refused.
pub fn emulate(registers: &mut Registers) -> bool {
    // SAFETY: each byte is read only if those before it say that the instruction goes on.
    let byte = |index: u64| unsafe { registers.code(index) };
    let size_prefix = Some(byte(0)).filter(|prefix| matches!(prefix, 0x66 | 0xf3));
    let mut start = u64::from(size_prefix.is_some());
    let rex = if byte(start) & 0xf0 == 0x40 { byte(start) } else { 0 };
    start += u64::from(rex != 0);
    if byte(start) != HLT {
        return false;
    }
    let kind = kind_of_patch(byte(start + 1));
    pace::update(|pace| pace.emulated |= kind);
    if kind == patched::CPUID {
        let answer = identify(registers.rax as u32, registers.rcx as u32).map(u64::from);
        [registers.rax, registers.rbx, registers.rcx, registers.rdx] = answer;
        registers.rip += start + 2;
    } else if byte(start + 1) == 0xc7 && byte(start + 2) >= 0xf0 {
        const STATUS_FLAGS: u64 = 0x8d5;
        const CARRY: u64 = 1;
        let number = byte(start + 2) & 7 | (rex & 1) << 3;
        let before = *registers.general(number);
        *registers.general(number) = match size_prefix {
            Some(0xf3) => pace::cpu().into(),
            _ if rex & 8 != 0 => random(),
            Some(_) => before & !0xffff | random() & 0xffff,
            None => random() & 0xffff_ffff,
        };
        if size_prefix != Some(0xf3) {
            registers.flags = registers.flags & !STATUS_FLAGS | CARRY;
        }
        registers.rip += start + 3;
    } else if size_prefix == Some(0xf3) && byte(start + 1) == 0xae {
        super::unsupported("the instruction wrgsbase");
    } else {
        return false;
    }
    true
}

fn random() -> u64 {
    let mut value: u64 = 0;
    // The call ends the turn.
    watch::lift();
    // SAFETY: eight bytes are written to a local.
    unsafe { kernel::syscall(nr::GETRANDOM, [&raw mut value as u64, 8, 0, 0, 0, 0]) };
    value
}

/// eax, ebx, ecx and edx.
fn identify(leaf: u32, subleaf: u32) -> [u32; 4] {
    #[allow(unused_unsafe)]
    // SAFETY: every x86-64 processor has the instruction.
    let real = || unsafe { __cpuid_count(leaf, subleaf) };
    let shown = |all: Features| all.present().fold(0, |word, (bit, _)| word | 1 << bit);
    let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
    match (leaf, subleaf) {
        (0, _) => [LAST_LEAF, word(b"Genu"), word(b"ntel"), word(b"ineI")],
        (1, _) => [
            0x406f1,
            pace::cpu() << 24 | CORES << 16 | 8 << 8,
            shown(features::BASIC),
            real().edx & BASIC_EDX,
        ],
        // Says to look at leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0..4) => {
            let [kind, level, size, cores] = CACHES[subleaf as usize];
            let sharing = (CORES - 1) << 26 | (cores - 1) << 14;
            [sharing | 1 << 8 | level << 5 | kind, 7 << 22 | 63, size * 1024 / (8 * 64) - 1, 0]
        }
        (7, 0) => [0, shown(features::STRUCTURED), 0, 0],
        (0xb, 0) => [0, 1, 1 << 8, pace::cpu()],
        (0xb, 1) => [CORES.ilog2(), CORES, 2 << 8 | 1, pace::cpu()],
        (0xb, _) => [0, 0, subleaf & 0xff, pace::cpu()],
        // The real `xsave` fills buffers that are sized by this.
        (0xd, _) => {
            let CpuidResult { eax, ebx, ecx, edx } = real();
            [eax, ebx, ecx, edx]
        }
        (0x15, _) => [1, 40, MEGAHERTZ * 1_000_000 / 40, 0],
        (0x16, _) => [MEGAHERTZ, MEGAHERTZ, 100, 0],
        (0x8000_0000, _) => [LAST_EXTENDED_LEAF, 0, 0, 0],
        (0x8000_0001, _) => [0, 0, shown(features::EXTENDED), real().edx & EXTENDED_EDX],
        (0x8000_0002..=0x8000_0004, _) => {
            let words = &BRAND.as_chunks().0[4 * (leaf as usize - 0x8000_0002)..];
            [0, 1, 2, 3].map(|index| word(&words[index]))
        }
        (0x8000_0006, _) => [0, 0, 1024 << 16 | 6 << 12 | 64, 0],
        // The time stamp counter is invariant.
        (0x8000_0007, _) => [0, 0, 0, 1 << 8],
        (0x8000_0008, _) => [48 << 8 | 46, 0, 0, 0],
        _ => [0; 4],
    }
}
