//! A story as a compiler's diagnostic, cut down until it fits a screen.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::case::Case;
use super::stories::{Mark, Story};
use crate::journal::{Event, Lane, SourceLine, What};

const MOST_LINES: usize = 40;
const WIDTH: usize = 100;
const LONGEST_EVENT: usize = 110;
const MOST_LINES_OF_PROSE: usize = 4;
const MOST_CALLERS: usize = 24;

/// Takes from the story what there is no room for.
pub(super) fn lines(case: &Case, story: &mut Story) -> Vec<String> {
    loop {
        let mut lines = heading(case, story);
        lines.extend(source(case, story));
        lines.extend(events(case, story));
        let lesson = [("rule", &story.rule), ("assumed", &story.assumed), ("help", &story.fix)];
        let notes = story.notes.iter().chain(case.facts.notes).map(|note| ("note", note));
        for (label, text) in lesson.into_iter().chain(notes).filter(|(_, text)| !text.is_empty()) {
            lines.extend(prose(&format!("   = {label}: "), text));
        }
        if lines.len() <= MOST_LINES || !story.shorten() {
            return lines;
        }
    }
}

fn prose(start: &str, text: &str) -> Vec<String> {
    let indent = " ".repeat(start.len().min(7));
    let options = textwrap::Options::new(WIDTH).initial_indent(start).subsequent_indent(&indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    let text = text.replace('\n', " ");
    let lines = textwrap::wrap(&text, options);
    lines.into_iter().take(2 * MOST_LINES_OF_PROSE).map(String::from).collect()
}

fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn heading(case: &Case, story: &Story) -> Vec<String> {
    let (failure, words) = (case.facts.failure, case.facts.last_words);
    let words = words.filter(|words| {
        case.has_fresh_words()
            && !words.trim().is_empty()
            && !failure.summary.contains(words.trim())
    });
    let words = words.map(|words| format!(": {}", clipped(words.trim(), WIDTH)));
    let summary = clipped(&failure.summary, MOST_LINES_OF_PROSE * WIDTH);
    let mut lines =
        prose(&format!("error[{}]: ", failure.kind), &(summary + &words.unwrap_or_default()));
    if story.cause != failure.summary {
        lines.extend(prose("cause: ", &story.cause));
    }
    lines
}

/// The marked lines, and the callers of the guilty one.
fn source(case: &Case, story: &Story) -> Vec<String> {
    let Some(guilty) = story.marks.first() else { return Vec::new() };
    let line_of = |mark: &Mark| case.places.telling(mark.event)?.line.as_ref();
    let marked = story
        .marks
        .iter()
        .take(story.quoted)
        .filter_map(|mark| Some((line_of(mark)?, &mark.label)));
    let quotes = story.quotes.iter().map(|(line, label)| (line, label));
    // Of two labels for one line, the first stays.
    let labels = BTreeMap::from_iter(Vec::from_iter(marked.chain(quotes)).into_iter().rev());
    let mut lines = Vec::new();
    match line_of(guilty).and_then(|line| snippets(line, &labels)) {
        Some(snippets) => lines.extend(snippets.lines().map(str::to_owned)),
        None => {
            let place = case.places.brief(guilty.event);
            let is_stale = line_of(guilty).is_some_and(|line| line.path.exists());
            let why =
                if is_stale { " (not shown: the file is newer than the program)" } else { "" };
            lines.extend(place.map(|place| format!("  --> {place}: {}{why}", guilty.label)));
        }
    }
    let mut names = callers(case, guilty.event);
    if names.len() > MOST_CALLERS {
        let kept = MOST_CALLERS / 2;
        names.splice(kept..names.len() - kept, ["...".to_owned()]);
    }
    if story.lists_callers_apart {
        let word = |depth| if depth == 0 { "= in" } else { "  from" };
        lines
            .extend(names.iter().enumerate().map(|(depth, it)| format!("   {} {it}", word(depth))));
    } else if !names.is_empty() {
        lines.push(format!("   = in {}", names.join(", from ")));
    }
    lines
}

/// The frames of its thread, and then of the calls that created that thread.
fn callers(case: &Case, event: &Event) -> Vec<String> {
    let births = std::iter::successors(case.birth_of(event.lane), |birth| {
        case.birth_of(case.causes_of(birth).find(|cause| cause.lane.is_thread())?.lane)
    });
    let mut names = Vec::new();
    for (event, role) in
        [(event, "")].into_iter().chain(births.map(|it| (it, ", which started the thread")))
    {
        let roles = [role].into_iter().chain(std::iter::repeat(""));
        let frames = case.places.frames(event).into_iter().zip(roles);
        names.extend(frames.map(|(place, role)| clipped(&place.text, 2 * WIDTH) + role));
        if case.stack(event).last().is_none_or(|outermost| outermost.is_main()) {
            break;
        }
    }
    names
}

fn snippets(guilty: &SourceLine, labels: &BTreeMap<&SourceLine, &String>) -> Option<String> {
    let mut files = vec![(guilty, guilty.read_file().filter(|text| span(text, guilty).is_some())?)];
    for &line in labels.keys() {
        if files.iter().all(|(other, _)| other.path != line.path) {
            files.extend(line.read_file().map(|text| (line, text)));
        }
    }
    let snippets = files.iter().map(|(file, text)| {
        let marks = labels.iter().filter(|(line, _)| line.path == file.path);
        let annotations = marks.filter_map(|(&line, &label)| {
            let kind =
                if line == guilty { AnnotationKind::Primary } else { AnnotationKind::Context };
            Some(kind.span(span(text, line)?).label(label))
        });
        Snippet::source(text).path(&file.name).annotations(annotations)
    });
    Some(Renderer::plain().render(&[Group::with_level(Level::ERROR).elements(snippets)]))
}

/// The start of the line's text, which leaves room for a label.
fn span(text: &str, line: &SourceLine) -> Option<std::ops::Range<usize>> {
    const MOST_UNDERLINED: usize = 24;
    let mut lines = text.split_inclusive('\n');
    let offset: usize =
        lines.by_ref().take(line.number.checked_sub(1)? as usize).map(str::len).sum();
    let whole = lines.next().filter(|whole| !whole.trim().is_empty())?;
    let start = offset + whole.len() - whole.trim_start().len();
    let code = whole.trim();
    let is_boundary =
        |&(at, c): &(usize, char)| at >= MOST_UNDERLINED && !c.is_alphanumeric() && c != '_';
    Some(start..start + code.char_indices().find(is_boundary).map_or(code.len(), |(at, _)| at))
}

fn events(case: &Case, story: &Story) -> Vec<String> {
    let slice = story.slice(case);
    let cells = |event: &Event| {
        let is_stalled = matches!(event.what, What::Stalled(_));
        let time = if is_stalled { "for ever".to_owned() } else { event.at.to_string() };
        [event.id.to_string(), time, case.actor(event)]
    };
    let [id, time, actor] = [0, 1, 2].map(|column| {
        slice.iter().map(|event| cells(event)[column].chars().count()).max().unwrap_or(0)
    });
    let rows = slice.iter().map(|event| {
        let [number, at, who] = cells(event);
        let place = case.places.brief(event).map(|place| format!(", at {place}"));
        let (what, place) = (deed(case, story, event), place.unwrap_or_default());
        format!("  {number:>id$}  {at:>time$}  {who:actor$}  {what}{place}")
    });
    ["events:".to_owned()].into_iter().chain(rows).collect()
}

/// What the heading has said is not said again.
fn deed(case: &Case, story: &Story, event: &Event) -> String {
    let text = match (&event.what, case.facts.last_words) {
        (What::Output { .. }, Some(words))
            if case.complaint().is_some_and(|it| it.id == event.id) =>
        {
            format!("prints {:?}", words.trim())
        }
        (What::Finding { check, .. }, _) => format!("is caught here by the check {check}"),
        (What::Stalled(_), _) => return case.describe(event) + &like_it(case, event),
        _ => case.describe(event),
    };
    match text.split_once(": ") {
        Some((deed, reason)) if story.cause.contains(reason) => deed.to_owned(),
        _ => clipped(&text, LONGEST_EVENT),
    }
}

/// The other threads that are stalled in the same way.
fn like_it(case: &Case, stalled: &Event) -> String {
    let others = case.after(stalled).filter(|other| is_like(stalled, other)).count();
    if others == 0 { String::new() } else { format!(" (and {others} more like it)") }
}

pub(super) fn is_like(one: &Event, other: &Event) -> bool {
    let is_alike =
        matches!((&one.what, &other.what), (What::Stalled(a), What::Stalled(b)) if a == b);
    is_alike
        && one.stack == other.stack
        && matches!(other.lane, Lane::Thread(host, _) if host == one.lane.host())
}
