//! The bytes that a masked move touches. With AVX-512, libc's `memset` clears a few bytes by such a
//! store of a whole vector.

use std::arch::x86_64::__cpuid_count;
use std::ops::Range;
use std::sync::LazyLock;

use iced_x86::Mnemonic::*;
use iced_x86::{Instruction, Register};

use crate::sys::{GuestMemory, saved_vectors};

/// Where the masks lie in the XSAVE area of a signal's frame.
static MASKS_OFFSET: LazyLock<u64> = LazyLock::new(|| __cpuid_count(0xd, 5).ebx.into());

/// From its first active element to its last, counted from the operand's start. Nothing if it is no
/// masked move. The thread's registers are saved at `saved_at`.
pub fn active_bytes(
    decoded: &Instruction,
    memory: GuestMemory,
    saved_at: u64,
) -> Option<Range<u64>> {
    #[rustfmt::skip]
    let is_move = matches!(
        decoded.mnemonic(),
        Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64 | Vmovups | Vmovupd | Vmovaps | Vmovapd
    );
    if !is_move || decoded.op_mask() == Register::None {
        return None;
    }
    let area = saved_vectors(memory, saved_at).ok()?;
    let place = *MASKS_OFFSET + 8 * decoded.op_mask().number() as u64;
    let mask: u64 = memory.read(area.wrapping_add(place)).ok()?;
    let size = decoded.memory_size();
    let mask = mask & u64::MAX >> (64 - size.element_count());
    let offset = |element: u32| u64::from(element) * size.element_size() as u64;
    (mask != 0).then(|| offset(mask.trailing_zeros())..offset(64 - mask.leading_zeros()))
}
