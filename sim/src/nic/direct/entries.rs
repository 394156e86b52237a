//! Decoding the entries of work queues in a ConnectX's format. All fields are big-endian.

use rdmasim_model::{Address, AhAttr, AtomicMasks, Destination, Gid, GlobalRoute, LinkLayer, Lkey};
use rdmasim_model::{Opcode, Payload, QpType, Qpn, Rkey, SendFlags, SendWr, Sge};

/// A send queue is made of blocks, and an entry of segments.
pub const BLOCK: usize = 64;
pub const SEGMENT: usize = 16;

const INLINE: u32 = 1 << 31;
/// It ends a receive's list early.
const NO_LKEY: u32 = 0x100;

/// What a send queue's entries are read with.
#[derive(Clone, Copy)]
pub struct Sender {
    pub qp_type: QpType,
    pub qpn: Qpn,
    pub port: u8,
    pub link_layer: LinkLayer,
}

#[derive(Debug, PartialEq)]
pub enum Defect {
    Malformed(String),
    /// A real ConnectX would do it.
    Lacking(String),
}

/// The data of a request, which its [`SendWr`] borrows.
#[derive(Default)]
pub struct Data {
    inline: Vec<u8>,
    sges: Vec<Sge>,
}

/// What is left of an entry.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Defect> {
        let cut_short = || Defect::Malformed("its size leaves no room for all its segments".into());
        self.0.split_off(..count).ok_or_else(cut_short)
    }

    fn number(&mut self, bytes: usize) -> Result<u64, Defect> {
        Ok(self.bytes(bytes)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn byte(&mut self) -> Result<u8, Defect> {
        Ok(self.number(1)? as u8)
    }

    fn word(&mut self) -> Result<u32, Defect> {
        Ok(self.number(4)? as u32)
    }

    /// Entries end at a segment's end, so what is left says where the next one starts.
    fn skip_padding(&mut self) {
        self.0 = &self.0[self.0.len() % SEGMENT..];
    }

    /// The rest of a data segment. To the hardware, a length of 0 means 2 GiB.
    fn sge(&mut self, length: u32) -> Result<Sge, Defect> {
        let (lkey, addr) = (Lkey(self.word()?), self.number(8)?);
        Ok(Sge { addr, length: if length == 0 { 1 << 31 } else { length }, lkey })
    }
}

/// The size in bytes of the send entry that begins so.
pub fn send_size(first_block: &[u8]) -> usize {
    first_block.get(7).map_or(0, |segments| usize::from(segments & 0x3f) * SEGMENT)
}

/// As a completion repeats it.
pub fn raw_opcode(first_block: &[u8]) -> u8 {
    first_block.get(3).copied().unwrap_or_default()
}

/// Gives whether it is a masked atomic too.
fn opcode_of(raw: u8) -> Result<(Opcode, bool), Defect> {
    let lacking = |name| Err(Defect::Lacking(format!("the work queue opcode {raw:#x} ({name})")));
    let opcode = match raw {
        0x00 => Opcode::Nop,
        0x01 => Opcode::SendWithInv,
        0x08 => Opcode::Write,
        0x09 => Opcode::WriteWithImm,
        0x0a => Opcode::Send,
        0x0b => Opcode::SendWithImm,
        0x10 => Opcode::Read,
        0x11 | 0x14 => Opcode::CompareSwap,
        0x12 | 0x15 => Opcode::FetchAdd,
        0x0e => return lacking("TSO"),
        0x0f => return lacking("WAIT"),
        0x20..=0x22 => return lacking("signatures"),
        0x23 => return lacking("DUMP"),
        0x25 => return lacking("UMR"),
        0x28 => return lacking("tag matching"),
        0x2f => return lacking("DMA"),
        _ => return Err(Defect::Malformed(format!("there is no opcode {raw:#x}"))),
    };
    Ok((opcode, matches!(raw, 0x14 | 0x15)))
}

/// DV-2. The request's `wr_id` is the index of its entry.
pub fn decode_send<'a>(
    entry: &[u8],
    index: u16,
    sender: Sender,
    data: &'a mut Data,
) -> Result<SendWr<'a>, Defect> {
    let reader = &mut Reader(entry);
    let (modifier, own_index, raw) = (reader.byte()?, reader.number(2)?, reader.byte()?);
    let (qpn, flags) = (Qpn(reader.word()? >> 8), reader.word()? as u8);
    let immediate = reader.word()?;
    if (own_index, qpn) != (index.into(), sender.qpn) {
        let (own, qp) = (format!("entry {own_index} of QP {qpn}"), sender.qpn);
        return Err(Defect::Malformed(format!("it calls itself {own}, and is {index} of {qp}")));
    }
    let (opcode, is_masked) = opcode_of(raw)?;
    let mut wr = SendWr::new(index.into(), opcode, Payload::Sges(&[]));
    wr.flags.set(SendFlags::SOLICITED, flags & 2 != 0);
    wr.flags.set(SendFlags::SIGNALED, flags & 8 != 0);
    // The weakest of its fences only waits for changes to keys.
    wr.flags.set(SendFlags::FENCE, flags >> 5 > 1);
    // A key is a number, and immediate data are bytes.
    wr.imm_data = if opcode == Opcode::SendWithInv { immediate } else { immediate.to_be() };
    if opcode == Opcode::Nop {
        return Ok(wr);
    }
    if sender.qp_type == QpType::XrcSend {
        wr.remote_srqn = reader.word()?;
        reader.skip_padding();
    } else if sender.qp_type.addresses_requests() {
        wr.destination = Some(destination(reader, sender)?);
    }
    if !opcode.is_send() {
        (wr.remote_addr, wr.rkey) = (reader.number(8)?, Rkey(reader.word()?));
        reader.skip_padding();
    }
    if is_masked {
        masked_operands(reader, modifier, &mut wr)?;
    } else if opcode.is_atomic() {
        let (first, second) = (reader.number(8)?, reader.number(8)?);
        (wr.compare_add, wr.swap) =
            if opcode == Opcode::FetchAdd { (first, 0) } else { (second, first) };
    }
    read_data(reader, data)?;
    (wr.prefix, wr.payload) = match (&data.inline[..], &data.sges[..]) {
        ([_, ..], sges) if sges.is_empty() || opcode.fetches() => {
            (&[][..], Payload::Inline(&data.inline))
        }
        (prefix, sges) => (prefix, Payload::Sges(sges)),
    };
    Ok(wr)
}

