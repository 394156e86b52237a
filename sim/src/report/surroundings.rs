//! What passed between the user's machine and the guests: variables in, and files out.

use serde_json::{Value, json};

use crate::campaign::Outcome;
use crate::subject::Subject;
use crate::text::printable;

pub(crate) fn lines(subject: &Subject, outcome: &Outcome) -> Vec<String> {
    let names = subject.inherited().join(", ");
    let variables = (!names.is_empty()).then(|| format!("variables passed on: {names}"));
    let files = outcome.saved_files.iter().map(|saved| match &saved.folder {
        Ok(folder) => format!("files written: {}", folder.display()),
        Err(error) => format!("warning: {error}"),
    });
    variables.into_iter().chain(files).map(|line| printable(&line)).collect()
}

/// Each field is left out if it would be empty.
pub(crate) fn add_to_json(object: &mut Value, subject: &Subject, outcome: &Outcome) {
    let files = outcome.saved_files.iter().map(|saved| {
        let folder = saved.folder.as_ref().ok().map(|path| path.to_string_lossy());
        json!({ "seed": saved.seed, "folder": folder })
    });
    if !subject.inherited().is_empty() {
        object["variables"] = subject.inherited().into();
    }
    if !outcome.saved_files.is_empty() {
        object["files"] = files.collect();
    }
}
