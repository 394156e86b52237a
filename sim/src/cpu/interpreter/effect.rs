//! What one of the common integer instructions does to registers and memory.

use iced_x86::{Code, ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::arithmetic::{compute, holds};
use crate::abi::ARENA_ADDRESS;
use crate::cpu::instruction::{register_value, sign_extend, truncate};
use crate::sys::Registers;

/// Of one to eight bytes.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    pub size: usize,
}

pub struct Effect {
    pub registers: Registers,
    pub store: Option<(Place, u64)>,
}

impl Effect {
    /// Nothing if the instruction is not known, or if a load fails.
    pub fn of(
        instruction: &Instruction,
        before: &Registers,
        thread_pointer: u64,
        load: &dyn Fn(Place) -> Option<u64>,
    ) -> Option<Self> {
        let mut effect = Self { registers: *before, store: None };
        effect.registers.rip = instruction.next_ip();
        let mut step = Step { instruction, before, thread_pointer, load, effect };
        match instruction.flow_control() {
            FlowControl::Next if instruction.condition_code() != ConditionCode::None => {
                step.choose()?
            }
            FlowControl::Next => step.work()?,
            _ => step.jump()?,
        }
        Some(step.effect)
    }
}

/// Operands are read as they were before the instruction.
struct Step<'a> {
    instruction: &'a Instruction,
    before: &'a Registers,
    thread_pointer: u64,
    load: &'a dyn Fn(Place) -> Option<u64>,
    effect: Effect,
}

