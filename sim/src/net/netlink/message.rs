//! The framing of netlink messages and of their attributes.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const HEADER_LENGTH: usize = size_of::<NetlinkHeader>();

/// `struct nlmsghdr`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct NetlinkHeader {
    pub length: u32,
    pub kind: u16,
    pub flags: u16,
    pub sequence: u32,
    pub port: u32,
}

/// A message's body: a fixed part, then attributes.
pub struct NetlinkBody(pub Vec<u8>);

impl NetlinkBody {
    pub fn new(fields: &[&[u8]]) -> Self {
        Self(fields.concat())
    }

    pub fn with(mut self, kind: u16, value: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        let value = value.as_bytes();
        self.0.extend([4 + value.len() as u16, kind].as_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub fn with_text(self, kind: u16, text: &str) -> Self {
        self.with(kind, format!("{text}\0").as_bytes())
    }
}

/// The value of an attribute of a body whose fixed part has `fixed_length` bytes.
pub fn attribute(body: &[u8], fixed_length: usize, wanted: u16) -> Option<&[u8]> {
    let mut rest = body.get(fixed_length..)?;
    loop {
        let ([length, kind], _) = <[u16; 2]>::read_from_prefix(rest).ok()?;
        let value = rest.get(4..length.into())?;
        if kind == wanted {
            return Some(value);
        }
        rest = rest.get(usize::from(length).next_multiple_of(4)..)?;
    }
}
