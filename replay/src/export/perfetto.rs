//! A trace in the JSON format of Chrome's tracing, which Perfetto opens.

use std::collections::BTreeMap;

use rdmasim_model::SimTime;
use serde_json::{Value, json};

use super::glance::glance;
use super::{departure, is_departure, lane_title, moments};
use crate::journal::{Event, Journal, Lane, What};

/// Each host is a process, and each lane a thread.
pub fn trace(journal: &Journal) -> String {
    let mut tracks: BTreeMap<Lane, usize> = journal.events.iter().map(|it| (it.lane, 0)).collect();
    let first_tid = journal.topology.hosts.len() + 1;
    tracks.values_mut().zip(first_tid..).for_each(|(tid, number)| *tid = number);
    let mut records = Vec::new();
    let mut add = |lane: Lane, mut record: Value| {
        record["pid"] = (lane.host().0 as usize + 1).into();
        record["tid"] = tracks[&lane].into();
        records.push(record.to_string());
    };
    for &lane in tracks.keys() {
        let names =
            [("process", journal.host_name(lane.host())), ("thread", &lane_title(journal, lane))];
        for (of, name) in names {
            add(lane, json!({ "ph": "M", "name": format!("{of}_name"), "args": { "name": name } }));
        }
    }

    let mut waits: BTreeMap<Lane, &Event> = BTreeMap::new();
    let end = journal.events.last().map_or(SimTime::ZERO, |last| last.at);
    for event in &journal.events {
        if let Some(wait) = waits.remove(&event.lane) {
            add(event.lane, slice(journal, wait, event.at));
        }
        match event.what {
            What::Blocked { .. } | What::Polling => drop(waits.insert(event.lane, event)),
            _ => add(event.lane, slice(journal, event, event.at)),
        }
    }
    waits.into_iter().for_each(|(lane, wait)| add(lane, slice(journal, wait, end)));

    for (id, request) in journal.requests() {
        let passed = moments(request).map(|(name, event)| Some((name, journal.get(event?)?)));
        let passed = || passed.iter().flatten();
        let (Some((_, posted)), Some(last)) =
            (passed().next(), passed().map(|(_, it)| it.at).max())
        else {
            continue;
        };
        let name = journal.kind_of(id);
        let steps = passed().map(|&(moment, event)| ("n", moment, event.at));
        for (phase, name, at) in
            [("b", &*name, posted.at)].into_iter().chain(steps).chain([("e", &*name, last)])
        {
            let id = json!({ "local": posted.id.0.to_string() });
            let mut record =
                json!({ "ph": phase, "cat": "request", "id2": id, "name": name, "ts": micros(at) });
            if phase == "b" {
                record["args"] = json!({ "text": journal.describe(posted) });
            }
            add(posted.lane, record);
        }
    }
    format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", records.join(",\n"))
}

fn slice(journal: &Journal, event: &Event, end: SimTime) -> Value {
    let (kind, name) = glance(journal, event);
    let mut record = json!({
        "ph": "X",
        "cat": kind,
        "name": name,
        "ts": micros(event.at),
        "dur": micros(SimTime::ZERO + (end.max(event.at) - event.at)),
        "args": { "event": event.id.0, "text": journal.describe(event) },
    });
    if let Some(place) = journal.stack(event).iter().find(|place| place.is_users) {
        record["args"]["source"] = place.text.as_str().into();
    }
    // An arrow goes from the slice that has a number as its flow out to the one that has it in.
    let flow = match departure(journal, event) {
        Some(sent) => Some(("flow_in", sent.id)),
        None => is_departure(event).then_some(("flow_out", event.id)),
    };
    if let Some((direction, id)) = flow {
        record["bind_id"] = format!("{:#x}", id.0).into();
        record[direction] = true.into();
    }
    record
}

fn micros(time: SimTime) -> f64 {
    time.as_nanos() as f64 / 1000.0
}
