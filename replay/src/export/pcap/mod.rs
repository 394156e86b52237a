//! A capture of every packet as it leaves its port, as RoCE v2 over IPv4. Payloads are zeros.

mod frame;
mod management;
mod transport;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter};
use rdmasim_model::{Burst, Content, Note, RequestId, SimTime};

use crate::journal::Journal;
use frame::Frame;

/// Of a run that moves more payload than this, only the end is kept, where its failure is.
const MOST_PAYLOAD: u64 = 256 << 20;

pub fn capture(journal: &Journal) -> io::Result<Vec<u8>> {
    let mut frames = frames(journal);
    frames.sort_by_key(|&(at, ..)| at);
    let mut payload = 0;
    let last_left_out = frames.iter().rposition(|(.., frame)| {
        payload += u64::from(frame.payload);
        payload > MOST_PAYLOAD
    });
    let header = PcapHeader { ts_resolution: PcapTsResolution::NanoSecond, ..Default::default() };
    let mut writer = PcapWriter::with_header(Vec::new(), header).map_err(io::Error::other)?;
    for (at, event, frame) in &frames[last_left_out.map_or(0, |last| last + 1)..] {
        let bytes = frame.encode(&journal.topology, *event as u16);
        let packet = PcapPacket::new(*at - SimTime::ZERO, bytes.len() as u32, bytes);
        writer.write_packet(&packet.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    Ok(writer.into_inner())
}

/// Each with its time, and the number of the event that sent it.
fn frames(journal: &Journal) -> Vec<(SimTime, u64, Frame)> {
    let mut frames = Vec::new();
    let mut reads: BTreeMap<RequestId, Burst> = BTreeMap::new();
    let mut peers = management::Peers::default();
    for event in &journal.events {
        match event.note() {
            Some(Note::Arrived(burst @ Burst { content: Content::Request(ask), .. }))
                if ask.opcode.fetches() =>
            {
                reads.insert(burst.request, *burst);
            }
            Some(Note::Sent(burst)) => {
                let link = journal.topology.link(burst.from.nic.host, burst.to.nic.host);
                let bits = 8 * u64::from(burst.mtu.bytes());
                let spacing =
                    Duration::from_nanos(bits * 1_000_000_000 / link.bits_per_second.max(1));
                let packets = transport::packets(burst, reads.get(&burst.request)).zip(0..);
                frames
                    .extend(packets.map(|(frame, n)| (event.at + spacing * n, event.id.0, frame)));
            }
            Some(Note::CmSent { message, .. }) => {
                frames.push((event.at, event.id.0, peers.frame(message, &journal.topology)));
            }
            _ => {}
        }
    }
    frames
}
