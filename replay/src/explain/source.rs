//! Marked source lines, and the callers of the first.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::render::{WIDTH, clipped};
use super::statements::Mark;
use crate::journal::{Event, Lane, SourceLine, What};

const MOST_CALLERS: usize = 24;
/// Lines that did not run are quoted too, if so few lie between two that did.
const MOST_BRIDGED: u32 = 3;
const MOST_UNDERLINED: usize = 24;

/// `marks` all have a place. `context` is quoted without labels.
pub(super) fn quoted(marks: &[Mark], context: &BTreeSet<SourceLine>) -> Vec<String> {
    let labels = BTreeMap::from_iter(marks.iter().filter_map(|it| Some((line_of(it)?, &it.label))));
    if let Some(text) = marks.first().and_then(|first| snippets(line_of(first)?, &labels, context))
    {
        return text.lines().map(str::to_owned).collect();
    }
    Vec::from_iter(marks.iter().filter_map(|mark| {
        let is_stale = line_of(mark).is_some_and(|it| it.path.exists() && !it.is_current);
        let why = if is_stale { " (not shown: the file is newer than the program)" } else { "" };
        Some(format!("  --> {}: {}{why}", mark.place?.brief(), mark.label))
    }))
}

fn line_of<'a>(mark: &Mark<'a>) -> Option<&'a SourceLine> {
    mark.place?.line.as_ref()
}

/// The frames of its thread, and then of the calls that created that thread.
pub(super) fn callers(mark: Option<&Mark>, lists_them_apart: bool) -> Vec<String> {
    let Some(&Mark { view, event, .. }) = mark else { return Vec::new() };
    let birth =
        |lane: Lane| view.all().find(|it| it.lane == lane && matches!(it.what, What::Started));
    let parent = |it: &&Event| birth(view.causes_of(it).find(|it| it.lane.is_thread())?.lane);
    let births = std::iter::successors(birth(event.lane), parent);
    let mut names = Vec::from_iter(view.places.library_entry(event).map(|it| it.text.clone()));
    for (event, role) in
        [(event, "")].into_iter().chain(births.map(|it| (it, ", which started the thread")))
    {
        let frames = view
            .places
            .frames(event)
            .into_iter()
            .zip([role].into_iter().chain(std::iter::repeat("")));
        names.extend(frames.map(|(place, role)| clipped(&place.text, 2 * WIDTH) + role));
        if view.stack(event).last().is_none_or(|outermost| outermost.is_main()) {
            break;
        }
    }
    if names.len() > MOST_CALLERS {
        names.splice(MOST_CALLERS / 2..names.len() - MOST_CALLERS / 2, ["...".to_owned()]);
    }
    let text = names.join(if lists_them_apart { "\n     from " } else { ", from " });
    format!("   = in {text}").lines().filter(|_| !names.is_empty()).map(str::to_owned).collect()
}

fn snippets(
    first: &SourceLine,
    labels: &BTreeMap<&SourceLine, &String>,
    context: &BTreeSet<SourceLine>,
) -> Option<String> {
    let mut files = vec![(first, first.read_file().filter(|it| span(it, first.number).is_some())?)];
    for line in labels.keys().copied().chain(context) {
        if files.iter().all(|(other, _)| other.path != line.path) {
            files.extend(line.read_file().map(|text| (line, text)));
        }
    }
    let snippets = files.iter().map(|(file, text)| {
        let marks = labels.iter().filter(|(line, _)| line.path == file.path);
        let annotations = marks.filter_map(|(&line, &label)| {
            let kind =
                if line == first { AnnotationKind::Primary } else { AnnotationKind::Context };
            Some(kind.span(span(text, line.number)?).label(label))
        });
        let own = context.iter().filter(|line| line.path == file.path);
        let numbers = Vec::from_iter(own.map(|line| line.number));
        let gaps = numbers.windows(2).filter(|it| it[1] - it[0] <= MOST_BRIDGED + 1);
        let shown = gaps.flat_map(|it| it[0]..it[1]).chain(numbers.iter().copied());
        let shown =
            shown.filter_map(|number| Some(AnnotationKind::Visible.span(span(text, number)?)));
        Snippet::source(text)
            .path(&file.name)
            .annotations(annotations)
            .annotations(Vec::from_iter(shown))
    });
    let group = Group::with_level(Level::ERROR).elements(snippets);
    Some(Renderer::plain().term_width(2 * WIDTH).render(&[group]))
}

/// The start of the line's text, which leaves room for a label.
fn span(text: &str, number: u32) -> Option<std::ops::Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let offset: usize = lines.by_ref().take(number.checked_sub(1)? as usize).map(str::len).sum();
    let whole = lines.next().filter(|whole| !whole.trim().is_empty())?;
    let (start, code) = (offset + whole.len() - whole.trim_start().len(), whole.trim());
    let mut rest = code.char_indices().filter(|&(at, _)| at >= MOST_UNDERLINED);
    let end = rest.find(|&(_, c)| !c.is_alphanumeric() && c != '_');
    Some(start..start + end.map_or(code.len(), |(at, _)| at))
}
