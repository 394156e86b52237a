//! The input and output of a firmware command: big-endian fields at offsets in bits.

use core::slice;

use crate::verbs::libc::{self, EINVAL};
use crate::verbs::supervisor::{Errno, lacking};

/// An offset and a width.
#[derive(Clone, Copy)]
pub struct Field(pub usize, pub usize);

pub const OPCODE: Field = Field(0, 16);
/// The number of the object that a command has made.
pub const NUMBER: Field = Field(0x48, 24);

/// Bits past its end read as 0.
#[derive(Clone, Copy)]
pub struct Input<'a>(&'a [u8]);

/// Bits past its end are dropped.
pub struct Output<'a>(&'a mut [u8]);

impl<'a> Input<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The structure that begins at this bit.
    pub fn at(self, offset: usize) -> Self {
        Self(self.0.get(offset / 8..).unwrap_or_default())
    }

    pub fn wide(self, Field(offset, width): Field) -> u64 {
        let bit = |at: usize| self.0.get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
        (offset..offset + width).fold(0, |value, at| value << 1 | u64::from(bit(at)))
    }

    pub fn get(self, field: Field) -> u32 {
        self.wide(field) as u32
    }

    pub fn byte(self, field: Field) -> u8 {
        self.wide(field) as u8
    }

    /// Fails, and has the command named in the report.
    pub fn unknown<T>(self) -> Result<T, Errno> {
        let mut name = [0; 32];
        // SAFETY: the size is the buffer's, and the argument suits the format.
        let length = unsafe {
            libc::snprintf(
                name.as_mut_ptr(),
                name.len(),
                c"DEVX command %#x".as_ptr(),
                self.get(OPCODE),
            )
        };
        lacking(
            name.get(..length as usize).and_then(|it| str::from_utf8(it).ok()).unwrap_or_default(),
        )
    }
}

impl Output<'_> {
    pub fn at(&mut self, offset: usize) -> Output<'_> {
        Output(self.0.get_mut(offset / 8..).unwrap_or_default())
    }

    /// The field must still be 0.
    pub fn set(&mut self, Field(offset, width): Field, value: impl Into<u64>) {
        let value = value.into();
        for (at, shift) in (offset..offset + width).rev().zip(0..) {
            if let Some(byte) = self.0.get_mut(at / 8) {
                *byte |= (value >> shift & 1 != 0) as u8 * (0x80 >> (at % 8));
            }
        }
    }
}

/// Runs `command` on a program's two buffers. A failure also shows in the output's status.
///
/// # Safety
/// Both buffers have the length given.
pub unsafe fn execute<T>(
    (input, input_length): (*const u8, usize),
    (output, output_length): (*mut u8, usize),
    command: impl FnOnce(Input, &mut Output) -> Result<T, Errno>,
) -> Result<T, Errno> {
    const SHORTEST: usize = 16;
    const STATUS: Field = Field(0, 8);
    const BAD_PARAMETER: u8 = 3;
    if input_length.min(output_length) < SHORTEST {
        return Err(EINVAL);
    }
    // SAFETY: the caller vouches for them.
    let (input, output) = unsafe {
        (
            slice::from_raw_parts(input, input_length),
            slice::from_raw_parts_mut(output, output_length),
        )
    };
    output.fill(0);
    let mut output = Output(output);
    command(Input(input), &mut output).inspect_err(|_| output.set(STATUS, BAD_PARAMETER))
}
