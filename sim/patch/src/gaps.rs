//! Functions that nothing describes, as in a stripped program that has no unwind tables.
//!
//! What lies between known functions may also be data, which a patch would damage. So a gap is taken for
//! code only if all of it reads as a compiler would have written it.

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, Register};

use crate::functions::Image;
use crate::instructions::{falls_through, is_jump, is_padding, reads_counter};
use crate::loops::index_of;
use crate::survey::decoder;

pub fn with_code(image: &Image, text: Range<u64>) -> Vec<Range<u64>> {
    let starts = [text.start].into_iter().chain(image.functions.iter().map(|it| it.end));
    let ends = image.functions.iter().map(|it| it.start).chain([text.end]);
    let gaps = starts.zip(ends).map(|(start, end)| start.max(text.start)..end.min(text.end));
    gaps.filter(|gap| !gap.is_empty()).filter_map(|gap| code_in(image, gap)).collect()
}

/// Without the padding before it, which belongs to the function that it follows.
fn code_in(image: &Image, gap: Range<u64>) -> Option<Range<u64>> {
    let code = Vec::from_iter(decoder(image, &gap).into_iter().skip_while(is_padding));
    let last = code.iter().rfind(|it| !is_padding(it))?;
    let has_an_end =
        !falls_through(last) || last.is_call_near() || last.mnemonic() == Mnemonic::Hlt;
    let leads_to_code = |it: &Instruction| match it.near_branch_target() {
        target if gap.contains(&target) => index_of(&code, target).is_some(),
        target if it.len() < 5 => image.function_at(target).is_some(),
        target => (image.start..image.end()).contains(&target),
    };
    let mut jumps = code.iter().filter(|it| is_jump(it) || it.is_call_near());
    (has_an_end && code.iter().all(is_usual) && jumps.all(leads_to_code))
        .then(|| code[0].ip()..gap.end)
}

/// Zeros read as an addition, and random bytes soon as instructions for a kernel.
fn is_usual(instruction: &Instruction) -> bool {
    let is_for_a_kernel = instruction.is_privileged()
        && instruction.mnemonic() != Mnemonic::Hlt
        && !reads_counter(instruction);
    let is_zeros = instruction.code() == Code::Add_rm8_r8
        && instruction.memory_base() == Register::RAX
        && instruction.len() == 2;
    let is_strange_exit = match instruction.flow_control() {
        FlowControl::Return => instruction.code() != Code::Retnq,
        FlowControl::Interrupt => instruction.code() != Code::Int3,
        _ => false,
    };
    !(instruction.is_invalid() || is_for_a_kernel || is_zeros || is_strange_exit)
}
