//! Finding room in a function for each jump to the area.
//!
//! A jump takes five bytes. A branch that is long enough is pointed at the area where it is. Any
//! other instruction moves there with its neighbours, provided that nothing jumps between them.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic};

use crate::area::{Area, JUMP_BYTES, Window};
use crate::functions::Image;
use crate::instructions::{
    can_move, falls_through, is_emulated, is_hooked, is_padding, is_table_jump, lookup_register,
};
use crate::loops::{counted_jumps, index_of};
use crate::survey::{Survey, decoder};

const LONGEST_PADDING: u64 = 64;

struct Function<'a> {
    survey: &'a Survey,
    has_hidden_labels: bool,
    code: Vec<Instruction>,
    /// For each instruction, whether a patch covers it.
    is_taken: Vec<bool>,
    windows: Vec<Window>,
    /// Bytes that never run.
    padding: Vec<Range<u64>>,
}

pub fn patch(image: &Image, survey: &Survey, index: usize, area: &mut Area) {
    let (range, traits) = (&image.functions[index], survey.traits(index));
    let code: Vec<Instruction> = decoder(image, range).into_iter().collect();
    let counted = if traits.is_a_version {
        vec![false; code.len()]
    } else {
        counted_jumps(&code, |target| survey.counts_exit(image, index, target))
    };
    let mut function = Function {
        survey,
        has_hidden_labels: traits.has_hidden_labels,
        is_taken: vec![false; code.len()],
        windows: Vec::new(),
        padding: padding(image, survey, index, &code),
        code,
    };
    let mut cramped = Vec::new();
    for (index, &is_counted) in counted.iter().enumerate() {
        let instruction = function.code[index];
        if is_emulated(&instruction) {
            area.trap_in_place(image, &instruction);
        } else if function.is_taken[index] {
        } else if is_counted && (instruction.is_jcc_near() || instruction.is_jmp_near()) {
            function.is_taken[index] = true;
            area.redirect(&function.code, index);
        } else if is_counted || is_hooked(&instruction) {
            let is_covered = function.cover(index);
            cramped.extend((is_counted && !is_covered).then_some(index));
        }
    }
    let mut left_out = 0;
    for index in cramped {
        if function.is_taken[index] {
        } else if let Some(padding) = function.take_padding(index) {
            area.redirect_through(&function.code, index, padding);
        } else if !function.count_elsewhere(index) {
            left_out += 1;
        }
    }
    area.note_loops(counted.iter().filter(|&&is_counted| is_counted).count(), left_out);
    for window in &function.windows {
        area.move_window(image, &function.code, &counted, window);
    }
}

/// The runs of padding that follow a jump or a return, in the function and just after it.
fn padding(image: &Image, survey: &Survey, index: usize, code: &[Instruction]) -> Vec<Range<u64>> {
    let end = image.functions[index].end;
    let next = image.functions.get(index + 1).map_or(image.end(), |next| next.start);
    let after = Vec::from_iter(decoder(image, &(end..next.min(end + LONGEST_PADDING))));
    let (mut runs, mut is_dead) = (Vec::<Range<u64>>::new(), false);
    for instruction in code.iter().chain(&after) {
        // A one-byte `nop` may be an empty case of a `switch`, or a landing pad.
        let is_filler = is_padding(instruction)
            && (instruction.len() > 1 || instruction.mnemonic() == Mnemonic::Int3);
        if is_dead && is_filler && !survey.is_label(instruction.ip()) {
            match runs.last_mut().filter(|run| run.end == instruction.ip()) {
                Some(run) => run.end = instruction.next_ip(),
                None => runs.push(instruction.ip()..instruction.next_ip()),
            }
        } else {
            is_dead = instruction.ip() < end && !falls_through(instruction);
        }
    }
    runs
}

