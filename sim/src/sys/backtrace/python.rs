//! The frames of a script, read from the memory of CPython 3.11 to 3.13.

use std::iter::successors;
use std::path::PathBuf;

use crate::sys::memory::GuestMemory;

const MOST_LINKS: usize = 256;
const LONGEST_BYTES: u64 = 1 << 16;
// These offsets are the same in all three versions.
const NEXT_THREAD: u64 = 8;
const INSTRUCTION: u64 = 56;
const FILE_NAME: u64 = 112;
const QUALIFIED_NAME: u64 = 128;
const LINE_TABLE: u64 = 136;
const OBJECT_LENGTH: u64 = 16;
const OBJECT_CONTENTS: u64 = 32;

/// Where an interpreter has its `_PyRuntime` and its `Py_Version`.
#[derive(Clone, Copy)]
pub struct Interpreter {
    pub runtime: u64,
    pub version: u64,
}

#[derive(Clone, Hash)]
pub struct ScriptFrame {
    pub function: String,
    pub file: PathBuf,
    pub line: u32,
}

/// The offsets of fields, in the version that runs.
struct Fields {
    memory: GuestMemory,
    minor: u64,
    first_interpreter: u64,
    first_thread: u64,
    code: u64,
    caller: u64,
    first_line: u64,
    instructions: u64,
    ascii_text: u64,
}

impl Interpreter {
    /// Of the thread whose stack pointer is `stack`, innermost first.
    pub fn frames(self, memory: GuestMemory, stack: u64) -> Option<Vec<ScriptFrame>> {
        let word = |address: u64| memory.read::<u64>(address).ok();
        let minor = word(self.version)? >> 16 & 0xff;
        let [first_interpreter, first_thread, code, caller, first_line, instructions, ascii_text] =
            match minor {
                11 => [40, 16, 32, 48, 72, 184, 48],
                12 => [40, 72, 0, 8, 68, 192, 40],
                // The runtime begins with a table of offsets, for debuggers.
                13 => [word(self.runtime + 40)?, word(self.runtime + 72)?, 0, 8, 68, 200, 40],
                _ => return None,
            };
        let fields = Fields {
            memory,
            minor,
            first_interpreter,
            first_thread,
            code,
            caller,
            first_line,
            instructions,
            ascii_text,
        };
        let interpreter = fields.pointer(self.runtime, fields.first_interpreter)?;
        let threads = fields.chain(fields.pointer(interpreter, fields.first_thread)?, NEXT_THREAD);
        let running = threads.filter_map(|thread| fields.running(thread));
        let (_, innermost) = running.filter(|&(on_stack, _)| on_stack >= stack).min()?;
        let frames = fields.chain(innermost, caller).filter(|&frame| !fields.is_entry(frame));
        Some(frames.filter_map(|frame| fields.frame(frame)).collect())
    }
}

impl Fields {
    fn pointer(&self, object: u64, field: u64) -> Option<u64> {
        self.memory.read(object.wrapping_add(field)).ok().filter(|&pointer| pointer != 0)
    }

    fn chain(&self, first: u64, link: u64) -> impl Iterator<Item = u64> {
        successors(Some(first), move |&object| self.pointer(object, link)).take(MOST_LINKS)
    }

    /// From 3.12 on, each call from C puts a frame of its own on the C stack.
    fn is_entry(&self, frame: u64) -> bool {
        const OWNER: u64 = 70;
        const OWNED_BY_C_STACK: u8 = 3;
        self.minor >= 12 && self.memory.read(frame.wrapping_add(OWNER)) == Ok(OWNED_BY_C_STACK)
    }

    /// An address on a thread's C stack, which tells it from the others, and its innermost frame.
    fn running(&self, thread: u64) -> Option<(u64, u64)> {
        if self.minor == 13 {
            let innermost = self.pointer(thread, 72)?;
            return Some((
                self.chain(innermost, self.caller).find(|&it| self.is_entry(it))?,
                innermost,
            ));
        }
        let on_stack = self.pointer(thread, 56)?;
        Some((on_stack, self.pointer(on_stack, if self.minor == 11 { 8 } else { 0 })?))
    }

    fn frame(&self, frame: u64) -> Option<ScriptFrame> {
        let code = self.pointer(frame, self.code)?;
        let offset =
            self.pointer(frame, INSTRUCTION)?.checked_sub(code.wrapping_add(self.instructions))?;
        let first_line = self.memory.read(code.wrapping_add(self.first_line)).ok()?;
        let table = self.bytes(self.pointer(code, LINE_TABLE)?, OBJECT_CONTENTS)?;
        Some(ScriptFrame {
            function: self.text(self.pointer(code, QUALIFIED_NAME)?)?,
            file: self.text(self.pointer(code, FILE_NAME)?)?.into(),
            line: line_of(&table, first_line, offset / 2)?,
        })
    }

    fn bytes(&self, object: u64, contents: u64) -> Option<Vec<u8>> {
        let length = self.pointer(object, OBJECT_LENGTH).filter(|&it| it <= LONGEST_BYTES)?;
        self.memory.read_array(object.wrapping_add(contents), length as usize).ok()
    }

    /// A string that is not ASCII has another layout, and is not read.
    fn text(&self, string: u64) -> Option<String> {
        const COMPACT_ASCII: u8 = 0x60;
        let state: u8 = self.memory.read(string.wrapping_add(OBJECT_CONTENTS)).ok()?;
        match state & COMPACT_ASCII {
            COMPACT_ASCII => String::from_utf8(self.bytes(string, self.ascii_text)?).ok(),
            _ => Some("?".to_owned()),
        }
    }
}

/// Each entry of the table starts with a byte whose top bit is set. That byte says how many
/// instructions the entry covers, and how it gives their line.
fn line_of(table: &[u8], mut line: u32, mut instruction: u64) -> Option<u32> {
    table.chunk_by(|_, next| next & 0x80 == 0).find_map(|entry| {
        let step = match entry[0] >> 3 & 15 {
            form @ 10..=12 => i32::from(form - 10),
            13 | 14 => {
                let digits = entry[1..].split_inclusive(|digit| digit & 0x40 == 0).next()?;
                let value =
                    digits.iter().rev().fold(0, |sum: i32, it| sum << 6 | i32::from(it & 63));
                if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
            }
            _ => 0,
        };
        line = line.wrapping_add_signed(step);
        let left = instruction.checked_sub(u64::from(entry[0] & 7) + 1);
        instruction = left.unwrap_or_default();
        left.is_none().then_some(line)
    })
}
