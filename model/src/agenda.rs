//! Events in time order. Those of one instant keep the order in which they were added.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use slab::Slab;

use crate::SimTime;

/// So few cancelled tickets are not worth a sweep.
const TOLERATED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub at: SimTime,
    sequence: u64,
    slot: usize,
}

/// When an event is due, and when it would be if chance did not delay it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub at: SimTime,
    pub earliest: SimTime,
}

impl Deadline {
    pub fn fixed(at: SimTime) -> Self {
        Self { at, earliest: at }
    }

    pub fn delayed(earliest: SimTime, delay: Duration) -> Self {
        Self { at: earliest + delay, earliest }
    }

    pub fn is_delayed(self) -> bool {
        self.earliest < self.at
    }
}

/// Events are large, so they stay in their slots and only tickets are sorted.
#[derive(Clone)]
pub struct Agenda<E> {
    /// May hold cancelled tickets, but never as its first.
    tickets: BinaryHeap<Reverse<Ticket>>,
    events: Slab<(Ticket, SimTime, E)>,
    added: u64,
}

impl<E> Default for Agenda<E> {
    fn default() -> Self {
        Self { tickets: BinaryHeap::new(), events: Slab::new(), added: 0 }
    }
}

fn is_valid<E>(ticket: Ticket, events: &Slab<(Ticket, SimTime, E)>) -> bool {
    events.get(ticket.slot).is_some_and(|(holder, ..)| *holder == ticket)
}

impl<E> Agenda<E> {
    #[inline]
    pub fn add(&mut self, at: SimTime, event: E) -> Ticket {
        self.add_by(Deadline::fixed(at), event)
    }

    #[inline]
    pub fn add_by(&mut self, Deadline { at, earliest }: Deadline, event: E) -> Ticket {
        self.added += 1;
        let ticket = Ticket { at, sequence: self.added, slot: self.events.vacant_key() };
        self.events.insert((ticket, earliest, event));
        self.tickets.push(Reverse(ticket));
        ticket
    }

    /// Gives the event back, unless it is past.
    #[inline]
    pub fn cancel(&mut self, ticket: Option<Ticket>) -> Option<E> {
        let ticket = ticket.filter(|&ticket| is_valid(ticket, &self.events))?;
        let (.., event) = self.events.remove(ticket.slot);
        self.sweep();
        Some(event)
    }

    pub fn next_time(&self) -> Option<SimTime> {
        self.tickets.peek().map(|first| first.0.at)
    }

    pub fn next_deadline(&self) -> Option<Deadline> {
        let Reverse(first) = self.tickets.peek()?;
        Some(Deadline { at: first.at, earliest: self.events[first.slot].1 })
    }

    #[inline]
    pub fn pop(&mut self) -> Option<E> {
        let Reverse(first) = self.tickets.pop()?;
        self.sweep();
        Some(self.events.remove(first.slot).2)
    }

    /// The first event and its time, if that has come.
    #[inline]
    pub fn pop_due(&mut self, now: SimTime) -> Option<(SimTime, E)> {
        let at = self.next_time().filter(|&at| at <= now)?;
        Some((at, self.pop()?))
    }

    /// The first event, if it is `due` then and only a delay keeps it from happening `now`.
    pub fn pop_early(&mut self, due: SimTime, now: SimTime) -> Option<E> {
        self.next_deadline().filter(|first| first.at == due && first.earliest <= now)?;
        self.pop()
    }

    /// In no particular order.
    pub fn events(&self) -> impl Iterator<Item = &E> {
        self.entries().map(|(.., event)| event)
    }

    /// Each event with its ticket and its earliest time, in no particular order.
    pub fn entries(&self) -> impl Iterator<Item = &(Ticket, SimTime, E)> {
        let valid = self.tickets.iter().filter(|ticket| is_valid(ticket.0, &self.events));
        valid.map(|ticket| &self.events[ticket.0.slot])
    }

    fn sweep(&mut self) {
        if self.tickets.len() > 2 * self.events.len() + TOLERATED {
            self.tickets.retain(|ticket| is_valid(ticket.0, &self.events));
        }
        while self.tickets.peek().is_some_and(|first| !is_valid(first.0, &self.events)) {
            self.tickets.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn agenda(times: &[u64]) -> (Agenda<usize>, Vec<Option<Ticket>>) {
        let mut agenda = Agenda::default();
        let add = |(index, &at)| Some(agenda.add(SimTime::from_nanos(at), index));
        let tickets = times.iter().enumerate().map(add).collect();
        (agenda, tickets)
    }

    #[test]
    fn events_come_by_time_and_then_in_the_order_added() {
        let (mut agenda, _) = agenda(&[7, 3, 7, 3]);
        assert_eq!(iter::from_fn(|| agenda.pop()).collect::<Vec<_>>(), [1, 3, 0, 2]);
    }

    #[test]
    fn a_cancelled_event_neither_comes_nor_sets_the_next_time() {
        let (mut agenda, tickets) = agenda(&[1, 2, 3, 4]);
        agenda.cancel(tickets[2]);
        agenda.cancel(tickets[0]);
        assert_eq!(agenda.events().count(), 2);
        assert_eq!(agenda.next_time(), Some(SimTime::from_nanos(2)));
        assert_eq!(agenda.pop(), Some(1));
        assert_eq!(agenda.next_time(), Some(SimTime::from_nanos(4)));
    }

    #[test]
    fn an_old_ticket_does_not_cancel_the_event_that_took_its_slot() {
        let (mut agenda, tickets) = agenda(&[1]);
        agenda.pop();
        agenda.add(SimTime::from_nanos(1), 9);
        agenda.cancel(tickets[0]);
        assert_eq!(agenda.pop(), Some(9));
    }

    #[test]
    fn cancelled_tickets_do_not_pile_up_behind_an_earlier_event() {
        let (mut agenda, _) = agenda(&[1]);
        for _ in 0..1000 {
            let ticket = agenda.add(SimTime::from_nanos(2), 1);
            agenda.cancel(Some(ticket));
            assert!(agenda.tickets.len() <= 2 + TOLERATED);
        }
    }
}
