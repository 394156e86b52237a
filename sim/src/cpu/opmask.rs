//! The bytes that a masked move touches. With AVX-512, libc's `memset` clears a few bytes by such a
//! store of a whole vector.

use std::arch::x86_64::__cpuid_count;
use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::Mnemonic::*;
use iced_x86::{Instruction, Register};

use crate::sys::{GuestMemory, saved_vectors};

/// Parts of the XSAVE area of a signal's frame: the vectors' low halves, their high ones, and the masks.
pub(super) const LOW_OFFSET: u64 = 160;
static HIGH_OFFSET: LazyLock<u64> = LazyLock::new(|| __cpuid_count(0xd, 2).ebx.into());
static MASKS_OFFSET: LazyLock<u64> = LazyLock::new(|| __cpuid_count(0xd, 5).ebx.into());

/// From its first active element to its last, counted from the operand's start. Nothing if it is no
/// masked move. The thread's registers are saved at `saved_at`.
pub fn active_bytes(
    decoded: &Instruction,
    memory: GuestMemory,
    saved_at: u64,
) -> Option<Range<u64>> {
    let size = decoded.memory_size();
    let saved = |offset: u64| Some(saved_vectors(memory, saved_at).ok()?.wrapping_add(offset));
    #[rustfmt::skip]
    let mask: u64 = match decoded.mnemonic() {
        Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64 | Vmovups | Vmovupd | Vmovaps | Vmovapd
            if decoded.op_mask() != Register::None =>
        {
            memory.read(saved(*MASKS_OFFSET + 8 * decoded.op_mask().number() as u64)?).ok()?
        }
        // AVX2 has no mask registers, and takes the signs of a vector's elements.
        Vpmaskmovd | Vpmaskmovq | Vmaskmovps | Vmaskmovpd => {
            let place = 16 * decoded.op1_register().number() as u64;
            let half = |offset: u64| memory.read::<[i8; 16]>(saved(offset + place)?).ok();
            let bytes = [half(LOW_OFFSET)?, half(*HIGH_OFFSET)?].concat();
            let elements = bytes.chunks(size.element_size()).rev();
            elements.fold(0, |mask, element| mask << 1 | u64::from(element[element.len() - 1] < 0))
        }
        _ => return None,
    };
    let mask = mask & u64::MAX >> (64 - size.element_count());
    let offset = |element: u32| u64::from(element) * size.element_size() as u64;
    (mask != 0).then(|| offset(mask.trailing_zeros())..offset(64 - mask.leading_zeros()))
}
