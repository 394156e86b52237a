//! Marked source lines, and the callers of the first.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::render::{WIDTH, clipped};
use super::statements::Mark;
use super::view::View;
use crate::journal::{Event, SourceLine};

const MOST_CALLERS: usize = 24;
/// Lines that did not run are quoted too, if so few lie between two that did.
const MOST_BRIDGED: u32 = 3;

/// `marks` all have a place. `context` is quoted without labels.
pub(super) fn quoted(marks: &[Mark], context: &BTreeSet<SourceLine>) -> Vec<String> {
    let Some(first) = marks.first() else { return Vec::new() };
    let marked = marks.iter().filter_map(|mark| Some((line_of(mark)?, &mark.label)));
    let labels = BTreeMap::from_iter(marked);
    match line_of(first).and_then(|line| snippets(line, &labels, context)) {
        Some(snippets) => snippets.lines().map(str::to_owned).collect(),
        None => Vec::from_iter(marks.iter().filter_map(|mark| {
            let is_stale = line_of(mark).is_some_and(|it| it.path.exists() && !it.is_current);
            let why =
                if is_stale { " (not shown: the file is newer than the program)" } else { "" };
            Some(format!("  --> {}: {}{why}", mark.place?.brief(), mark.label))
        })),
    }
}

pub(super) fn callers_of(mark: &Mark, lists_callers_apart: bool) -> Vec<String> {
    let (mut names, mut lines) = (callers(mark.view, mark.event), Vec::new());
    if names.len() > MOST_CALLERS {
        let kept = MOST_CALLERS / 2;
        names.splice(kept..names.len() - kept, ["...".to_owned()]);
    }
    if lists_callers_apart {
        let word = |depth| if depth == 0 { "= in" } else { "  from" };
        lines
            .extend(names.iter().enumerate().map(|(depth, it)| format!("   {} {it}", word(depth))));
    } else if !names.is_empty() {
        lines.push(format!("   = in {}", names.join(", from ")));
    }
    lines
}

fn line_of<'a>(mark: &Mark<'a>) -> Option<&'a SourceLine> {
    mark.place?.line.as_ref()
}

/// The frames of its thread, and then of the calls that created that thread.
fn callers(view: &View, event: &Event) -> Vec<String> {
    let births = std::iter::successors(view.birth_of(event.lane), |birth| {
        view.birth_of(view.causes_of(birth).find(|cause| cause.lane.is_thread())?.lane)
    });
    let mut names = Vec::from_iter(view.places.library_entry(event).map(|it| it.text.clone()));
    for (event, role) in
        [(event, "")].into_iter().chain(births.map(|it| (it, ", which started the thread")))
    {
        let roles = [role].into_iter().chain(std::iter::repeat(""));
        let frames = view.places.frames(event).into_iter().zip(roles);
        names.extend(frames.map(|(place, role)| clipped(&place.text, 2 * WIDTH) + role));
        if view.stack(event).last().is_none_or(|outermost| outermost.is_main()) {
            break;
        }
    }
    names
}

fn snippets(
    guilty: &SourceLine,
    labels: &BTreeMap<&SourceLine, &String>,
    context: &BTreeSet<SourceLine>,
) -> Option<String> {
    let mut files =
        vec![(guilty, guilty.read_file().filter(|text| span(text, guilty.number).is_some())?)];
    for line in labels.keys().copied().chain(context) {
        if files.iter().all(|(other, _)| other.path != line.path) {
            files.extend(line.read_file().map(|text| (line, text)));
        }
    }
    let snippets = files.iter().map(|(file, text)| {
        let marks = labels.iter().filter(|(line, _)| line.path == file.path);
        let annotations = marks.filter_map(|(&line, &label)| {
            let kind =
                if line == guilty { AnnotationKind::Primary } else { AnnotationKind::Context };
            Some(kind.span(span(text, line.number)?).label(label))
        });
        let own = context.iter().filter(|line| line.path == file.path);
        let numbers = Vec::from_iter(own.map(|line| line.number));
        let bridged = numbers
            .windows(2)
            .filter(|it| it[1] - it[0] <= MOST_BRIDGED + 1)
            .flat_map(|it| it[0]..it[1]);
        let shown = bridged.chain(numbers.iter().copied()).filter_map(|number| span(text, number));
        let shown = Vec::from_iter(shown.map(|span| AnnotationKind::Visible.span(span)));
        Snippet::source(text).path(&file.name).annotations(annotations).annotations(shown)
    });
    Some(
        Renderer::plain()
            .term_width(2 * WIDTH)
            .render(&[Group::with_level(Level::ERROR).elements(snippets)]),
    )
}

/// The start of the line's text, which leaves room for a label.
fn span(text: &str, number: u32) -> Option<std::ops::Range<usize>> {
    const MOST_UNDERLINED: usize = 24;
    let mut lines = text.split_inclusive('\n');
    let offset: usize = lines.by_ref().take(number.checked_sub(1)? as usize).map(str::len).sum();
    let whole = lines.next().filter(|whole| !whole.trim().is_empty())?;
    let start = offset + whole.len() - whole.trim_start().len();
    let code = whole.trim();
    let is_boundary =
        |&(at, c): &(usize, char)| at >= MOST_UNDERLINED && !c.is_alphanumeric() && c != '_';
    Some(start..start + code.char_indices().find(is_boundary).map_or(code.len(), |(at, _)| at))
}
