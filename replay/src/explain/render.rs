//! The diagnosis as text: a few lines, or a compiler's diagnostic that fits a screen.

use super::case::Case;
use super::statements::{Diagnosis, Mark, Standing};
use super::{code, source};
use crate::journal::{Event, Place, What};

const MOST_LINES: usize = 40;
pub(super) const WIDTH: usize = 100;
const MOST_MARKS: usize = 8;
const LONGEST_EVENT: usize = 110;
const MOST_LINES_OF_PROSE: usize = 4;

/// Each statement of this standing, and under it the places that it marks.
pub(super) fn short(diagnosis: &Diagnosis, standing: Standing) -> Vec<String> {
    let lines = diagnosis.with(standing).flat_map(|statement| {
        let places = by_place(&statement.marks)
            .into_iter()
            .filter_map(|mark| Some(format!("  {}: {}", mark.place?.brief(), mark.label)));
        [statement.text.clone()].into_iter().chain(places.take(3))
    });
    lines.collect()
}

/// One mark for each place, with the first three labels that it has.
fn by_place<'m, 'a: 'm>(marks: impl IntoIterator<Item = &'m Mark<'a>>) -> Vec<Mark<'a>> {
    let mut places: Vec<(String, Vec<&Mark>)> = Vec::new();
    for mark in marks {
        let Some(place) = mark.place.map(Place::brief) else { continue };
        match places.iter_mut().find(|(known, _)| *known == place) {
            Some((_, same)) if same.len() < 3 && same.iter().all(|it| it.label != mark.label) => {
                same.push(mark)
            }
            Some(_) => {}
            None => places.push((place, vec![mark])),
        }
    }
    let joined = places.iter().map(|(_, same)| {
        let label = Vec::from_iter(same.iter().map(|mark| mark.label.as_str())).join("; ");
        Mark { label, ..*same[0] }
    });
    joined.collect()
}

/// How much of the source and of the events is shown.
#[derive(Clone, Copy)]
struct Room {
    quotes: usize,
    events: usize,
    lists_callers_apart: bool,
}

impl Room {
    fn smaller(self) -> Option<Self> {
        Some(match self {
            Self { events: 9.., .. } => Self { events: self.events - 1, ..self },
            Self { lists_callers_apart: true, .. } => Self { lists_callers_apart: false, ..self },
            Self { quotes: 3.., .. } => Self { quotes: self.quotes - 1, ..self },
            Self { events: 5.., .. } => Self { events: self.events - 1, ..self },
            Self { quotes: 2.., .. } => Self { quotes: 1, ..self },
            _ => return None,
        })
    }
}

/// The lines, and the events that they list.
pub(super) fn long<'a>(
    case: &Case<'a>,
    diagnosis: &Diagnosis<'a>,
) -> (Vec<String>, Vec<&'a Event>) {
    let marks = by_place(diagnosis.marks());
    let (heading, footing, told) =
        (heading(case, diagnosis), footing(case, diagnosis), told(case, diagnosis));
    // The code that led to a failure comes on top of the screen that the rest has to fit.
    let context = code::lines(case, diagnosis);
    let code = (!context.is_empty())
        .then(|| source::quoted(&marks[..marks.len().min(MOST_MARKS)], &context));
    let mut room = Room { quotes: 4, events: 14, lists_callers_apart: true };
    loop {
        let mut slice = Vec::from_iter(told.iter().copied().take(room.events));
        slice.sort_by_key(|event| event.id);
        let quoted = code
            .clone()
            .unwrap_or_else(|| source::quoted(&marks[..room.quotes.min(marks.len())], &context));
        let callers = marks
            .first()
            .map_or_else(Vec::new, |it| source::callers_of(it, room.lists_callers_apart));
        let lines =
            [&heading[..], &quoted, &callers, &events(case, diagnosis, &slice), &footing].concat();
        match room
            .smaller()
            .filter(|_| lines.len() > MOST_LINES + code.as_ref().map_or(0, Vec::len))
        {
            Some(smaller) => room = smaller,
            None => return (lines, slice),
        }
    }
}

/// The failing run's own events, the most telling first.
fn told<'a>(case: &Case<'a>, diagnosis: &Diagnosis<'a>) -> Vec<&'a Event> {
    let ends = diagnosis.closing.marks.iter().map(|mark| mark.event);
    let marked = diagnosis.marks().map(|mark| mark.event);
    let steps = diagnosis.by_weight().flat_map(|it| it.steps.iter().copied());
    let earlier = diagnosis.with(Standing::Earlier).flat_map(|it| it.steps.last().copied());
    let mut told: Vec<&Event> = Vec::new();
    for event in ends.chain(marked).chain(steps).chain(earlier) {
        if case.has(event) && told.iter().all(|known| known.id != event.id) {
            told.push(event);
        }
    }
    told
}

