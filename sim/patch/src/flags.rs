//! Whether the status flags matter at an instruction. Counting is faster where they do not.

use iced_x86::{FlowControl, Instruction, Mnemonic, RflagsBits};

use crate::instructions::is_branch;
use crate::loops::index_of;

/// Without the adjust flag, which no 64-bit instruction acts on.
const STATUS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::PF | RflagsBits::CF;
const MOST_INSTRUCTIONS: u32 = 48;

/// True only if every path from `address` sets each flag before it reads it.
pub fn are_dead(code: &[Instruction], address: u64) -> bool {
    let mut budget = MOST_INSTRUCTIONS;
    are_unread(code, address, STATUS, &mut budget)
}

fn are_unread(code: &[Instruction], address: u64, mut flags: u32, budget: &mut u32) -> bool {
    let Some(start) = index_of(code, address) else { return false };
    for instruction in &code[start..] {
        if *budget == 0 || instruction.rflags_read() & flags != 0 {
            return false;
        }
        *budget -= 1;
        if !may_keep_flags(instruction) {
            flags &= !instruction.rflags_modified();
        }
        match instruction.flow_control() {
            _ if flags == 0 => return true,
            FlowControl::Next => {}
            FlowControl::Call | FlowControl::IndirectCall => return true,
            _ if is_branch(instruction) => {
                let is_unread = are_unread(code, instruction.near_branch_target(), flags, budget);
                if !is_unread || instruction.is_jmp_short_or_near() {
                    return is_unread;
                }
            }
            // Hand-written code may return a result in them.
            _ => return false,
        }
    }
    false
}

/// These change none if their count is 0.
fn may_keep_flags(instruction: &Instruction) -> bool {
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    instruction.is_string_instruction()
        || matches!(
            instruction.mnemonic(),
            Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shld | Shr | Shrd
        )
}
