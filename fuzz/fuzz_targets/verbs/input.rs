//! What the fuzzer's bytes stand for. Zeros give a correct call, so most mistakes come singly.

use libfuzzer_sys::arbitrary::{Arbitrary, Result, Unstructured};

use crate::rig::*;

/// Each end's own region has this size, and is followed by as many bytes that are in none.
const REGION: u64 = 8 << 10;

/// Reads a struct's fields in order. The derive macro would have `just lint` rebuild all others.
macro_rules! arbitrary {
    ($($name:ident { $($field:tt),+ })+) => {$(
        impl Arbitrary<'_> for $name {
            fn arbitrary(bytes: &mut Unstructured) -> Result<Self> {
                Ok(Self { $($field: bytes.arbitrary()?),+ })
            }
        }
    )+};
}

arbitrary! {
    Settings { profile, service, shares_receives, on_infiniband, sides, loss }
    Attributes { mtu, timeout, retries, rnr_retries, reads, psn }
    Request { opcode, flags, local, more_local, remote, lkey, rkey, window, access }
    Span { offset, length }
    Rights { 0 }
}

/// Each call comes with the end that makes it.
#[derive(Debug)]
pub struct Input(pub Settings, pub Vec<(u8, Call)>);

impl Arbitrary<'_> for Input {
    fn arbitrary(bytes: &mut Unstructured) -> Result<Self> {
        let (settings, mut calls) = (bytes.arbitrary()?, Vec::new());
        while !bytes.is_empty() {
            calls.push(bytes.arbitrary()?);
        }
        Ok(Self(settings, calls))
    }
}

#[derive(Debug)]
pub struct Settings {
    profile: u8,
    service: u8,
    shares_receives: bool,
    on_infiniband: bool,
    sides: [Attributes; 2],
    loss: Option<(u8, u8, bool)>,
}

/// Each is taken from the usual value.
#[derive(Debug)]
struct Attributes {
    mtu: u8,
    timeout: u8,
    retries: u8,
    rnr_retries: u8,
    reads: u8,
    psn: bool,
}

#[derive(Debug)]
pub enum Call {
    Post(Request),
    Receive(Span, Option<Span>),
    Poll,
    Arm { solicited_only: bool },
    Wait { steps: u8 },
    Chance { seed: u8, percent: u8 },
    Modify { state: u8, other_bits: Option<u32> },
    Reconnect,
    Destroy,
    Register(Span, Rights),
    Reregister(u8, Span, Rights),
    Deregister(u8),
    AllocWindow { second_type: bool },
    DeallocWindow(u8),
}

#[derive(Debug)]
pub struct Request {
    opcode: u8,
    flags: u8,
    local: Span,
    more_local: Option<Span>,
    remote: u8,
    pub lkey: Option<u8>,
    pub rkey: Option<u8>,
    pub window: u8,
    pub access: Rights,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    offset: u16,
    length: u16,
}

/// Those that are missing.
#[derive(Clone, Copy, Debug)]
pub struct Rights(u8);

impl Arbitrary<'_> for Call {
    fn arbitrary(bytes: &mut Unstructured) -> Result<Self> {
        Ok(match bytes.int_in_range(0..=15u8)? {
            0..=2 => Self::Post(bytes.arbitrary()?),
            3 => Self::Receive(bytes.arbitrary()?, bytes.arbitrary()?),
            4 => Self::Poll,
            5 => Self::Arm { solicited_only: bytes.arbitrary()? },
            6 => Self::Wait { steps: bytes.arbitrary()? },
            7 => Self::Chance { seed: bytes.arbitrary()?, percent: bytes.arbitrary()? },
            8 => Self::Modify { state: bytes.arbitrary()?, other_bits: bytes.arbitrary()? },
            9 => Self::Reconnect,
            10 => Self::Destroy,
            11 => Self::Register(bytes.arbitrary()?, bytes.arbitrary()?),
            12 => Self::Reregister(bytes.arbitrary()?, bytes.arbitrary()?, bytes.arbitrary()?),
            13 => Self::Deregister(bytes.arbitrary()?),
            14 => Self::AllocWindow { second_type: bytes.arbitrary()? },
            _ => Self::DeallocWindow(bytes.arbitrary()?),
        })
    }
}

impl Settings {
    pub fn setup(&self) -> Setup {
        let profile = [PORTABLE, SPEC, MLX5][usize::from(self.profile % 3)];
        let mut setup = [rc, rc, uc, ud][usize::from(self.service % 4)](profile);
        setup.srq = self.shares_receives;
        for (attr, side) in setup.attr.iter_mut().zip(&self.sides) {
            attr.path_mtu -= u32::from(side.mtu % 3);
            attr.timeout -= side.timeout % 15;
            attr.retry_cnt -= side.retries % 8;
            attr.rnr_retry -= side.rnr_retries % 8;
            attr.max_rd_atomic -= side.reads % 5;
            attr.max_dest_rd_atomic -= side.reads / 5 % 5;
            attr.sq_psn = attr.sq_psn.plus(side.psn.into());
        }
        if let Some((spared, lost, both_ways)) = self.loss {
            setup = setup.losing(Loss { both_ways, ..loss(A, spared.into(), lost.into()) });
        }
        if self.on_infiniband { setup.on_infiniband() } else { setup }
    }
}

impl Request {
    pub fn between(&self, end: usize, peer: usize) -> Wr {
        let opcode = Opcode::from_raw(u32::from(self.opcode) % 10).unwrap();
        let (local, length) = self.local.at(end);
        let remote = Span { offset: u16::from(self.remote) * 36, length: 0 }.at(peer).0;
        let mut wr = op(opcode, local, remote, if opcode.is_atomic() { 8 } else { length });
        wr.parts.extend(self.more_local.map(|span| span.at(end)));
        wr.raw.flags ^= SendFlags::from_bits_truncate(self.flags.into());
        wr.raw.compare_add = self.window.into();
        wr.inline = wr.raw.flags.contains(SendFlags::INLINE);
        wr
    }
}

impl Span {
    /// The end's own region.
    pub fn of(end: usize) -> Self {
        Self { offset: (end as u64 / 2 * 2 * REGION) as u16, length: REGION as u16 }
    }

    /// An offset and a length in the end's own region, or a little beyond.
    pub fn at(self, end: usize) -> (u64, u32) {
        let offset = u64::from(Self::of(end).offset) + u64::from(self.offset) % (REGION + 1024);
        (offset, u32::from(self.length) % 5000)
    }

    pub fn range(self, host: usize) -> MrRange {
        range(host, self.offset.into(), self.length.into())
    }
}

impl From<Rights> for Access {
    fn from(Rights(missing): Rights) -> Self {
        let relaxed = if missing & 0x80 == 0 { Self::empty() } else { Self::RELAXED_ORDERING };
        ALL_ACCESS ^ Self::from_bits_retain(u32::from(missing) & 0x3f) | relaxed
    }
}
