//! Plans how to patch an x86-64 ELF file so that its code counts what it does.
//!
//! Each loop round, `pause` and atomic instruction takes one from a counter, and traps when there
//! is none left. The counting code lies in an *area* near the file. Where a jump to it does not fit,
//! the neighbouring instructions move there too, as a *window*. Nothing here touches a process.
//!
//! This crate is internal to rdmasim. It is one of its own so that it is optimised in every profile.

mod area;
mod assembler;
mod body;
mod encoding;
mod functions;
mod gaps;
mod instructions;
mod loops;
mod padding;
mod stubs;
mod survey;
#[cfg(test)]
mod tests;
mod windows;

use std::fs::File;

use area::Area;
use functions::Image;
use survey::Survey;

/// Where the counting code finds its words, as offsets from the base of `gs`.
#[derive(Clone, Copy)]
pub struct Words {
    pub rounds_left: u32,
    pub pauses_left: u32,
    pub atomics_left: u32,
    /// Holds a register for a moment.
    pub spare: u32,
    /// `rdtsc` takes one from the first and adds one to the second.
    pub reads_left: u32,
    pub reads: u32,
    /// `rdtsc` advances it, and gives it plus `counter_at_start`.
    pub now: u32,
    /// What `rdtscp` gives as the processor's number.
    pub cpu: u32,
    pub ticks_per_read: u8,
    pub counter_at_start: u64,
    /// `rdtsc` also sets the rounds and the pauses that are left to these.
    pub refills: [u32; 2],
    /// Before that, it adds the rounds that were left to this.
    pub rounds_unused: u32,
    /// Begins each trap. The counter's offset follows in a byte, and then in four bytes the distance
    /// from their end to the instruction of the program that is next.
    pub trap: [u8; 5],
    /// An instruction that faults, for a jump that has no room.
    pub detour: u8,
}

/// A few bytes to put in the file's code. Its address is as the file was linked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// Says for which instruction of the file the area's code stands, from `offset` to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub offset: u32,
    pub address: u64,
    /// Whether the code at `offset` is that instruction. Otherwise it only leads up to it.
    pub is_moved: bool,
}

/// What to do to a file, wherever it is loaded.
#[derive(Default)]
pub struct Plan {
    code: Vec<u8>,
    /// Of each distance in `code` that leads into the file.
    outward: Vec<u32>,
    /// Each ends with a distance that leads into the area.
    inward: Vec<Patch>,
    in_place: Vec<Patch>,
    origins: Vec<Origin>,
    detours: Vec<Origin>,
    loops: usize,
}

impl Plan {
    /// Nothing if the file is not one that can be patched.
    pub fn of_file(file: &File, words: &Words) -> Option<Self> {
        Some(Self::of_image(&Image::read(file)?, words))
    }

    fn of_image(image: &Image, words: &Words) -> Self {
        let survey = Survey::of(image);
        let mut area = Area::new(words);
        for function in survey.functions_to_patch() {
            windows::patch(image, &survey, function, &mut area);
        }
        area.finish()
    }

    /// The area's code and the file's patches, if the area is at `address` as the file was linked.
    /// The two must lie within 2 GiB.
    pub fn link(&self, address: i64) -> (Vec<u8>, Vec<Patch>) {
        let shift = |bytes: &mut [u8], by: i64| {
            let distance: &mut [u8; 4] = bytes.first_chunk_mut().expect("a distance has 4 bytes");
            *distance = i32::from_le_bytes(*distance).wrapping_add(by as i32).to_le_bytes();
        };
        let mut code = self.code.clone();
        self.outward.iter().for_each(|&offset| shift(&mut code[offset as usize..], -address));
        let mut patches = self.inward.clone();
        for Patch { bytes, .. } in &mut patches {
            let start = bytes.len() - 4;
            shift(&mut bytes[start..], address);
        }
        patches.extend_from_slice(&self.in_place);
        (code, patches)
    }

    pub fn code_length(&self) -> usize {
        self.code.len()
    }

    pub fn patch_count(&self) -> usize {
        self.inward.len() + self.in_place.len()
    }

    /// By offset.
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// Where each [`Words::detour`] is, and the offset at which its thread is to go on.
    pub fn detours(&self) -> &[Origin] {
        &self.detours
    }

    /// How many jumps are counted.
    pub fn loops(&self) -> usize {
        self.loops
    }
}
