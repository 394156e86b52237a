//! The one reordering that x86 allows: a load may pass its thread's earlier stores to other addresses.
//!
//! The thread runs on past such a load. Its stores are then taken back while it rests, and made again.

use iced_x86::{FlowControl, Mnemonic, Register};

use super::history::Halt;
use super::instruction::{Instruction, is_plain, loads, writes};
use crate::sys::{GuestMemory, Mapping};

/// A processor has room for more.
const MOST_STORES: usize = 16;

#[derive(Clone)]
struct Store {
    address: u64,
    /// What memory does not hold now: the old bytes, or while the store is hidden the new ones.
    other_bytes: Vec<u8>,
    is_local: bool,
}

impl Store {
    fn swap(&mut self, memory: GuestMemory) {
        // If the memory has gone, so has the store. If it has only been protected, the store came first.
        if let Some(bytes) = memory.read_under_traps(self.address, self.other_bytes.len()) {
            let bytes = std::mem::replace(&mut self.other_bytes, bytes);
            if memory.write_bytes(self.address, &bytes).is_err() {
                let _ = memory.patch(self.address, &bytes);
            }
        }
    }
}

/// A thread's latest stores, oldest first.
#[derive(Clone, Default)]
pub struct StoreBuffer(Vec<Store>);

impl StoreBuffer {
    /// The thread is about to run `instruction`. Gives whether that is a load which passes a store, and
    /// neither is to its own frame.
    pub fn note(&mut self, instruction: &Instruction, halt: &Halt) -> bool {
        if drains(instruction) {
            self.drain();
            return false;
        }
        let mut passes = false;
        // What is pushed is the thread's alone, and a backtrace needs it.
        let is_data = !instruction.is_counting() && !instruction.decoded.is_stack_instruction();
        for used in instruction.memory.iter().filter(|_| is_data) {
            let place = instruction.locate(used, &halt.registers, halt.thread_pointer);
            let found = place.and_then(|(address, size)| {
                Some((address, halt.memory.read_under_traps(address, size)?))
            });
            let Some((address, other_bytes)) = found else {
                self.drain();
                return false;
            };
            let is_local = used.segment() == Register::FS || halt.is_in_frame(address);
            if writes(used.access()) {
                self.0.drain(..(self.0.len() + 1).saturating_sub(MOST_STORES));
                self.0.push(Store { address, other_bytes, is_local });
            } else if loads(used.access()) && !is_local {
                let mut shared = self.0.iter().filter(|it| !it.is_local);
                passes |= shared.any(|it| it.address != address);
            }
        }
        passes
    }

    /// Whatever it does unseen may be a fence.
    pub fn drain(&mut self) {
        self.0.clear();
    }

    /// A shared mapping may be a NIC's registers, which take a store at once.
    pub fn can_hide(&self, memory: GuestMemory) -> bool {
        let mut shared = Mapping::all(memory).into_iter().flatten().filter(|it| it.shared);
        !shared.any(|mapping| self.0.iter().any(|it| mapping.range.contains(&it.address)))
    }

    pub fn hide(&mut self, memory: GuestMemory) {
        self.0.iter_mut().rev().for_each(|store| store.swap(memory));
    }

    pub fn reveal(mut self, memory: GuestMemory) {
        self.0.iter_mut().for_each(|store| store.swap(memory));
    }
}

/// A jump through a pointer may lead into the guest library, whose steps are not seen.
fn drains(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let decoded = &instruction.decoded;
    // It leaves some of its bytes alone.
    let is_masked = decoded.has_op_mask()
        || matches!(
            decoded.mnemonic(),
            Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq | Maskmovdqu | Vmaskmovdqu
        );
    instruction.is_atomic()
        || !is_plain(decoded)
        || instruction.reads_the_clock()
        || decoded.is_string_instruction()
        || is_masked
        || matches!(decoded.mnemonic(), Mfence | Sfence | Cli)
        || matches!(decoded.flow_control(), FlowControl::IndirectCall | FlowControl::IndirectBranch)
}
