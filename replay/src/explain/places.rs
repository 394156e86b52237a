//! Which frame of a call stack tells a reader most.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::HostId;

use crate::journal::{Event, EventId, Journal, Place, What};

/// What a host's stacks show of one function.
#[derive(Default)]
struct Use<'a> {
    lines: BTreeSet<&'a str>,
    callers: BTreeSet<&'a str>,
}

pub(super) struct Places<'a> {
    journal: &'a Journal,
    functions: BTreeMap<(HostId, &'a str), Use<'a>>,
    /// Last words and exits whose stacks cannot be believed.
    misplaced: BTreeSet<EventId>,
}

impl<'a> Places<'a> {
    pub fn of(journal: &'a Journal) -> Self {
        let mut places = Self { journal, functions: BTreeMap::new(), misplaced: BTreeSet::new() };
        let mut seen = BTreeSet::new();
        for event in &journal.events {
            let is_call = !matches!(event.what, What::Output { .. } | What::Ended { .. });
            if is_call && seen.insert((event.lane.host(), event.stack)) {
                let frames = places.frames(event);
                for (depth, frame) in frames.iter().enumerate() {
                    let key = (event.lane.host(), frame.function.as_str());
                    let known = places.functions.entry(key).or_default();
                    known.lines.insert(&frame.text);
                    known.callers.extend(frames.get(depth + 1).map(|it| it.text.as_str()));
                }
            }
        }
        places
    }

    /// Compilers merge a function's calls of `fprintf` and `exit`, and give them all the line of
    /// one. That shows where the thread would have gone back to a line which it passed only once.
    pub fn check_last_words(&mut self, event: &Event) {
        let earlier = self.journal.events.iter().rev().filter(|other| {
            other.id < event.id
                && other.lane == event.lane
                && other.stack.is_some()
                && !matches!(other.what, What::Output { .. })
        });
        let mut stacks = Vec::from_iter(earlier.map(|other| self.journal.stack(other)));
        stacks.dedup_by_key(|stack| stack.as_ptr());
        let own = self.journal.stack(event);
        let shared = |stack: &[Place]| {
            stack.iter().rev().zip(own.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        let Some(latest) = stacks.first().map(|stack| shared(stack)) else { return };
        let mut visits = Vec::from_iter(stacks.iter().map(|stack| shared(stack) > latest));
        visits.dedup();
        if visits.iter().filter(|&&is_there| is_there).count() == 1 {
            self.misplaced.insert(event.id);
        }
    }

    /// The program's own frames, innermost first. Of a program of the system's, all of them.
    pub fn frames(&self, event: &Event) -> Vec<&'a Place> {
        let stack =
            if self.misplaced.contains(&event.id) { &[] } else { self.journal.stack(event) };
        let has_own = stack.iter().any(|place| place.is_users);
        stack
            .iter()
            .filter(|place| if has_own { place.is_users } else { !place.is_runtime })
            .collect()
    }

    /// The function of another's library that the program called, if that made the event's call.
    pub fn library_entry(&self, event: &Event) -> Option<&'a Place> {
        let stack = self.journal.stack(event);
        let entry = stack[..stack.iter().position(|place| place.is_users)?].last();
        entry.filter(|place| !place.is_runtime && place.line.is_none())
    }

    /// The innermost frame that is more than a wrapper around the call.
    pub fn telling(&self, event: &Event) -> Option<&'a Place> {
        let frames = self.frames(event);
        let is_access = match &event.what {
            What::Finding { calls, .. } => calls.is_empty(),
            what => matches!(what, What::Touched { .. } | What::Ended { fault: Some(_), .. }),
        };
        // The loop that polls says more than the helper that reads the clock.
        let is_poll = matches!(event.what, What::Polling);
        let is_wrapper = |place: &Place| {
            let known = self.functions.get(&(event.lane.host(), place.function.as_str()));
            place.is_in_header()
                || known.is_some_and(|it| it.lines.len() == 1 && (it.callers.len() > 1 || is_poll))
        };
        frames.iter().find(|place| is_access || !is_wrapper(place)).or(frames.first()).copied()
    }

    pub fn brief(&self, event: &Event) -> Option<String> {
        self.telling(event).map(Place::brief)
    }
}
