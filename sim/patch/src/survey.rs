//! A first pass over all functions: where jumps lead, and which functions need a closer look.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use crate::functions::Image;
use crate::instructions::{is_emulated, is_hooked, is_jump, is_table_jump};
use crate::loops::cycles;

#[derive(Clone, Default)]
pub struct Traits {
    needs_patches: bool,
    /// It holds bytes that are no instructions.
    is_unreadable: bool,
    /// A table may lead to any of its instructions.
    pub has_hidden_labels: bool,
    /// It is one of libc's string functions, of which the real processor picks a version. To count its
    /// rounds would make a run depend on the machine, and it never waits.
    pub is_a_version: bool,
    /// The functions that it jumps to, and whether past their start.
    jumps: Vec<(usize, bool)>,
}

pub struct Survey {
    start: u64,
    /// For each byte of code, whether some instruction names it.
    labels: Vec<bool>,
    traits: Vec<Traits>,
    /// Functions that jump to each other in a circle have the same number.
    cycles: Vec<usize>,
}

pub fn decoder<'a>(image: &'a Image, range: &Range<u64>) -> Decoder<'a> {
    Decoder::with_ip(64, image.code(range), range.start, DecoderOptions::NONE)
}

impl Survey {
    pub fn of(image: &Image) -> Self {
        let labels = vec![false; image.bytes.len()];
        let mut survey =
            Self { start: image.start, labels, traits: Vec::new(), cycles: Vec::new() };
        survey.traits = image.functions.iter().map(|it| survey.read(image, it)).collect();
        // A compiler moves the cold part of a function away, and its table may lead there too.
        for index in 0..survey.traits.len() {
            for (other, is_within) in survey.traits[index].jumps.clone() {
                survey.traits[index].has_hidden_labels |=
                    is_within && survey.traits[other].has_hidden_labels;
            }
        }
        survey.mark_versions(image);
        let jumps = (0..)
            .zip(&survey.traits)
            .flat_map(|(from, traits)| traits.jumps.iter().map(move |&(to, _)| (from, to)));
        survey.cycles = cycles(survey.traits.len(), jumps);
        for (index, traits) in survey.traits.iter_mut().enumerate() {
            traits.needs_patches |=
                traits.jumps.iter().any(|&(to, _)| survey.cycles[to] == survey.cycles[index]);
        }
        survey
    }

    fn read(&mut self, image: &Image, function: &Range<u64>) -> Traits {
        let (mut decoder, mut traits) = (decoder(image, function), Traits::default());
        let mut instruction = Instruction::default();
        self.label(function.start);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            traits.is_unreadable |= instruction.is_invalid();
            if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
                self.label(instruction.ip_rel_memory_address());
            }
            if instruction.flow_control() == FlowControl::Next {
                traits.needs_patches |= is_hooked(&instruction) || is_emulated(&instruction);
                continue;
            }
            let target = instruction.near_branch_target();
            self.label(target);
            traits.has_hidden_labels |= is_table_jump(&instruction);
            if !is_jump(&instruction) {
                continue;
            }
            if function.contains(&target) {
                traits.needs_patches |= target <= instruction.ip();
            } else if let Some(other) = image.function_at(target) {
                let is_within = target != image.functions[other].start;

                traits.jumps.push((other, is_within));
            }
        }
        traits.needs_patches |= traits.has_hidden_labels;
        traits
    }

    fn label(&mut self, address: u64) {
        if let Some(label) = self.labels.get_mut(address.wrapping_sub(self.start) as usize) {
            *label = true;
        }
    }

    fn mark_versions(&mut self, image: &Image) {
        let resolvers = image.resolvers.iter().filter_map(|&address| image.function_at(address));
        let mut versions: Vec<usize> = resolvers
            .flat_map(|resolver| decoder(image, &image.functions[resolver]))
            .filter(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand())
            .filter_map(|it| image.function_at(it.ip_rel_memory_address()))
            .collect();
        while let Some(index) = versions.pop() {
            if !std::mem::replace(&mut self.traits[index].is_a_version, true) {
                versions.extend(self.traits[index].jumps.iter().map(|&(other, _)| other));
            }
        }
    }

    /// Whether a jump out of `function` has to be counted. Tail calls can make a loop, and so can the
    /// parts into which a compiler splits a function. Each such loop has a jump to a larger one.
    pub fn counts_exit(&self, image: &Image, function: usize, target: u64) -> bool {
        let size = |index: usize| (image.code(&image.functions[index]).len(), index);
        image.function_at(target).is_some_and(|other| {
            self.cycles[other] == self.cycles[function] && size(function) <= size(other)
        })
    }

    pub fn is_label(&self, address: u64) -> bool {
        self.labels.get(address.wrapping_sub(self.start) as usize) == Some(&true)
    }

    pub fn traits(&self, function: usize) -> &Traits {
        &self.traits[function]
    }

    pub fn functions_to_patch(&self) -> impl Iterator<Item = usize> {
        let is_wanted = |traits: &Traits| traits.needs_patches && !traits.is_unreadable;
        (0..self.traits.len()).filter(move |&index| is_wanted(&self.traits[index]))
    }
}
