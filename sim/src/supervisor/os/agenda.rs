//! What the virtual operating system has yet to do, in time order.

use std::collections::BTreeMap;

use rdmasim_model::SimTime;

use super::threads::ThreadId;
use crate::supervisor::calls::TimerId;
use crate::supervisor::faults::Timed;
use crate::supervisor::net::Segment;

pub enum Event {
    /// The thread's call is served, or its answer is delivered.
    Turn(ThreadId),
    Arrival(Segment),
    Expiry(TimerId),
    /// The host started last has had its head start.
    HeadStartOver,
    Fault(Box<Timed>),
}

/// Events of one instant keep the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub at: SimTime,
    sequence: u64,
}

#[derive(Default)]
pub struct Agenda {
    events: BTreeMap<Ticket, Event>,
    added: u64,
}

impl Agenda {
    pub fn add(&mut self, at: SimTime, event: Event) -> Ticket {
        self.added += 1;
        let ticket = Ticket { at, sequence: self.added };
        self.events.insert(ticket, event);
        ticket
    }

    pub fn cancel(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.events.remove(&ticket);
        }
    }

    pub fn next_time(&self) -> Option<SimTime> {
        self.events.first_key_value().map(|(ticket, _)| ticket.at)
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.events.pop_first().map(|(_, event)| event)
    }
}
