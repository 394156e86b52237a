//! Finding room in a function for each jump to the area.
//!
//! A jump takes five bytes. A branch that is long enough is pointed at the area where it is. Any
//! other instruction moves there with its neighbours, provided that nothing jumps between them.
//! Failing that, a short jump leads to a long one nearby. The last resort is a trap, which is slow.

use std::ops::Range;

use iced_x86::Instruction;

use crate::area::{Area, Entry, JUMP_BYTES, Window};
use crate::body::Body;
use crate::functions::Image;
use crate::instructions::{can_move, falls_through, is_branch, is_emulated, is_hooked};
use crate::loops::index_of;
use crate::padding::{Padding, is_near};
use crate::survey::Survey;

struct Function<'a> {
    body: &'a Body<'a>,
    code: &'a [Instruction],
    /// For each instruction, whether a patch covers it.
    is_taken: Vec<bool>,
    windows: Vec<Window>,
    /// Jumps and calls that stay where they are, each with the padding that it leads through.
    redirected: Vec<(usize, Option<u64>)>,
    padding: Padding,
}

pub fn patch(image: &Image, survey: &Survey, index: usize, area: &mut Area) {
    let body = &Body::of(image, survey, index);
    let mut function = Function {
        body,
        code: &body.code,
        is_taken: vec![false; body.code.len()],
        windows: Vec::new(),
        redirected: Vec::new(),
        padding: Padding::of(image, survey, index, &body.code),
    };
    let mut cramped = Vec::new();
    for (index, (instruction, &is_counted)) in body.code.iter().zip(&body.counted).enumerate() {
        if is_emulated(instruction) {
            area.trap_in_place(image, instruction);
        } else if function.is_taken[index] {
        } else if is_counted && (instruction.is_jcc_near() || instruction.is_jmp_near()) {
            function.redirect(index, None);
        } else if (is_counted || is_hooked(instruction)) && !function.cover(index) {
            cramped.push(index);
        }
    }
    cramped.into_iter().for_each(|index| function.find_room(index));
    for &(index, padding) in &function.redirected {
        area.redirect(body, &body.code[index], padding);
    }
    area.note_loops(body.counted.iter().filter(|&&is_counted| is_counted).count());
    function.windows.iter().for_each(|window| area.move_window(image, body, window));
}

impl Function<'_> {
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
            let before = (start > 0 && self.is_free(start - 1) && self.body.follows(start))
                .then(|| start - 1..end);
            let after = (self.is_free(end) && self.body.follows(end)).then_some(start..end + 1);
            // A window's counting comes first, so it should begin with the instruction.
            let grown =
                if is_hooked(&self.code[index]) { after.or(before) } else { before.or(after) };
            let Some(grown) = grown else { return self.join_earlier(start..index + 1) };
            window = grown;
        }
        self.add_window(window, Entry::Jump);
        true
    }

    fn add_window(&mut self, instructions: Range<usize>, entry: Entry) {
        self.is_taken[instructions.clone()].fill(true);
        self.windows.push(Window { instructions, counts_a_round: false, entry });
    }

    fn redirect(&mut self, index: usize, padding: Option<u64>) {
        self.is_taken[index] = true;
        self.redirected.push((index, padding));
    }

    /// For an instruction that is too short, even with its neighbours.
    fn find_room(&mut self, index: usize) {
        let instruction = &self.code[index];
        if self.is_taken[index] {
            return;
        } else if !can_move(instruction) {
            self.count_elsewhere(index);
            return;
        }
        let from =
            if is_branch(instruction) { instruction.next_ip() } else { instruction.ip() + 2 };
        let padding = self.padding.take(from);
        if padding.is_none() && is_branch(instruction) && self.count_elsewhere(index) {
            return;
        }
        self.is_taken[index] = true;
        match padding.or_else(|| self.make_padding(index, from)) {
            Some(padding) if is_branch(instruction) => self.redirect(index, Some(padding)),
            Some(padding) => self.add_window(index..index + 1, Entry::Through(padding)),
            // These close no loop, or hardly ever, and a trap would make them a thousand times slower.
            None if is_hooked(instruction) || self.body.is_tail_call(index) => {}
            None if !is_branch(instruction) && self.count_ways_to(index) => {}
            None => self.add_window(index..index + 1, Entry::Trap),
        }
    }

    /// Moves other instructions away that leave room for two jumps, and gives the place of the second.
    fn make_padding(&mut self, index: usize, from: u64) -> Option<u64> {
        const MOST_NEIGHBOURS: usize = 64;
        let neighbours =
            index.saturating_sub(MOST_NEIGHBOURS)..self.code.len().min(index + MOST_NEIGHBOURS);
        let window = neighbours.into_iter().find_map(|start| {
            let spare = self.code[start].ip() + JUMP_BYTES;
            let can_join = |&it: &usize| self.is_free(it) && (it == start || self.body.follows(it));
            let mut members = (start..).take_while(can_join);
            let last = members.find(|&it| self.code[it].next_ip() >= spare + JUMP_BYTES)?;
            is_near(from, spare).then_some(start..last + 1)
        })?;
        self.padding
            .add(self.code[window.start].ip() + JUMP_BYTES..self.code[window.end - 1].next_ip());
        self.add_window(window, Entry::Jump);
        self.padding.take(from)
    }

    /// Adds the instructions to a window that ends just before them.
    fn join_earlier(&mut self, more: Range<usize>) -> bool {
        let earlier = self.windows.iter().rposition(|it| it.instructions.end == more.start);
        let Some(earlier) = earlier.filter(|_| self.body.follows(more.start)) else { return false };
        self.windows[earlier].instructions.end = more.end;
        self.is_taken[more].fill(true);
        true
    }

    /// For a jump through a table that several cases share, as in an unoptimised interpreter.
    fn count_ways_to(&mut self, jump: usize) -> bool {
        if jump == 0 || !self.body.is_label(jump) {
            return self.count_elsewhere(jump);
        }
        let code = self.code;
        let leads_there = |&index: &usize| {
            code[index].near_branch_target() == code[jump].ip()
                || index + 1 == jump && falls_through(&code[index])
        };
        (0..code.len()).filter(leads_there).all(|index| self.count_elsewhere(index))
    }

    /// Counts the jump's rounds at an instruction that leads up to it, or that it leads to.
    fn count_elsewhere(&mut self, jump: usize) -> bool {
        let is_inevitable =
            |&index: &usize| falls_through(&self.code[index]) && !self.body.is_label(index + 1);
        let mut places = Vec::from_iter((0..jump).rev().take_while(is_inevitable));
        if let Some(head) = index_of(self.code, self.code[jump].near_branch_target()) {
            let is_straight = |it: &Instruction| falls_through(it) && !it.is_jcc_short_or_near();
            let length = self.code[head..].iter().take_while(|it| is_straight(it)).count();
            places.extend(head..=head + length);
        }
        places.into_iter().any(|place| {
            if self.code.get(place).is_some_and(Instruction::is_call_near) {
                if !self.is_taken[place] {
                    self.redirect(place, None);
                }
                return true;
            }
            self.cover(place);
            let window = self.windows.iter_mut().find(|it| it.instructions.contains(&place));
            window.map(|window| window.counts_a_round = true).is_some()
        })
    }
}
