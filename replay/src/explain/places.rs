//! Which frame of a call stack tells a reader most.

use std::collections::{BTreeMap, BTreeSet};

use rdmasim_model::HostId;

use crate::journal::{Event, EventId, Journal, Place, What};

pub(super) struct Places<'a> {
    journal: &'a Journal,
    /// What each host's stacks show of a function: its lines, and those of its callers.
    functions: BTreeMap<(HostId, &'a str), [BTreeSet<&'a str>; 2]>,
    /// Last words or an exit whose stack cannot be believed.
    misplaced: Option<EventId>,
}

impl<'a> Places<'a> {
    pub fn of(journal: &'a Journal, last_words: Option<&Event>) -> Self {
        let misplaced = last_words.filter(|it| is_merged(journal, it)).map(|it| it.id);
        let mut places = Self { journal, functions: BTreeMap::new(), misplaced };
        let mut seen = BTreeSet::new();
        for event in &journal.events {
            let is_call = !matches!(event.what, What::Output { .. } | What::Ended { .. });
            if is_call && seen.insert((event.lane.host(), event.stack)) {
                let frames = places.frames(event);
                for (depth, frame) in frames.iter().enumerate() {
                    let key = (event.lane.host(), frame.function.as_str());
                    let [lines, callers] = places.functions.entry(key).or_default();
                    lines.insert(&frame.text);
                    callers.extend(frames.get(depth + 1).map(|it| it.text.as_str()));
                }
            }
        }
        places
    }

    /// The program's own frames, innermost first. Of a program of the system's, all of them.
    pub fn frames(&self, event: &Event) -> Vec<&'a Place> {
        let stack = if self.misplaced == Some(event.id) { &[] } else { self.journal.stack(event) };
        let has_own = stack.iter().any(|place| place.is_users);
        stack.iter().filter(|it| if has_own { it.is_users } else { !it.is_runtime }).collect()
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
                || known
                    .is_some_and(|[own, callers]| own.len() == 1 && (callers.len() > 1 || is_poll))
        };
        frames.iter().find(|place| is_access || !is_wrapper(place)).or(frames.first()).copied()
    }

    pub fn brief(&self, event: &Event) -> Option<String> {
        self.telling(event).map(Place::brief)
    }
}

/// Compilers merge a function's calls of `fprintf` and `exit`, and give them all the line of one.
/// That shows where the thread would have gone back to a line which it passed only once.
fn is_merged(journal: &Journal, event: &Event) -> bool {
    let is_call = |it: &&Event| it.stack.is_some() && !matches!(it.what, What::Output { .. });
    let shared = |other: &Event| {
        let [one, other] = [event, other].map(|it| journal.stack(it).iter().rev());
        one.zip(other).take_while(|(a, b)| a == b).count()
    };
    let mut depths = Vec::from_iter(journal.before_in_lane(event).filter(is_call).map(shared));
    let latest = depths.first().copied().unwrap_or(0);
    depths.dedup_by_key(|depth| *depth > latest);
    depths.iter().filter(|&&depth| depth > latest).count() == 1
}
