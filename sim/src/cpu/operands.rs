//! The values that a stopped thread's next instruction works on.

use std::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use iced_x86::{Mnemonic, OpKind, Register};

use super::history::Halt;
use super::instruction::{Instruction, number, register_value, sign_extend};
use super::opmask::LOW_OFFSET;
use crate::sys::{GuestMemory, saved_vectors};

/// The first sixteen bytes at most of a register in the frame at `saved_at`.
pub fn saved_register(register: Register, memory: GuestMemory, saved_at: u64) -> Option<Vec<u8>> {
    const MMX_OFFSET: u64 = 32;
    static UPPER_SIXTEEN_OFFSET: LazyLock<u64> = LazyLock::new(|| __cpuid_count(0xd, 7).ebx.into());
    let offset = match register.number() as u64 {
        number if register.is_mm() => MMX_OFFSET + 16 * number,
        _ if !register.is_vector_register() => {
            return Some(
                register_value(&memory.read(saved_at).ok()?, register)?.to_le_bytes().into(),
            );
        }
        number @ ..16 => LOW_OFFSET + 16 * number,
        number => *UPPER_SIXTEEN_OFFSET + 64 * (number - 16),
    };
    memory.read_array(saved_vectors(memory, saved_at).ok()?.wrapping_add(offset), 16).ok()
}

impl Halt {
    /// What lies this near the stack pointer is taken for local variables.
    pub fn is_in_frame(&self, address: u64) -> bool {
        address.abs_diff(self.registers.stack_pointer()) <= 1024
    }

    /// Nothing if it is in a vector register.
    pub fn operand(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        let decoded = &instruction.decoded;
        match decoded.op_kind(index) {
            OpKind::Register => register_value(&self.registers, decoded.op_register(index)),
            OpKind::Memory => {
                let used = instruction.memory.first()?;
                let (address, size) =
                    instruction.locate(used, &self.registers, self.thread_pointer)?;
                self.memory.read_under_traps(address, size).map(|bytes| number(&bytes))
            }
            _ => decoded.try_immediate(index).ok(),
        }
    }

    /// What the instruction compares with 0, if it is one of the program's own sums or masks.
    pub fn gap(&self, instruction: &Instruction) -> Option<i64> {
        let decoded = Some(&instruction.decoded).filter(|_| !instruction.is_counting())?;
        let operand = |index| self.operand(instruction, index);
        let result = match decoded.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Sub => operand(0)?.wrapping_sub(operand(1)?),
            Mnemonic::Add => operand(0)?.wrapping_add(operand(1)?),
            Mnemonic::Inc => operand(0)?.wrapping_add(1),
            Mnemonic::Dec => operand(0)?.wrapping_sub(1),
            Mnemonic::Test | Mnemonic::And => operand(0)? & operand(1)?,
            _ => return None,
        };
        let is_in_memory = decoded.op0_kind() == OpKind::Memory;
        let size =
            if is_in_memory { decoded.memory_size().size() } else { decoded.op0_register().size() };
        Some(sign_extend(result, size))
    }
}
