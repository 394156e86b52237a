//! The diagnosis as text: a few lines, or a compiler's diagnostic that fits a screen.

use rdmasim_model::{Note, Side, WcFlags};

use super::case::Case;
use super::statements::{Diagnosis, Mark, Standing};
use super::{Change, code, source};
use crate::RecordedFailure;
use crate::journal::{Event, Place, What};

const MOST_LINES: usize = 40;
pub(super) const WIDTH: usize = 100;
const MOST_MARKS: usize = 8;
const LONGEST_EVENT: usize = 110;
const MOST_LINES_OF_PROSE: usize = 8;
/// Ever less is shown, until the text fits: so many marks, and so many events.
const ROOM: [(usize, usize); 7] = [(4, 14), (4, 11), (4, 8), (4, 7), (3, 7), (2, 5), (1, 4)];

/// Under each statement stand the places that it marks.
pub(super) fn short(case: &Case, diagnosis: &Diagnosis) -> RecordedFailure {
    let [causes, seen] = [Standing::Cause, Standing::Seen].map(|standing| {
        let lines = diagnosis.with(standing).flat_map(|statement| {
            let marks = by_place(&statement.marks).into_iter().take(3);
            let places =
                marks.filter_map(|it| Some(format!("  {}: {}", it.place?.brief(), it.label)));
            [statement.text.clone()].into_iter().chain(places)
        });
        lines.collect()
    });
    let fixes = diagnosis.helpful().filter_map(|it| it.lesson.help).map(String::from).collect();
    let details = portability(case).into_iter().collect();
    RecordedFailure { causes, seen, fixes, details, ..case.facts.failure.clone() }
}

fn portability(case: &Case) -> Option<String> {
    let proof = case.proof(Change::Mlx5);
    proof.map(|_| {
        "with --profile mlx5, the model of a ConnectX, the same run passes; other seeds may not"
            .to_owned()
    })
}

/// One mark for each place, with the first three labels that it has.
fn by_place<'m, 'a: 'm>(marks: impl IntoIterator<Item = &'m Mark<'a>>) -> Vec<Mark<'a>> {
    let mut places: Vec<(&Mark, Vec<&str>)> = Vec::new();
    for mark in marks.into_iter().filter(|mark| mark.place.is_some()) {
        let (place, label) = (mark.place.map(Place::brief), mark.label.as_str());
        match places.iter_mut().find(|(known, _)| known.place.map(Place::brief) == place) {
            Some((_, all)) => all.extend((all.len() < 3 && !all.contains(&label)).then_some(label)),
            None => places.push((mark, vec![label])),
        }
    }
    places.into_iter().map(|(mark, labels)| Mark { label: labels.join("; "), ..*mark }).collect()
}

/// The lines, and the events that they list.
pub(super) fn long<'a>(case: &Case<'a>, it: &Diagnosis<'a>) -> (Vec<String>, Vec<&'a Event>) {
    let (marks, context) = (by_place(it.marks()), code::lines(case, it));
    let (heading, footing, told) = (heading(case, it), footing(case, it), told(case, it));
    let first_call = marks.iter().find(|it| it.event.lane.is_thread());
    let mut text = (Vec::new(), Vec::new());
    for (quotes, count) in ROOM {
        let mut slice = Vec::from_iter(told.iter().copied().take(count));
        slice.sort_by_key(|event| event.id);
        let quotes = if context.is_empty() { quotes } else { MOST_MARKS };
        let quoted = source::quoted(&marks[..quotes.min(marks.len())], &context);
        let callers = source::callers(first_call, count >= 8);
        let events = events(case, it, &slice);
        text = ([&heading[..], &quoted, &callers, &events, &footing].concat(), slice);
        // The code that led to a failure comes on top of the screen that the rest has to fit.
        if text.0.len() <= MOST_LINES + if context.is_empty() { 0 } else { quoted.len() } {
            break;
        }
    }
    text
}

/// The failing run's own events, the most telling first.
fn told<'a>(case: &Case<'a>, diagnosis: &Diagnosis<'a>) -> Vec<&'a Event> {
    let marked = diagnosis.closing.marks.iter().chain(diagnosis.marks()).map(|mark| mark.event);
    let steps = diagnosis.by_weight().flat_map(|it| it.steps.iter().copied());
    let earlier = diagnosis.with(Standing::Earlier).flat_map(|it| it.steps.last().copied());
    let mut told: Vec<&Event> = Vec::new();
    for event in marked.chain(steps).chain(earlier).filter(|event| case.has(event)) {
        told.extend(told.iter().all(|known| known.id != event.id).then_some(event));
    }
    told
}

fn prose(start: &str, text: &str) -> Vec<String> {
    let indent = " ".repeat(start.len().min(7));
    let options = textwrap::Options::new(WIDTH).initial_indent(start).subsequent_indent(&indent);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(false);
    let text = text.replace('\n', " ");
    textwrap::wrap(&text, options).into_iter().take(MOST_LINES_OF_PROSE).map(String::from).collect()
}

pub(super) fn clipped(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most);
    end.map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}

