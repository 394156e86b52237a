//! Counts what went wrong in a run, and so what the program had to deal with.

use std::collections::BTreeMap;

use rdmasim_model::{Completion, Setbacks, Status};

use crate::event::Event;

#[derive(Clone, Default)]
pub struct ErrorPaths {
    counts: BTreeMap<String, u64>,
    had_error_completion: bool,
    /// Something went wrong that has no count, as the program need not hear of it.
    had_silent_trouble: bool,
}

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
            Event::RequestFailed { .. } => return self.had_error_completion = true,
            Event::CallIgnored { .. }
            | Event::FeatureLacking { .. }
            | Event::AsyncEventRaised { .. }
            | Event::Stuck(_)
            | Event::Polled { queue: None, .. } => return self.had_silent_trouble = true,
            _ => return,
        };
        *self.counts.entry(name).or_default() += 1;
    }

    pub fn had_error_completion(&self) -> bool {
        self.had_error_completion
    }

    pub fn met_trouble(&self, setbacks: Setbacks) -> bool {
        self.had_error_completion
            || self.had_silent_trouble
            || !self.counts.is_empty()
            || setbacks.lost_packets + setbacks.rnr_naks > 0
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
        self.counts.extend(counts.map(|(name, count)| (name.to_owned(), count)));
        self.counts
    }
}
