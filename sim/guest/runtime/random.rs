//! Sources of randomness that make no system call, and so need replacing.

use super::kernel::{self, nr};

/// `std::random_device::_M_getval`, which in libstdc++ is the `rdseed` or `rdrand` instruction.
#[unsafe(export_name = "_ZNSt13random_device9_M_getvalEv")]
extern "C" fn random_device_value() -> u32 {
    let mut value: u32 = 0;
    // The stack may be under a page trap, and the call ends the turn.
    super::watch::lift();
    // SAFETY: four bytes are written to a local.
    unsafe { kernel::syscall(nr::GETRANDOM, [&raw mut value as u64, 4, 0, 0, 0, 0]) };
    value
}