impl Step<'_> {
    fn work(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (instruction, rax) = (self.instruction, self.before.general(0));
        match instruction.mnemonic() {
            Nop | Endbr64 | Pause | Lfence | Mfence | Sfence => Some(()),
            Mov | Movzx => self.write(0, self.read(1)?),
            Movsx | Movsxd => self.write(0, sign_extend(self.read(1)?, self.size(1)) as u64),
            Lea if !instruction.has_segment_prefix() => self.write(0, self.address(1)?),
            Cdqe => self.set(Register::RAX, sign_extend(rax, 4) as u64),
            Cdq => self.set(Register::EDX, (sign_extend(rax, 4) >> 63) as u64),
            Cqo => self.set(Register::RDX, (rax as i64 >> 63) as u64),
            Push if instruction.stack_pointer_increment() == -8 => self.push(self.read(0)?),
            Pop if instruction.code() == Code::Pop_r64 => {
                let value = self.pop(self.before.stack_pointer())?;
                self.write(0, value)
            }
            Leave if instruction.code() == Code::Leaveq => {
                let frame = self.pop(self.before.general(5))?;
                self.set(Register::RBP, frame)
            }
            Xchg => self.write(1, self.read(0)?).and(self.write(0, self.read(1)?)),
            Xadd => {
                let operands @ [old, _] = [self.read(0)?, self.read(1)?];
                let sum = self.compute(Add, operands)?;
                self.write(1, old).and(self.write(0, sum))
            }
            Cmpxchg if instruction.op0_kind() == OpKind::Memory => self.compare_and_exchange(),
            Mul => self.multiply(),
            // The number of a bit in memory may lead beyond the operand.
            Bt | Bts | Btr if instruction.op0_kind() == OpKind::Memory => None,
            mnemonic @ (Cmp | Test | Bt) => {
                self.compute(mnemonic, [self.read(0)?, self.read(1)?]).map(drop)
            }
            mnemonic => {
                let operands = match instruction.op_count() {
                    1 if mnemonic != Imul => [self.read(0)?, 0],
                    count @ (2 | 3) => [self.read(count - 2)?, self.read(count - 1)?],
                    _ => return None,
                };
                let result = self.compute(mnemonic, operands)?;
                self.write(0, result)
            }
        }
    }

    /// `setcc` or `cmovcc`.
    fn choose(&mut self) -> Option<()> {
        let is_met = holds(self.instruction.condition_code(), self.before.flags);
        match self.instruction.op_count() {
            1 => self.write(0, is_met.into()),
            2 => self.write(0, [self.read(0)?, self.read(1)?][usize::from(is_met)]),
            _ => None,
        }
    }

    fn jump(&mut self) -> Option<()> {
        let (instruction, next) = (self.instruction, self.instruction.next_ip());
        let branch = |is_taken| if is_taken { instruction.near_branch_target() } else { next };
        self.effect.registers.rip = match instruction.code() {
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => branch(true),
            Code::Jmp_rm64 => self.read(0)?,
            Code::Jrcxz_rel8_64 => branch(self.before.general(1) == 0),
            Code::Call_rel32_64 => self.push(next).map(|()| branch(true))?,
            Code::Call_rm64 => self.push(next).and(self.read(0))?,
            Code::Retnq => self.pop(self.before.stack_pointer())?,
            _ if instruction.is_jcc_short_or_near() => {
                branch(holds(instruction.condition_code(), self.before.flags))
            }
            _ => return None,
        };
        Some(())
    }

    fn compare_and_exchange(&mut self) -> Option<()> {
        let size = self.size(0);
        let accumulator = [Register::AL, Register::AX, Register::EAX, Register::RAX];
        let accumulator = accumulator.into_iter().find(|it| it.size() == size)?;
        let (expected, found) = (register_value(self.before, accumulator)?, self.read(0)?);
        self.compute(Mnemonic::Cmp, [expected, found])?;
        if expected == found {
            self.write(0, self.read(1)?)
        } else {
            // It stores even so, and faults on a page that is read-only.
            self.set(accumulator, found).and(self.write(0, found))
        }
    }

    fn multiply(&mut self) -> Option<()> {
        let (size, factors) = (self.size(0), [self.before.general(0), self.read(0)?]);
        let product = compute(Mnemonic::Mul, size, factors, self.before.flags)?;
        self.effect.registers.flags = product.flags;
        self.set(Register::RAX, product.value).and(self.set(Register::RDX, product.high))
    }

    fn compute(&mut self, mnemonic: Mnemonic, operands: [u64; 2]) -> Option<u64> {
        let computed = compute(mnemonic, self.size(0), operands, self.before.flags)?;
        self.effect.registers.flags = computed.flags;
        Some(computed.value)
    }

    fn push(&mut self, value: u64) -> Option<()> {
        let address = self.before.stack_pointer().wrapping_sub(8);
        self.effect.store = Some((Place { address, size: 8 }, value));
        self.set(Register::RSP, address)
    }

    fn pop(&mut self, address: u64) -> Option<u64> {
        self.set(Register::RSP, address.wrapping_add(8))?;
        (self.load)(Place { address, size: 8 })
    }

    fn size(&self, operand: u32) -> usize {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        }
    }

    fn address(&self, operand: u32) -> Option<u64> {
        self.instruction.virtual_address(operand, 0, |register, _, _| match register {
            Register::FS => Some(self.thread_pointer),
            Register::GS => Some(ARENA_ADDRESS),
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ => register_value(self.before, register),
        })
    }

    fn place(&self, operand: u32) -> Option<Place> {
        let size = Some(self.size(operand)).filter(|size| (1..=8).contains(size))?;
        Some(Place { address: self.address(operand)?, size })
    }

    fn read(&self, operand: u32) -> Option<u64> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => register_value(self.before, self.instruction.op_register(operand)),
            OpKind::Memory => (self.load)(self.place(operand)?),
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    fn write(&mut self, operand: u32, value: u64) -> Option<()> {
        if self.instruction.op_kind(operand) == OpKind::Register {
            return self.set(self.instruction.op_register(operand), value);
        }
        self.effect.store = Some((self.place(operand)?, value));
        Some(())
    }

    fn set(&mut self, register: Register, value: u64) -> Option<()> {
        let number = register.is_gpr().then(|| register.full_register().number())?;
        let shift = if (Register::AH..=Register::BH).contains(&register) { 8 } else { 0 };
        let [mask, value] = [u64::MAX, value].map(|it| truncate(it, register.size()) << shift);
        // Only a part of under 32 bits leaves the rest alone.
        let rest =
            if register.size() < 4 { self.effect.registers.general(number) & !mask } else { 0 };
        self.effect.registers.set_general(number, rest | value);
        Some(())
    }
}