fn heading(case: &Case, diagnosis: &Diagnosis) -> Vec<String> {
    let RecordedFailure { kind, summary, details, .. } = case.facts.failure;
    let words = case.facts.last_words.map(str::trim);
    let words = words
        .filter(|it| case.complaint.is_some() && case.fault.is_none() && !summary.contains(it));
    let words = words.map(|words| format!(": {}", clipped(words, 2 * WIDTH))).unwrap_or_default();
    let mut lines = prose(&format!("error[{kind}]: "), &(clipped(summary, 4 * WIDTH) + &words));
    // An exit has details only if a panic or a crash is behind it.
    let count = match &**kind {
        "exit" | "panic" => details.len(),
        _ => usize::from(kind == "crash" && case.fault.is_some() && !diagnosis.is_settled),
    };
    let details = Vec::from_iter(details.iter().take(count).map(|it| it.trim())).join(" ");
    let notes = portability(case).into_iter().chain([clipped(&details, 2 * WIDTH)]);
    lines.extend(notes.filter(|it| !it.is_empty()).flat_map(|text| prose("note: ", &text)));
    if diagnosis.statements.first().is_none_or(|it| it.standing > Standing::Finding) {
        let certain =
            (case.facts.choices == 0).then_some("; the run fails with nothing left to chance");
        lines.push(format!("cause: none is proved{}", certain.unwrap_or_default()));
    }
    for it in &diagnosis.statements {
        let label = match it.standing {
            Standing::Cause => "cause: ",
            Standing::Finding if it.has_help() && !it.text.ends_with(summary) => "finding: ",
            Standing::Seen => "seen: ",
            Standing::Finding | Standing::Earlier => continue,
        };
        lines.extend(prose(label, &it.text));
    }
    lines
}

/// The best supported rule and help, and what is left to say.
fn footing(case: &Case, diagnosis: &Diagnosis) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |label: &str, text: &str| lines.extend(prose(&format!("   = {label}: "), text));
    diagnosis.by_weight().find_map(|it| it.lesson.rule).inspect(|rule| add("rule", rule));
    diagnosis.helpful().find_map(|it| it.lesson.assumed).inspect(|it| add("assumed", it));
    diagnosis.helpful().filter_map(|it| it.lesson.help).for_each(|help| add("help", help));
    for it in diagnosis.with(Standing::Earlier) {
        add("note", &format!("not shown to matter: {}", it.text));
    }
    if case.has_gaps() {
        add("note", "the run is long, so only parts of it are looked at");
    }
    case.facts.notes.iter().for_each(|note| add("note", note));
    lines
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
        let ([number, at, who], what) = (cells(event), deed(case, diagnosis, event));
        let place = case.places.brief(event).map(|it| format!(", at {it}")).unwrap_or_default();
        let more = particulars(case, event).filter(|_| !diagnosis.is_settled).unwrap_or_default();
        format!("  {number:>id$}  {at:>time$}  {who:actor$}  {what}{place}{more}")
    });
    ["events:".to_owned()].into_iter().chain(rows).collect()
}

/// What the heading has said is not said again.
fn deed(case: &Case, diagnosis: &Diagnosis, event: &Event) -> String {
    let text = case.describe(event);
    let is_told = |reason: &str| diagnosis.statements.iter().any(|it| it.text.contains(reason));
    let words =
        case.facts.last_words.filter(|_| case.complaint.is_some_and(|it| it.id == event.id));
    let text = match (&event.what, words, text.split_once(": ")) {
        (_, Some(words), _) => format!("prints {:?}", words.trim()),
        (What::Finding { check, .. }, ..) => format!("is caught here by the check {check}"),
        (What::Stalled(_), ..) => {
            let others = case.after(event).filter(|it| it.is_stalled_like(event)).count();
            return if others == 0 { text } else { format!("{text} (and {others} more like it)") };
        }
        (What::Output { .. }, ..) => text,
        (.., Some((deed, reason))) if is_told(reason) => deed.to_owned(),
        _ => text,
    };
    clipped(&text, LONGEST_EVENT)
}

/// What a reader who has to find a wrong value wants to know of a post or a poll.
fn particulars(case: &Case, event: &Event) -> Option<String> {
    let request = case.request(event.request()?)?;
    Some(match event.note()? {
        Note::Posted { work, .. } => {
            work.opcode.filter(|it| it.is_write() || it.fetches())?;
            let accepted = case.event(request.accepted)?;
            let regions = case.regions(accepted.lane.host(), accepted);
            let (.., range) = regions.iter().find(|(_, keys, _)| keys.rkey == work.rkey)?;
            format!("; byte {} of the peer's region", work.remote_addr.checked_sub(range.iova)?)
        }
        Note::Polled { completion: it, .. } if it.side == Side::Receive && it.cause.is_none() => {
            let bytes = it.wc_flags.contains(WcFlags::WITH_IMM).then(|| it.imm_data.to_ne_bytes());
            let immediate = bytes.map(|bytes| format!("; imm_data bytes {bytes:02x?}"));
            format!("; byte_len {}{}", it.byte_len, immediate.unwrap_or_default())
        }
        Note::Polled { .. } => {
            let poster = case.event(request.posted).filter(|it| it.lane != event.lane)?;
            format!("; posted by {}", case.actor(poster))
        }
        _ => return None,
    })
}