/// An address vector. A DCI's may be cut to one segment, with no GRH.
fn destination(reader: &mut Reader, sender: Sender) -> Result<Destination, Defect> {
    const IS_WHOLE: u32 = 1 << 31;
    let (key, qpn) = (reader.number(8)?, reader.word()?);
    let (rate_and_level, path_bits, dlid) =
        (reader.byte()?, reader.byte()?, reader.number(2)? as u16);
    let mut grh = None;
    if qpn & IS_WHOLE != 0 {
        reader.bytes(10)?;
        let (traffic_class, hop_limit, flow) = (reader.byte()?, reader.byte()?, reader.word()?);
        let dgid = Gid(reader.bytes(16)?.try_into().unwrap_or_default());
        let (sgid_index, flow_label) = ((flow >> 20) as u8, flow & 0xf_ffff);
        let is_global = sender.link_layer == LinkLayer::Ethernet || flow >> 30 != 0;
        grh = is_global.then_some(GlobalRoute {
            dgid,
            flow_label,
            sgid_index,
            hop_limit,
            traffic_class,
        });
    }
    let attr = AhAttr {
        grh,
        dlid,
        sl: rate_and_level & 15,
        src_path_bits: path_bits & 0x7f,
        static_rate: rate_and_level >> 4,
        port_num: sender.port,
    };
    let key = if sender.qp_type.is_datagram() { key >> 32 } else { key };
    Ok(Destination { address: Address::Vector(attr), qpn: Qpn(qpn & !IS_WHOLE), key })
}

/// ATM-5.
fn masked_operands(reader: &mut Reader, modifier: u8, wr: &mut SendWr) -> Result<(), Defect> {
    let bytes = match modifier {
        8 => 4,
        0 | 9 => 8,
        _ => return Err(Defect::Lacking("an atomic on more than 8 bytes".into())),
    };
    let mut operand = || reader.number(bytes.into());
    let masks = if wr.opcode == Opcode::FetchAdd {
        wr.compare_add = operand()?;
        AtomicMasks { bytes, compare_add: operand()?, swap: 0 }
    } else {
        (wr.swap, wr.compare_add) = (operand()?, operand()?);
        AtomicMasks { bytes, swap: operand()?, compare_add: operand()? }
    };
    wr.masks = Some(masks);
    reader.skip_padding();
    Ok(())
}

fn read_data(reader: &mut Reader, data: &mut Data) -> Result<(), Defect> {
    data.inline.clear();
    data.sges.clear();
    while !reader.0.is_empty() {
        match reader.word()? {
            length if length & INLINE == 0 => data.sges.push(reader.sge(length)?),
            _ if !data.sges.is_empty() => {
                return Err(Defect::Lacking("inline data behind a buffer in one request".into()));
            }
            length => data.inline.extend(reader.bytes((length & !INLINE) as usize)?),
        }
        reader.skip_padding();
    }
    Ok(())
}

/// The buffers in the data segments of a receive.
pub fn decode_receive(segments: &[u8]) -> impl Iterator<Item = Sge> {
    let sge = |segment| {
        let reader = &mut Reader(segment);
        reader.word().and_then(|length| reader.sge(length & !INLINE)).ok()
    };
    segments.chunks_exact(SEGMENT).map_while(move |it| sge(it).filter(|sge| sge.lkey.0 != NO_LKEY))
}

/// An entry in the list of an indirect key. Unless `fixed_length` is 0, it is the entry's length.
pub fn decode_key_entry(entry: &[u8; SEGMENT], fixed_length: u32) -> Sge {
    let fields = u128::from_be_bytes(*entry);
    let length = if fixed_length == 0 { (fields >> 96) as u32 } else { fixed_length };
    Sge { addr: fields as u64, length, lkey: Lkey((fields >> 64) as u32) }
}

/// An SRQ's entry begins with a segment that names the next. Gives that index, and the rest.
pub fn split_link(entry: &[u8]) -> (u16, &[u8]) {
    match entry.split_at_checked(SEGMENT) {
        Some((link, segments)) => (u16::from_be_bytes([link[2], link[3]]), segments),
        None => (0, &[]),
    }
}
