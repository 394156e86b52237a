//! The memory that the kernel loads or stores for a system call, which no page trap sees.

use core::ops::Range;

use super::checked;
use super::kernel::{Registers, nr};

const MOST_VECTORS: u64 = 1024;

/// The first answer of `look`, which gets each buffer and whether it is stored to. How much a call
/// will store is not known, so only the first byte counts.
pub fn find<T>(call: &Registers, look: impl Fn(Range<u64>, bool) -> Option<T>) -> Option<T> {
    let load = |address: u64, length| look(address..address.saturating_add(length), false);
    let (vectors, count) = match call.rax as u32 {
        nr::READ | nr::PREAD | nr::RECVFROM => {
            return look(call.rsi..call.rsi.saturating_add(call.rdx.min(1)), true);
        }
        nr::WRITE | nr::PWRITE | nr::SENDTO => return load(call.rsi, call.rdx),
        nr::WRITEV | nr::PWRITEV => (call.rsi, call.rdx),
        nr::SENDMSG => {
            // SAFETY: a `msghdr` begins with a name, its length, the vectors and their count.
            let [_, _, vectors, count] = unsafe { checked::read::<[u64; 4]>(call.rsi) }.ok()?;
            (vectors, count)
        }
        _ => return None,
    };
    // SAFETY: a vector is an address and a length.
    let vector =
        |index| unsafe { checked::read::<[u64; 2]>(vectors.wrapping_add(16 * index)) }.ok();
    (0..count.min(MOST_VECTORS))
        .map_while(vector)
        .find_map(|[address, length]| load(address, length))
}
