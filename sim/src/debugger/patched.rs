//! Hides patches from gdb, which knows each instruction only by the address that it has in its file.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};

use crate::sys::{GuestMemory, Mapping, Moves};

#[derive(Default)]
pub(super) struct PatchedCode {
    /// The executable mappings for which `areas` was read.
    layout: Vec<(Range<u64>, String)>,
    areas: Vec<Moves>,
}

impl PatchedCode {
    /// The process may have loaded or unloaded a library.
    pub fn refresh(&mut self, memory: GuestMemory) {
        let code =
            Vec::from_iter(Mapping::all(memory).into_iter().flatten().filter(|it| it.executable));
        let layout = Vec::from_iter(code.iter().map(|it| (it.range.clone(), it.file_id.clone())));
        if layout != self.layout {
            self.areas = code.iter().filter_map(|mapping| Moves::read(memory, mapping)).collect();
            self.layout = layout;
        }
    }

    fn origin(&self, address: u64) -> Option<(u64, bool)> {
        self.areas.iter().find_map(|area| area.origin(address))
    }

    /// The address that gdb is told for this real one.
    pub fn shown(&self, address: u64) -> u64 {
        self.origin(address).map_or(address, |(origin, _)| origin)
    }

    /// Where the instruction is that gdb knows by this address.
    pub fn real(&self, address: u64) -> u64 {
        self.areas.iter().find_map(|area| area.destination(address)).unwrap_or(address)
    }

    /// Whether a patch has added the instruction, so that no step ends before it.
    pub fn is_added(&self, instruction: &Instruction) -> bool {
        match self.origin(instruction.ip()) {
            Some((_, is_moved)) => !is_moved,
            None => {
                instruction.mnemonic() == Mnemonic::Cli
                    || instruction.is_jmp_near()
                        && self.origin(instruction.near_branch_target()).is_some()
            }
        }
    }
}

pub(super) fn instruction_at(memory: GuestMemory, address: u64) -> Instruction {
    let mut code = [0; 16];
    let length = memory.inspect(address, &mut code).unwrap_or(0);
    Decoder::with_ip(64, &code[..length], address, DecoderOptions::NONE).decode()
}
