use rdmasim_model::{Choice, Entity, HostId, SimTime};

use super::*;
use crate::{Document, Draw, FileError};

const VERSION_1: &str = include_str!("../../fixtures/replay-v1.ron");

fn parse(text: &str) -> Result<ReplayFile, FileError> {
    ReplayFile::parse(&Document::new("seed-7.ron", text))
}

#[test]
fn opens_a_version_1_file() {
    let file = parse(VERSION_1).unwrap();
    assert_eq!((file.draws.seed, file.trace_hash.value()), (7, 0x0123_4567_89ab_cdef));
    assert_eq!(file.failure.host.as_deref(), Some("server"));
    assert_eq!(file.scenario.hosts[1].command, ["/srv/store/client", "server"]);
    let entity = Entity { host: HostId(1), object: 3 };
    assert_eq!(
        file.draws.listed[1],
        Draw { choice: Choice::TcpDelay, entity, ordinal: 2, value: 5 }
    );
    assert_eq!(file.draws.unlisted, [Choice::Preemption]);
    assert_eq!(file.checkpoints[1].time, SimTime::from_nanos(21_500));
    assert_eq!(file.fingerprints.programs.len(), 2);
}

#[test]
fn is_written_for_a_person_to_read() {
    insta::assert_snapshot!(parse(VERSION_1).unwrap().to_ron("rdmasim replay seed-7.ron").unwrap());
}

#[test]
fn any_text_survives_a_round_trip() {
    let awkward = "\"),\n\r\n// \\ \u{1b}[2J */ µ \u{2028}";
    let mut file = parse(VERSION_1).unwrap();
    file.failure.summary = awkward.to_owned();
    file.scenario.hosts[0].command.push(awkward.to_owned());
    file.scenario.hosts[0].env.insert(awkward.to_owned(), awkward.to_owned());
    file.draws.seed = u64::MAX;
    assert_eq!(parse(&file.to_ron(awkward).unwrap()).unwrap(), file);
}

#[test]
fn mistakes_are_shown_in_place() {
    let edits = [
        ("version: 1,", "version: 2,"),
        ("choice: TcpDelay", "choice: TcpDelays"),
        ("host: \"client\", object: 3", "host: \"clients\", object: 3"),
        ("[Preemption]", "[TcpDelay]"),
        ("value: 5", "value: -5"),
        ("0123456789abcdef", "none"),
        ("name: \"client\"", "name: \"server\""),
    ];
    let mut texts = edits.map(|(old, new)| VERSION_1.replacen(old, new, 1)).to_vec();
    texts.push(include_str!("../../fixtures/scenario-v1.ron").to_owned());
    let errors: Vec<_> = texts.iter().map(|text| parse(text).unwrap_err().to_string()).collect();
    insta::assert_snapshot!(errors.join("\n\n"));
}
