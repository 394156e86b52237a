use std::path::Path;

use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};
use rdmasim_replay::{
    Draw, Draws, Fingerprints, Hash64, Host, Recorder, ReplayFile, Scenario, Source,
};

use super::text::{GuestOutput, Reporter, summary};
use super::*;
use crate::campaign::{Observations, Outcome, Totals};
use crate::engine::RunRecord;
use crate::experiment::Run;
use crate::explain::Case;
use crate::kernel::OutputLine;
use crate::sys::Stream;
use crate::text::replay_command;
use crate::verdict::{Failure, FailureKind, Verdict};

const SERVER: HostId = HostId(0);
const CLIENT: HostId = HostId(1);

fn scenario() -> Scenario {
    let host = |name: &str| Host { name: name.into(), ..Host::running(vec!["/bin/store".into()]) };
    Scenario { hosts: vec![host("db"), host("client")], ..Scenario::default() }
}

fn late_placement(ordinal: u64) -> Draw {
    Draw {
        choice: Choice::PlacementDelay,
        entity: Entity { host: SERVER, object: 17 },
        ordinal,
        value: 3,
    }
}

fn recorded(ordinals: &[u64]) -> Draws {
    Draws { listed: ordinals.iter().copied().map(late_placement).collect(), ..Draws::default() }
}

fn run(mut recorder: Recorder, verdict: Verdict, output: &[(HostId, &[u8])]) -> Run {
    recorder.draw(Choice::PlacementDelay, late_placement(0).entity, 8);
    let lines = (1..).zip(output).map(|(micros, &(host, text))| {
        recorder.output(SimTime::from_nanos(micros * 1_000), host, text);
        OutputLine { host, stream: Stream::Stderr, text: text.to_vec() }
    });
    let record = RunRecord {
        error_paths: Default::default(),
        misses_connectx: false,
        has_read_memory_figures: false,
        newest_real_file: Default::default(),
        emulated: 0,
        longest_stretch: None,
        shorter_stretch: None,
        why_no_snapshot: None,
        work: 0,
        events_skipped: 0,
        gave_up: None,
        clients: Vec::new(),
        reached: Vec::new(),
        journal: None,
        unconfirmed: Vec::new(),
        place: None,
        image: None,
        findings: Vec::new(),
        verdict,
        ended_at: SimTime::from_nanos(90_000),
        work_requests: 4,
        written: Default::default(),
        output: lines.collect(),
        fault_place: None,
        had_error_completion: false,
        met_trouble: false,
    };
    Run { record, recording: recorder.finish() }
}

fn server_failed() -> Verdict {
    let summary = "db exited with status 1".to_owned();
    Verdict::Failed(Failure {
        kind: FailureKind::Exit,
        host: Some(SERVER),
        summary,
        details: vec![],
    })
}

fn case(seed: u64) -> Case {
    let failure = RecordedFailure {
        kind: "exit".into(),
        host: Some("db".into()),
        summary: "db exited with status 1".into(),
        details: vec!["a detail".into()],
        causes: vec!["a cause".into()],
        fixes: vec!["a fix".into()],
        ..RecordedFailure::default()
    };
    let replay = Ok(format!("my runs/seed-{seed}.ron").into());
    Case {
        seed,
        failure,
        last_words: None,
        place: seed.is_multiple_of(4).then(|| "store at db.c:7".into()),
        is_certain: false,
        trace_hash: Hash64::EMPTY,
        is_unrepeatable: false,
        replay,
    }
}

fn outcome(failed: u64, output: &[(HostId, &[u8])]) -> Outcome {
    let run = run(Recorder::of_draws(recorded(&[0])), server_failed(), output);
    Outcome {
        saved_files: Vec::new(),
        observations: Observations::default(),
        totals: Totals { seeds: 40, failed, work_requests: 160, ..Totals::NONE },
        failures: (3..3 + failed).map(case).collect(),
        shown: Some(Box::new(run)),
        ..Outcome::empty()
    }
}

fn text(outcome: &Outcome, guest_output: GuestOutput) -> String {
    let reporter = Reporter { scenario: &scenario(), rdmasim: "rdmasim", guest_output };
    let paragraphs = reporter.findings(outcome).into_iter().map(|lines| lines.join("\n"));
    Vec::from_iter(paragraphs.chain([summary(outcome.totals)])).join("\n\n")
}

#[test]
fn a_campaign_shows_the_failing_hosts_last_words_despite_a_chatty_peer() {
    let mut output = vec![(SERVER, &b"bad checksum"[..])];
    output.extend([(CLIENT, &b"waiting"[..]); 30]);
    insta::assert_snapshot!(text(&outcome(13, &output), GuestOutput::Excerpt));
}

#[test]
fn guests_text_stays_text() {
    let output: [(_, &[u8]); 2] =
        [(CLIENT, b"\x1b[2Jcleared\rok: passed\r"), (SERVER, b"caf\xc3\xa9\t\xff")];
    insta::assert_snapshot!(text(&outcome(1, &output), GuestOutput::Whole));
}

#[test]
fn a_missing_verdict_is_reported_in_text_and_in_json() {
    let mut outcome = outcome(0, &[(CLIENT, b"connecting")]);
    outcome.totals.without_verdict = 1;
    outcome.no_verdict = Some((39, "client called io_uring_setup, which is not supported".into()));
    insta::assert_snapshot!(format!(
        "{}\n{:#}",
        text(&outcome, GuestOutput::Excerpt),
        json::outcome(&outcome)
    ));
}

#[test]
fn a_json_message_holds_the_cause() {
    insta::assert_snapshot!(format!("{:#}", json::outcome(&outcome(1, &[]))));
}

#[test]
fn a_divergence_is_placed_between_two_events() {
    let output = |last| [(SERVER, &b"ready"[..]), (CLIENT, b"sent"), (SERVER, last)];
    let first = run(Recorder::of_draws(recorded(&[0])), server_failed(), &output(b"bad"));
    let file = ReplayFile {
        failure: case(3).failure,
        trace_hash: first.recording.trace_hash,
        directory: "/".into(),
        scenario: scenario(),
        fingerprints: Fingerprints { rdmasim: Hash64::EMPTY, programs: [].into() },
        cpu: Default::default(),
        draws: recorded(&[0, 5]),
        checkpoints: first.recording.checkpoints,
    };
    let recorder =
        Recorder::replaying(Source::Recorded(file.draws.clone()), file.checkpoints.clone());
    let replayed = run(recorder, Verdict::Passed, &output(b"good"));
    insta::assert_snapshot!(divergence::notes(&file, &replayed).join("\n"));
}

#[test]
fn a_replay_command_is_quoted_for_the_shell() {
    assert_eq!(
        replay_command("rdmasim", Path::new("-o $x/a.ron")),
        "rdmasim replay './-o $x/a.ron'"
    );
}
