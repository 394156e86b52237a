//! The kinds of instruction that a plan tells apart.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

/// A `jmp` or a `jcc` that names its target.
pub fn is_branch(instruction: &Instruction) -> bool {
    instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near()
}

/// The same, or a `loop` or `jrcxz`. Those have no long form, and so cannot move.
pub fn is_jump(instruction: &Instruction) -> bool {
    is_branch(instruction) || instruction.flow_control() == FlowControl::ConditionalBranch
}

/// Whether it may be the last that takes a frame down, so that a jump after it is a tail call.
pub fn ends_frame(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Pop | Mnemonic::Leave)
        || instruction.mnemonic() == Mnemonic::Add && instruction.op0_register() == Register::RSP
}

/// A jump as for a `switch` or a computed `goto`. One through a plain pointer is a tail call.
pub fn is_table_jump(instruction: &Instruction) -> bool {
    instruction.code() == Code::Jmp_rm64
        && (instruction.op0_kind() == OpKind::Register
            || instruction.memory_index() != Register::None)
}

/// The register by which a table jump goes, or that another instruction may prepare for one.
pub fn lookup_register(instruction: &Instruction) -> Option<Register> {
    match instruction.op0_kind() {
        _ if instruction.mnemonic() == Mnemonic::Cdqe => Some(Register::RAX),
        OpKind::Register if instruction.op_count() > 0 => {
            Some(instruction.op0_register().full_register())
        }
        OpKind::Memory if is_table_jump(instruction) => Some(instruction.memory_index()),
        _ => None,
    }
}

/// Whether it loads an address from a table, or adds the base to a distance that was.
pub fn ends_lookup(instruction: &Instruction) -> bool {
    match instruction.code() {
        Code::Mov_r64_rm64 => instruction.memory_index_scale() == 8,
        Code::Add_rm64_r64 | Code::Add_r64_rm64 => instruction.op1_kind() == OpKind::Register,
        _ => false,
    }
}

pub fn falls_through(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    !matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
}

pub fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

pub fn is_atomic(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix()
        || instruction.mnemonic() == Mnemonic::Xchg && instruction.op0_kind() == OpKind::Memory
}

pub fn reads_counter(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Rdtsc | Mnemonic::Rdtscp)
}

/// Its result depends on the real processor, or it would take `gs` from the patches. So it is made to
/// trap where it is.
pub fn is_emulated(instruction: &Instruction) -> bool {
    use Mnemonic::{Cpuid, Rdpid, Rdrand, Rdseed, Wrgsbase};
    matches!(instruction.mnemonic(), Cpuid | Rdrand | Rdseed | Rdpid | Wrgsbase)
}

/// It is counted or replaced, wherever it is.
pub fn is_hooked(instruction: &Instruction) -> bool {
    is_atomic(instruction) || reads_counter(instruction) || instruction.code() == Code::Pause
}

/// It does the same at another address. A call does not, since unwinders read its return address.
pub fn can_move(instruction: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::Next => {
            instruction.mnemonic() != Mnemonic::Endbr64
                && !is_emulated(instruction)
                && !instruction.is_privileged() | reads_counter(instruction)
        }
        _ => is_branch(instruction) || matches!(instruction.code(), Code::Retnq | Code::Jmp_rm64),
    }
}
