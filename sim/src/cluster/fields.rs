//! A struct of a scenario file, as text. Parsing it as a file gives a `Sim` every setting, check
//! and error message that files have.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, Default)]
pub(super) struct Fields {
    values: BTreeMap<String, String>,
    lists: BTreeMap<&'static str, Vec<String>>,
}

impl Fields {
    pub(super) fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.to_owned(), value);
    }

    pub(super) fn has_list(&self, name: &str) -> bool {
        self.lists.contains_key(name)
    }

    pub(super) fn list(&mut self, name: &'static str) -> &mut Vec<String> {
        self.lists.entry(name).or_default()
    }
}

/// A line for each setting, since an error shows the line that it is in.
impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "(")?;
        for (name, value) in &self.values {
            writeln!(f, "{name}: {value},")?;
        }
        for (name, items) in &self.lists {
            writeln!(f, "{name}: [\n{}\n],", items.join(",\n"))?;
        }
        write!(f, ")")
    }
}
