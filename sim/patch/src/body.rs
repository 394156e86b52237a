//! A function's instructions: which are counted, which can be jumped to, and where the flags matter.

use iced_x86::{FlowControl, Instruction, Mnemonic, RflagsBits};

use crate::functions::Image;
use crate::instructions::{
    ends_frame, ends_lookup, falls_through, is_branch, is_padding, is_table_jump, lookup_register,
};
use crate::loops::{counted_jumps, index_of};
use crate::survey::{Survey, decoder};

/// Without the adjust flag, which no 64-bit instruction acts on.
const STATUS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::PF | RflagsBits::CF;
const MOST_INSTRUCTIONS: u32 = 48;
const MOST_BETWEEN: usize = 8;

pub struct Body<'a> {
    pub code: Vec<Instruction>,
    /// For each instruction, whether it is a jump that takes a round.
    pub counted: Vec<bool>,
    survey: &'a Survey,
    has_hidden_labels: bool,
    /// Whether it has code that only a table can lead to.
    has_cases: bool,
    /// Whether a case of a `switch` reads flags that were set before the jump through its table.
    cases_read_flags: bool,
}

impl<'a> Body<'a> {
    pub fn of(image: &Image, survey: &'a Survey, index: usize) -> Self {
        let traits = survey.traits(index);
        let code = Vec::from_iter(decoder(image, &image.functions[index]));
        let counted = if traits.is_a_version {
            vec![false; code.len()]
        } else {
            counted_jumps(&code, |target| survey.counts_exit(image, index, target))
        };
        let (mut has_cases, mut cases_read_flags, mut is_reached) = (false, false, true);
        for (index, instruction) in code.iter().enumerate().filter(|_| traits.has_hidden_labels) {
            is_reached |= survey.is_label(instruction.ip());
            if !is_reached && !is_padding(instruction) {
                (has_cases, is_reached) = (true, true);
                cases_read_flags |= reads_old_flags(&code[index..]);
            }
            is_reached &= falls_through(instruction);
        }
        let has_hidden_labels = traits.has_hidden_labels;
        Self { code, counted, survey, has_hidden_labels, has_cases, cases_read_flags }
    }

    pub fn is_label(&self, index: usize) -> bool {
        self.survey.is_label(self.code[index].ip())
    }

    /// Whether the instruction is only ever reached from the one before it.
    pub fn follows(&self, index: usize) -> bool {
        let before = &self.code[index - 1];
        // What follows padding is aligned, and so a label, such as a landing pad.
        falls_through(before)
            && !is_padding(before)
            && !self.is_label(index)
            && (!self.has_hidden_labels || self.needs_predecessor(index))
    }

    /// No case of a `switch` begins with a branch on flags, or amid the lookup in a table.
    fn needs_predecessor(&self, index: usize) -> bool {
        let looked_up = lookup_register(&self.code[index - 1]);
        let next = self.code[index..].iter().take(2);
        let mut uses = next.take_while(|it| lookup_register(it) == looked_up);
        self.code[index].is_jcc_short_or_near()
            || looked_up.is_some() && uses.any(is_table_jump)
            || self.lies_between_lookup_and_jump(index)
    }

    /// A compiler may put other work there.
    fn lies_between_lookup_and_jump(&self, index: usize) -> bool {
        let is_straight = |it: &&Instruction| it.flow_control() == FlowControl::Next;
        let after = self.code[index..].iter().take(MOST_BETWEEN).take_while(is_straight).count();
        let Some(jump) = self.code.get(index + after).filter(|it| is_table_jump(it)) else {
            return false;
        };
        let before = (index.saturating_sub(MOST_BETWEEN)..index + after).rev();
        let mut before = before.take_while(|&it| is_straight(&&self.code[it]));
        let lookup = before.find(|&it| lookup_register(&self.code[it]) == lookup_register(jump));
        lookup.is_some_and(|lookup| lookup < index && ends_lookup(&self.code[lookup]))
    }

    /// Whether it seems to be a call through a pointer, and no `switch`.
    pub fn is_tail_call(&self, index: usize) -> bool {
        is_table_jump(&self.code[index])
            && (!self.has_cases || index > 0 && ends_frame(&self.code[index - 1]))
    }

    /// True only if every path from `address` sets each flag before it reads it.
    pub fn are_flags_dead(&self, address: u64) -> bool {
        self.are_unread(address, STATUS, &mut { MOST_INSTRUCTIONS })
    }

    fn are_unread(&self, address: u64, mut flags: u32, budget: &mut u32) -> bool {
        let code = &self.code;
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
                    let is_unread =
                        self.are_unread(instruction.near_branch_target(), flags, budget);
                    if !is_unread || instruction.is_jmp_short_or_near() {
                        return is_unread;
                    }
                }
                _ if is_table_jump(instruction) => return !self.cases_read_flags,
                // Hand-written code may return a result in them.
                _ => return false,
            }
        }
        false
    }
}

fn reads_old_flags(code: &[Instruction]) -> bool {
    let decides = |it: &&Instruction| {
        (it.rflags_read() | it.rflags_modified()) & STATUS != 0
            || it.flow_control() != FlowControl::Next
    };
    code.iter().find(decides).is_some_and(|first| first.rflags_read() & STATUS != 0)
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