fn prose(start: &str, text: &str) -> Vec<String> {
    let indent = " ".repeat(start.len().min(7));
    let options = textwrap::Options::new(WIDTH).initial_indent(start).subsequent_indent(&indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    let text = text.replace('\n', " ");
    let lines = textwrap::wrap(&text, options);
    lines.into_iter().take(2 * MOST_LINES_OF_PROSE).map(String::from).collect()
}

pub(super) fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn heading(case: &Case, diagnosis: &Diagnosis) -> Vec<String> {
    let failure = case.facts.failure;
    let words = case.facts.last_words.map(str::trim).filter(|words| {
        case.complaint().is_some() && case.fault().is_none() && !failure.summary.contains(words)
    });
    let words = words.map(|words| format!(": {}", clipped(words, 2 * WIDTH)));
    let summary = clipped(&failure.summary, MOST_LINES_OF_PROSE * WIDTH);
    let mut lines =
        prose(&format!("error[{}]: ", failure.kind), &(summary + &words.unwrap_or_default()));
    lines.extend(diagnosis.portability.iter().flat_map(|text| prose("note: ", text)));
    // An exit has details only if a panic or a crash is behind it.
    if matches!(&*failure.kind, "exit" | "panic") && !failure.details.is_empty() {
        lines.extend(prose(
            "note: ",
            &clipped(
                &Vec::from_iter(failure.details.iter().map(|it| it.trim())).join(" "),
                2 * WIDTH,
            ),
        ));
    }
    if failure.kind == "crash" && case.fault().is_some() && !diagnosis.is_settled() {
        lines.extend(failure.details.first().into_iter().flat_map(|text| prose("note: ", text)));
    }
    if diagnosis.statements.first().is_none_or(|it| it.standing > Standing::Finding) {
        let by_chance = case.all().any(|event| matches!(event.what, What::Chose(_)));
        let certain = if by_chance { "" } else { "; the run fails with nothing left to chance" };
        lines.push(format!("cause: none is proved{certain}"));
    }
    for statement in &diagnosis.statements {
        let label = match statement.standing {
            Standing::Cause => "cause: ",
            Standing::Finding
                if statement.help.is_some() && !statement.text.ends_with(&failure.summary) =>
            {
                "finding: "
            }
            Standing::Seen => "seen: ",
            Standing::Finding | Standing::Earlier => continue,
        };
        lines.extend(prose(label, &statement.text));
    }
    lines
}

/// The best supported rule and help, and what is left to say.
fn footing(case: &Case, diagnosis: &Diagnosis) -> Vec<String> {
    let mut best = Vec::from_iter(diagnosis.helpful());
    best.extend(diagnosis.by_weight().find(|it| it.rule.is_some()).filter(|_| best.is_empty()));
    let rule = best.iter().find_map(|it| it.rule.clone());
    let assumed = best.iter().find_map(|it| it.assumed.clone());
    let lesson = [("rule", rule), ("assumed", assumed)]
        .into_iter()
        .chain(best.iter().map(|it| ("help", it.help.clone())));
    let earlier = diagnosis
        .with(Standing::Earlier)
        .map(|it| format!("earlier, and not shown to matter: {}", it.text));
    let gaps =
        case.has_gaps().then(|| "the run is long, so only parts of it are looked at".to_owned());
    let notes = earlier
        .chain(gaps)
        .chain(case.facts.notes.iter().cloned())
        .map(|note| ("note", Some(note)));
    let labelled = lesson.chain(notes).filter_map(|(label, text)| Some((label, text?)));
    labelled.flat_map(|(label, text)| prose(&format!("   = {label}: "), &text)).collect()
}

fn events(case: &Case, diagnosis: &Diagnosis, slice: &[&Event]) -> Vec<String> {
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
        let (what, place) = (deed(case, diagnosis, event), place.unwrap_or_default());
        let more = if diagnosis.is_settled() { String::new() } else { case.particulars(event) };
        format!("  {number:>id$}  {at:>time$}  {who:actor$}  {what}{place}{more}")
    });
    ["events:".to_owned()].into_iter().chain(rows).collect()
}

/// What the heading has said is not said again.
fn deed(case: &Case, diagnosis: &Diagnosis, event: &Event) -> String {
    let text = match (&event.what, case.facts.last_words) {
        (What::Output { .. }, Some(words))
            if case.complaint().is_some_and(|it| it.id == event.id) =>
        {
            format!("prints {:?}", words.trim())
        }
        (What::Finding { check, .. }, _) => format!("is caught here by the check {check}"),
        (What::Stalled(_), _) => {
            match case.after(event).filter(|it| it.is_stalled_like(event)).count() {
                0 => return case.describe(event),
                others => return format!("{} (and {others} more like it)", case.describe(event)),
            }
        }
        _ => case.describe(event),
    };
    match text.split_once(": ") {
        Some((deed, reason))
            if !matches!(event.what, What::Output { .. })
                && diagnosis.statements.iter().any(|it| it.text.contains(reason)) =>
        {
            deed.to_owned()
        }
        _ => clipped(&text, LONGEST_EVENT),
    }
}
