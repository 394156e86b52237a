//! `explain --trace`

use std::collections::BTreeSet;
use std::fs;

use rdmasim_scenarios::Scratch;
use serde_json::Value;

use crate::{Failed, demo, export};

pub fn records(failed: &Failed) -> Vec<Value> {
    let text = fs::read(export(failed, "--trace", &Scratch::new())).unwrap();
    serde_json::from_slice::<Value>(&text).unwrap()["traceEvents"].as_array().unwrap().clone()
}

#[track_caller]
pub fn slice<'a>(records: &'a [Value], start: &str) -> &'a Value {
    let starts =
        |it: &&Value| it["args"]["text"].as_str().is_some_and(|text| text.starts_with(start));
    records.iter().find(starts).unwrap_or_else(|| panic!("no event {start:?} in {records:#?}"))
}

#[test]
fn it_has_named_tracks_whole_arrows_and_each_requests_moments() {
    let (_program, failed) = demo();
    let records = records(&failed);
    let all = |phase: &'static str| records.iter().filter(move |record| record["ph"] == phase);
    let names = BTreeSet::from_iter(all("M").filter_map(|record| record["args"]["name"].as_str()));
    assert!(names.is_superset(&["host1", "host2", "CPU", "NIC mlx5_0"].into()), "{names:?}");

    let (sent, arrived) = (slice(&records, "sends the WRITE"), slice(&records, "gets the WRITE"));
    assert!(sent["flow_out"] == true && arrived["flow_in"] == true);
    assert!(sent["bind_id"] == arrived["bind_id"] && sent["pid"] != arrived["pid"]);
    assert!(sent["ts"].as_f64() < arrived["ts"].as_f64());
    let source = slice(&records, "posts a WRITE")["args"]["source"].as_str().unwrap();
    assert!(source.starts_with("post_send at connect.h:"), "{source}");

    let moments = Vec::from_iter(all("n").map(|record| &record["name"]));
    assert_eq!(moments[..4], ["posted", "source read", "accepted", "completed"]);
    assert_eq!((all("b").count(), all("e").count()), (1, 1));
}
