//! The value that decides a thread's next test.

use iced_x86::{Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::cpu::history::Halt;
use crate::cpu::instruction::{Instruction, writes};

/// No program scales a count by an odd number that is so large.
const LEAST_INVERSE: u64 = 1 << 24;
const FAR: u64 = 1 << 28;

#[derive(Clone, Default)]
pub struct Comparison {
    /// What has last set the flags, unless that was a patch's own count or the stack pointer.
    gap: Option<i64>,
    is_far_from_overflow: bool,
    /// Compilers test `n % 1000 == 0` by multiplying with an inverse, which scatters the values.
    /// This is the register with such a product, and `n`.
    product: Option<(Register, u64)>,
    /// The last factors of each multiplication.
    factors: FxHashMap<u64, [u64; 2]>,
}

impl Comparison {
    /// The thread is about to run `instruction`. Gives the value that this acts on, if it is a test.
    pub fn note(&mut self, instruction: &Instruction, halt: &Halt) -> Option<i64> {
        let decoded = &instruction.decoded;
        let tested = match decoded.is_loop() || decoded.is_loopcc() {
            true => Some(halt.registers.general(1) as i64),
            false => self.gap.filter(|_| instruction.is_a_test()),
        };
        let dividend = self.follow_product(instruction, halt).map(|it| it as i64);
        if decoded.rflags_modified() != 0 {
            let gap =
                || dividend.or(halt.gap(instruction)).unwrap_or_else(|| blend(instruction, halt));
            // Go checks its stack in each function, and ever deeper calls would look like a countdown.
            let checks_stack = decoded.op0_register() == Register::RSP;
            self.gap = (!instruction.is_counting() && !checks_stack).then(gap);
            self.is_far_from_overflow = self.gap.is_some_and(|gap| gap.unsigned_abs() >= FAR)
                && compares_with_a_limit(instruction, halt);
        }
        tested
    }

    /// Whether the last test has compared a count with the largest number of some type. That is a check
    /// for overflow, or a way to say "for ever".
    pub fn is_far_from_overflow(&self) -> bool {
        self.is_far_from_overflow
    }

    /// Gives `n` if the instruction compares its product.
    fn follow_product(&mut self, instruction: &Instruction, halt: &Halt) -> Option<u64> {
        let decoded = &instruction.decoded;
        if decoded.mnemonic() == Mnemonic::Imul && decoded.op_count() >= 2 {
            let factor = |back| halt.operand(instruction, decoded.op_count() - back);
            let now @ [one, other] = [factor(1)?, factor(2)?];
            let before = self.factors.insert(halt.registers.rip, now).unwrap_or_default();
            let (constant, dividend) = if before[0] == one { (one, other) } else { (other, one) };
            let is_inverse =
                before.contains(&constant) && constant >= LEAST_INVERSE && constant % 2 == 1;
            self.product = is_inverse.then(|| (decoded.op0_register().full_register(), dividend));
            return None;
        }
        let (register, dividend) = self.product?;
        let mut uses =
            instruction.registers.iter().filter(|it| it.register().full_register() == register);
        match decoded.mnemonic() {
            Mnemonic::Cmp => return uses.next().map(|_| dividend),
            Mnemonic::Add | Mnemonic::Ror | Mnemonic::Rol => {}
            _ if uses.any(|it| writes(it.access())) => self.product = None,
            _ => {}
        }
        None
    }
}

fn compares_with_a_limit(instruction: &Instruction, halt: &Halt) -> bool {
    let is_limit = |it: u64| it >= FAR && (it | 1).wrapping_add(1).count_ones() <= 1;
    instruction.decoded.mnemonic() == Mnemonic::Cmp
        && (0..2).filter_map(|index| halt.operand(instruction, index)).any(is_limit)
}

/// For any other instruction: a number that changes when its operands do.
fn blend(instruction: &Instruction, halt: &Halt) -> i64 {
    let decoded = &instruction.decoded;
    let operand = |index| match halt.operand(instruction, index) {
        None if decoded.op_kind(index) == OpKind::Register => halt.hash_vectors(),
        value => value,
    };
    (0..decoded.op_count()).filter_map(operand).fold(0, u64::wrapping_add) as i64
}