impl Function<'_> {
    /// Whether the instruction is only ever reached from the one before it.
    fn follows(&self, index: usize) -> bool {
        let (before, instruction) = (&self.code[index - 1], &self.code[index]);
        // What follows padding is aligned, and so a label, such as a landing pad.
        falls_through(before)
            && !is_padding(before)
            && !self.survey.is_label(instruction.ip())
            && (!self.has_hidden_labels || self.needs_predecessor(index))
    }

    /// No case of a `switch` begins with a branch on flags, or amid the lookup in a table.
    fn needs_predecessor(&self, index: usize) -> bool {
        let looked_up = lookup_register(&self.code[index - 1]);
        let next = self.code[index..].iter().take(2);
        let mut uses = next.take_while(|it| lookup_register(it) == looked_up);
        self.code[index].is_jcc_short_or_near() || looked_up.is_some() && uses.any(is_table_jump)
    }

    fn is_free(&self, index: usize) -> bool {
        index < self.code.len() && !self.is_taken[index] && can_move(&self.code[index])
    }

    /// Puts the instruction in a window, if there is room.
    fn cover(&mut self, index: usize) -> bool {
        if !self.is_free(index) {
            return false;
        }
        let is_short = |it: &Range<usize>| {
            self.code[it.end - 1].next_ip() - self.code[it.start].ip() < JUMP_BYTES
        };
        let mut window = index..index + 1;
        while is_short(&window) {
            let Range { start, end } = window;
            let before = (start > 0 && self.is_free(start - 1) && self.follows(start))
                .then(|| start - 1..end);
            let after = (self.is_free(end) && self.follows(end)).then_some(start..end + 1);
            // A window's counting comes first, so it should begin with the instruction.
            let grown =
                if is_hooked(&self.code[index]) { after.or(before) } else { before.or(after) };
            let Some(grown) = grown else { return self.join_earlier(start..index + 1) };
            window = grown;
        }
        self.is_taken[window.clone()].fill(true);
        self.windows.push(Window { instructions: window, counts_a_round: false });
        true
    }

    /// Adds the instructions to a window that ends just before them.
    fn join_earlier(&mut self, more: Range<usize>) -> bool {
        let earlier = self.windows.iter().rposition(|it| it.instructions.end == more.start);
        let Some(earlier) = earlier.filter(|_| self.follows(more.start)) else { return false };
        self.windows[earlier].instructions.end = more.end;
        self.is_taken[more].fill(true);
        true
    }

    /// The address of five bytes of padding that the short branch can reach.
    fn take_padding(&mut self, index: usize) -> Option<u64> {
        let branch = Some(&self.code[index]).filter(|it| !is_table_jump(it))?;
        let run = self.padding.iter_mut().find(|run| {
            let distance = run.start.wrapping_sub(branch.next_ip()) as i64;
            run.end - run.start >= JUMP_BYTES && i8::try_from(distance).is_ok()
        })?;
        run.start += JUMP_BYTES;
        self.is_taken[index] = true;
        Some(run.start - JUMP_BYTES)
    }

    /// Counts the jump's rounds at an instruction that leads up to it, or that it leads to.
    fn count_elsewhere(&mut self, jump: usize) -> bool {
        let is_inevitable = |&index: &usize| {
            falls_through(&self.code[index]) && !self.survey.is_label(self.code[index + 1].ip())
        };
        let mut places = Vec::from_iter((0..jump).rev().take_while(is_inevitable));
        if let Some(head) = index_of(&self.code, self.code[jump].near_branch_target()) {
            let is_straight = |it: &Instruction| falls_through(it) && !it.is_jcc_short_or_near();
            let length = self.code[head..].iter().take_while(|it| is_straight(it)).count();
            places.extend(head..=head + length);
        }
        places.into_iter().any(|place| {
            self.cover(place);
            let window = self.windows.iter_mut().find(|it| it.instructions.contains(&place));
            window.map(|window| window.counts_a_round = true).is_some()
        })
    }
}
