//! The value that was last given to each byte.

use std::collections::BTreeMap;

use rdmasim_model::SpaceId;

use crate::event::Span;

const MOST_KEPT: usize = 1 << 16;

/// By where they start, with where they end. No two overlap.
#[derive(Clone)]
pub(super) struct SpanMap<T>(BTreeMap<(SpaceId, u64), (u64, T)>);

impl<T> Default for SpanMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> SpanMap<T> {
    /// That of the last of these bytes which has one.
    pub fn find(&self, span: &Span) -> Option<&T> {
        self.last_within(span).map(|(_, (_, value))| value)
    }

    fn last_within(&self, span: &Span) -> Option<(u64, &(u64, T))> {
        let (&(_, start), entry) =
            self.0.range((span.space, 0)..(span.space, span.bytes.end)).next_back()?;
        (entry.0 > span.bytes.start && span.length() > 0).then_some((start, entry))
    }

    pub fn insert(&mut self, span: &Span, value: T) {
        if self.0.len() >= MOST_KEPT {
            self.0.clear();
        }
        while let Some((start, (end, old))) = self.last_within(span).map(|it| (it.0, it.1.clone()))
        {
            self.0.remove(&(span.space, start));
            if end > span.bytes.end {
                self.0.insert((span.space, span.bytes.end), (end, old.clone()));
            }
            if start < span.bytes.start {
                self.0.insert((span.space, start), (span.bytes.start, old));
            }
        }
        if span.length() > 0 {
            self.0.insert((span.space, span.bytes.start), (span.bytes.end, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_value_leaves_the_bytes_around_it_as_they_were() {
        let (span, mut map) = (|at, length| Span::new(SpaceId(0), at, length), SpanMap::default());
        map.insert(&span(10, 30), 'a');
        map.insert(&span(20, 5), 'b');
        let found = [9, 19, 20, 24, 25, 40].map(|at| map.find(&span(at, 1)).copied());
        assert_eq!(found, [None, Some('a'), Some('b'), Some('b'), Some('a'), None]);
    }
}
