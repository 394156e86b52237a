//! A journal in the formats of other viewers. docs/debugging.md describes them.

mod glance;
mod page;
mod pcap;
mod perfetto;

pub use page::page;
pub use pcap::capture;
pub use perfetto::trace;
use rdmasim_model::Note;

use crate::journal::{Event, EventId, Journal, Lane, Request, What};

/// As in "CPU", "CPU, thread 2" or "NIC mlx5_0", for where its host is plain to see.
fn lane_title(journal: &Journal, lane: Lane) -> String {
    match lane {
        Lane::Thread(_, 0) => "CPU".to_owned(),
        Lane::Thread(_, number) => format!("CPU, thread {number}"),
        Lane::Host(_) => "kernel".to_owned(),
        Lane::Nic(nic) => format!("NIC {}", journal.topology.nic(nic).map_or("", |it| &it.name)),
        Lane::Link(_, to) => format!("link to {}", journal.host_name(to)),
    }
}

/// The five moments of a work request, in the order in which they are numbered.
fn moments(request: &Request) -> [(&'static str, Option<EventId>); 5] {
    [
        ("posted", Some(request.posted)),
        ("source read", request.source_read),
        ("accepted", request.accepted),
        ("completed", request.completed),
        ("placed", request.placed),
    ]
}

fn is_departure(event: &Event) -> bool {
    matches!(event.what, What::Rdma(Note::Sent(_) | Note::CmSent { .. }) | What::SegmentSent(_))
}

/// The sending of the packet or segment that arrives, or is lost on a link, in `event`.
fn departure<'a>(journal: &'a Journal, event: &Event) -> Option<&'a Event> {
    let ends_a_trip = match event.what {
        What::Rdma(Note::Lost { .. }) => matches!(event.lane, Lane::Link(..)),
        What::Rdma(Note::Arrived(_) | Note::CmArrived(_)) | What::SegmentArrived(_) => true,
        _ => false,
    };
    let mut causes = event.causes.iter().filter_map(|&id| journal.get(id));
    causes.rfind(|cause| ends_a_trip && is_departure(cause))
}
