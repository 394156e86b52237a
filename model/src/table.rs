//! Objects by handle.

/// A typed number that names an entry of a table.
pub trait Handle: Copy {
    const NOUN: &str;
    fn from_raw(raw: u32) -> Self;
    fn raw(self) -> u32;
}
