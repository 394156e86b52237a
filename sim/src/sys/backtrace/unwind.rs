//! Walking a guest's stack by its unwind tables.

use addr2line::gimli::{CfaRule, Register, RegisterRule, UnwindTableRow, X86_64};

use super::{Frame, Modules};
use crate::sys::mappings::Mapping;
use crate::sys::memory::GuestMemory;
use crate::sys::registers::Registers;

const MOST_FRAMES: usize = 64;

/// `mov rax, 15; syscall`, to which a signal's handler returns.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// How far above the stack pointer the interrupted registers then lie.
const INTERRUPTED_REGISTERS: u64 = 40;

/// By DWARF's numbers, which end with the instruction pointer.
struct FrameRegisters {
    values: [u64; 17],
    /// Whether the instruction pointer is a return address, and so lies past the instruction.
    has_called: bool,
}

impl FrameRegisters {
    fn interrupted(registers: &Registers) -> Self {
        const MACHINE_NUMBERS: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
        let value = |index| MACHINE_NUMBERS.get(index).map(|&number| registers.general(number));
        let values = std::array::from_fn(|index| value(index).unwrap_or(registers.rip));
        Self { values, has_called: false }
    }

    fn get(&self, register: Register) -> u64 {
        self.values.get(usize::from(register.0)).copied().unwrap_or_default()
    }

    fn caller(&self, rules: &UnwindTableRow<usize>, memory: GuestMemory) -> Option<Self> {
        let &CfaRule::RegisterAndOffset { register, offset } = rules.cfa() else { return None };
        let frame = self.get(register).wrapping_add_signed(offset);
        let mut values = self.values;
        values[usize::from(X86_64::RA.0)] = 0;
        values[usize::from(X86_64::RSP.0)] = frame;
        for (register, rule) in rules.registers() {
            let Some(value) = values.get_mut(usize::from(register.0)) else { continue };
            match *rule {
                RegisterRule::Offset(offset) => {
                    *value = memory.read(frame.wrapping_add_signed(offset)).ok()?;
                }
                RegisterRule::Register(other) => *value = self.get(other),
                _ => {}
            }
        }
        Some(Self { values, has_called: true })
    }

    /// The chain also leads from the stack on which cgo runs C to the goroutine's own.
    fn caller_by_frame_pointer(&self, memory: GuestMemory) -> Option<Self> {
        let (mut values, frame) = (self.values, self.get(X86_64::RBP));
        [values[usize::from(X86_64::RBP.0)], values[usize::from(X86_64::RA.0)]] =
            memory.read(frame).ok()?;
        values[usize::from(X86_64::RSP.0)] = frame.wrapping_add(16);
        Some(Self { values, has_called: true })
    }

    /// For a function that has yet to touch the stack, as after a call through a wild pointer.
    fn caller_of_leaf(&self, memory: GuestMemory) -> Option<Self> {
        let (mut values, stack) = (self.values, self.get(X86_64::RSP));
        values[usize::from(X86_64::RA.0)] = memory.read(stack).ok()?;
        values[usize::from(X86_64::RSP.0)] = stack.wrapping_add(8);
        Some(Self { values, has_called: true })
    }
}

pub fn frames(
    modules: &Modules,
    memory: GuestMemory,
    mappings: &[Mapping],
    registers: &Registers,
) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut next = Some(FrameRegisters::interrupted(registers));
    for _ in 0..MOST_FRAMES {
        let Some(state) = next else { break };
        let pointer = state.get(X86_64::RA);
        if memory.read(pointer) == Ok(SIGNAL_RETURN) {
            let saved = memory.read(state.get(X86_64::RSP).wrapping_add(INTERRUPTED_REGISTERS));
            next = saved.ok().map(|registers| FrameRegisters::interrupted(&registers));
            continue;
        }
        let Some(address) = pointer.checked_sub(state.has_called.into()) else { break };
        let frame = modules.frame(memory, mappings, address);
        next = match frame.module.as_ref().and_then(|module| module.unwind_rules(frame.address)) {
            Some(rules) => state.caller(&rules, memory),
            None if frame.module.as_ref().is_some_and(|module| module.keeps_frame_pointers()) => {
                state.caller_by_frame_pointer(memory)
            }
            None if state.has_called => None,
            None => state.caller_of_leaf(memory),
        };
        // The outermost frame only starts the program or the thread.
        if frames.is_empty() || next.as_ref().is_none_or(|caller| caller.get(X86_64::RA) != 0) {
            frames.push(frame);
        }
    }
    frames
}
