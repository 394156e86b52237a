//! The optional features of the processor that programs see. Any that the real one lacks is left out.

use core::arch::x86_64::__cpuid_count;

/// A register of `cpuid`, and the name of each of its bits that programs may see.
pub struct Features {
    leaf: u32,
    is_in_ebx: bool,
    named: &'static [(u32, &'static str)],
}

#[rustfmt::skip]
pub const BASIC: Features = Features { leaf: 1, is_in_ebx: false, named: &[
    (0, "sse3"), (1, "pclmulqdq"), (9, "ssse3"), (12, "fma"), (13, "cmpxchg16b"), (19, "sse4.1"),
    (20, "sse4.2"), (22, "movbe"), (23, "popcnt"), (25, "aes"), (26, "xsave"), (27, "osxsave"),
    (28, "avx"), (29, "f16c"), (30, "rdrand"),
] };
#[rustfmt::skip]
pub const STRUCTURED: Features = Features { leaf: 7, is_in_ebx: true, named: &[
    (0, "fsgsbase"), (3, "bmi1"), (5, "avx2"), (8, "bmi2"), (18, "rdseed"), (19, "adx"),
] };
#[rustfmt::skip]
pub const EXTENDED: Features = Features { leaf: 0x8000_0001, is_in_ebx: false, named: &[
    (0, "lahf"), (5, "lzcnt"), (8, "prefetchw"),
] };

impl Features {
    /// Those that the real processor has.
    pub fn present(&self) -> impl Iterator<Item = (u32, &'static str)> {
        #[allow(unused_unsafe)]
        // SAFETY: every x86-64 processor has the instruction.
        let real = unsafe { __cpuid_count(self.leaf, 0) };
        let bits = if self.is_in_ebx { real.ebx } else { real.ecx };
        self.named.iter().copied().filter(move |(bit, _)| bits >> bit & 1 != 0)
    }
}
