//! Finds where a value stands in RON text, so that parsed types need not carry positions.

use std::fmt;
use std::ops::Range;

use ron::value::RawValue;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// One step from a value to a part of it.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Field(&'static str),
    Index(usize),
}

/// The bytes of `text` that hold the value at `place`.
pub(super) fn span(text: &str, place: &[Step]) -> Option<Range<usize>> {
    let mut found = None;
    // The walk stops in the middle of the text once it has arrived, which RON calls an error.
    let _ = super::options().from_str_seed(text, Walk { place, found: &mut found });
    let value = found?.trim().get_ron();
    let start = value.as_ptr().addr() - text.as_ptr().addr();
    Some(start..start + value.len())
}

struct Walk<'a, 'de> {
    place: &'a [Step],
    found: &'a mut Option<&'de RawValue>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.place.is_empty() {
            *self.found = Some(<&RawValue>::deserialize(deserializer)?);
            return Ok(());
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a struct or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let [Step::Field(wanted), place @ ..] = self.place else { return Ok(()) };
        while let Some(key) = map.next_key::<ron::Value>()? {
            if matches!(key, ron::Value::String(key) if key == *wanted) {
                return map.next_value_seed(Walk { place, found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let [Step::Index(wanted), place @ ..] = self.place else { return Ok(()) };
        for _ in 0..*wanted {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Walk { place, found: self.found }).map(drop)
    }
}
