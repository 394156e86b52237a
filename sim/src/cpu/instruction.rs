//! What an instruction reads and writes.

use std::mem::offset_of;

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic,
    OpAccess, Register, RflagsBits, UsedMemory, UsedRegister,
};

use crate::abi::Pace;
use crate::sys::{GuestMemory, PAGE, Registers};

pub const LONGEST_INSTRUCTION: u64 = 15;

pub struct Instruction {
    pub decoded: iced_x86::Instruction,
    pub registers: Vec<UsedRegister>,
    pub memory: Vec<UsedMemory>,
}

/// A store that may be left out, as that of `rep movs`, loads nothing.
pub fn loads(access: OpAccess) -> bool {
    reads(access) && access != OpAccess::CondWrite
}

/// Whether the old value matters, as it does if it may stay.
pub fn reads(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::NoMemAccess | OpAccess::Write)
}

pub fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// The low `bytes` bytes of `value`.
pub fn truncate(value: u64, bytes: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes.clamp(1, 8))
}

pub fn sign_extend(value: u64, bytes: usize) -> i64 {
    let spare = 64 - 8 * bytes.clamp(1, 8);
    (value << spare) as i64 >> spare
}

/// The number in the first eight of `bytes`.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub fn register_value(registers: &Registers, register: Register) -> Option<u64> {
    let whole = register.is_gpr().then(|| registers.general(register.full_register().number()))?;
    let is_high_byte = (Register::AH..=Register::BH).contains(&register);
    Some(truncate(if is_high_byte { whole >> 8 } else { whole }, register.size()))
}

impl Instruction {
    pub fn at(memory: GuestMemory, address: u64) -> Option<Self> {
        let code: Vec<u8> = [LONGEST_INSTRUCTION, PAGE - address % PAGE]
            .into_iter()
            .find_map(|length| memory.read_array(address, length as usize).ok())?;
        let decoded = Decoder::with_ip(64, &code, address, DecoderOptions::NONE).decode();
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&decoded);
        let (registers, memory) = (info.used_registers().to_vec(), info.used_memory().to_vec());
        Some(Self { decoded, registers, memory })
    }

    pub fn is_atomic(&self) -> bool {
        self.decoded.has_lock_prefix() || self.decoded.mnemonic() == Mnemonic::Xchg
    }

    /// Whether it acts on a comparison. `syscall` only saves the flags, and `movs` reads the direction.
    pub fn is_a_test(&self) -> bool {
        self.decoded.rflags_read() & !RflagsBits::DF != 0
            && self.decoded.mnemonic() != Mnemonic::Syscall
    }

    /// Whether it is a `setcc`, on whose result any later test may act.
    pub fn keeps_its_outcome(&self) -> bool {
        self.decoded.condition_code() != ConditionCode::None
            && self.decoded.flow_control() == FlowControl::Next
            && self.decoded.op_count() == 1
    }

    pub fn shows_the_trap_flag(&self) -> bool {
        use Mnemonic::{Iret, Iretd, Iretq, Popf, Popfq, Pushf, Pushfq};
        matches!(self.decoded.mnemonic(), Pushf | Pushfq | Popf | Popfq | Iret | Iretd | Iretq)
    }

    /// Whether a patch has added it. Only those use `gs`.
    pub fn is_counting(&self) -> bool {
        self.decoded.segment_prefix() == Register::GS
    }

    pub fn counts_a_round(&self) -> bool {
        self.uses_word(offset_of!(Pace, rounds_left))
            && self.memory.iter().any(|it| writes(it.access()))
    }

    pub fn counts_a_pause(&self) -> bool {
        self.uses_word(offset_of!(Pace, pauses_left))
    }

    /// Whether it begins what stands for `rdtsc`.
    pub fn reads_the_clock(&self) -> bool {
        self.uses_word(offset_of!(Pace, idle_left))
    }

    fn uses_word(&self, offset: usize) -> bool {
        self.is_counting() && self.decoded.memory_displacement64() == offset as u64
    }

    /// Whether it loads and then stores in two accesses, whatever it finds.
    pub fn always_updates_memory(&self) -> bool {
        !self.is_atomic() && self.memory.iter().any(|used| used.access() == OpAccess::ReadWrite)
    }

    /// Whether it stores to memory that it also reads.
    pub fn updates_memory(&self) -> bool {
        self.memory
            .iter()
            .any(|used| matches!(used.access(), OpAccess::ReadWrite | OpAccess::ReadCondWrite))
    }

    /// Whether it may change a register that is not among the general ones.
    pub fn writes_vectors(&self) -> bool {
        let is_vector = |used: &UsedRegister| writes(used.access()) && !used.register().is_gpr();
        self.uses_x87() || self.registers.iter().any(is_vector)
    }

    /// Pushes on that unit's stack are not listed among an instruction's registers.
    pub fn uses_x87(&self) -> bool {
        self.decoded.fpu_stack_increment_info().writes_top()
    }

    /// The address and size of one of its accesses.
    pub fn locate(
        &self,
        used: &UsedMemory,
        registers: &Registers,
        thread_pointer: u64,
    ) -> Option<(u64, usize)> {
        let address = used.virtual_address(0, |register, _, _| match register {
            Register::FS => Some(thread_pointer),
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ => register_value(registers, register),
        })?;
        // A repeated string instruction stops after each element.
        let is_string = self.decoded.is_string_instruction();
        let size = if is_string { self.decoded.memory_size() } else { used.memory_size() }.size();
        (size > 0 && address.checked_add(size as u64).is_some()).then_some((address, size))
    }
}

/// Whether its effect follows from registers and memory alone, and it cannot tell being stepped.
pub fn is_plain(instruction: &iced_x86::Instruction) -> bool {
    use Mnemonic::*;
    let leaves_the_program = matches!(
        instruction.flow_control(),
        FlowControl::Interrupt | FlowControl::Exception | FlowControl::XbeginXabortXend
    );
    #[rustfmt::skip]
    let is_special = matches!(
        instruction.mnemonic(),
        Syscall | Sysenter | Pushf | Pushfq | Popf | Popfq | Iret | Iretd | Iretq | Rdtsc | Rdtscp
            | Rdpmc | Rdpid | Rdpru | Rdrand | Rdseed | Cpuid | Wrfsbase
    );
    // A patch that has no room for a jump has a `cli` instead.
    let faults = instruction.is_privileged() && instruction.mnemonic() != Cli;
    !(leaves_the_program || is_special || faults)
}
