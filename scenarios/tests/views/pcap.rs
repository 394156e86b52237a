//! `explain --pcap`, as tshark reads it.

use std::collections::BTreeSet;
use std::process::Command;

use rdmasim_scenarios::{Build, INCIDENTS, Incident, Run, Scratch};

use crate::{Failed, export};

/// A frame's fields, by their names in [`FIELDS`].
struct Frame(Vec<String>);

#[rustfmt::skip]
const FIELDS: &[&str] = &[
    "_ws.malformed", "_ws.expert.message", "_ws.col.Info", "ip.checksum.status", "frame.len",
    "bth.opcode", "bth.psn", "bth.padcnt", "bth.se", "bth.destqp", "reth.va", "reth.dmalen", "immdt",
    "aeth.syndrome", "atomiceth.swapdt", "atomiceth.cmpdt", "atomicacketh.origremdt", "deth.q_key",
    "mad.attributeid", "cm.req.serviceid.dport", "cm.req.ip_cm.sip4",
    "cm.rep.localqpn", "cm.rep.startpsn", "cm.rej.reason",
];

impl Frame {
    fn text(&self, field: &str) -> &str {
        &self.0[FIELDS.iter().position(|&it| it == field).unwrap()]
    }

    fn number(&self, field: &str) -> Option<u64> {
        let text = self.text(field);
        text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
    }

    fn numbers<const N: usize>(&self, fields: [&str; N]) -> [u64; N] {
        fields
            .map(|field| self.number(field).unwrap_or_else(|| panic!("no {field} in {:?}", self.0)))
    }
}

/// Every frame must be InfiniBand's, with a good IP checksum and nothing for tshark to remark on.
#[track_caller]
fn decode(failed: &Failed) -> Vec<Frame> {
    let scratch = Scratch::new();
    let mut tshark = Command::new("tshark");
    tshark.args(["-n", "-o", "ip.check_checksum:TRUE", "-T", "fields", "-E", "occurrence=l", "-r"]);
    tshark.arg(export(failed, "--pcap", &scratch));
    for field in FIELDS {
        let is_general = ["_ws.", "ip.", "frame."].iter().any(|it| field.starts_with(it));
        tshark.arg(format!("-e{}{field}", if is_general { "" } else { "infiniband." }));
    }
    let output = tshark.output().expect("cannot run tshark");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    let frames =
        Vec::from_iter(lines.lines().map(|it| Frame(it.split('\t').map(Into::into).collect())));
    assert!(!frames.is_empty());
    for frame in &frames {
        assert_eq!(frame.0[..2], ["", ""], "{:?}", frame.0);
        assert_eq!(frame.numbers(["ip.checksum.status", "bth.opcode"])[0], 1);
    }
    frames
}

#[track_caller]
fn first<'a>(frames: &'a [Frame], field: &str, value: u64) -> &'a Frame {
    let found = frames.iter().find(|frame| frame.number(field) == Some(value));
    found.unwrap_or_else(|| panic!("no frame has {value:#x} for its {field}"))
}

#[test]
fn every_opcode_has_its_headers() {
    let program = Build::file("tests/views/opcodes.c").system_verbs().compile();
    let failed = Failed::find(Run::host(&program, &[]).faults("none"));
    assert!(failed.failure.message.contains("status 42"), "{}", failed.failure.message);
    let frames = decode(&failed);
    let opcodes = BTreeSet::from_iter(frames.iter().filter_map(|frame| frame.number("bth.opcode")));
    let (rc, uc, ud) = ((0..=0x14).chain(0x16..=0x17), 0x20..=0x2b, 0x64..=0x65);
    assert_eq!(opcodes, rc.chain(uc).chain(ud).collect());

    let with = |opcode| first(&frames, "bth.opcode", opcode);
    const HEADERS: u64 = 14 + 20 + 8 + 12 + 4;
    let fields = ["bth.psn", "bth.padcnt", "frame.len"];
    assert_eq!(with(0x0a).numbers(fields), [0xff_fffe, 3, HEADERS + 16 + 8]);
    assert_eq!(with(0x06).numbers(fields), [0xff_ffff, 0, HEADERS + 16 + 1024]);
    assert_eq!(with(0x07).numbers(fields), [0, 0, HEADERS + 1024]);
    assert_eq!(with(0x08).numbers(fields), [1, 3, HEADERS + 456]);
    assert_eq!(with(0x24).numbers(["frame.len"]), [HEADERS + 8]);
    assert_eq!(with(0x04).numbers(["frame.len"]), [HEADERS + 16]);
    assert_eq!(with(0x06).numbers(["reth.va", "reth.dmalen"]), [0x1000, 2501]);
    let acks = frames.iter().filter(|frame| frame.number("bth.opcode") == Some(0x11));
    assert_eq!(Vec::from_iter(acks.take(2).map(|ack| ack.numbers(["bth.psn"])[0])), [0xff_fffe, 1]);
    for opcode in [0x03, 0x05, 0x09, 0x0b, 0x23, 0x2b, 0x65] {
        assert_eq!(with(opcode).text("immdt"), "01020304");
    }
    assert_eq!(with(0x10).number("bth.psn"), with(0x0c).number("bth.psn"));
    assert_eq!(with(0x14).numbers(["atomiceth.swapdt"]), [7]);
    assert_eq!(with(0x13).numbers(["atomiceth.swapdt", "atomiceth.cmpdt"]), [9, 7]);
    first(&frames, "atomicacketh.origremdt", 7);
    assert_eq!(with(0x64).numbers(["deth.q_key", "bth.se"]), [0x1234, 1]);
    for rnr_nak_and_access_nak in [0x20 | 12, 0x62] {
        first(&frames, "aeth.syndrome", rnr_nak_and_access_nak);
    }
}

#[test]
fn the_incidents_decode() {
    for name in INCIDENTS {
        let incident = Incident::build(name);
        let frames = decode(&Failed::find(incident.run("buggy")));
        if name == "path-mtu" {
            let oversize = frames.iter().filter(|frame| frame.number("frame.len") > Some(1200));
            let psns = Vec::from_iter(oversize.map(|frame| frame.number("bth.psn")));
            assert!(psns.iter().filter(|&&psn| psn == psns[0]).count() > 1, "no retry in {psns:?}");
        }
    }
}

#[test]
fn connection_management_decodes() {
    let program = Build::file("tests/cm/connections.c").flag("-lrdmacm").system_verbs().compile();
    let capture = |case: &str| {
        let client = format!("{} {case} host1; exit 1", program.path().display());
        let run = Run::host(&program, &[case]).and_host("sh", &["-c", &client]);
        decode(&Failed::find(run.faults("none")))
    };
    let frames = capture("tolerant");
    let lifetime = capture("lifetime");
    let messages = lifetime.iter().filter_map(|frame| frame.number("mad.attributeid"));
    assert_eq!(Vec::from_iter(messages)[..5], [0x10, 0x13, 0x14, 0x15, 0x16]);
    let (request, reply) = (&frames[0], first(&frames, "mad.attributeid", 0x13));
    assert_eq!(request.numbers(["cm.req.serviceid.dport"]), [7471]);
    assert!(request.text("cm.req.ip_cm.sip4").starts_with("198.18."));
    // The client's first SEND goes to the QP, and has the PSN, that the server asked for.
    let asked = reply.numbers(["cm.rep.localqpn", "cm.rep.startpsn"]);
    assert_eq!(first(&frames, "bth.opcode", 4).numbers(["bth.destqp", "bth.psn"]), asked);

    first(&capture("rejects"), "cm.rej.reason", 28);
    first(&capture("lookup"), "mad.attributeid", 0x18);
}
