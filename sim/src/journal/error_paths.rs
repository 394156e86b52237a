//! Counts what went wrong in a run, and so what the program had to deal with.

use std::collections::BTreeMap;

use rdmasim_model::{Completion, Setbacks, Status};

use crate::event::Event;

#[derive(Default)]
pub struct ErrorPaths(BTreeMap<String, u64>);

impl ErrorPaths {
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        let name = match event {
            Event::CallRefused { call, .. } => format!("refused {call}"),
            Event::Polled { completion: Completion { status, .. }, .. }
                if *status != Status::Success =>
            {
                format!("status {} ({status})", *status as u32)
            }
            Event::AsyncEventFetched { kind, .. } if kind.is_trouble() => format!("event {kind}"),
            Event::CmEventFetched(event) if event.cause.is_some() => {
                format!("rdma_cm {}", event.kind)
            }
            Event::BrokenPipe => "SIGPIPE".to_owned(),
            _ => return,
        };
        *self.0.entry(name).or_default() += 1;
    }

    /// Adds what the NICs have dealt with by themselves.
    pub fn into_counts(mut self, setbacks: Setbacks) -> BTreeMap<String, u64> {
        let Setbacks { lost_packets, retransmissions, rnr_naks } = setbacks;
        let counts = [
            ("lost packet", lost_packets),
            ("retransmission", retransmissions),
            ("RNR NAK", rnr_naks),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        self.0.extend(counts.map(|(name, count)| (name.to_owned(), count)));
        self.0
    }
}
