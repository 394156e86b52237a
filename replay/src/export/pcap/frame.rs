//! The headers that every RoCE v2 packet has, and its invariant CRC.

use rdmasim_model::{Port, PortId, Psn, Qpn, Topology, internet_checksum};

const ROCE_PORT: u16 = 4791;
pub const DEFAULT_PARTITION: [u8; 2] = [0xff; 2];
const IP_BYTES: usize = 20;
const UDP_BYTES: usize = 8;
const BTH_BYTES: usize = 12;
const ICRC_BYTES: usize = 4;

pub struct Frame {
    pub from: PortId,
    pub to: PortId,
    pub src_qpn: Qpn,
    pub dest_qpn: Qpn,
    pub opcode: u8,
    pub psn: Psn,
    pub is_solicited: bool,
    pub wants_ack: bool,
    /// What follows the base transport header.
    pub extensions: Vec<u8>,
    /// How many zeros follow those.
    pub payload: u32,
}

impl Frame {
    /// Wireshark looks for other protocols in some payloads, reads up to 16 bytes of them unchecked,
    /// and calls a shorter one malformed. So that gives way to 16 bytes that tell its length.
    pub fn lengthen(&mut self) {
        if self.payload.next_multiple_of(4) < 16 {
            self.extensions.extend(format!("really {:>3} bytes", self.payload).bytes());
            self.payload = 0;
        }
    }

    pub fn encode(&self, topology: &Topology, ip_id: u16) -> Vec<u8> {
        let port = |id| *topology.port(id).expect("a packet travels between ports that exist");
        self.between([self.from, self.to].map(port), ip_id)
    }

    fn between(&self, [from, to]: [Port; 2], ip_id: u16) -> Vec<u8> {
        const IPV4: [u8; 2] = [0x08, 0x00];
        const DONT_FRAGMENT_TTL_AND_UDP: [u8; 4] = [0x40, 0, 64, 17];
        const MIGRATED: u8 = 0x40;
        let padded = self.payload.next_multiple_of(4);
        let udp_length =
            UDP_BYTES + BTH_BYTES + self.extensions.len() + padded as usize + ICRC_BYTES;
        let mut packet = [
            &[0x45, 0][..],
            &((IP_BYTES + udp_length) as u16).to_be_bytes(),
            &ip_id.to_be_bytes(),
            &DONT_FRAGMENT_TTL_AND_UDP,
            &[0; 2],
            &from.address.octets(),
            &to.address.octets(),
            // The source port only spreads flows over paths, and the checksum is left out.
            &(0xc000 | self.src_qpn.0 as u16).to_be_bytes(),
            &ROCE_PORT.to_be_bytes(),
            &(udp_length as u16).to_be_bytes(),
            &[0; 2],
            &[self.opcode],
            &[u8::from(self.is_solicited) << 7 | MIGRATED | ((padded - self.payload) as u8) << 4],
            &DEFAULT_PARTITION,
            &self.dest_qpn.0.to_be_bytes(),
            &(u32::from(self.wants_ack) << 31 | self.psn.raw()).to_be_bytes(),
            &self.extensions,
            &vec![0; padded as usize],
        ]
        .concat();
        let checksum = internet_checksum(&packet[..IP_BYTES]);
        packet[10..12].copy_from_slice(&checksum.to_be_bytes());
        [&to.mac()[..], &from.mac(), &IPV4, &packet, &invariant_crc(&packet).to_le_bytes()].concat()
    }
}

/// Of an IP packet, with ones for InfiniBand's routing header and for the fields that may change
/// on the way: type of service, time to live, both checksums and the congestion bits.
fn invariant_crc(packet: &[u8]) -> u32 {
    let (headers, rest) = packet.split_at(IP_BYTES + UDP_BYTES + BTH_BYTES);
    let mut headers = headers.to_vec();
    [1, 8, 10, 11, 26, 27, 32].into_iter().for_each(|variant| headers[variant] = 0xff);
    let mut crc = crc32fast::Hasher::new();
    [&[0xff; 8], &headers[..], rest].into_iter().for_each(|part| crc.update(part));
    crc.finalize()
}

#[cfg(test)]
mod tests {
    use rdmasim_model::{HostId, NicId};

    use super::*;

    /// The expected bytes are those that Scapy's RoCE layer builds from the same fields.
    #[test]
    fn a_padded_send_has_the_right_lengths_and_checksums() {
        let port = PortId { nic: NicId { host: HostId(0), index: 0 }, number: 1 };
        let frame = Frame {
            from: port,
            to: port,
            src_qpn: Qpn(0x111),
            dest_qpn: Qpn(0x211),
            opcode: 4,
            psn: Psn::new(0xabcdef),
            is_solicited: true,
            wants_ack: true,
            extensions: Vec::new(),
            payload: 1,
        };
        let bytes = frame.between([1, 2].map(|last| Port::roce([198, 18, 0, last].into())), 7);
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(
            hex,
            "0200c61200020200c6120001080045000030000740004011ae8ec6120001c6120002\
             c11112b7001c000004f0ffff0000021180abcdef000000004af6e866"
        );
    }
}
