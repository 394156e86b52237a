//! A journal as the page's scripts read it. `run.js` has the same shapes.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::{HostId, Note, RequestId};
use serde_json::{Value, json};

use crate::explain::Explanation;
use crate::export::glance::glance;
use crate::export::{departure, lane_title, moments};
use crate::journal::{Event, EventId, Journal, Lane, What};

/// With these a page stays below 10 MB, and a browser opens it at once.
const MOST_EVENTS: usize = 20_000;
const LONGEST_TEXT: usize = 300;

/// Numbers values in the order in which they are first seen.
struct Table<T>(BTreeMap<T, usize>);

impl<T: Ord> Table<T> {
    fn number(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.entry(value).or_insert(next)
    }

    fn in_order(self) -> Vec<T> {
        let mut entries = Vec::from_iter(self.0);
        entries.sort_by_key(|&(_, number)| number);
        entries.into_iter().map(|(value, _)| value).collect()
    }
}

pub fn of(journal: &Journal, explanation: &Explanation) -> Value {
    let shown = around(journal, &explanation.slice);
    let lanes = lanes(&shown);
    let lane_numbers: BTreeMap<Lane, usize> = lanes.iter().copied().zip(0..).collect();
    let requests = BTreeSet::from_iter(shown.iter().filter_map(|event| event.request()));
    let known = || requests.iter().filter_map(|&id| Some((id, journal.request(id)?)));
    let numbers: BTreeMap<RequestId, usize> = known().map(|(id, _)| id).zip(0..).collect();
    let mut texts = Table(BTreeMap::new());
    let mut stacks = BTreeMap::new();
    let events = Vec::from_iter(shown.iter().map(|event| {
        let (kind, name) = glance(journal, event);
        let stack =
            *stacks.entry(event.stack).or_insert_with(|| texts.number(stack(journal, event)));
        let sent = departure(journal, event);
        json!([
            event.id.0,
            event.at.as_nanos(),
            lane_numbers[&both_ways(event.lane)],
            kind,
            texts.number(name),
            texts.number(journal.describe(event).chars().take(LONGEST_TEXT).collect()),
            stack,
            Vec::from_iter(event.causes.iter().map(|cause| cause.0)),
            event.request().and_then(|id| numbers.get(&id)),
            sent.map(|sent| sent.id.0),
            sent.and_then(link_taken).and_then(|link| lane_numbers.get(&link)),
        ])
    }));
    let requests = known().map(|(id, request)| {
        let name = journal.request_name(id).replacen("the ", "", 1);
        let is_send = request.work.opcode.is_some();
        let is_placed =
            request.work.length > 0 && request.work.opcode.is_some_and(|it| it.carries_data());
        json!([
            texts.number(name),
            is_send,
            is_placed,
            moments(request).map(|(_, id)| id.map(|id| id.0))
        ])
    });
    json!({
        "requests": Vec::from_iter(requests),
        "lanes": Vec::from_iter(lanes.iter().map(|&lane| describe(journal, lane))),
        "hosts": Vec::from_iter(journal.topology.hosts.iter().map(|host| &host.name)),
        "events": events,
        "texts": texts.in_order(),
        "explanation": explanation.lines.join("\n"),
        "story": Vec::from_iter(explanation.slice.iter().map(|id| id.0)),
        "cause": explanation.cause.0,
    })
}

/// The events nearest to those that the explanation tells of.
fn around<'a>(journal: &'a Journal, told: &[EventId]) -> Vec<&'a Event> {
    let mut events = Vec::from_iter(&journal.events);
    if events.len() > MOST_EVENTS {
        events.sort_by_cached_key(|event| told.iter().map(|id| id.0.abs_diff(event.id.0)).min());
        events.truncate(MOST_EVENTS);
        events.sort_by_key(|event| event.id);
    }
    events
}

fn stack(journal: &Journal, event: &Event) -> String {
    let own = journal.stack(event).iter().skip_while(|place| !place.is_users);
    Vec::from_iter(own.map(|place| place.text.as_str())).join("\n")
}

/// One lane serves a link's two directions.
fn both_ways(lane: Lane) -> Lane {
    match lane {
        Lane::Link(from, to) => Lane::Link(from.min(to), from.max(to)),
        lane => lane,
    }
}

fn link_taken(departure: &Event) -> Option<Lane> {
    let (from, to) = match &departure.what {
        What::Rdma(Note::Sent(burst)) => (burst.from.nic.host, burst.to.nic.host),
        What::Rdma(Note::CmSent { message, .. }) => (message.from.nic.host, message.to.nic.host),
        What::SegmentSent(segment) => (segment.from, segment.to),
        _ => return None,
    };
    (from != to).then(|| both_ways(Lane::Link(from, to)))
}

/// From top to bottom. The last host is upside down, so that its NIC faces the others.
fn lanes(events: &[&Event]) -> Vec<Lane> {
    let used = events.iter().flat_map(|event| [Some(both_ways(event.lane)), link_taken(event)]);
    let mut lanes = Vec::from_iter(BTreeSet::from_iter(used.flatten()));
    let last = lanes.iter().map(|lane| lane.host()).max().filter(|&host| host != HostId(0));
    lanes.sort_by_key(|&lane| {
        let depth: i8 = match lane {
            Lane::Thread(..) => 0,
            Lane::Host(_) => 1,
            Lane::Nic(_) => 2,
            Lane::Link(..) => 3,
        };
        (lane.host(), if Some(lane.host()) == last { -depth } else { depth })
    });
    lanes
}

fn describe(journal: &Journal, lane: Lane) -> Value {
    let (kind, peer) = match lane {
        Lane::Thread(..) => ("cpu", None),
        Lane::Host(_) => ("kernel", None),
        Lane::Nic(_) => ("nic", None),
        Lane::Link(_, to) => ("link", Some(to.0)),
    };
    json!({
        "kind": kind,
        "host": lane.host().0,
        "peer": peer,
        "title": lane_title(journal, lane),
        "name": journal.lane_name(lane),
    })
}
